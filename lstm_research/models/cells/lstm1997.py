"""The original LSTM."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, ClassVar, Literal

import numpy as np

from lstm_research.config.schema import option
from lstm_research.lazy import jax, jnp
from lstm_research.models.cell import Cell
from lstm_research.models.mixer import register_model
from lstm_research.recurrence.description import Net, Recurrence, Stage, Values

if TYPE_CHECKING:
    from jaxtyping import Float


@register_model("lstm1997", "Hochreiter and Schmidhuber's original: memory blocks, no forget gate")
class LSTM1997(Cell):
    """Hochreiter and Schmidhuber (1997). `hidden` counts cells; the cells of a block share its two gates.

        i = σ(net_i)      o = σ(net_o)
        c = c' + i ⊙ g(net_z)             g(x) = 4σ(x) − 2
        h = o ⊙ squash(c)                 squash(x) = 2σ(x) − 1

    Every net input sees x and the previous outputs of all cells and all gates. The truncated gradient treats those
    outputs as constants, so that error travels back in time along c alone.

    The paper staggers negative gate biases over its two to four blocks: −3, −6 for the input gates of the adding
    problem. Here they run evenly from the first block's value to the last's, which gives each of the paper's settings
    and keeps the gates of a wide layer alive. Departure: the default is the full gradient, like every other cell's.
    """

    value_meanings: ClassVar[Mapping[str, str]] = {**Cell.value_meanings, "z": "block input"}

    block_size: int = option(1, "Cells in a memory block.", ge=1)
    truncated: bool = option(False, "Use the paper's truncated gradient.")
    gate_recurrence: bool = option(True, "Feed the gates' previous values to every unit.")
    biased: Literal["all", "hidden", "gates", "none"] = option(
        "all", "The units that have a bias. `hidden` is the cells and the gates, without the output units."
    )
    input_gate_bias: tuple[float, float] = option(
        (-3.0, -6.0), "Input-gate bias of the first and the last block.", role="init"
    )
    output_gate_bias: tuple[float, float] = option(
        (0.0, 0.0), "Output-gate bias of the first and the last block.", role="init"
    )

    @property
    def biased_readout(self) -> bool:
        return self.biased == "all"

    def width_step(self) -> tuple[int, str]:
        return self.block_size, "block_size"

    def recurrence(self) -> Recurrence:
        fed_back = ("h", "i", "o") if self.gate_recurrence else ("h",)
        sources = ("x", *fed_back)
        nets = (
            Net("z", sources, self.biased in ("all", "hidden")),
            *(Net(gate, sources, self.biased != "none") for gate in "io"),
        )
        detached = fed_back if self.truncated else ()
        return Recurrence((Stage(nets, self.step),), state=(*fed_back, "c"), detached=detached)

    def step(self, net: Values, prev: Values, unit: Values) -> Values:
        # 2σ(x) − 1 is tanh(x/2), which keeps its relative accuracy near zero.
        z = 2 * jnp.tanh(net["z"] / 2)
        i, o = jax.nn.sigmoid(net["i"]), jax.nn.sigmoid(net["o"])
        c = prev["c"] + i * z
        return {"z": z, "i": i, "o": o, "c": c, "h": o * jnp.tanh(c / 2)}

    def kept_shares(self, trace: Mapping[str, Float[np.ndarray, "time units"]]) -> Float[np.ndarray, "time units"]:
        return np.ones_like(trace["c"])

    def sharing(self) -> Mapping[str, int]:
        return {"i": self.block_size, "o": self.block_size}

    def bias_offsets(self, rng: np.random.Generator) -> Mapping[str, Float[np.ndarray, " blocks"]]:
        blocks = self.hidden // self.block_size
        return {"i": np.linspace(*self.input_gate_bias, blocks), "o": np.linspace(*self.output_gate_bias, blocks)}
