"""xLSTM's cell with matrix memory."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np

from lstm_research.config.schema import option
from lstm_research.errors import UsageError
from lstm_research.models.cell import refuse_cell_options, register_model
from lstm_research.models.xlstm.gating import ExponentialGating

if TYPE_CHECKING:
    from jaxtyping import Float

QKV_BLOCK = 4
"""Units in a block of the published block's maps to q, k and v."""


class MatrixMemoryOptions(ExponentialGating):
    chunk: int = option(64, "Steps that mLSTM takes in parallel. It sets speed and memory, not results.", ge=1, le=4096)
    expansion: float | None = option(None, "Width of the published mLSTM cell over `hidden`. Unset: 2.", gt=0, le=64)

    def check(self) -> None:
        super().check()
        if self.expansion is not None and self.wrapping != "published":
            raise UsageError("model.expansion applies only with model.block=published")


@register_model("mlstm", "xLSTM's mLSTM: exponential gates, matrix memory, parallel in time")
class MLSTM(MatrixMemoryOptions):
    """Beck et al. (2024), "xLSTM". For each head, with d units; i and f are scalars; primes mark the previous step.

        i = exp(i~)      f = σ(f~) or exp(f~)
        C = f C' + i k vᵀ / √d
        n = f n' + i k / √d
        h = o ⊙ Cᵀ q / max(|nᵀq|, 1)

    C and n are stored divided by exp(m), with m as in sLSTM, starting from 0. Bare, q, k, v, i~, f~ and o~ are affine
    maps of x and o = σ(o~), as in the paper. The published block follows the authors' code: the gates read q, k and
    v, and o is a SiLU applied after the norm and the skip. A trace's `i` and `f` are the stabilised gates, which
    multiply what is stored, and its `f_plain` is the f above.

    Departures from that code: the denominator has no epsilon, which would make results depend on m; its floor
    exp(−m) is held within [e⁻³⁰, e³⁰] instead. The gradient is the true one, denominator included. The inner width is
    rounded up only as far as the heads need, not to a multiple of 64, which would distort small models.
    """

    @property
    def cell_width(self) -> int:
        if self.wrapping != "published":
            return self.hidden
        step = math.lcm(QKV_BLOCK, self.heads)
        return step * math.ceil((self.expansion or 2) * self.hidden / step)

    def width_step(self) -> tuple[int, str]:
        return (1, "") if self.wrapping == "published" else (self.heads, "heads")

    def check(self) -> None:
        super().check()
        refuse_cell_options(self)

    def kept_shares(self, trace: Mapping[str, Float[np.ndarray, "time heads"]]) -> Float[np.ndarray, "time heads"]:
        """The output does not depend on m, so a stabilised gate of 1 can hide a memory that fades as m falls."""
        return trace["f_plain"]

    def gate_biases(self, rng: np.random.Generator) -> Float[np.ndarray, " two_heads"]:
        """Of the input gates, then of the forget gates."""
        if self.published_forget_bias:
            write, forget = rng.normal(0, 0.1, self.heads), np.linspace(3, 6, self.heads)
        else:
            forget = self.forget_offset(rng, self.heads)
            write = -forget if self.init == "chrono" else np.zeros(self.heads)
        return np.concatenate([write, self.as_forget_bias(forget)])
