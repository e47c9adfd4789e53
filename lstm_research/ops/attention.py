"""Causal softmax attention in memory linear in the length, a tile of scores at a time (Dao et al., 2022)."""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from lstm_research.backends.compiling import nested_jit
from lstm_research.backends.varying import vary_together
from lstm_research.ops.gates import LOG_ZERO
from lstm_research.ops.matmul import matmul
from lstm_research.ops.sequences import even_steps, from_segments, in_segments

Rows = Float[Array, "rows steps units"]
"""One row for each sequence and head."""
KeyRows = Float[Array, "rows keys units"]
"""Keys or values. With a cache there are more of them than queries."""
Blocks = Float[Array, "_blocks rows steps units"]
First = Int[Array, " rows"] | None
"""The first key of each row that is not an empty slot of the cache. None: there is no cache."""


class Band(NamedTuple):
    """Query t sees the keys from `past` + t − `window` + 1 to `past` + t."""

    past: int
    window: int
    dtype: str

    def scores(self, q: Rows, k: KeyRows, first: First, q_start: Array | int = 0, k_start: Array | int = 0) -> Array:
        keys = k_start + jnp.arange(k.shape[1])[None, None, :]
        age = self.past + q_start + jnp.arange(q.shape[1])[None, :, None] - keys
        visible = (age >= 0) & (age < self.window)
        if first is not None:
            visible &= keys >= first[:, None, None]
        return jnp.where(visible, matmul("rtu,rsu->rts", q, k, self.dtype), LOG_ZERO)

    def key_blocks(self, index: Array, steps: int, blocks: int) -> tuple[Array, Array]:
        """The range of the blocks of keys that one block of queries sees."""
        start = self.past + index * steps
        return jnp.maximum(start - self.window + 1, 0) // steps, jnp.minimum((start + steps - 1) // steps + 1, blocks)


def weights(q: Rows, k: KeyRows, first: First, band: Band) -> Float[Array, "rows steps keys"]:
    """The whole attention map. `q` is already divided by √d."""
    return jax.nn.softmax(band.scores(q, k, first))


@functools.partial(nested_jit, static_argnames=("band", "steps"))
def attend(q: Rows, k: KeyRows, v: KeyRows, first: First, band: Band, steps: int) -> Rows:
    """`weights` times `v`, in tiles of at most `steps` by `steps`."""
    time = q.shape[1]
    if time <= steps:
        return matmul("rts,rsu->rtu", weights(q, k, first, band), v, band.dtype)
    steps = even_steps(time, steps)
    blocks = vary_together((*(in_segments(x, steps) for x in (q, k, v)), first))
    return from_segments(_tiled(band, *blocks), time)


@functools.partial(jax.custom_vjp, nondiff_argnums=(0,))
def _tiled(band: Band, q: Blocks, k: Blocks, v: Blocks, first: First) -> Blocks:
    return _forward(band, q, k, v, first)[0]


def _forward(band: Band, q: Blocks, k: Blocks, v: Blocks, first: First) -> tuple[Blocks, tuple]:
    steps = q.shape[2]

    def query_block(block: tuple[Array, Rows]) -> tuple[Rows, Array]:
        index, queries = block

        def add_keys(j: Array, sums: tuple[Array, Array, Rows]) -> tuple[Array, Array, Rows]:
            old_peak, total, read = sums
            scores = band.scores(queries, k[j], first, index * steps, j * steps)
            peak = jnp.maximum(old_peak, scores.max(-1, keepdims=True))
            terms, kept = jnp.exp(scores - peak), jnp.exp(old_peak - peak)
            read = kept * read + matmul("rts,rsu->rtu", terms, v[j], band.dtype)
            return peak, kept * total + terms.sum(-1, keepdims=True), read

        zero = jnp.zeros_like(queries[..., :1])
        empty = (zero + LOG_ZERO, zero, jnp.zeros_like(queries))
        peak, total, read = jax.lax.fori_loop(*band.key_blocks(index, steps, len(k)), add_keys, empty)
        return read / total, peak + jnp.log(total)

    y, log_total = jax.lax.map(query_block, (jnp.arange(len(q)), q))
    return y, (q, k, v, first, y, log_total)


def _backward(band: Band, saved: tuple, d_y: Blocks) -> tuple[Blocks, Blocks, Blocks, None]:
    q, k, v, first, y, log_total = saved
    steps = q.shape[2]
    times = functools.partial(matmul, dtype=band.dtype)

    def query_block(d_memory: tuple[Blocks, Blocks], block: tuple) -> tuple[tuple[Blocks, Blocks], Rows]:
        index, queries, d_read, log_total, expected = block

        def add_keys(j: Array, sums: tuple[Rows, Blocks, Blocks]) -> tuple[Rows, Blocks, Blocks]:
            d_q, d_k, d_v = sums
            shares = jnp.exp(band.scores(queries, k[j], first, index * steps, j * steps) - log_total)
            d_scores = shares * (times("rtu,rsu->rts", d_read, v[j]) - expected)
            return (
                d_q + times("rts,rsu->rtu", d_scores, k[j]),
                d_k.at[j].add(times("rts,rtu->rsu", d_scores, queries)),
                d_v.at[j].add(times("rts,rtu->rsu", shares, d_read)),
            )

        bounds = band.key_blocks(index, steps, len(k))
        d_q, d_k, d_v = jax.lax.fori_loop(*bounds, add_keys, (jnp.zeros_like(queries), *d_memory))
        return (d_k, d_v), d_q

    blocks = (jnp.arange(len(q)), q, d_y, log_total, (d_y * y).sum(-1, keepdims=True))
    (d_k, d_v), d_q = jax.lax.scan(query_block, (jnp.zeros_like(k), jnp.zeros_like(v)), blocks)
    return d_q, d_k, d_v, None


_tiled.defvjp(_forward, _backward)
