"""Recurrent cells: mixers that are written as one step, and run by a back end."""

from __future__ import annotations

from typing import TYPE_CHECKING

from lstm_research.errors import UsageError
from lstm_research.models.forgetting import Forgetting
from lstm_research.models.mixer import Mixer
from lstm_research.recurrence.cell import CellEquations
from lstm_research.recurrence.description import Recurrence

if TYPE_CHECKING:
    from flax import nnx


class Cell(CellEquations, Mixer):
    """A recurrent cell with one value of each state variable for each unit. A subclass writes `recurrence`.

    Its equations run under `lax.scan` on any device, and as a generated kernel on a CPU.

    Example:
        >>> @lr.register_model("elman", "Elman's network")
        ... class Elman(lr.Cell):
        ...     def recurrence(self):
        ...         return lr.Recurrence((lr.Stage((lr.Net("a", ("x", "h")),), self.step),))
        ...
        ...     def step(self, net, prev, unit):
        ...         return {"h": jnp.tanh(net["a"])}
        >>> lr.layer("elman", 3, 8, rngs=nnx.Rngs(0)).initial_state(2)[0]["h"].shape
        (2, 8)
    """

    has_recurrent_weights = True

    def build(self, in_features: int, *, rngs: nnx.Rngs) -> nnx.Module:
        from lstm_research.nn.recurrent import RecurrentLayer

        return RecurrentLayer(self, in_features, rngs=rngs)

    def check(self) -> None:
        super().check()
        if self.recurrent_dropout and not any("h" in net.sources for net in self.recurrence().nets):
            raise UsageError(f"model.recurrent_dropout does not apply: no matmul of {self.name} reads its output h")

    def standard_name(self) -> str | None:
        """`lstm`, `gru` or `rnn` if, with its default options, this is that cell as torch defines it."""
        return None

    def backend_on(self, platform: str) -> str:
        from lstm_research.backends import dispatch
        from lstm_research.nn.cell_step import recurrence_of

        return dispatch.resolve(
            recurrence_of(self, training=True), (1, self.hidden), self.backend, self.dtype, platform
        )

    def options_in_equations(self) -> frozenset[str]:
        from lstm_research.nn.cell_analysis import options_read

        return options_read(self)

    @property
    def is_plain(self) -> bool:
        if self.wrapping != "bare" or self.bidirectional:
            return False
        return max(self.width_step()[0], self.step_recurrence().heads, *self.sharing().values()) == 1

    def pads_exactly(self) -> bool:
        from lstm_research.nn.cell_analysis import spare_units_are_inert

        return self.is_plain and spare_units_are_inert(self)

    def step_recurrence(self) -> Recurrence:
        from lstm_research.nn.cell_step import recurrence_of

        return recurrence_of(self)


class ForgettingCell(Forgetting, Cell):
    """A cell with the options of a forget gate. Its `bias_offsets` should give `forget_offset` to that gate."""
