"""mLSTM's memory over time: a step at a time, or a chunk of steps in parallel. `MLSTM` gives the equations."""

import functools
from collections.abc import Mapping
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from lstm_research.backends.compiling import nested_jit
from lstm_research.backends.varying import vary_together
from lstm_research.ops.gates import LOG_ZERO, stabilised_gates
from lstm_research.ops.matmul import matmul
from lstm_research.ops.sequences import Lengths, even_steps, fill_padding, from_segments, in_segments

# Within this, the square of the denominator, which its gradient divides by, is a normal float32.
_LOG_FLOOR_LIMIT = 30.0

Memory = Mapping[str, Float[Array, "batch heads *units"]]
"""The matrix `c`, the normaliser `n` and the stabiliser `m`."""
Heads = Float[Array, "batch time heads units"]


class Writes(NamedTuple):
    """What the memory is given at each step. `k` is already divided by √d."""

    q: Heads
    k: Heads
    v: Heads
    log_i: Float[Array, "batch time heads"]
    log_f: Float[Array, "batch time heads"]

    def within(self, lengths: Lengths | None) -> "Writes":
        """Past its length, a row writes nothing and forgets nothing."""
        return self._replace(log_i=fill_padding(self.log_i, lengths, LOG_ZERO), log_f=fill_padding(self.log_f, lengths))


def _normalised(read: Float[Array, "*shape units"], total: Float[Array, "*shape"], m: Float[Array, "*shape"]) -> Array:
    floor = jnp.exp(jnp.clip(-m, -_LOG_FLOOR_LIMIT, _LOG_FLOOR_LIMIT))
    return read * (1 / jnp.maximum(jnp.abs(total), floor))[..., None]


@nested_jit
def stepwise(writes: Writes, state: Memory) -> tuple[dict[str, Array], Memory]:
    """`h` and each head's stabilised `i` and `f`, its `f_plain` and its `m` at every step, and the last state."""

    def step(state: Memory, now: Writes) -> tuple[Memory, dict[str, Array]]:
        i, kept, m = stabilised_gates(now.log_i, now.log_f + state["m"])
        key = i[..., None] * now.k
        c = kept[..., None, None] * state["c"] + key[..., :, None] * now.v[..., None, :]
        n = kept[..., None] * state["n"] + key
        h = _normalised((c * now.q[..., None]).sum(-2), (n * now.q).sum(-1), m)
        return {"c": c, "n": n, "m": m}, {"h": h, "i": i, "f": kept, "f_plain": jnp.exp(now.log_f), "m": m}

    state, values = jax.lax.scan(step, *vary_together((state, jax.tree.map(lambda x: x.swapaxes(0, 1), writes))))
    return {name: value.swapaxes(0, 1) for name, value in values.items()}, state


@functools.partial(nested_jit, static_argnames=("chunk", "dtype"))
def chunkwise(writes: Writes, state: Memory, chunk: int, dtype: str) -> tuple[Heads, Memory]:
    """`h` and the last state, as `stepwise` gives them, from matrix products over at most `chunk` steps."""
    time = writes.q.shape[1]
    steps = even_steps(time, chunk)
    chunks = Writes(
        *(
            in_segments(x, steps, LOG_ZERO if name == "log_i" else 0).swapaxes(2, 3)
            for name, x in writes._asdict().items()
        )
    )
    if steps == time:
        # Outside a loop, a last state that nobody uses costs nothing in the gradient either.
        state, h = _chunk(state, jax.tree.map(lambda x: x[0], chunks), dtype)
        return h.swapaxes(1, 2), state
    state, h = jax.lax.scan(functools.partial(_chunk, dtype=dtype), *vary_together((state, chunks)))
    return from_segments(h.swapaxes(2, 3), time), state


def _lone_matmul(subscripts: str, a: Array, b: Array, dtype: str) -> Array:
    """A matmul, and those of its gradient, kept out of larger fusions.

    The initial memory and the gradient of the last are often constants. On a CPU, jaxlib before 0.12.1 returns garbage
    for a batched matmul with a constant inside a larger YNNPACK fusion. `optimization_barrier` does not stop that
    fusion; rounding to the precision that a value already has does.
    """

    def fence(x: Array) -> Array:
        kind = jnp.finfo(x.dtype)
        return jax.lax.reduce_precision(x, kind.nexp, kind.nmant)

    return fence(matmul(subscripts, fence(a), fence(b), dtype))


def _chunk(state: Memory, writes: Writes, dtype: str) -> tuple[Memory, Float[Array, "batch heads steps units"]]:
    """With b the running sum of log f, step s weighs exp(b_t − b_s + log i_s) at step t.

    That is exp(b_t) times a term in s alone. So b_t goes into the stabiliser, m_t = b_t + peak_t, where peak_t is the
    largest such term so far. Any peak gives the same output, so it is held constant.
    """
    q, k, v, log_i, log_f = writes
    causal = np.tri(q.shape[2], dtype=bool)[None, None]
    decay = jnp.where(causal, log_f[:, :, None, :], 0).sum(-1)
    written, before = log_i - decay, state["m"][..., None]
    terms = jnp.where(causal, written[:, :, None, :], LOG_ZERO)
    peak = jax.lax.stop_gradient(jnp.maximum(before, terms.max(-1)))
    kept, m = jnp.exp(before - peak), decay + peak

    scores = matmul("bhtk,bhsk->bhts", q, k, dtype) * jnp.exp(terms - peak[..., None])
    query = q * kept[..., None]
    read = matmul("bhts,bhsv->bhtv", scores, v, dtype) + _lone_matmul("bhtk,bhkv->bhtv", query, state["c"], dtype)
    h = _normalised(read, scores.sum(-1) + (query * state["n"][:, :, None]).sum(-1), m)

    keys, left = k * jnp.exp(written - peak[..., -1:])[..., None], kept[..., -1:]
    c = left[..., None] * state["c"] + _lone_matmul("bhsk,bhsv->bhkv", keys, v, dtype)
    return {"c": c, "n": left * state["n"] + keys.sum(2), "m": m[..., -1]}, h
