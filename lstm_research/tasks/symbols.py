"""The base of generated tasks whose answers are symbols."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import TYPE_CHECKING

from lstm_research.lazy import jnp, optax
from lstm_research.records.run import Metric
from lstm_research.tasks.generated import GeneratedTask
from lstm_research.tasks.task import Batch, Data, Sums

if TYPE_CHECKING:
    from jaxtyping import Array, Bool, Float, Shaped


class SymbolTask(GeneratedTask):
    """The base of generated tasks whose targets are class numbers.

    The loss is the cross-entropy, the score is the accuracy, and the task is solved at 0.99. A subclass writes
    `signature`, `trivial` and `example`.

    Args:
        eval_examples: The number of examples in the validation set, and in the test set.

    Example:
        >>> class First(lr.SymbolTask):
        ...     length: int = lr.option(37, "Steps in a sequence.", role="length", ge=1)
        ...
        ...     def signature(self):
        ...         return lr.Signature(2, 2, tokens=True, per_step=False)
        ...
        ...     def trivial(self):
        ...         return self.guessing(2)
        ...
        ...     def example(self, key, sizes, split):
        ...         bits = jax.random.randint(key, (self.length,), 0, 2)
        ...         return lr.Batch(bits, sizes["length"], bits[0], jnp.array(True))
        >>> First().load().trivial["accuracy"]
        0.5
    """

    metric = Metric(name="accuracy", higher_is_better=True, solved_when="accuracy ≥ 0.99")

    @staticmethod
    def guessing(choices: int) -> dict[str, float]:
        """Computes the scores of a blind guess, for `trivial`.

        Args:
            choices: The number of equally likely answers.

        Returns:
            The `loss` and the `accuracy`.
        """
        return {"loss": math.log(choices), "accuracy": 1 / choices}

    def answers(self, batch: Batch) -> Bool[Array, "batch *time"]:
        """Marks the predictions that count towards the accuracy.

        Args:
            batch: An evaluation batch.

        Returns:
            Booleans in the shape of `batch.scored`. By default every scored prediction counts.
        """
        return batch.scored

    def correct(self, outputs: Float[Array, "batch *time classes"], batch: Batch) -> Shaped[Array, "batch *time"]:
        """Judges each prediction.

        Args:
            outputs: The network's logits.
            batch: The batch that the network read.

        Returns:
            Whether each prediction is right, or the share of it that is.
        """
        return outputs.argmax(-1) == batch.targets

    def losses(self, outputs: Float[Array, "batch *time classes"], batch: Batch) -> Float[Array, "batch *time"]:
        return optax.softmax_cross_entropy_with_integer_labels(outputs, batch.targets)

    def tally(self, outputs: Float[Array, "batch *time classes"], batch: Batch) -> dict[str, Shaped[Array, " batch"]]:
        """Counts each example's answers, and its correct ones."""
        answers = self.answers(batch)
        counts = {"answers": answers, "correct": jnp.where(answers, self.correct(outputs, batch), 0)}
        return {name: count.reshape(len(count), -1).sum(1) for name, count in counts.items()}

    def sums(self, outputs: Float[Array, "batch *time classes"], batch: Batch) -> Sums:
        totals = {name: counts.sum() for name, counts in self.tally(outputs, batch).items()}
        return {**super().sums(outputs, batch), **totals}

    def metrics(self, sums: Sums, data: Data) -> dict[str, float]:
        return super().metrics(sums, data) | {"accuracy": sums["correct"] / sums["answers"]}

    def solved(self, valid: Mapping[str, float]) -> bool:
        return valid[self.metric.name] >= 0.99
