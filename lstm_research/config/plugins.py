"""Users' own cells and tasks. Only a flag or a call loads one: configs and run folders stay data."""

import hashlib
import importlib.util
import sys
from pathlib import Path
from types import ModuleType

from lstm_research.config.files import local_path
from lstm_research.errors import UsageError

_PREFIX = "lstm_research_plugin_"
_loaded: dict[str, Path] = {}


def load_plugin(file: str | Path) -> ModuleType:
    """Runs a Python file that registers models or tasks. Returns its module; the same text runs only once."""
    path = local_path(file).resolve()
    if not path.is_file() or path.suffix != ".py":
        raise UsageError(f"the plugin {file} is not a Python file")
    # The module is named by its text, so that an edited file runs again, and a task can make it its `revision`.
    name = _PREFIX + hashlib.sha256(path.read_bytes()).hexdigest()[:16]
    if name not in _loaded:
        spec = importlib.util.spec_from_file_location(name, path)
        assert spec is not None
        sys.modules[name] = module = importlib.util.module_from_spec(spec)
        # Not through the loader, whose cached bytecode can miss an edit made within the same second.
        exec(compile(path.read_bytes(), path, "exec"), module.__dict__)
        _loaded[name] = path
    return sys.modules[name]


def loaded_plugins() -> dict[str, Path]:
    """The file of each plugin, by its module's name."""
    return dict(_loaded)


def revision_of(schema: type) -> list[int | str]:
    """What must be equal for old results of this model or task to stand, besides its fingerprint."""
    return [vars(base)["revision"] for base in schema.__mro__ if "revision" in vars(base)]


def plugins_of(schema: type) -> list[str]:
    """The names of the plugins that define a class and its bases."""
    return [base.__module__ for base in schema.__mro__ if base.__module__.startswith(_PREFIX)]
