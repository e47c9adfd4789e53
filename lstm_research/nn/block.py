"""A model's layer, bare or in a residual block."""

from flax import nnx

from lstm_research.config.model import Model
from lstm_research.errors import UsageError
from lstm_research.models.cell import Cell
from lstm_research.models.transformer.attention import Attention
from lstm_research.models.transformer.positions import AbsolutePositions
from lstm_research.models.transformer.transformer import Transformer
from lstm_research.models.xlstm.mlstm import MLSTM
from lstm_research.models.xlstm.mlstm_layers import BareMLSTM, PublishedMLSTM
from lstm_research.models.xlstm.slstm import SLSTM
from lstm_research.models.xlstm.slstm_layer import PublishedSLSTM
from lstm_research.nn.dropout import NO_DROPOUT, Dropout
from lstm_research.nn.layer import POSITION, Layer, LayerState, Shapes, Trace
from lstm_research.nn.parts import MLP, Linear, Norm
from lstm_research.nn.recurrent import RecurrentLayer
from lstm_research.ops.sequences import Lengths, Sequences


def make_layer(model: Model, in_features: int, depth: int, *, project: bool, rngs: nnx.Rngs) -> Layer:
    """With `project`, a block maps its input to its own width even if that is the input's."""
    if model.wrapping == "bare":
        return _mixer(model, in_features, depth, rngs)
    return Block(model, in_features if project or in_features != model.hidden else None, depth, rngs=rngs)


def _mixer(model: Model, in_features: int, depth: int, rngs: nnx.Rngs) -> Layer:
    published = model.wrapping == "published"
    if isinstance(model, Transformer):
        return Attention(model, in_features, rngs=rngs)
    if isinstance(model, MLSTM):
        return PublishedMLSTM(model, rngs=rngs) if published else BareMLSTM(model, in_features, rngs=rngs)
    if isinstance(model, SLSTM) and published:
        return PublishedSLSTM(model, depth, rngs=rngs)
    if not isinstance(model, Cell):
        raise UsageError(f"the model {model.name} should be a subclass of Cell")
    return RecurrentLayer(model, in_features, rngs=rngs)


def _mlp(model: Model, rngs: nnx.Rngs) -> MLP | None:
    usual, gated = 4 / 3, True
    if model.wrapping == "published" and isinstance(model, Transformer):
        usual, gated = 4, False
    if model.wrapping == "published" and isinstance(model, MLSTM):
        usual = 0
    factor = usual if model.mlp_factor is None else model.mlp_factor
    return MLP(model, max(1, round(factor * model.hidden)), gated=gated, rngs=rngs) if factor else None


class Block(Layer):
    """x ← x + mixer(norm(x)), then x ← x + MLP(norm(x)). The mixer is the only part that looks across time."""

    def __init__(self, model: Model, project_from: int | None, depth: int, *, rngs: nnx.Rngs) -> None:
        def projection(inputs: int) -> Linear:
            # Outputs of about unit size, like embeddings. Without the bias, the norm would erase an input's size.
            return Linear(
                model,
                inputs,
                model.hidden,
                rngs=rngs,
                weight=lambda rng: rng.normal(0, inputs**-0.5, (inputs, model.hidden)),
                bias=lambda rng: rng.normal(0, inputs**-0.5, model.hidden),
            )

        self.projection = None if project_from is None else projection(project_from)
        self.positions = (
            AbsolutePositions(model, rngs=rngs)
            if isinstance(model, Transformer) and model.positions in ("learned", "sinusoidal") and depth == 0
            else None
        )
        self.norm = Norm(model.hidden)
        self.mixer = _mixer(model, model.hidden, depth, rngs)
        self.mlp = _mlp(model, rngs)

    def state_shapes(self) -> Shapes:
        return self.mixer.state_shapes()

    def memory_products(self) -> int:
        return self.mixer.memory_products()

    def _stream(self, x: Sequences, state: LayerState | None) -> Sequences:
        x = x if self.projection is None else self.projection(x)
        return x if self.positions is None else self.positions(x, None if state is None else state[POSITION])

    def __call__(
        self, x: Sequences, state: LayerState | None, lengths: Lengths | None = None, dropout: Dropout = NO_DROPOUT
    ) -> tuple[Sequences, LayerState]:
        x = self._stream(x, state)
        mixed, state = self.mixer(self.norm(x), state, lengths, dropout)
        x += dropout.fold_in(0).apply("dropout", mixed)
        return x if self.mlp is None else x + dropout.fold_in(1).apply("dropout", self.mlp(x)), state

    def trace(self, x: Sequences, lengths: Lengths | None = None) -> Trace:
        return self.mixer.trace(self.norm(self._stream(x, None)), lengths)
