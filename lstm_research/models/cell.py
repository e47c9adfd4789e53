"""The base of recurrent cells: a recurrence, and how its parameters start."""

from __future__ import annotations

import abc
from collections.abc import Mapping
from typing import TYPE_CHECKING, Literal

import numpy as np

from lstm_research.config.model import MODELS, Model, Signature
from lstm_research.config.schema import option
from lstm_research.errors import UsageError
from lstm_research.recurrence.description import Recurrence

if TYPE_CHECKING:
    from jaxtyping import Float

register_model = MODELS.register


def draw_matrix(
    model: Model, rng: np.random.Generator, shape: tuple[int, ...]
) -> Float[np.ndarray, "*heads rows columns"]:
    """Starting weights by the model's `weight_init` and `weight_scale`."""
    if model.weight_init == "orthogonal":
        *heads, rows, columns = shape
        q, r = np.linalg.qr(rng.normal(size=(*heads, max(rows, columns), min(rows, columns))))
        q *= np.sign(np.diagonal(r, axis1=-2, axis2=-1))[..., None, :]
        return (model.weight_scale or 1.0) * (q if rows >= columns else q.swapaxes(-1, -2))
    scale = model.weight_scale or model.hidden**-0.5
    return rng.normal(0, scale, shape) if model.weight_init == "normal" else rng.uniform(-scale, scale, shape)


def draw_block_matrix(
    model: Model, rng: np.random.Generator, shape: tuple[int, ...], *, closing: bool = False
) -> Float[np.ndarray, "*heads rows columns"]:
    """Starting weights in a block, as in xLSTM and GPT-NeoX. A `closing` matrix writes to the residual stream."""
    if not model.published_weights:
        return draw_matrix(model, rng, shape)
    return rng.normal(0, (2 / model.layers if closing else 0.4**0.5) / model.hidden**0.5, shape)


def draw_vector(model: Model, rng: np.random.Generator, size: int) -> Float[np.ndarray, " size"]:
    """A starting bias or per-unit parameter: zero, unless the model gives one scale for all of its parameters."""
    if model.weight_scale is None or model.weight_init == "orthogonal":
        return np.zeros(size)
    return draw_matrix(model, rng, (size,))


class Cell(Model):
    """A recurrent cell. A subclass writes `recurrence`; the rest has defaults."""

    @abc.abstractmethod
    def recurrence(self) -> Recurrence:
        """The wiring and the equations."""

    def check(self) -> None:
        super().check()
        if self.recurrent_dropout and not any("h" in net.sources for net in self.recurrence().nets):
            raise UsageError(f"model.recurrent_dropout does not apply: no matmul of {self.name} reads its output h")

    def standard_name(self) -> str | None:
        """`lstm`, `gru` or `rnn` if, with its default options, this is that cell as torch defines it."""
        return None

    def sharing(self) -> Mapping[str, int]:
        """For a net or state variable that has one value for several neighbouring units: how many."""
        return {}

    def initial_matrix(
        self, rng: np.random.Generator, net: str, source: str, shape: tuple[int, ...]
    ) -> Float[np.ndarray, "*heads source hidden"]:
        return draw_matrix(self, rng, shape)

    def initial_unit(self, rng: np.random.Generator, name: str) -> Float[np.ndarray, " hidden"]:
        return draw_vector(self, rng, self.hidden)

    def bias_offsets(self, rng: np.random.Generator) -> Mapping[str, Float[np.ndarray, " hidden"] | float]:
        """What is added to the starting bias of some nets, such as the forget gate's."""
        return {}


class Forgetting(Model):
    """A model with a gate that sets how much of its state it keeps.

    Forget bias 1 is from Jozefowicz et al. (2015). Chrono initialisation (Tallec and Ollivier, 2018) draws
    b_f = ln u with u ~ U[1, t_max − 1], and sets b_i = −b_f.
    """

    init_options = (*Model.init_options, "init", "forget_bias", "t_max")

    init: Literal["standard", "chrono"] = option("standard", "Gate biases: one forget bias, or chrono's time scales.")
    forget_bias: float | None = option(
        None, "Starting bias of the forget gate. Unset: 1, or as published in an xLSTM block."
    )
    t_max: float | None = option(None, "Longest time scale of `chrono`. Unset: the task's, or else 100.", ge=2)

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

    def forget_offset(self, rng: np.random.Generator, gates: int | None = None) -> Float[np.ndarray, " gates"]:
        """The starting bias of so many forget gates: by default, of one for each unit."""
        gates = gates or self.hidden
        if self.init == "chrono":
            return np.log(rng.uniform(1, (self.t_max or Signature.time_scale) - 1, gates))
        return np.full(gates, 1.0 if self.forget_bias is None else self.forget_bias)


class ForgettingCell(Forgetting, Cell):
    """A cell with the options of a forget gate. Its `bias_offsets` should give `forget_offset` to that gate."""


def refuse_cell_options(model: Model) -> None:
    """For a model that feeds no output back, and so is no `Cell`."""
    if model.recurrent_dropout:
        raise UsageError(f"model.recurrent_dropout does not apply: {model.name} feeds no output back")
    if model.backend == "fused":
        raise UsageError(f"model.backend=fused does not apply: {model.name} has no recurrent weights; use auto")
