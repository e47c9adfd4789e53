"""Multi-query associative recall."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from lstm_research.config.schema import option, padded_length
from lstm_research.config.signature import Signature
from lstm_research.errors import UsageError
from lstm_research.lazy import jax, jnp
from lstm_research.tasks.generated import MAX_LENGTH
from lstm_research.tasks.symbols import SymbolTask
from lstm_research.tasks.task import Batch, register_task

if TYPE_CHECKING:
    from jaxtyping import Array, Float, Int, PRNGKeyArray

    from lstm_research.tasks.generated import Sizes, Stream


@register_task("mqar", "Multi-query associative recall: give each key's value when the key comes again")
class AssociativeRecall(SymbolTask):
    """Arora et al. (2023): distinct keys, each followed by its value; then each key once more, among zeros.

    Keys are from the lower half of the vocabulary, and values from the upper. A query takes the n-th even place after
    the pairs with a weight of n^(power − 1). Only queries are scored. Departures: examples are fresh, not a fixed
    100,000, and the default vocabulary is 64, where Beck et al. (2024) take 8,192.
    """

    length: int = option(64, "Steps in a sequence.", role="length", ge=4, le=MAX_LENGTH)
    pairs: int = option(4, "Keys, each with its value and one query.", ge=1)
    vocabulary: int = option(64, "Distinct symbols: zero, keys and values.", ge=4, le=65_536, multiple_of=2)
    power: float = option(0.01, "Spread of the queries: near 0 they come early, and at 1 evenly.", gt=0, le=1)

    def check(self) -> None:
        if self.length < 4 * self.pairs:
            raise UsageError(f"task.pairs={self.pairs} needs a task.length of at least {4 * self.pairs}")
        if self.vocabulary < 2 * self.pairs + 2:
            raise UsageError(f"task.pairs={self.pairs} needs a task.vocabulary of at least {2 * self.pairs + 2}")

    def signature(self) -> Signature:
        steps = padded_length(self.length)
        return Signature(self.vocabulary, self.vocabulary, tokens=True, time_scale=self.length, max_length=steps)

    def trivial(self) -> Mapping[str, float]:
        return self.guessing(self.vocabulary // 2)

    def example(self, key: PRNGKeyArray, sizes: Sizes, split: Stream) -> Batch:
        def distinct(key: PRNGKeyArray, log_weights: Float[Array, " choices"]) -> Int[Array, " pairs"]:
            """Samples without replacement, by the Gumbel top-k trick."""
            return jax.lax.top_k(log_weights + jax.random.gumbel(key, log_weights.shape), self.pairs)[1]

        key_key, value_key, place_key = jax.random.split(key, 3)
        half = self.vocabulary // 2
        start = 2 * self.pairs
        keys = 1 + distinct(key_key, jnp.zeros(half - 1))
        values = half + distinct(value_key, jnp.zeros(half))
        slots = jnp.arange(1, (self.length - start) // 2 + 1)
        log_weights = jnp.where(start + 2 * slots <= sizes["length"], (self.power - 1) * jnp.log(slots), -jnp.inf)
        queries = start + 2 * distinct(place_key, log_weights)
        zeros = jnp.zeros(self.length, jnp.int32)
        inputs = zeros.at[:start].set(jnp.stack([keys, values], -1).ravel()).at[queries].set(keys)
        targets = zeros.at[queries].set(values)
        return Batch(inputs, sizes["length"], targets, targets > 0)

    def token_names(self) -> Sequence[str]:
        return ["·", *map(str, range(1, self.vocabulary))]
