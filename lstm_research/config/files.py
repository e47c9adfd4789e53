"""Config files: YAML or JSON, read as plain data."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, get_args

import yaml
from pydantic.fields import FieldInfo

from lstm_research.errors import UsageError, suggestion

MAX_BYTES = 256_000
MAX_DEPTH = 16
MAX_VALUES = 100_000
_PACKAGE = Path(__file__).resolve().parent.parent
_RIVALS = [("train.steps", "train.epochs"), ("model.hidden", "model.params")]


class _Loader(yaml.SafeLoader):
    """Keys are text as typed (a model may be labelled 1997 or NO), and may not repeat."""

    depth = 0

    def compose_node(self, parent: Any, index: Any) -> Any:
        self.depth += 1
        if self.depth > MAX_DEPTH:
            raise UsageError(f"it nests deeper than {MAX_DEPTH} levels")
        node = super().compose_node(parent, index)
        self.depth -= 1
        if isinstance(node, yaml.MappingNode):
            seen = set()
            for key, _ in node.value:
                if not isinstance(key, yaml.ScalarNode) or key.value in seen:
                    raise UsageError(
                        f"line {key.start_mark.line + 1}: the key {key.value!r:.40} is repeated or not text"
                    )
                seen.add(key.value)
                if key.value != "<<":
                    key.tag = "tag:yaml.org,2002:str"
        return node


# YAML 1.1 reads 1e-4 as text, 010 as eight, 1:1 as sixty-one and 2020-01-01 as a date.
_Loader.yaml_implicit_resolvers = {
    first: [(tag, pattern) for tag, pattern in resolvers if not tag.endswith(("int", "float", "timestamp"))]
    for first, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
}
_Loader.add_implicit_resolver("tag:yaml.org,2002:int", re.compile(r"[-+]?(0|[1-9](_?\d)*)$"), list("-+0123456789"))
_Loader.add_implicit_resolver(
    "tag:yaml.org,2002:float",
    re.compile(r"[-+]?((\d+\.\d*|\.\d+)([eE][-+]?\d+)?|\d+[eE][-+]?\d+)$"),
    list("-+.0123456789"),
)


def parse_yaml(text: str | bytes, origin: str) -> Any:
    try:
        loader = _Loader(text)
        node = loader.get_single_node()
        _check_expanded_size(node)
        return None if node is None else loader.construct_document(node)
    except yaml.MarkedYAMLError as error:
        line = f"line {error.problem_mark.line + 1}: " if error.problem_mark else ""
        raise UsageError(f"{origin}: {line}{error.problem}") from None
    except yaml.reader.ReaderError as error:
        raise UsageError(f"{origin}: not UTF-8 text, at byte {error.position}; save it as UTF-8") from None
    except ValueError as error:
        raise UsageError(f"{origin}: {error}") from None


def _check_expanded_size(root: yaml.Node | None) -> None:
    """Aliases can make a short file stand for an enormous or endless value."""
    pending = [(root, 1)]
    count = 0
    while pending:
        node, depth = pending.pop()
        count += 1
        if count > MAX_VALUES or depth > MAX_DEPTH:
            raise UsageError(f"it expands to more than {MAX_VALUES:,} values or {MAX_DEPTH} levels")
        if isinstance(node, yaml.MappingNode):
            pending += [(value, depth + 1) for _, value in node.value]
        elif isinstance(node, yaml.SequenceNode):
            pending += [(value, depth + 1) for value in node.value]


def shipped_studies() -> dict[str, Path]:
    """The studies in `configs/`, which a wheel carries inside the package."""
    folder = _PACKAGE / "configs" if (_PACKAGE / "configs").is_dir() else _PACKAGE.parent / "configs"
    return {path.stem: path for path in sorted(folder.glob("*.yaml"))}


def read_config(name: str) -> dict[str, Any]:
    """Reads a file, or else the shipped study of that name."""
    path = local_path(name)
    shipped = shipped_studies()
    if not path.is_file():
        stem = name.removeprefix("configs/").removesuffix(".yaml")
        if stem not in shipped:
            raise UsageError(f"{name} is neither a file nor a shipped study; {suggestion(stem, shipped)}")
        path = shipped[stem]
    if path.stat().st_size > MAX_BYTES:
        raise UsageError(f"{name} has {path.stat().st_size:,} bytes, and the limit for a config is {MAX_BYTES:,}")
    config = parse_yaml(path.read_bytes(), name)
    if not isinstance(config, dict):
        raise UsageError(f"{name} should hold sections such as `task:` and `train:`")
    return config


def local_path(location: str | os.PathLike[str]) -> Path:
    """A file or folder that the user has named. A URL would silently become a folder named `gs:`."""
    if url := re.match(r"[A-Za-z][A-Za-z0-9+.-]+:/", os.fspath(location)):
        raise UsageError(
            f"{location} is a {url[0]}/ address, and only local paths work; "
            "mount that storage as a folder (with gcsfuse, s3fs or the like), and give the folder"
        )
    return Path(location).expanduser()


def names_a_file(name: str, field: FieldInfo | None) -> bool:
    """Whether an option says where a file lies. Such an option counts by the file's content, so the file may move."""

    def holds_path(annotation: Any) -> bool:
        return annotation is Path or any(map(holds_path, get_args(annotation)))

    return name == "path" or name.endswith("_path") or (field is not None and holds_path(field.annotation))


def section(value: Any, name: str) -> dict[str, Any]:
    """A config section as a dict. `task: copy` is short for `task: {name: copy}`."""
    if isinstance(value, str):
        return {"name": value}
    if not isinstance(value, Mapping | None):
        raise UsageError(f"{name} should map options to values, not be {value!r:.60}")
    return dict(value or {})


def rival(name: str) -> str | None:
    """The dotted option that is another way to say this one. An override of either replaces the other."""
    return next((other for pair in _RIVALS if name in pair for other in pair if other != name), None)


def overridden(config: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """A copy of `config` with values set by dotted names, such as `train.lr`."""
    result = dict(config)
    for name, value in changes.items():
        head, dot, rest = name.partition(".")
        if dot:
            options = section(result.get(head), head)
            if (other := rival(name)) and value is not None and other not in changes:
                options.pop(other.partition(".")[2], None)
            value = options | {rest: value}
        result[head] = value
    return result
