"""Names for models, tasks and optimisers."""

import importlib
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, NamedTuple, TypeVar

from lstm_research.config.schema import Schema
from lstm_research.errors import UsageError, suggestion

S = TypeVar("S", bound=Schema)
Registered = TypeVar("Registered", bound=type)

REGISTRIES: dict[str, "Registry[Any]"] = {}
"""Every registry, by the kind of thing that it names."""


class Origin(NamedTuple):
    """The module that registered a name. The main script and a notebook count as having no file."""

    module: str
    file: str | None

    @property
    def is_built_in(self) -> bool:
        return self.module.startswith("lstm_research.")

    def clashes_with(self, other: "Origin") -> bool:
        """Whether these are two different files, and not two versions or two copies of one."""
        if self.file is None or other.file is None or self.module == other.module:
            return False
        return Path(self.file).resolve() != Path(other.file).resolve() and Path(self.file).exists()


@dataclass(frozen=True, eq=False)
class Entry(Generic[S]):
    schema: type[S]
    summary: str
    preset: Mapping[str, Any]
    origin: Origin


Registrations = dict[tuple[str, str], Entry[Any]]
"""Entries by their kind and name."""


class Registry(Generic[S]):
    """Maps a name to a schema and the options that the name presets.

    The modules under `package` that register something are imported at the first look-up, so that a new model or task
    is one file. The others are left alone, since they may import JAX.
    """

    def __init__(self, kind: str, package: str) -> None:
        self._kind = kind
        self._package = package
        self._entries: dict[str, Entry[S]] = {}
        self._discovered = False
        REGISTRIES[kind] = self

    def register(self, name: str, summary: str, **preset: Any) -> Callable[[Registered], Registered]:
        """Gives a model, a task or an optimiser a name, by which flags and configs choose it.

        Defining a name again replaces it, as when a notebook's cell is run again. A built-in name is refused, and so is
        a name that another file has taken.

        Args:
            name: The name in `--model`, `--task` or `--train.optimizer`.
            summary: One line for `lstm-research list`.
            **preset: Options that have other defaults under this name.

        Returns:
            A class decorator. Stack several to give one class several names.

        Example:
            >>> import optax
            >>> @lr.register_optimizer("adagrad", "AdaGrad")
            ... class AdaGrad(lr.Optimizer):
            ...     def build(self, rate):
            ...         return optax.adagrad(rate)
        """
        # The caller counts, and not the class's module, since a user may give a built-in class another name.
        caller = sys._getframe(1).f_globals
        module = caller.get("__name__", "__main__")
        origin = Origin(module, None if module == "__main__" else caller.get("__file__"))

        def add(schema: Registered) -> Registered:
            if not (isinstance(schema, type) and issubclass(schema, Schema)):
                raise UsageError(f"the {self._kind} {name!r} should be a subclass of lr.{self._kind.capitalize()}")
            self.put(name, Entry[Any](schema, summary, preset, origin))
            return schema

        return add

    def put(self, name: str, entry: Entry[S]) -> None:
        # A user's file that takes a built-in name must fail at its own line, not inside the built-in module.
        taken = (self._entries if entry.origin.is_built_in else self.entries()).get(name)
        if taken and taken.origin.is_built_in:
            raise UsageError(f"there is already a {self._kind} named {name!r}, which is built in; choose another name")
        if taken and taken.origin.clashes_with(entry.origin):
            raise UsageError(
                f"there is already a {self._kind} named {name!r}, from {taken.origin.file}; "
                f"give the one in {entry.origin.file} another name"
            )
        self._entries[name] = entry

    def remove(self, name: str) -> None:
        self._entries.pop(name, None)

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


def users_registrations() -> Registrations:
    """All that is registered and not built in."""
    return {
        (kind, name): entry
        for kind, registry in REGISTRIES.items()
        for name, entry in registry._entries.items()
        if not entry.origin.is_built_in
    }
