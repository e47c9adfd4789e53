"""Names for models and tasks."""

import importlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, TypeVar

from lstm_research.config.schema import Schema
from lstm_research.errors import UsageError, suggestion

S = TypeVar("S", bound=Schema)
Registered = TypeVar("Registered", bound=type)


@dataclass(frozen=True)
class Entry(Generic[S]):
    schema: type[S]
    summary: str
    preset: Mapping[str, Any]


class Registry(Generic[S]):
    """Maps a name to a schema and the options that the name presets.

    The modules under `package` that register something are imported at the first look-up, so that a new model or task
    is one file. The others are left alone, since they may import JAX.
    """

    def __init__(self, kind: str, package: str) -> None:
        self._kind, self._package = kind, package
        self._entries: dict[str, Entry[S]] = {}
        self._discovered = False

    def register(self, name: str, summary: str, **preset: Any) -> Callable[[Registered], Registered]:
        """A class decorator. Stack several to give one class several names."""

        def add(schema: Registered) -> Registered:
            self._discover_before(schema)
            if name in self._entries:
                raise UsageError(f"there is already a {self._kind} named {name!r}")
            self._entries[name] = Entry(schema, summary, preset)
            return schema

        return add

    def entries(self) -> dict[str, Entry[S]]:
        if not self._discovered:
            self._discovered = True
            (root,) = map(Path, importlib.import_module(self._package).__path__)
            for file in sorted(root.rglob("*.py")):
                if f"@register_{self._kind}(" in file.read_text("utf-8"):
                    importlib.import_module(".".join([self._package, *file.relative_to(root).with_suffix("").parts]))
        return dict(sorted(self._entries.items()))

    def entry(self, name: Any) -> Entry[S]:
        entries = self.entries()
        if name is None:
            raise UsageError(f"no {self._kind} is named; choose from {', '.join(entries)}")
        if not isinstance(name, str) or name not in entries:
            raise UsageError(f"unknown {self._kind} {name!r}; {suggestion(str(name), entries)}")
        return entries[name]

    def parse(self, options: Mapping[str, Any]) -> S:
        """Validates a config section such as `{"name": "gru", "hidden": 64}`."""
        entry = self.entry(options.get("name"))
        return entry.schema.parse({**entry.preset, **options}, owner=options["name"])

    def _discover_before(self, schema: type) -> None:
        # A plugin that takes a built-in name must fail at its own line, not inside the built-in module.
        if not schema.__module__.startswith(self._package):
            self.entries()
