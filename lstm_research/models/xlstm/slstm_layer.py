"""The sLSTM cell with the maps of its published block."""

from flax import nnx

from lstm_research.backends.scan import Inputs, Lengths
from lstm_research.nn.dropout import NO_DROPOUT, Dropout
from lstm_research.nn.layer import Layer, LayerState, Shapes, Trace
from lstm_research.nn.parts import CausalConv, Norm
from lstm_research.nn.recurrent import Offsets, RecurrentLayer
from lstm_research.ops.sequences import Sequences
from lstm_research.recurrence.cell import CellEquations


class PublishedSLSTM(Layer):
    """The first branch of the sLSTM block: a convolution for the input and forget gates, the cell, a norm by head."""

    def __init__(self, cell: CellEquations, heads: int, conv_steps: int, offsets: Offsets, *, rngs: nnx.Rngs) -> None:
        self.cell = RecurrentLayer(cell, cell.hidden, rngs=rngs, offsets=offsets)
        self.conv = CausalConv(cell.hidden, conv_steps, rngs=rngs, silu=True)
        self.norm = Norm(cell.hidden, heads)

    def state_shapes(self) -> Shapes:
        return {**self.cell.state_shapes(), **self.conv.state_shapes()}

    def _inputs(self, x: Sequences, state: LayerState, lengths: Lengths | None) -> tuple[Inputs, LayerState]:
        convolved, buffer = self.conv.continued(x, state, lengths)
        return {"x": x, "convolved": convolved} if self.conv.steps else {"x": x}, buffer

    def __call__(
        self, x: Sequences, state: LayerState | None, lengths: Lengths | None = None, dropout: Dropout = NO_DROPOUT
    ) -> tuple[Sequences, LayerState]:
        state = state or self.initial_state(len(x))
        inputs, buffer = self._inputs(x, state, lengths)
        h, after = self.cell.run(inputs, {name: state[name] for name in self.cell.state_shapes()}, lengths, dropout)
        return self.norm(h), {**after, **buffer}

    def trace(self, x: Sequences, lengths: Lengths | None = None) -> Trace:
        return self.cell.trace_inputs(self._inputs(x, self.initial_state(len(x)), lengths)[0], lengths)
