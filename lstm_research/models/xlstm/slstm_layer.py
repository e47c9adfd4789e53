"""The sLSTM cell with the maps of its published block."""

import functools

from flax import nnx

from lstm_research.backends.scan import Inputs, Lengths
from lstm_research.models.xlstm.slstm import SLSTM
from lstm_research.nn.dropout import NO_DROPOUT, Dropout
from lstm_research.nn.layer import Layer, LayerState, Shapes, Trace
from lstm_research.nn.parts import CausalConv, Norm
from lstm_research.nn.recurrent import RecurrentLayer
from lstm_research.ops.sequences import Sequences


class PublishedSLSTM(Layer):
    """The first branch of the sLSTM block: a convolution for the input and forget gates, the cell, a norm by head."""

    def __init__(self, model: SLSTM, depth: int, *, rngs: nnx.Rngs) -> None:
        offsets = functools.partial(model.bias_offsets, depth=depth)
        self.cell = RecurrentLayer(model, model.hidden, rngs=rngs, offsets=offsets)
        self.conv = CausalConv(model.hidden, model.conv_steps, rngs=rngs)
        self.norm = Norm(model.hidden, model.heads)

    def state_shapes(self) -> Shapes:
        return {**self.cell.state_shapes(), **self.conv.state_shapes()}

    def _inputs(self, x: Sequences, state: LayerState, lengths: Lengths | None) -> tuple[Inputs, LayerState]:
        convolved, buffer = self.conv(x, state, lengths)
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
