"""Exponential gates, kept finite by a running maximum."""

from __future__ import annotations

from typing import TYPE_CHECKING

from lstm_research.lazy import jax, jnp

if TYPE_CHECKING:
    from jaxtyping import Array, Float

LOG_ZERO = -1e30
"""The logarithm of a closed gate. It is finite, so that differences of it are not NaN."""


def stabilised_gates(
    log_input: Float[Array, "*shape"], log_kept: Float[Array, "*shape"]
) -> tuple[Float[Array, "*shape"], Float[Array, "*shape"], Float[Array, "*shape"]]:
    """The input and forget gates divided by exp(m), and m. `log_kept` is log f plus the previous m.

    Outputs do not depend on m, so holding it constant leaves their gradients true.
    """
    m = jax.lax.stop_gradient(jnp.maximum(log_input, log_kept))
    return jnp.exp(log_input - m), jnp.exp(log_kept - m), m
