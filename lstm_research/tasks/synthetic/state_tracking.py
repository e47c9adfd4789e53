"""State tracking: formal languages with one answer at the end of a sequence.

They follow Delétang et al. (2023) and Beck et al. (2024). Departure: there is no padding or end symbol, since the
answer is read at each sequence's own last step.
"""

from __future__ import annotations

import abc
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np

from lstm_research.config.schema import option
from lstm_research.config.signature import Signature
from lstm_research.errors import UsageError
from lstm_research.lazy import jax, jnp
from lstm_research.records.run import Metric
from lstm_research.tasks.synthetic.length_ranges import RANGE_OPTIONS, RangedTask
from lstm_research.tasks.task import Batch, Data, Sums, register_task

if TYPE_CHECKING:
    from jaxtyping import Array, Bool, Int, PRNGKeyArray

    from lstm_research.tasks.generated import Sizes, Stream

    Tokens = Int[Array, " time"]
    Present = Bool[Array, " time"]


class StateTracking(RangedTask):
    """Scaled accuracy runs from 0 at chance to 1: (accuracy − chance) / (1 − chance)."""

    metric = Metric(
        name="scaled_accuracy", label="scaled accuracy", higher_is_better=True, solved_when="scaled accuracy ≥ 0.99"
    )

    eval_examples: int = option(2048, "Examples in the validation set, and in the test set.", ge=1, le=1_000_000)

    @property
    def classes(self) -> int:
        return 2

    @abc.abstractmethod
    def label(self, tokens: Tokens, present: Present) -> Int[Array, ""]:
        """Computes the answer. Tokens are zero where they are not `present`."""

    def draw_tokens(self, key: PRNGKeyArray, present: Present) -> Tokens:
        return jax.random.randint(key, present.shape, 0, len(self.token_names()))

    def token_names(self) -> Sequence[str]:
        return "ab"

    def signature(self) -> Signature:
        return Signature(
            len(self.token_names()),
            self.classes,
            tokens=True,
            per_step=False,
            causal=False,
            time_scale=self.train_lengths[1],
            max_length=self.longest(),
        )

    def trivial(self) -> Mapping[str, float]:
        return self.guessing(self.classes) | {"scaled_accuracy": 0.0}

    def example(self, key: PRNGKeyArray, sizes: Sizes, split: Stream) -> Batch:
        length_key, token_key = jax.random.split(key)
        length = self.draw_length(length_key, sizes, split)
        present = jnp.arange(self.longest(split)) < length
        tokens = jnp.where(present, self.draw_tokens(token_key, present), 0)
        return Batch(tokens, length, self.label(tokens, present), jnp.array(True))

    def metrics(self, sums: Sums, data: Data) -> dict[str, float]:
        scores = super().metrics(sums, data)
        return scores | {"scaled_accuracy": self._scaled(scores["accuracy"])}

    def metrics_by_length(self, sums: Sums) -> dict[str, dict[int, float]]:
        scores = super().metrics_by_length(sums)
        return scores | {
            "scaled_accuracy": {length: self._scaled(plain) for length, plain in scores["accuracy"].items()}
        }

    def _scaled(self, accuracy: float) -> float:
        return (accuracy * self.classes - 1) / (self.classes - 1)


@register_task("parity", "Is the number of b's even or odd?")
class Parity(StateTracking):
    def label(self, tokens: Tokens, present: Present) -> Int[Array, ""]:
        return tokens.sum() % 2

    def target_label(self, target: np.ndarray) -> str:
        return "odd" if target else "even"


@register_task("even_pairs", "Is the number of ab and ba pairs even or odd?")
class EvenPairs(Parity):
    """It is even exactly when the first and the last symbol are the same."""

    shortest = 2

    def label(self, tokens: Tokens, present: Present) -> Int[Array, ""]:
        return tokens[0] ^ tokens[present.sum() - 1]


