"""`jax.jit` for the programs whose numbers we report."""

import functools
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

import jax

from lstm_research import miscompile

P = ParamSpec("P")
R = TypeVar("R")

nested_jit: Callable[..., Any] = jax.jit  # noqa: TID251
"""Plain `jax.jit`, for a function that other programs call. JAX takes compiler options only from the outermost."""


def jit(function: Callable[..., Any], **options: Any) -> Any:
    """Compiles a function as `jax.jit` does, but without a fusion that some versions of jaxlib get wrong on a CPU.

    JAX takes compiler options only from the outermost function, so do not call the result inside another `jit`.

    Args:
        function: The function to compile.
        **options: Any argument of `jax.jit`, such as `static_argnames`.

    Returns:
        The compiled function.

    Example:
        >>> float(lr.jit(lambda x: (x @ jnp.ones((3, 2))).sum())(jnp.ones((4, 3))))
        24.0
    """
    guard = miscompile.compiler_options() if jax.default_backend() == "cpu" else {}
    return nested_jit(function, compiler_options=guard | (options.pop("compiler_options", None) or {}), **options)


def in_float32(function: Callable[P, R]) -> Callable[P, R]:
    """Runs `function` with JAX's 64-bit mode off. In that mode tasks draw other examples, and loops change type."""

    @functools.wraps(function)
    def wrapped(*arguments: P.args, **options: P.kwargs) -> R:
        with jax.enable_x64(False):
            return function(*arguments, **options)

    return wrapped
