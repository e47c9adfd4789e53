"""A model as a task sees it: inputs or tokens in, predictions out."""

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, ArrayLike, Float, Int, Shaped

from lstm_research.config.model import Model
from lstm_research.config.signature import Signature
from lstm_research.config.starting_weights import draw_matrix, draw_vector
from lstm_research.errors import UsageError
from lstm_research.nn.arguments import as_array, checked_lengths
from lstm_research.nn.dropout import NO_DROPOUT, Dropout
from lstm_research.nn.parameters import Initialiser
from lstm_research.nn.parts import per_feature
from lstm_research.nn.stack import Stack, State
from lstm_research.ops.matmul import matmul
from lstm_research.ops.sequences import fill_padding

# Up to this many symbols, a product with one-hot rows is cheaper than a look-up and its scatter.
MAX_ONE_HOT = 128


def embedding_width(model: Model, signature: Signature) -> int | None:
    """None if the layers read the inputs themselves: features, or one-hot symbols."""
    if not signature.tokens or model.embedding == "one_hot":
        return None
    if model.embedding is None and signature.inputs <= MAX_ONE_HOT and model.wrapping == "bare":
        return None
    return model.embedding if isinstance(model.embedding, int) else model.hidden


class Network(nnx.Module):
    """An embedding if the inputs are symbols, the model's stack, and a linear readout."""

    def __init__(self, model: Model, signature: Signature, *, rngs: nnx.Rngs) -> None:
        self.model = model
        self.signature = signature
        make = Initialiser(rngs)
        width = embedding_width(model, signature)
        table = (signature.inputs, width or 0)

        def draw_table(rng: np.random.Generator) -> Float[np.ndarray, "symbols width"]:
            return rng.normal(size=table) * (np.arange(signature.inputs) != signature.padding_index)[:, None]

        self.embedding = make.param("embedding", table, draw_table) if width else None
        self.stack = Stack(model, width or signature.inputs, rngs=rngs, keep_rngs=False, project=not width)
        shape = (self.stack.out_features, signature.outputs)
        self.readout = make.param("readout", shape, lambda rng: draw_matrix(model, rng, shape))
        bias = make.param("readout_bias", shape[1:], lambda rng: draw_vector(model, rng, shape[1]))
        self.readout_bias = bias if model.biased_readout else None

    @property
    def carries_state(self) -> bool:
        return self.stack.carries_state

    def initial_state(self, batch: int) -> State:
        return self.stack.initial_state(batch)

    def embed(self, inputs: Shaped[ArrayLike, "batch *time features"]) -> Float[Array, "batch *time features"]:
        """What the stack reads. The padding token gives zeros, and its row of the table gets no gradient."""
        if not self.signature.tokens:
            return jnp.asarray(as_array(inputs, "the input"))
        tokens, symbols = jnp.asarray(as_array(inputs, "the input")), self.signature.inputs
        if not jnp.issubdtype(tokens.dtype, jnp.integer):
            raise UsageError(f"this network reads tokens, which should be integers, not {tokens.dtype}")
        if self.embedding is None:
            x = jax.nn.one_hot(tokens, symbols)
        elif symbols <= MAX_ONE_HOT:
            x = matmul("...s,sw->...w", jax.nn.one_hot(tokens, symbols), self.embedding[...], "float32")
        else:
            x = jnp.asarray(self.embedding[...])[tokens]
        padding = self.signature.padding_index
        return x if padding is None else jnp.where((tokens == padding)[..., None], 0, x)

    def read_out(
        self, y: Float[Array, "batch time features"], lengths: Int[ArrayLike, " batch"] | None
    ) -> Float[Array, "batch *time outputs"]:
        if self.signature.per_step:
            return self._predict(y)
        batch, time, _ = y.shape
        ends = checked_lengths(np.full(batch, time) if lengths is None else lengths, batch, time)
        assert ends is not None
        if self.model.readout == "mean":
            return self._predict(fill_padding(y, ends).sum(1) / jnp.maximum(ends, 1)[:, None])
        # The backward direction has seen the whole sequence at the first step.
        last, hidden = jnp.maximum(ends - 1, 0), self.model.hidden
        return self._predict(jnp.concatenate([y[jnp.arange(batch), last, :hidden], y[:, 0, hidden:]], axis=-1))

    def __call__(
        self,
        inputs: Shaped[ArrayLike, "batch time *features"],
        state: State | None = None,
        *,
        lengths: Int[ArrayLike, " batch"] | None = None,
        dropout: Dropout = NO_DROPOUT,
    ) -> tuple[Float[Array, "batch *time outputs"], State]:
        """Without `lengths`, a row that gets one answer ends at its last token that is not padding."""
        if self.signature.tokens:
            lengths = self._token_lengths(as_array(inputs, "the input"), lengths)
        y, state = self.stack(self.embed(inputs), state, lengths=lengths, dropout=dropout.fold_in(0))
        return self.read_out(dropout.fold_in(1).apply("dropout", y), lengths), state

    def step(
        self, inputs: Shaped[ArrayLike, "batch *features"], state: State | None = None
    ) -> tuple[Float[Array, "batch outputs"], State]:
        """The prediction after one more token or vector of features for each row."""
        if self.model.readout == "mean":
            raise UsageError("model.readout=mean needs the whole sequence, so it has no single step")
        if self.signature.tokens:
            tokens = as_array(inputs, "the input")
            if tokens.ndim != 1:
                raise UsageError(f"a step's tokens should have the shape (batch,), not {tokens.shape}")
            self._check_tokens(tokens[:, None], None)
        y, state = self.stack.step(self.embed(inputs), state, dropout=NO_DROPOUT)
        return self._predict(y), state

    def _predict(self, y: Float[Array, "*batch features"]) -> Float[Array, "*batch outputs"]:
        outputs = matmul("...i,io->...o", y, self.readout[...], self.model.dtype)
        return outputs if self.readout_bias is None else outputs + per_feature(self.readout_bias, outputs)

    def _token_lengths(self, tokens: Array | np.ndarray, lengths: ArrayLike | None) -> Int[Array, " batch"] | None:
        if tokens.ndim != 2:
            raise UsageError(f"tokens should have the shape (batch, time), not {tokens.shape}")
        ends, padding = checked_lengths(lengths, *tokens.shape), self.signature.padding_index
        self._check_tokens(tokens, ends)
        if ends is None and padding is not None and not self.signature.per_step:
            return jnp.where(tokens != padding, jnp.arange(tokens.shape[1])[None] + 1, 0).max(1, initial=0)
        return ends

    def _check_tokens(self, tokens: Array | np.ndarray, lengths: Int[Array, " batch"] | None) -> None:
        """A look-up would silently read another row. Traced values cannot be checked."""
        if isinstance(tokens, jax.core.Tracer) or isinstance(lengths, jax.core.Tracer):
            return
        read = np.asarray(tokens)
        if lengths is not None:
            read = read[np.arange(read.shape[1]) < np.asarray(lengths)[:, None]]
        if (wrong := read[(read < 0) | (read >= self.signature.inputs)]).size:
            raise UsageError(f"tokens should lie between 0 and {self.signature.inputs - 1}, and one is {wrong[0]}")
