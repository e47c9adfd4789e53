"""What names a run: its options, its data and the revisions of its code."""

import functools
import hashlib
import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from lstm_research.caching import per_command
from lstm_research.config.files import names_a_file
from lstm_research.config.schema import Schema, is_built_in
from lstm_research.data.sources import checksum
from lstm_research.errors import UsageError

MAX_FILES = 100_000
"""The most files in a folder that an option names."""


def digest(identity: Any) -> str:
    return hashlib.sha256(json.dumps(identity, sort_keys=True).encode()).hexdigest()[:20]


def options_by_name(schema: Schema, dumped: Mapping[str, Any], has_checksum: bool) -> dict[str, Any]:
    """A section's options that are set, by dotted name. An option that names a file counts by the file's content."""
    options = {name: value for name, value in dumped.items() if value is not None}
    for name, content in _file_options(schema, has_checksum).items():
        if content is None:
            del options[name]
        else:
            options[name] = content
    return {f"{schema.section}.{name}": value for name, value in options.items()}


@functools.cache
def file_options(schema: type[Schema]) -> list[str]:
    return [name for name, field in schema.model_fields.items() if names_a_file(name, field)]


def declared_by_us(schema: type[Schema], name: str) -> bool:
    return any(is_built_in(base) and name in getattr(base, "model_fields", ()) for base in schema.__mro__)


def _file_options(schema: Schema, has_checksum: bool) -> dict[str, str | None]:
    """A digest of the files that each option names, or None where the data's checksum covers them."""
    found: dict[str, str | None] = {}
    for name in file_options(type(schema)):
        value = getattr(schema, name)
        paths = list(_paths(value))
        if value is not None and declared_by_us(type(schema), name):
            found[name] = None
        elif paths and all(path.exists() for path in paths):
            # A task that has a checksum knows which files of a folder it read.
            counted = [path for path in paths if path.is_file() or not has_checksum]
            found[name] = f"content {digest([_content(path) for path in counted])}" if counted else None
    return found


def _paths(value: Any) -> Iterator[Path]:
    if isinstance(value, list | tuple):
        for each in value:
            yield from _paths(each)
    elif isinstance(value, str | Path) and value:
        yield Path(value).expanduser().absolute()


@per_command(256)
def _content(path: Path) -> Any:
    if path.is_file():
        return checksum(path)
    files = {}
    for file in path.rglob("*"):
        name = file.relative_to(path)
        if file.is_file() and not any(part.startswith(".") for part in name.parts):
            files[name.as_posix()] = file
        if len(files) > MAX_FILES:
            raise UsageError(
                f"{path} holds more than {MAX_FILES:,} files; give the task's `Data` a checksum of its own"
            )
    return {name: checksum(file) for name, file in files.items()}
