"""The options of the mLSTM, which its layers and the xLSTM stack read."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

import numpy as np

from lstm_research.config.schema import option
from lstm_research.errors import UsageError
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

    @property
    def cell_width(self) -> int:
        if self.wrapping != "published":
            return self.hidden
        step = math.lcm(QKV_BLOCK, self.heads)
        return step * math.ceil((self.expansion or 2) * self.hidden / step)

    def gate_biases(self, rng: np.random.Generator) -> Float[np.ndarray, " two_heads"]:
        """The starting biases of the input gates, and then those of the forget gates."""
        if self.published_forget_bias:
            write, forget = rng.normal(0, 0.1, self.heads), np.linspace(3, 6, self.heads)
        else:
            forget = self.forget_offset(rng, self.heads)
            write = -forget if self.init == "chrono" else np.zeros(self.heads)
        return np.concatenate([write, self.as_forget_bias(forget)])
