"""Caches of what was traced from the code of a model, a task or an optimiser.

They are keyed by options. In a notebook, a function or a file that the code reads can change while the options stay
the same, so each command on a user's own code starts by emptying them.
"""

import functools
from collections import defaultdict
from collections.abc import Callable
from typing import Literal, ParamSpec, TypeVar, cast

Kind = Literal["model", "task", "optimizer", "command"]
"""What a cache depends on. A `command` cache is emptied at the start of every command."""
P = ParamSpec("P")
R = TypeVar("R")

_clearers: dict[Kind, list[Callable[[], None]]] = defaultdict(list)


def register(kind: Kind, clear: Callable[[], None]) -> None:
    _clearers[kind].append(clear)


def cached(kind: Kind, size: int) -> Callable[[Callable[P, R]], Callable[P, R]]:
    """As `functools.lru_cache`, until `forget` is called for this kind of code."""

    def decorate(function: Callable[P, R]) -> Callable[P, R]:
        remembering = functools.lru_cache(size)(function)
        register(kind, remembering.cache_clear)
        return cast(Callable[P, R], remembering)

    return decorate


def forget(kind: Kind) -> None:
    for clear in _clearers[kind]:
        clear()
