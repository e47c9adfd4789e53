"""Imports users' modules from their text: plugins here, and all of a user's modules in a worker.

Python's own loader would not do. Its cached bytecode can miss an edit made within the same second, and a worker on
another machine does not have the files.

A plugin's folder becomes a package with a private name. So `sys.path` stays as it is, and two plugins can each have a
`utils.py` of their own.
"""

import builtins
import functools
import hashlib
import importlib.abc
import importlib.util
import pkgutil
import re
import sys
import sysconfig
from collections.abc import Mapping, Sequence
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

PLUGIN_PREFIX = "lstm_research_plugin_"
_STANDARD_LIBRARY = Path(sysconfig.get_path("stdlib"))


class Source(NamedTuple):
    file: str | None
    """None for a package that has no `__init__.py`."""
    text: bytes
    folders: tuple[str, ...] | None = None
    """Where its submodules lie, if it is a package."""

    @classmethod
    def read(cls, file: str | Path | None, folders: Sequence[str] | None = None) -> "Source":
        text = Path(file).read_bytes() if file else b""
        return cls(str(file) if file else None, text, None if folders is None else tuple(folders))

    def is_edited(self) -> bool:
        return self.file is not None and not (Path(self.file).is_file() and Path(self.file).read_bytes() == self.text)


SOURCES: dict[str, Source] = {}
"""By module name: the text that this process has run, or will run when the module is imported."""


def private_name(content: bytes) -> str:
    return PLUGIN_PREFIX + hashlib.sha256(content).hexdigest()[:16]


def package_of_neighbours(file: str | Path) -> str:
    """The name of the package that holds the files beside a single-file plugin."""
    return private_name(b"beside " + bytes(Path(file).parent))


def add_sources(sources: Mapping[str, Source]) -> None:
    SOURCES.update(sources)
    if _IMPORTER not in sys.meta_path:
        sys.meta_path.insert(0, _IMPORTER)


def forget_package(package: str) -> None:
    """Makes the next import of a package and of its submodules read and run them again."""
    for name in [name for name in SOURCES if name.partition(".")[0] == package]:
        del SOURCES[name]
        sys.modules.pop(name, None)


def users_sources() -> dict[str, Source]:
    """The plugins, and every imported module that is neither installed nor this package's own."""
    _read_neighbours_not_yet_imported()
    found = {}
    for name, module in list(sys.modules.items()):
        # Not `getattr`, which some libraries answer with a lazy import.
        spec = vars(module).get("__spec__") if isinstance(module, ModuleType) else None
        if spec and spec.name == name and name not in SOURCES and _is_users(spec) and (source := _read(spec)):
            found[name] = source
    return found | SOURCES


def _read_neighbours_not_yet_imported() -> None:
    """A plugin may import a file inside a function that only a worker calls."""
    known = None
    while known != len(SOURCES):
        known = len(SOURCES)
        plugins = {name: source for name, source in SOURCES.items() if name.startswith(PLUGIN_PREFIX)}
        statements = [line for source in plugins.values() for line in re.findall(rb".*\bimport\b.*", source.text)]
        mentioned = set(re.findall(r"\w+", b" ".join(statements).decode(errors="replace")))
        for package, source in plugins.items():
            for found in pkgutil.iter_modules(source.folders or []):
                if found.name in mentioned:
                    _IMPORTER.find_spec(f"{package}.{found.name}", source.folders)


def _is_users(spec: ModuleSpec) -> bool:
    if spec.name.partition(".")[0] in ("lstm_research", "__main__"):
        return False
    places = [spec.origin] if spec.has_location and spec.origin else list(spec.submodule_search_locations or [])
    return bool(places) and not any(map(_is_installed, places))


def _is_installed(place: str) -> bool:
    path = Path(place)
    return bool({"site-packages", "dist-packages"} & set(path.parts)) or path.is_relative_to(_STANDARD_LIBRARY)


