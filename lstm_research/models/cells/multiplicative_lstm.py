"""The multiplicative LSTM, which is not xLSTM's mLSTM."""

from __future__ import annotations

import dataclasses

from lstm_research.models.cells.lstm import LSTM
from lstm_research.models.mixer import register_model
from lstm_research.recurrence.description import Net, Recurrence, Stage, Values


@register_model("multiplicative_lstm", "Krause's multiplicative LSTM, of the sentiment neuron; not xLSTM's mLSTM")
class MultiplicativeLSTM(LSTM):
    """Krause et al. (2016), "Multiplicative LSTM for sequence modelling". Primes mark the previous step.

        m = (Wm x) ⊙ (Rm h')

    The rest is the LSTM, with m in place of h' in every gate, so each input has a transition matrix of its own.
    Departures: the forget bias starts at 1, and the weights are not normalised.
    """

    def recurrence(self) -> Recurrence:
        lstm = super().recurrence()
        factors = Stage((Net("mx", ("x",), bias=False), Net("mh", ("h",), bias=False)), self.multiply)
        gates = tuple(Net(net.name, tuple("m" if s == "h" else s for s in net.sources)) for net in lstm.nets)
        return dataclasses.replace(lstm, stages=(factors, Stage(gates, self.step)))

    def multiply(self, net: Values, prev: Values, unit: Values) -> Values:
        return {"m": net["mx"] * net["mh"]}
