"""xLSTM's cell with scalar memory."""

from __future__ import annotations

import functools
from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np

from lstm_research.config.starting_weights import draw_block_matrix
from lstm_research.lazy import jax, jnp
from lstm_research.models.cell import ForgettingCell
from lstm_research.models.mixer import register_model
from lstm_research.models.xlstm.gating import ExponentialGating
from lstm_research.ops.gates import LOG_ZERO, stabilised_gates
from lstm_research.recurrence.description import Net, Recurrence, Stage, Values

if TYPE_CHECKING:
    from flax import nnx
    from jaxtyping import Float


@register_model("slstm", "xLSTM's sLSTM: exponential gates, scalar memory, heads")
class SLSTM(ExponentialGating, ForgettingCell):
    """Beck et al. (2024), "xLSTM". Primes mark the previous step; each of z~, i~, f~, o~ is W x + R h' + b.

        m = max(log f_plain + m', i~)              f_plain = σ(f~) or exp(f~)
        i = exp(i~ − m)      f = exp(log f_plain + m' − m)
        c = f ⊙ c' + i ⊙ tanh(z~)
        n = f ⊙ n' + i
        h = σ(o~) ⊙ c / n

    R is block-diagonal by head. In the published block so is W, and i~ and f~ read the convolved input.

    Taken from the authors' code, where the paper is silent: a unit whose n' is 0 sets m = i~, so n ≥ 1 and needs no
    epsilon (this is asked of each unit, as in their CUDA kernel); in the block, R starts at 0 and the forget biases of
    a head fall from 5 to −7. Departures: bare or in the common block, it starts as every other cell does.
    """

    def width_step(self) -> tuple[int, str]:
        return self.heads, "heads"

    def build_published(self, depth: int, *, rngs: nnx.Rngs) -> nnx.Module:
        from lstm_research.models.xlstm.slstm_layer import PublishedSLSTM

        offsets = functools.partial(self.bias_offsets, depth=depth)
        return PublishedSLSTM(self, self.heads, self.conv_steps, offsets, rngs=rngs)

    def recurrence(self) -> Recurrence:
        gated = "convolved" if self.conv_steps else "x"
        inputs = tuple(dict.fromkeys(("x", gated)))
        nets = (Net("z"), Net("i", (gated, "h")), Net("f", (gated, "h")), Net("o"))
        headwise = ("h", *inputs) if self.wrapping == "published" else ("h",)
        state = ("h", "c", "n", "m")
        return Recurrence((Stage(nets, self.step),), state=state, inputs=inputs, heads=self.heads, headwise=headwise)

    def step(self, net: Values, prev: Values, unit: Values) -> Values:
        log_f = self.log_forget(net["f"])
        i, f, m = stabilised_gates(net["i"], jnp.where(prev["n"] == 0, LOG_ZERO, log_f + prev["m"]))
        z, o = jnp.tanh(net["z"]), jax.nn.sigmoid(net["o"])
        c = f * prev["c"] + i * z
        n = f * prev["n"] + i
        return {"z": z, "i": i, "f": f, "f_plain": jnp.exp(log_f), "o": o, "c": c, "n": n, "m": m, "h": o * c / n}

    def kept_shares(self, trace: Mapping[str, Float[np.ndarray, "time units"]]) -> Float[np.ndarray, "steps units"]:
        """The output reads c / n, which a large input gate overwrites however open the forget gate is.

        The first step is left out, since it has no memory to keep.
        """
        return trace["f"][1:] * trace["n"][:-1] / trace["n"][1:]

    def initial_matrix(
        self, rng: np.random.Generator, net: str, source: str, shape: tuple[int, ...]
    ) -> Float[np.ndarray, "*heads source hidden"]:
        if self.wrapping == "published" and self.published_weights:
            return np.zeros(shape) if source == "h" else draw_block_matrix(self, rng, shape)
        return super().initial_matrix(rng, net, source, shape)

    def bias_offsets(self, rng: np.random.Generator, depth: int = 0) -> Mapping[str, Float[np.ndarray, " hidden"]]:
        if not self.published_forget_bias:
            return {"f": self.as_forget_bias(self.forget_offset(rng))}
        # Deeper blocks get more slow units.
        power = 0.3 + 1.3 * depth / max(1, self.layers - 1)
        of_a_head = 5 - 12 * np.linspace(0, 1, self.hidden // self.heads) ** power
        return {"f": self.as_forget_bias(np.tile(of_a_head, self.heads))}
