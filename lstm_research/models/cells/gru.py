"""The gated recurrent unit."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, ClassVar, Literal

import numpy as np

from lstm_research.config.schema import option
from lstm_research.lazy import jax, jnp
from lstm_research.models.cell import ForgettingCell
from lstm_research.models.mixer import register_model
from lstm_research.recurrence.description import Net, Recurrence, Stage, Values

if TYPE_CHECKING:
    from jaxtyping import Float


@register_model("gru", "Gated recurrent unit")
class GRU(ForgettingCell):
    """Cho et al. (2014). Primes mark the previous step.

        r = σ(Wr x + Rr h' + br)
        z = σ(Wz x + Rz h' + bz)
        n = tanh(Wn x + bn + Rn (r ⊙ h'))          reset before the product, as in the paper
        n = tanh(Wn x + bn + r ⊙ (Rn h' + bu))     reset after it, as in cuDNN, torch and Keras
        h = z ⊙ h' + (1 − z) ⊙ n

    Departures: the default is reset after. z is the share that is kept, so it takes the forget bias.
    """

    gate_meanings: ClassVar[Mapping[str, str]] = {"r": "reset gate", "z": "update gate"}
    value_meanings: ClassVar[Mapping[str, str]] = {"n": "candidate", "h": "output"}

    reset: Literal["after", "before"] = option("after", "Apply the reset gate after or before the recurrent product.")

    def standard_name(self) -> str | None:
        return "gru" if type(self) is GRU else None  # a subclass may have other equations

    def recurrence(self) -> Recurrence:
        if self.reset == "after":
            nets = (Net("r"), Net("z"), Net("n", ("x",)), Net("u", ("h",)))
            return Recurrence((Stage(nets, self.reset_after),))
        return Recurrence(
            (Stage((Net("r"),), self.reset_before), Stage((Net("z"), Net("n", ("x", "reset_h"))), self.update))
        )

    def reset_before(self, net: Values, prev: Values, unit: Values) -> Values:
        r = jax.nn.sigmoid(net["r"])
        return {"r": r, "reset_h": r * prev["h"]}

    def reset_after(self, net: Values, prev: Values, unit: Values) -> Values:
        r = jax.nn.sigmoid(net["r"])
        return {"r": r, **self.update({"z": net["z"], "n": net["n"] + r * net["u"]}, prev, unit)}

    def update(self, net: Values, prev: Values, unit: Values) -> Values:
        z, n = jax.nn.sigmoid(net["z"]), jnp.tanh(net["n"])
        return {"z": z, "n": n, "h": z * prev["h"] + (1 - z) * n}

    def kept_shares(self, trace: Mapping[str, Float[np.ndarray, "time units"]]) -> Float[np.ndarray, "time units"]:
        return trace["z"]

    def bias_offsets(self, rng: np.random.Generator) -> Mapping[str, Float[np.ndarray, " hidden"]]:
        return {"z": self.forget_offset(rng)}
