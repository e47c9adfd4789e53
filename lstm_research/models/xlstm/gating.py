"""What the two xLSTM cells share: heads, exponential gates, and a convolution in their blocks."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, ClassVar, Literal

import numpy as np

from lstm_research.config.model import BlockDesign
from lstm_research.config.schema import option
from lstm_research.lazy import jax
from lstm_research.models.forgetting import Forgetting

if TYPE_CHECKING:
    from jaxtyping import Array, Float


class ExponentialGating(Forgetting):
    published_block = BlockDesign(own_conv=True)
    gate_meanings: ClassVar[Mapping[str, str]] = {
        "i": "stabilised input gate",
        "f": "stabilised forget gate",
        "f_plain": "plain forget gate",
        "o": "output gate",
    }
    value_meanings: ClassVar[Mapping[str, str]] = {
        **Forgetting.value_meanings,
        "z": "block input",
        "n": "normaliser",
        "m": "stabiliser",
    }

    heads: int = option(4, "Heads in a layer.", ge=1, le=1024)
    forget_activation: Literal["sigmoid", "exp"] = option("sigmoid", "The forget gate's function.")

    @property
    def faster_in_segments(self) -> bool:
        return self.wrapping == "published"

    @property
    def conv_steps(self) -> int:
        """Of the convolution inside the published block."""
        if self.wrapping != "published":
            return 0
        return 4 if self.conv is None else self.conv

    def narrowest(self) -> int:
        # The published blocks normalise each head.
        return 2 * self.heads if self.wrapping == "published" else super().narrowest()

    def as_forget_bias(self, sigmoid_bias: Float[np.ndarray, " gates"]) -> Float[np.ndarray, " gates"]:
        """An exponential gate starts at the sigmoid's value: above 1, it would never forget. A user's bias stands."""
        converts = self.forget_activation == "exp" and self.forget_bias is None
        return -np.logaddexp(0, -sigmoid_bias) if converts else sigmoid_bias

    def log_forget(self, net: Float[Array, "*shape"]) -> Float[Array, "*shape"]:
        return jax.nn.log_sigmoid(net) if self.forget_activation == "sigmoid" else net
