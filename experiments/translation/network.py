"""An encoder and a decoder in the manner of Wu et al. (2016), "Google's Neural Machine Translation System".

As there, the encoder's first layer is bidirectional, deeper layers are residual, and the decoder's bottom layer
queries the encoder's top one for a context that all the layers above it read. Departures: attention is a scaled dot
product, the bottom layer reads no context (so each layer runs over the whole sentence at once), the decoder's
residuals start at its second layer, the encoder's output is normalised, and the readout has a tanh layer that also
reads the context.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

import lstm_research as lr

_ENCODING, _DECODING, _SAMPLING = range(3)
_NO_DROPOUT = lr.Dropout(None, {})


class Pairs(NamedTuple):
    source: Int[Array, "batch time"]
    source_lengths: Int[Array, " batch"]
    previous: Int[Array, "batch time"]
    """The target word before each step."""
    sampling: Float[Array, " batch"] | None = None
    """The probability that a word of `previous` gives way to the model's own draw, in training."""


class Encoded(NamedTuple):
    values: Float[Array, "batch source features"]
    keys: Float[Array, "batch source hidden"] | None
    present: Bool[Array, "batch source"]


@dataclass(frozen=True)
class Design:
    attention: bool

    def __call__(self, model: lr.Model, signature: lr.Signature, *, rngs: nnx.Rngs) -> "Translator":
        return Translator(model, signature, self.attention, rngs)


class Translator(nnx.Module):
    def __init__(self, model: lr.Model, signature: lr.Signature, attention: bool, rngs: nnx.Rngs) -> None:
        hidden = model.hidden
        width = model.embedding or model.hidden
        context = hidden if model.layers > 1 else 2 * hidden

        def layer(features: int, bidirectional: bool = False) -> lr.Stack:
            return lr.Stack(model.replace(layers=1, bidirectional=bidirectional), features, rngs=rngs, keep_rngs=False)

        def embedding(words: int) -> nnx.Embed:
            return nnx.Embed(words, width, embedding_init=nnx.initializers.normal(1.0), rngs=rngs)

        self.source_embedding = embedding(signature.inputs)
        self.target_embedding = embedding(signature.outputs)
        above = range(1, model.layers)
        self.encoder = nnx.List([layer(width, True), *(layer(2 * hidden if depth == 1 else hidden) for depth in above)])
        self.decoder = nnx.List([layer(width), *(layer(hidden + context) for _ in above)])
        self.norm = nnx.LayerNorm(context, rngs=rngs)
        self.combine = nnx.Linear(hidden + context, hidden, rngs=rngs)
        self.readout = nnx.Linear(hidden, signature.outputs, rngs=rngs)
        # Drawn last, so that a seed gives the same other weights with and without attention.
        self.to_key = nnx.Linear(context, hidden, use_bias=False, rngs=rngs) if attention else None

    def __call__(
        self, pairs: Pairs, state: None = None, *, lengths: Any = None, dropout: lr.Dropout = _NO_DROPOUT
    ) -> tuple[Float[Array, "batch time words"], None]:
        encoded = self.encode(pairs.source, pairs.source_lengths, dropout.fold_in(_ENCODING))
        previous = pairs.previous
        if pairs.sampling is not None and dropout.key is not None:
            frozen, context = jax.lax.stop_gradient((self, encoded))
            previous = frozen.sample_inputs(context, previous, pairs.sampling, dropout.fold_in(_SAMPLING).key)
        return self.decode(encoded, previous, self.initial_state(len(previous)), dropout.fold_in(_DECODING))[0], None

    def initial_state(self, batch: int) -> tuple[Any, ...]:
        """Returns the decoder's initial state. The decoder learns of the source through the context alone."""
        return tuple(layer.initial_state(batch) for layer in self.decoder)

    def encode(
        self, source: Int[Array, "batch source"], lengths: Int[Array, " batch"], dropout: lr.Dropout = _NO_DROPOUT
    ) -> Encoded:
        x = self.source_embedding(source)
        for depth, layer in enumerate(self.encoder):
            own = dropout.fold_in(depth)
            y, _ = layer(own.apply("dropout", x), lengths=lengths, dropout=own)
            x = x + y if depth > 1 else y
        x = self.norm(x)
        present = jnp.arange(source.shape[1])[None] < lengths[:, None]
        return Encoded(x, None if self.to_key is None else self.to_key(x), present)

    def attend(self, encoded: Encoded, queries: Float[Array, "batch time hidden"]) -> Float[Array, "batch time source"]:
        """Weighs each source word. Without attention all weigh the same, so the context is one fixed vector."""
        if encoded.keys is None:
            scores = jnp.zeros((*queries.shape[:2], encoded.present.shape[1]))
        else:
            scores = jnp.einsum("bth,bsh->bts", queries, encoded.keys) / queries.shape[-1] ** 0.5
        return jax.nn.softmax(scores, where=encoded.present[:, None])

    def decode(
        self,
        encoded: Encoded,
        previous: Int[Array, "rows time"],
        state: tuple[Any, ...],
        dropout: lr.Dropout = _NO_DROPOUT,
    ) -> tuple[Float[Array, "rows time words"], tuple[Any, ...]]:
        """Returns logits and the state after them. Consecutive rows may share a source, as those of a beam do."""

        def run(depth: int, x: Float[Array, "rows time features"]) -> Float[Array, "rows time hidden"]:
            own = dropout.fold_in(depth)
            y, after[depth] = self.decoder[depth](own.apply("dropout", x), state[depth], dropout=own)
            return y

        after = list(state)
        x = run(0, self.target_embedding(previous))
        weights = self.attend(encoded, x.reshape(len(encoded.values), -1, x.shape[-1]))
        context = (weights @ encoded.values).reshape(*previous.shape, -1)
        for depth in range(1, len(self.decoder)):
            x += run(depth, jnp.concatenate([x, context], -1))
        x = jnp.tanh(self.combine(jnp.concatenate([x, context], -1)))
        return self.readout(dropout.fold_in(len(self.decoder)).apply("dropout", x)), tuple(after)

    def sample_inputs(
        self,
        encoded: Encoded,
        previous: Int[Array, "batch time"],
        probability: Float[Array, " batch"],
        key: PRNGKeyArray,
    ) -> Int[Array, "batch time"]:
        """Scheduled sampling (Bengio et al. 2015): each draw follows from the earlier inputs, drawn or true."""

        def step(carry: Any, given: Any) -> Any:
            word, state = carry
            true, (coin, draw) = given
            logits, state = self.decode(encoded, word[:, None], state)
            word = jnp.where(jax.random.bernoulli(coin, probability), jax.random.categorical(draw, logits[:, 0]), true)
            return (word, state), word

        batch, time = previous.shape
        given = previous.T[1:], jax.random.split(key, (time - 1, 2))
        _, later = jax.lax.scan(step, (previous[:, 0], self.initial_state(batch)), given)
        return jnp.concatenate([previous[:, :1], later.T], 1)
