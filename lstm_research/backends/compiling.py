"""`jax.jit` for the programs whose numbers we report."""

import functools
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

import jax

from lstm_research import miscompile

P = ParamSpec("P")
R = TypeVar("R")

nested_jit: Callable[..., Any] = jax.jit  # noqa: TID251
"""For a function that other programs call, since JAX takes compiler options only from the outermost."""


def jit(function: Callable[..., Any], **options: Any) -> Any:
    """As `jax.jit`, without a fusion that gives wrong results. JAX allows this only for an outermost function."""
    guard = miscompile.compiler_options() if jax.default_backend() == "cpu" else {}
    return nested_jit(function, compiler_options=guard | (options.pop("compiler_options", None) or {}), **options)


def in_float32(function: Callable[P, R]) -> Callable[P, R]:
    """Runs `function` with JAX's 64-bit mode off, in which tasks would draw other examples and loops change type."""

    @functools.wraps(function)
    def wrapped(*arguments: P.args, **options: P.kwargs) -> R:
        with jax.enable_x64(False):
            return function(*arguments, **options)

    return wrapped
