"""Beam search with the length penalty of Wu et al. (2016), and without their coverage penalty."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

Step = Callable[[Int[Array, "batch width"], Any], tuple[Float[Array, "batch width symbols"], Any]]
"""From the last symbols and a state to log probabilities and the next state, whose arrays have batch × width rows."""


class _Search(NamedTuple):
    length: Int[Array, ""]
    prefixes: Int[Array, "batch width steps"]
    log_probabilities: Float[Array, "batch width"]
    state: Any
    best: Int[Array, "batch steps"]
    best_score: Float[Array, " batch"]


def beam_search(
    step: Step, state: Any, *, batch: int, width: int, steps: int, end: int, alpha: float
) -> tuple[Int[Array, "batch steps"], Float[Array, " batch"]]:
    """Returns each row's best sequence, padded with `end`, and its score: log P / ((5 + length) / 6)^alpha.

    The length counts `end`, which is also the first input. A sequence may close when that is among the `width`
    most probable continuations, and must close at `steps`.
    """
    rows = jnp.arange(batch)

    def penalty(length: Int[Array, ""] | int) -> Float[Array, ""] | float:
        return ((5 + length) / 6) ** alpha

    def could_improve(search: _Search) -> Array:
        # A log probability only falls, so no open prefix can beat its present one under the largest penalty.
        bound = search.log_probabilities.max(1) / penalty(steps)
        return (search.length < steps) & (bound > search.best_score).any()

    def extend(search: _Search) -> _Search:
        length = search.length + 1
        # At the start, index −1 reads the padding, which is `end`.
        following, state = step(search.prefixes[:, :, search.length - 1], search.state)
        totals = search.log_probabilities[..., None] + following
        closed = totals[..., end]
        kept, places = jax.lax.top_k(totals.at[..., end].set(-jnp.inf).reshape(batch, -1), width)

        cut = jax.lax.top_k(jnp.concatenate([kept, closed], 1), width)[0][:, -1:]
        scores = jnp.where((closed >= cut) | (length == steps), closed / penalty(length), -jnp.inf)
        better = scores.max(1) > search.best_score
        best = jnp.where(better[:, None], search.prefixes[rows, scores.argmax(1)], search.best)

        parents, symbols = jnp.divmod(places, following.shape[-1])
        prefixes = search.prefixes[rows[:, None], parents].at[:, :, search.length].set(symbols)
        state = jax.tree.map(lambda values: values[(rows[:, None] * width + parents).ravel()], state)
        return _Search(length, prefixes, kept, state, best, jnp.maximum(scores.max(1), search.best_score))

    empty = jnp.full((batch, width, steps), end)
    impossible = jnp.full((batch, width), -jnp.inf, jnp.float32)
    start = _Search(jnp.int32(0), empty, impossible.at[:, 0].set(0), state, empty[:, 0], impossible[:, 0])
    found = jax.lax.while_loop(could_improve, extend, start)
    return found.best, found.best_score
