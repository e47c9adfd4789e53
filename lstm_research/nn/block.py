"""A residual block around any mixer."""

from typing import Any

from flax import nnx

from lstm_research.nn.dropout import NO_DROPOUT, Dropout
from lstm_research.nn.layer import Layer, LayerState, Shapes, Trace
from lstm_research.nn.parts import MLP, CausalConv, Linear, Norm
from lstm_research.ops.sequences import Lengths, Sequences

# Not "conv", which is the name of a convolution's state inside a mixer.
_CONV = "block_conv"


def input_projection(inputs: int, width: int, dtype: str, *, rngs: nnx.Rngs) -> Linear:
    """Its outputs are of about unit size, like embeddings. Without the bias, the norm would erase an input's size."""
    return Linear(
        inputs,
        width,
        rngs=rngs,
        weight=lambda rng: rng.normal(0, inputs**-0.5, (inputs, width)),
        bias=lambda rng: rng.normal(0, inputs**-0.5, width),
        dtype=dtype,
    )


class Block(Layer):
    """x ← x + mixer(conv(norm(x))), and then x ← x + MLP(norm(x)). Every part but the mixer is optional."""

    def __init__(
        self,
        width: int,
        mixer: Layer,
        projection: Linear | None,
        positions: nnx.Module | None,
        conv: CausalConv | None,
        mlp: MLP | None,
    ) -> None:
        self.projection = projection
        self.positions: Any = positions
        self.norm = Norm(width)
        self.conv = conv
        self.mixer = mixer
        self.mlp = mlp
        self.carries_state = mixer.carries_state
        self.runs_in_segments = mixer.runs_in_segments
        self.needs_key = mixer.needs_key

    def state_shapes(self) -> Shapes:
        return {**self.mixer.state_shapes(), **(self.conv.state_shapes(_CONV) if self.conv else {})}

    def state_dtype(self, name: str) -> Any:
        return self.mixer.state_dtype(name)

    def initial_state(self, batch: int) -> LayerState:
        return {**super().initial_state(batch), **self.mixer.initial_state(batch)}

    def memory_products(self, length: int) -> int:
        return self.mixer.memory_products(length)

    def __call__(
        self, x: Sequences, state: LayerState | None, lengths: Lengths | None = None, dropout: Dropout = NO_DROPOUT
    ) -> tuple[Sequences, LayerState]:
        x, normalised, buffer = self._before_mixer(x, state, lengths)
        own = None if state is None else {name: state[name] for name in self.mixer.state_shapes()}
        mixed, after = self.mixer(normalised, own, lengths, dropout)
        x += dropout.fold_in(0).apply("dropout", mixed)
        if self.mlp is not None:
            x += dropout.fold_in(1).apply("dropout", self.mlp(x))
        return x, {**after, **buffer}

    def trace(self, x: Sequences, lengths: Lengths | None = None) -> Trace:
        return self.mixer.trace(self._before_mixer(x, None, lengths)[1], lengths)

    def _before_mixer(
        self, x: Sequences, state: LayerState | None, lengths: Lengths | None
    ) -> tuple[Sequences, Sequences, LayerState]:
        """The residual stream, what the mixer reads, and the convolution's new state."""
        if self.projection is not None:
            x = self.projection(x)
        if self.positions is not None:
            x = self.positions(x, state)
        if self.conv is None:
            return x, self.norm(x), {}
        return x, *self.conv.continued(self.norm(x), state, lengths, _CONV)
