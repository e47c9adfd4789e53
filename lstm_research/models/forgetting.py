"""The options of a forget gate."""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal, Self

import numpy as np

from lstm_research.config.model import Model
from lstm_research.config.schema import option
from lstm_research.config.signature import Signature
from lstm_research.errors import UsageError

if TYPE_CHECKING:
    from jaxtyping import Float


class Forgetting(Model):
    """A model with a gate that sets how much of its state it keeps.

    Forget bias 1 is from Jozefowicz et al. (2015). Chrono initialisation (Tallec and Ollivier, 2018) draws
    b_f = ln u with u ~ U[1, t_max − 1], and sets b_i = −b_f.
    """

    init: Literal["standard", "chrono"] = option(
        "standard", "Starting gate biases: one forget bias, or chrono's range of time scales.", role="init"
    )
    forget_bias: float | None = option(
        None, "Starting bias of the forget gate. Unset: 1, or as published in an xLSTM block.", role="init"
    )
    t_max: float | None = option(
        None, "Longest time scale of `chrono`. Unset: the task's, or else 100.", role="init", ge=2
    )

    @property
    def forgets(self) -> bool:
        return True

    @property
    def published_forget_bias(self) -> bool:
        return self.wrapping == "published" and self.init == "standard" and self.forget_bias is None

    def check(self) -> None:
        super().check()
        if not self.forgets and (self.forget_bias is not None or self.init == "chrono"):
            raise UsageError(f"{self.name} has no forget gate, so model.forget_bias and model.init do not apply")
        if self.init == "chrono" and self.forget_bias is not None:
            raise UsageError("model.init=chrono sets the forget bias itself; leave model.forget_bias unset")
        if self.init != "chrono" and self.t_max is not None:
            raise UsageError("model.t_max applies only with model.init=chrono")

    def fitted(self, signature: Signature) -> Self:
        model = super().fitted(signature)
        if self.init == "chrono" and self.t_max is None:
            return model.replace(t_max=max(2, signature.time_scale))
        return model

    def ablations(self) -> dict[str, Self]:
        if self.forget_bias is not None:
            return {"forget_bias": self.model_copy(update={"forget_bias": -1 if self.forget_bias > 0 else 1})}
        return {"init": self.model_copy(update={"init": "standard", "t_max": None})} if self.init == "chrono" else {}

    def forget_offset(self, rng: np.random.Generator, gates: int | None = None) -> Float[np.ndarray, " gates"]:
        """Returns the starting biases of the forget gates, by `init`, `forget_bias` and `t_max`.

        Args:
            rng: The stream that `bias_offsets` was given.
            gates: The number of gates. By default there is one for each unit.
        """
        gates = gates or self.hidden
        if self.init == "chrono":
            return np.log(rng.uniform(1, (self.t_max or Signature.time_scale) - 1, gates))
        return np.full(gates, 1.0 if self.forget_bias is None else self.forget_bias)
