"""The base of tasks that train on some lengths, and are judged on others."""

from __future__ import annotations

from typing import TYPE_CHECKING, ClassVar

import numpy as np

from lstm_research.config.schema import option, padded_length
from lstm_research.errors import UsageError
from lstm_research.lazy import jax, jnp
from lstm_research.tasks.generated import MAX_LENGTH
from lstm_research.tasks.symbols import SymbolTask
from lstm_research.tasks.task import Batch, Sums

if TYPE_CHECKING:
    from jaxtyping import Array, Float, Int, PRNGKeyArray

    from lstm_research.tasks.generated import Sizes, Stream

LengthRange = tuple[int, int]
RANGE_OPTIONS = ("train_lengths", "valid_lengths", "test_lengths")


class RangedTask(SymbolTask):
    """Each split draws its lengths uniformly from a range of its own, and accuracy is also recorded by length."""

    shortest: ClassVar[int] = 1

    train_lengths: LengthRange = option((2, 40), "Shortest and longest sequence in training.", role="length")
    valid_lengths: LengthRange = option((41, 64), "Shortest and longest sequence in validation.", role="length")
    test_lengths: LengthRange = option((65, 256), "Shortest and longest sequence in the test.", role="length")

    def check(self) -> None:
        for name in RANGE_OPTIONS:
            low, high = getattr(self, name)
            if not self.shortest <= low <= high <= MAX_LENGTH:
                raise UsageError(
                    f"task.{name}=[{low}, {high}] should be [shortest, longest], from {self.shortest} to {MAX_LENGTH:,}"
                )

    def longest(self, split: Stream | None = None) -> int:
        """Returns the padded length of a split, or the longest of all three."""
        names = [f"{split}_lengths"] if split else RANGE_OPTIONS
        return max(padded_length(getattr(self, name)[1]) for name in names)

    def draw_length(self, key: PRNGKeyArray, sizes: Sizes, split: Stream) -> Int[Array, ""]:
        low, high = sizes[f"{split}_lengths"]
        return jax.random.randint(key, (), low, high + 1)

    def counted_lengths(self, batch: Batch) -> Int[Array, " batch"]:
        """Returns each example's length, in the unit of the ranges."""
        return batch.lengths

    def sums(self, outputs: Float[Array, "batch *time classes"], batch: Batch) -> Sums:
        lengths = self.counted_lengths(batch)
        zeros = jnp.zeros(self.longest() + 1)
        by_length = {
            f"{name}_by_length": zeros.at[lengths].add(counts) for name, counts in self.tally(outputs, batch).items()
        }
        return {**super().sums(outputs, batch), **by_length}

    def metrics_by_length(self, sums: Sums) -> dict[str, dict[int, float]]:
        correct, answers = sums["correct_by_length"], sums["answers_by_length"]
        return {"accuracy": {int(length): correct[length] / answers[length] for length in np.flatnonzero(answers)}}