class _Modular(StateTracking):
    modulus: int = option(5, "Distinct answers.", ge=2, le=1000)

    @property
    def classes(self) -> int:
        return self.modulus


@register_task("cycle_navigation", "Where on a cycle do steps of −1, 0 and +1 end?")
class CycleNavigation(_Modular):
    def token_names(self) -> Sequence[str]:
        return "0", "+1", "−1"

    def label(self, tokens: Tokens, present: Present) -> Int[Array, ""]:
        return jnp.array([0, 1, -1])[tokens].sum() % self.modulus


@register_task("modular_arithmetic", "The value of an expression in +, − and ×, modulo 5")
class ModularArithmetic(_Modular):
    """Numbers and operators alternate, so lengths are odd. × binds tighter than + and −, and there are no brackets."""

    def check(self) -> None:
        super().check()
        for name in RANGE_OPTIONS:
            low, high = getattr(self, name)
            if low == high and low % 2 == 0:
                raise UsageError(f"task.{name}=[{low}, {high}] holds no odd length, and an expression's length is odd")

    def token_names(self) -> Sequence[str]:
        return [*map(str, range(self.modulus)), "+", "−", "×"]

    def draw_length(self, key: PRNGKeyArray, sizes: Sizes, split: Stream) -> Int[Array, ""]:
        low, high = sizes[f"{split}_lengths"]
        return 2 * jax.random.randint(key, (), low // 2, (high + 1) // 2) + 1

    def draw_tokens(self, key: PRNGKeyArray, present: Present) -> Tokens:
        operator = jnp.arange(len(present)) % 2
        return jax.random.randint(key, present.shape, operator * self.modulus, self.modulus + 3 * operator)

    def label(self, tokens: Tokens, present: Present) -> Int[Array, ""]:
        minus = self.modulus + 1
        times = self.modulus + 2

        def apply(state: tuple[Array, Array], pair: tuple[Array, Array]) -> tuple[tuple[Array, Array], None]:
            total, term = state
            operator, number = pair
            new_term = jnp.where(operator == times, term * number, jnp.where(operator == minus, -number, number))
            return (jnp.where(operator == times, total, total + term) % self.modulus, new_term % self.modulus), None

        # Padding reads as "+ 0".
        numbers = tokens[2::2]
        (total, term), _ = jax.lax.scan(apply, (jnp.int32(0), tokens[0]), (tokens[1::2][: len(numbers)], numbers))
        return (total + term) % self.modulus


@register_task("majority", "Which symbol is the most frequent?")
class Majority(StateTracking):
    """A tie is broken by changing one symbol, so that there is one right answer and all are equally likely."""

    alphabet: int = option(2, "Distinct symbols.", ge=2, le=10_000)

    @property
    def classes(self) -> int:
        return self.alphabet

    def token_names(self) -> Sequence[str]:
        return [*map(str, range(self.alphabet))]

    def draw_tokens(self, key: PRNGKeyArray, present: Present) -> Tokens:
        token_key, winner_key, loser_key = jax.random.split(key, 3)
        tokens = super().draw_tokens(token_key, present)
        counts = self._counts(tokens, present)
        leading = present & (counts[tokens] == counts.max())

        def any_place(key: PRNGKeyArray, allowed: Present) -> Int[Array, ""]:
            return jnp.where(allowed, jax.random.uniform(key, allowed.shape), -1).argmax()

        winner = tokens[any_place(winner_key, leading)]
        rivals = leading & (tokens != winner)
        return jnp.where(rivals.any(), tokens.at[any_place(loser_key, rivals)].set(winner), tokens)

    def label(self, tokens: Tokens, present: Present) -> Int[Array, ""]:
        return self._counts(tokens, present).argmax()

    def _counts(self, tokens: Tokens, present: Present) -> Int[Array, " alphabet"]:
        return jnp.zeros(self.alphabet, jnp.int32).at[tokens].add(present.astype(jnp.int32))
