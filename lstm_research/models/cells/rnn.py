"""The plain recurrent network."""

from __future__ import annotations

from typing import Literal

from lstm_research.config.schema import option
from lstm_research.lazy import jax, jnp
from lstm_research.models.cell import Cell
from lstm_research.models.mixer import register_model
from lstm_research.recurrence.description import Net, Recurrence, Stage, Values


@register_model("rnn", "Elman's tanh network")
class RNN(Cell):
    """Elman (1990), with tanh in place of the logistic function: h = tanh(W x + R h' + b)."""

    activation: Literal["tanh", "relu"] = option("tanh", "The squashing function.")

    def standard_name(self) -> str | None:
        return "rnn" if type(self) is RNN else None  # a subclass may have other equations

    def recurrence(self) -> Recurrence:
        return Recurrence((Stage((Net("h"),), self.step),))

    def step(self, net: Values, prev: Values, unit: Values) -> Values:
        return {"h": jnp.tanh(net["h"]) if self.activation == "tanh" else jax.nn.relu(net["h"])}
