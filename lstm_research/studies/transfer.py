"""Carries users' models, tasks and optimisers to worker processes and Ray nodes.

Each registration is pickled. A class that a module defines travels as its name, with the text of the user's modules, so
that a worker can import it without the files. A class from a notebook, a script or a function travels whole, with the
functions and globals that it uses. Nothing here is ever written to a study's folder, or read from one.
"""

import functools
import hashlib
import io
import pickle
import sys
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cloudpickle

from lstm_research.config import code_text, modules, plugins
from lstm_research.config.modules import Source
from lstm_research.config.registry import REGISTRIES, users_registrations
from lstm_research.config.schema import Schema
from lstm_research.errors import UsageError

# Python and pydantic make these anew. The last holds all the local variables of the function that defined the class.
_NOT_SENT = {
    "__dict__",
    "__weakref__",
    "_abc_impl",
    "__signature__",
    "__pydantic_complete__",
    "__pydantic_core_schema__",
    "__pydantic_serializer__",
    "__pydantic_setattr_handlers__",
    "__pydantic_validator__",
    "__pydantic_parent_namespace__",
}
_CachedFunction = type(functools.cache(print))


class TransferError(UsageError):
    """A user's code cannot reach the workers. Trying again would not help, so this ends the study."""


@dataclass(frozen=True)
class UserCode:
    registrations: dict[tuple[str, str], bytes]
    """Each pickled entry, by its kind and name."""
    needed: frozenset[tuple[str, str]]
    """Those that the study names. The others are sent if they can be, since a model may be built from another."""
    sources: dict[str, Source]
    plugins: dict[Path, str]
    main_script: str | None

    @functools.cached_property
    def digest(self) -> str:
        parts = [*self.registrations.values(), *(source.text for source in self.sources.values())]
        named = repr((list(self.registrations), sorted(self.needed), list(self.sources), self.main_script))
        return hashlib.sha256(b"".join([named.encode(), *parts])).hexdigest()


def pack(configs: Iterable[Mapping[str, Any]]) -> UserCode:
    """All that the user has registered. Raises `TransferError` if the runs' configs name what cannot be pickled."""
    entries = users_registrations()
    if not entries:
        return UserCode({}, frozenset(), {}, {}, None)
    sections = {"model": "model", "task": "task", "optimizer": "train"}
    named = {(kind, text) for config in configs for kind, name in sections.items() for text in _texts(config[name])}
    needed = frozenset(named & set(entries))
    pickled = {}
    for key, entry in entries.items():
        content = io.BytesIO()
        try:
            _Pickler(content).dump(entry)
        except Exception as error:  # an object's own way of pickling may raise anything
            if key in needed:
                raise _refusal(key, "cannot be sent to the workers", error) from error
        else:
            pickled[key] = content.getvalue()
    return UserCode(pickled, needed, modules.users_sources(), plugins.loaded_plugins(), code_text.main_script())


def install(code: UserCode) -> None:
    """Registers in this process what the user registered in the study's."""
    modules.add_sources(code.sources)
    plugins.receive_plugins(code.plugins)
    code_text.receive_main_script(code.main_script)
    entries = {}
    for key, content in code.registrations.items():
        try:
            entries[key] = pickle.loads(content)
        except Exception as error:  # this runs the user's modules
            if key in code.needed:
                raise _refusal(key, "cannot be loaded in a worker", error) from error
    # Last, since importing a module may have registered an older definition of a name.
    for (kind, name), entry in entries.items():
        REGISTRIES[kind].remove(name)
        REGISTRIES[kind].put(name, entry)


def _refusal(key: tuple[str, str], problem: str, error: Exception) -> TransferError:
    kind, name = key
    return TransferError(
        f"the {kind} {name!r} {problem} ({type(error).__name__}: {error}); make such an object inside the method that "
        "uses it, or move the class to a plugin, or train in this process with executor=population"
    )


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for member in value.values() if isinstance(value, dict) else value:
            yield from _texts(member)


class _Pickler(cloudpickle.Pickler):
    """Adds what cloudpickle lacks: schemas, and the caches of `functools`, which arrive empty."""

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, _CachedFunction) and not _is_importable(value):
            return _cached_function, (value.__wrapped__, value.cache_parameters())
        if isinstance(value, functools.cached_property):
            return type(value), (value.func,), {"attrname": value.attrname}
        reduced = super().reducer_override(value)
        if isinstance(value, type) and issubclass(value, Schema) and reduced is not NotImplemented:
            make, arguments, (_, slots), *rest = reduced
            # Cloudpickle would leave out a `revision` that equals the base's, and so change the run's id.
            members = {name: member for name, member in vars(value).items() if name not in _NOT_SENT}
            return make, arguments, (members, slots), *rest
        return reduced


def _is_importable(function: Any) -> bool:
    module = sys.modules.get(function.__module__)
    return function.__module__ != "__main__" and getattr(module, function.__qualname__, None) is function


def _cached_function(function: Any, parameters: Mapping[str, Any]) -> Any:
    return functools.lru_cache(**parameters)(function)
