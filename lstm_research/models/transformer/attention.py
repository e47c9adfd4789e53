"""Causal self-attention with a cache."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Float

from lstm_research.models.transformer.positions import POSITION, rotate
from lstm_research.nn.dropout import NO_DROPOUT, Dropout
from lstm_research.nn.layer import Layer, LayerState, Shapes, Trace
from lstm_research.nn.parts import MakeLinear
from lstm_research.ops.attention import Band, Rows, attend, weights
from lstm_research.ops.sequences import Lengths, Sequences, fill_padding, latest

Heads = Float[Array, "batch time heads units"]
KeyHeads = Float[Array, "batch keys heads units"]
"""With a cache there are more keys than queries."""

_CPU_TILE, _ACCELERATOR_TILE = 64, 512


@dataclass(frozen=True)
class AttentionDesign:
    heads: int
    head_width: int
    window: int | None
    rotary: bool
    dtype: str


class Attention(Layer):
    """The cache holds the last `window` − 1 keys and values, or all of them, with the newest last.

    Keys are cached unrotated and turned by their distance from the call's first step, so that rotary angles stay
    small, and exact, however long a stream runs.
    """

    integer_state = (POSITION,)
    # A copy of the cache for each segment would cost more than it saves.
    runs_in_segments = False

    def __init__(
        self, design: AttentionDesign, inputs: int, outputs: int, linear: MakeLinear, *, rngs: nnx.Rngs
    ) -> None:
        width = design.heads * design.head_width
        self.design = design
        self.q, self.k, self.v = (linear(inputs, width, rngs=rngs) for _ in range(3))
        self.out = linear(width, outputs, rngs=rngs, closing=True)

    def state_shapes(self) -> Shapes:
        cache = (self.design.window and self.design.window - 1, self.design.heads, self.design.head_width)
        return {"keys": cache, "values": cache, POSITION: ()}

    def memory_products(self, length: int) -> int:
        return 2 * self.design.heads * self.design.head_width * (self.design.window or length)

    def __call__(
        self, x: Sequences, state: LayerState | None, lengths: Lengths | None = None, dropout: Dropout = NO_DROPOUT
    ) -> tuple[Sequences, LayerState]:
        q, k, v = (self._heads(linear(x)) for linear in (self.q, self.k, self.v))
        y = self._attend(q, k, v, state) if x.shape[1] else q
        state = state or self.initial_state(len(x))
        keep = state["keys"].shape[1] + (0 if self.design.window else x.shape[1])
        return self.out(y.reshape(*x.shape[:2], self.design.heads * self.design.head_width)), {
            "keys": latest(state["keys"], k, lengths, keep),
            "values": latest(state["values"], v, lengths, keep),
            POSITION: state[POSITION] + (x.shape[1] if lengths is None else lengths),
        }

    def trace(self, x: Sequences, lengths: Lengths | None = None) -> Trace:
        batch, time, _ = x.shape
        q, k = self._placed(self._heads(self.q(x)), self._heads(self.k(x)))
        shares = weights(_rows(q), _rows(k), None, self._band(q, k)).reshape(batch, self.design.heads, time, time)
        return {
            "attention": fill_padding(shares.swapaxes(1, 2), lengths).swapaxes(1, 2),
            "h": fill_padding(self(x, None, lengths)[0], lengths),
        }

    def _heads(self, x: Sequences) -> Heads:
        return x.reshape(*x.shape[:2], self.design.heads, self.design.head_width)

    def _placed(self, q: Heads, k: KeyHeads) -> tuple[Heads, KeyHeads]:
        """Queries and keys whose products are the scores."""
        q = q * self.design.head_width**-0.5
        return (rotate(q, 0), rotate(k, q.shape[1] - k.shape[1])) if self.design.rotary else (q, k)

    def _band(self, q: Heads, k: KeyHeads) -> Band:
        return Band(k.shape[1] - q.shape[1], min(self.design.window or k.shape[1], k.shape[1]), self.design.dtype)

    def _attend(self, q: Heads, k: Heads, v: Heads, state: LayerState | None) -> Heads:
        # Padding needs no mask: it comes after every step that counts.
        first = None
        if state is not None:
            k, v = jnp.concatenate([state["keys"], k], axis=1), jnp.concatenate([state["values"], v], axis=1)
            first = jnp.repeat(state["keys"].shape[1] - state[POSITION], self.design.heads)
        q, k = self._placed(q, k)
        band = self._band(q, k)
        if state is None and _cudnn_takes(q, band):
            operands = (x.astype(jnp.bfloat16) for x in (q, k, v))
            y = jax.nn.dot_product_attention(*operands, scale=1.0, is_causal=True, implementation="cudnn")
            return y.astype(q.dtype)
        tile = _CPU_TILE if jax.default_backend() == "cpu" else _ACCELERATOR_TILE
        y = attend(_rows(q), _rows(k), _rows(v), first, band, tile)
        return y.reshape(len(q), self.design.heads, *y.shape[1:]).swapaxes(1, 2)


def _rows(x: Heads) -> Rows:
    batch, time, heads, units = x.shape
    return x.swapaxes(1, 2).reshape(batch * heads, time, units)


def _cudnn_takes(q: Heads, band: Band) -> bool:
    """cuDNN's fused attention has no float32, and needs an Ampere GPU or a later one."""
    _, time, _, units = q.shape
    if jax.default_backend() != "gpu" or band.dtype != "bfloat16" or band.window < time:
        return False
    major, _, _ = str(getattr(jax.devices()[0], "compute_capability", "")).partition(".")
    return major.isdigit() and int(major) >= 8 and units % 8 == 0 and units <= 128 and time % 2 == 0