def _read(spec: ModuleSpec) -> Source | None:
    """None for a module that has no Python text, such as a compiled extension."""
    if spec.origin and not (spec.origin.endswith(".py") and Path(spec.origin).is_file()):
        return None
    return Source.read(spec.origin, spec.submodule_search_locations)


class _Importer(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    def find_spec(self, name: str, path: Sequence[str] | None, target: Any = None) -> ModuleSpec | None:
        if name not in SOURCES and name.startswith(PLUGIN_PREFIX) and path:
            on_disk = PathFinder.find_spec(name.rpartition(".")[2], list(path))
            if on_disk and on_disk.origin is None:
                # The path of a package without `__init__.py` would be looked up again on `sys.path`.
                folders = [str(Path(folder, on_disk.name)) for folder in path]
                SOURCES[name] = Source.read(None, folders)
            elif on_disk and (read := _read(on_disk)):
                SOURCES[name] = read
        if name not in SOURCES:
            return None
        source = SOURCES[name]
        spec = ModuleSpec(name, self, origin=source.file)
        spec.has_location = source.file is not None
        spec.submodule_search_locations = None if source.folders is None else list(source.folders)
        return spec

    def exec_module(self, module: ModuleType) -> None:
        name = module.__name__
        source = SOURCES[name]
        if name.startswith(PLUGIN_PREFIX):
            is_single_file = "." not in name and source.folders is None
            package = package_of_neighbours(source.file or "") if is_single_file else name.partition(".")[0]
            importing = functools.partial(_import_in_plugin, package, source.file, is_single_file)
            vars(module)["__builtins__"] = vars(builtins) | {"__import__": importing}
        exec(compile(source.text, source.file or name, "exec", dont_inherit=True), vars(module))


_IMPORTER = _Importer()


def _import_in_plugin(
    package: str,
    file: str | None,
    is_single_file: bool,
    name: str,
    globals: Mapping[str, Any] | None = None,
    locals: Mapping[str, Any] | None = None,
    fromlist: Sequence[str] = (),
    level: int = 0,
) -> ModuleType:
    """A plugin's `import` statement, which also finds the files in its folder. The last five arguments are Python's."""
    if level:
        return builtins.__import__(name, {"__package__": package} if is_single_file else globals, None, fromlist, level)
    head, dot, rest = name.partition(".")
    private = _private_module(package, head, file)
    if private is None:
        return builtins.__import__(name, globals, locals, fromlist)
    imported = builtins.__import__(private + dot + rest, globals, locals, fromlist)
    return imported if fromlist else sys.modules[private]


def _private_module(package: str, name: str, importing_file: str | None) -> str | None:
    """The module in a plugin's folder that `import name` means, or None to leave the import to Python."""
    if package not in SOURCES:
        return None
    folders = SOURCES[package].folders or ()
    is_folder_plugin = package != package_of_neighbours(Path(folders[0], "file"))
    private = f"{package}.{name}"
    neighbour = _IMPORTER.find_spec(private, folders)
    if neighbour is None or neighbour.origin == importing_file:
        return package if is_folder_plugin and name == Path(folders[0]).name and not _is_library(name) else None
    ordinary = _ordinary_spec(name)
    if ordinary is None:
        return private
    # As in Python itself, a folder without `__init__.py` gives way to any module of its name.
    gives_way = _is_library(name) or (neighbour.origin is None and ordinary.origin is not None)
    # If Python finds the very same file, the user's other code may import it too, and must share it with the plugin.
    is_shared = not is_folder_plugin and _place(ordinary) == _place(neighbour)
    return None if gives_way or is_shared else private


def _place(spec: ModuleSpec) -> Path:
    return Path(spec.origin or next(iter(spec.submodule_search_locations or []), "")).resolve()


def _is_library(name: str) -> bool:
    spec = _ordinary_spec(name)
    return spec is not None and not _is_users(spec)


def _ordinary_spec(name: str) -> ModuleSpec | None:
    try:
        return importlib.util.find_spec(name)
    except ValueError:  # a module that was made by hand has no spec
        return None
