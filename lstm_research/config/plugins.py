"""Users' own models, tasks and optimisers. Only a flag or a call loads one: configs and run folders stay data."""

import importlib
import re
import sys
from collections.abc import Mapping
from pathlib import Path
from types import ModuleType
from typing import NamedTuple

from lstm_research.config import modules
from lstm_research.config.files import local_path
from lstm_research.config.modules import PLUGIN_PREFIX, SOURCES, Source
from lstm_research.config.registry import REGISTRIES, Registrations, users_registrations
from lstm_research.errors import UsageError


class _Plugin(NamedTuple):
    module: ModuleType
    registrations: Registrations
    folder: Path
    is_current: bool = True
    """False once a plugin's file in its folder has been edited."""


_loaded: dict[Path, _Plugin] = {}
_received: dict[Path, str] = {}
"""In a worker: the module of each plugin that the study's process loaded, by its path there."""


def load_plugin(file: str | Path) -> ModuleType:
    """Runs Python code that registers models, tasks or optimisers, as `--plugin` does.

    A plugin can import the files beside it, by name or with a relative import. Loading it again runs it again only if
    it or one of those files has been edited, and its new definitions then replace the old.

    Args:
        file: A Python file, a package (whose `__init__.py` is run), or a plain folder. Of a plain folder, every Python
            file is run whose name does not start with an underscore.

    Returns:
        The plugin's module. The files of a plain folder are its attributes.

    Example:
        >>> from pathlib import Path
        >>> _ = Path("mine.py").write_text("ANSWER = 42")
        >>> lr.load_plugin("mine.py").ANSWER
        42
    """
    path = local_path(file).resolve()
    if path in _received:
        return _import_received(_received[path])
    if not (_files_to_run(path) or (path / "__init__.py").is_file() or (path.is_file() and path.suffix == ".py")):
        raise UsageError(f"the plugin {file} is not a Python file, or a folder of them")
    folder = path if path.is_dir() else path.parent
    _notice_edits(folder)
    has_new_files = path in _loaded and any(not hasattr(_loaded[path].module, name) for name in _files_to_run(path))
    if path in _loaded and _loaded[path].is_current and not has_new_files:
        for (kind, name), entry in _loaded[path].registrations.items():
            REGISTRIES[kind].put(name, entry)
    else:
        _loaded[path] = _run(path, folder)
    return _loaded[path].module


def loaded_plugins() -> dict[Path, str]:
    """The name of each plugin's module, by its path."""
    return {path: plugin.module.__name__ for path, plugin in _loaded.items() if plugin.module.__name__ in SOURCES}


def receive_plugins(plugins: Mapping[Path, str]) -> None:
    """In a worker, lets a plugin load another from the text that was sent, since the file may be absent or edited."""
    _received.update(plugins)


def revision_of(schema: type) -> list[int | str]:
    """What must be equal for old results of this class to stand, besides its fingerprint."""
    return [vars(base)["revision"] for base in schema.__mro__ if "revision" in vars(base)]


def plugins_of(schema: type) -> list[str]:
    """The names of the plugins that define a class and its bases."""
    return [base.__module__ for base in schema.__mro__ if base.__module__.startswith(PLUGIN_PREFIX)]


def _files_to_run(folder: Path) -> list[str]:
    """The modules of a plain folder. A package chooses for itself what to import."""
    if (folder / "__init__.py").is_file():
        return []
    return sorted(file.stem for file in folder.glob("*.py") if re.fullmatch(r"[^_.][^.]*", file.stem))


def _notice_edits(folder: Path) -> None:
    """Marks the folder's plugins to be run again, if any text that was read from the folder has changed."""
    edited = [
        name
        for name, source in SOURCES.items()
        if source.file and Path(source.file).is_relative_to(folder) and source.is_edited()
    ]
    files = [Path(SOURCES[name].file or "") for name in edited]
    for path, plugin in _loaded.items():
        if any(file.is_relative_to(plugin.folder) for file in files):
            _loaded[path] = plugin._replace(is_current=False)
    for name in edited:
        modules.forget_package(name.partition(".")[0])


def _run(path: Path, folder: Path) -> _Plugin:
    if path in _loaded:
        # A name that the new text no longer registers must not go on meaning the old code.
        for (kind, registered), entry in users_registrations().items():
            if entry is _loaded[path].registrations.get((kind, registered)) and _is_part_of(path, entry.origin.file):
                REGISTRIES[kind].remove(registered)
    importlib.invalidate_caches()
    if path.is_dir():
        name = modules.private_name(bytes(path))
        opening = path / "__init__.py"
        sources = {name: Source.read(opening if opening.is_file() else None, [str(path)])}
    else:
        source = Source.read(path)
        # The module is named by its text, so that a task can make the name its `revision`.
        name = modules.private_name(source.text)
        sources = {name: source, modules.package_of_neighbours(path): Source.read(None, [str(folder)])}
    modules.forget_package(name)
    sys.modules.pop(name, None)
    modules.add_sources(sources)
    before = users_registrations()
    module = importlib.import_module(name)
    for file in _files_to_run(path):
        importlib.import_module(f"{name}.{file}")
    added = {key: entry for key, entry in users_registrations().items() if entry is not before.get(key)}
    return _Plugin(module, added, folder)


def _is_part_of(plugin: Path, file: str | None) -> bool:
    return file is not None and Path(file).is_relative_to(plugin)


def _import_received(name: str) -> ModuleType:
    is_plain_folder = SOURCES[name].file is None
    for member, source in list(SOURCES.items()):
        if is_plain_folder and source.folders is None and re.fullmatch(rf"{name}\.[^_.][^.]*", member):
            importlib.import_module(member)
    return importlib.import_module(name)
