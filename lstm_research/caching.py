"""Caches of what was traced from the code of a model, a task or an optimiser.

They are keyed by options. In a notebook, a function or a file that a user's code reads can change while the options
stay the same, so each command starts by forgetting all that came from such code.
"""

import functools
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar, cast

P = ParamSpec("P")
R = TypeVar("R")

_for_a_command: list[Any] = []
_for_the_process: list[Any] = []


def per_command(size: int) -> Callable[[Callable[P, R]], Callable[P, R]]:
    """As `functools.lru_cache`, until the next command starts."""

    def decorate(function: Callable[P, R]) -> Callable[P, R]:
        _for_a_command.append(functools.lru_cache(size)(function))
        return cast(Callable[P, R], _for_a_command[-1])

    return decorate


def cached(size: int) -> Callable[[Callable[P, R]], Callable[P, R]]:
    """As `per_command`, but a result stays if the first argument is `built_in`, since our own code does not change."""

    def decorate(function: Callable[P, R]) -> Callable[P, R]:
        of_users: Any = per_command(size)(function)
        ours: Any = functools.lru_cache(size)(function)
        _for_the_process.append(ours)

        @functools.wraps(function)
        def remembering(first: Any, *arguments: Any, **options: Any) -> Any:
            return (ours if first.built_in else of_users)(first, *arguments, **options)

        return cast(Callable[P, R], remembering)

    return decorate


def look_afresh(built_in_too: bool = False) -> None:
    """Starts a command."""
    for cache in _for_a_command + (_for_the_process if built_in_too else []):
        cache.cache_clear()
