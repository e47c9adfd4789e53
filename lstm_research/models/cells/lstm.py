"""The LSTM with a forget gate, and Greff's ablations of it."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from lstm_research.config.schema import option
from lstm_research.errors import UsageError
from lstm_research.lazy import jax, jnp
from lstm_research.models.cell import ForgettingCell
from lstm_research.models.mixer import register_model
from lstm_research.recurrence.description import Net, Recurrence, Stage, Values

if TYPE_CHECKING:
    from jaxtyping import Array, Float


@register_model("lstm", "The standard LSTM, as in torch and Keras; Greff's NP (no peepholes)")
@register_model("peephole", "LSTM with peepholes; Greff's vanilla", peepholes=True)
@register_model("nig", "Greff's NIG: no input gate", peepholes=True, input_gate=False)
@register_model("nfg", "Greff's NFG: no forget gate", peepholes=True, forget_gate=False)
@register_model("nog", "Greff's NOG: no output gate", peepholes=True, output_gate=False)
@register_model("niaf", "Greff's NIAF: no input activation function", peepholes=True, input_activation=False)
@register_model("noaf", "Greff's NOAF: no output activation function", peepholes=True, output_activation=False)
@register_model("cifg", "Greff's CIFG: coupled input and forget gates", peepholes=True, coupled=True)
@register_model("fgr", "Greff's FGR: full gate recurrence", peepholes=True, gate_recurrence=True)
class LSTM(ForgettingCell):
    """Greff et al. (2017), "LSTM: A Search Space Odyssey". Primes mark the previous step.

        z = tanh(Wz x + Rz h' + bz)
        i = σ(Wi x + Ri h' + pi ⊙ c' + bi)
        f = σ(Wf x + Rf h' + pf ⊙ c' + bf)
        c = z ⊙ i + c' ⊙ f
        o = σ(Wo x + Ro h' + po ⊙ c + bo)
        h = o ⊙ tanh(c)

    A gate that is switched off is 1 and has no parameters. With gate recurrence, the gates start a sequence at 0.
    Departure: the forget bias starts at 1. With coupled gates f = 1 − i, so that bias goes to i, negated.
    """

    value_meanings: ClassVar[Mapping[str, str]] = {**ForgettingCell.value_meanings, "z": "block input"}

    peepholes: bool = option(False, "Let the gates see the cell state.")
    input_gate: bool = option(True, "Keep the input gate.")
    forget_gate: bool = option(True, "Keep the forget gate.")
    output_gate: bool = option(True, "Keep the output gate.")
    input_activation: bool = option(True, "Squash the block input with tanh.")
    output_activation: bool = option(True, "Squash the cell state with tanh on the way out.")
    coupled: bool = option(False, "Use one minus the input gate as the forget gate.")
    gate_recurrence: bool = option(False, "Feed every gate's previous value to every gate.")

    @property
    def forgets(self) -> bool:
        return self.forget_gate

    @property
    def gates(self) -> tuple[str, ...]:
        """The gates that have parameters."""
        kept = {"i": self.input_gate, "f": self.forget_gate and not self.coupled, "o": self.output_gate}
        return tuple(gate for gate in kept if kept[gate])

    def check(self) -> None:
        super().check()
        if self.coupled and not (self.input_gate and self.forget_gate):
            raise UsageError("model.coupled ties the forget gate to the input gate, so it needs both")

    def standard_name(self) -> str | None:
        return "lstm" if type(self) is LSTM else None  # a subclass may have other equations

    def recurrence(self) -> Recurrence:
        fed_back = self.gates if self.gate_recurrence else ()
        nets = (Net("z"), *(Net(gate, ("x", "h", *fed_back)) for gate in self.gates))
        peepholes = self.gates if self.peepholes else ()
        return Recurrence((Stage(nets, self.step),), state=("h", "c", *fed_back), units=peepholes)

    def step(self, net: Values, prev: Values, peephole: Values) -> Values:
        def gate(name: str, c: Float[Array, "*batch hidden"]) -> Float[Array, "*batch hidden"]:
            if name not in self.gates:
                return jnp.ones_like(c)
            return jax.nn.sigmoid(net[name] + peephole[name] * c if self.peepholes else net[name])

        z = jnp.tanh(net["z"]) if self.input_activation else net["z"]
        i = gate("i", prev["c"])
        f = 1 - i if self.coupled else gate("f", prev["c"])
        c = z * i + prev["c"] * f
        o = gate("o", c)
        h = o * (jnp.tanh(c) if self.output_activation else c)
        return {"z": z, "i": i, "f": f, "o": o, "c": c, "h": h}

    def bias_offsets(self, rng: np.random.Generator) -> Mapping[str, Float[np.ndarray, " hidden"]]:
        if not self.forget_gate:
            return {}
        forget = self.forget_offset(rng)
        if self.coupled:
            return {"i": -forget}
        return {"f": forget, "i": -forget} if self.init == "chrono" and self.input_gate else {"f": forget}
