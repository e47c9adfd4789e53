"""The bases of the tasks from Schmidhuber's group: squared error, and a tolerance within which an answer is right."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import TYPE_CHECKING, ClassVar, NamedTuple

from lstm_research.lazy import jax, jnp
from lstm_research.records.run import Metric
from lstm_research.tasks.generated import GeneratedTask
from lstm_research.tasks.task import Batch, Data, Sums

if TYPE_CHECKING:
    from jaxtyping import Array, Bool, Float, Int

    Outputs = Float[Array, "batch *time outputs"]


def accuracy_solved_when(criterion: str) -> Metric:
    return Metric(name="accuracy", higher_is_better=True, solved_when=criterion)


class ToleranceTask(GeneratedTask):
    """Output units are logistic. A step's loss is ½ Σ (target − output)², so that plain SGD is the delta rule.

    `accuracy` is the share of sequences with every judged step right, and `error` the mean absolute error there.
    """

    tolerance: ClassVar[float]

    def activations(self, outputs: Outputs) -> Outputs:
        return jax.nn.sigmoid(outputs)

    def wanted(self, batch: Batch) -> Outputs:
        """Returns the targets as activations: a number as it is, and a class as a one-hot vector."""
        if jnp.issubdtype(batch.targets.dtype, jnp.integer):
            return jax.nn.one_hot(batch.targets, self.signature().outputs)
        return batch.targets[..., None]

    def judged(self, batch: Batch) -> Bool[Array, "batch *time"]:
        """Marks the steps that have to be right."""
        return batch.scored

    def errors(self, outputs: Outputs, batch: Batch) -> Outputs:
        return self.activations(outputs) - self.wanted(batch)

    def right(self, outputs: Outputs, batch: Batch) -> Bool[Array, "batch *time"]:
        return (abs(self.errors(outputs, batch)) < self.tolerance).all(-1)

    def losses(self, outputs: Outputs, batch: Batch) -> Float[Array, "batch *time"]:
        return (self.errors(outputs, batch) ** 2).sum(-1) / 2

    def verdicts(self, outputs: Outputs, batch: Batch) -> tuple[Bool[Array, " batch"], Float[Array, " batch"]]:
        """Returns whether each sequence is right, and its mean absolute error."""
        judged, right, errors = (
            values.reshape(len(outputs), -1)
            for values in (self.judged(batch), self.right(outputs, batch), abs(self.errors(outputs, batch)).mean(-1))
        )
        return right.all(1, where=judged), errors.mean(1, where=judged)

    def sums(self, outputs: Outputs, batch: Batch) -> Sums:
        right, errors = self.verdicts(outputs, batch)
        return {**super().sums(outputs, batch), "verdicts": right.size, "right": right.sum(), "error": errors.sum()}

    def metrics(self, sums: Sums, data: Data) -> dict[str, float]:
        means = {"accuracy": sums["right"] / sums["verdicts"], "error": sums["error"] / sums["verdicts"]}
        return super().metrics(sums, data) | means

    def solved(self, valid: Mapping[str, float]) -> bool:
        return valid["accuracy"] == 1


class Recent(NamedTuple):
    """The verdicts on the latest training sequences, in a ring buffer."""

    right: Bool[Array, " window"]
    errors: Float[Array, " window"]
    oldest: Int[Array, ""]


class OnlineTask(ToleranceTask):
    """The criterion is on the latest training sequences, each of which is judged before the update that it causes."""

    window: ClassVar[int] = 2000
    mean_error: ClassVar[float] = math.inf

    def wrong_limit(self) -> int:
        """Fewer than this many of the latest sequences may be wrong."""
        return 1

    def initial_memory(self, batch_size: int) -> Recent:
        # Infinite errors fail any limit on the mean until the ring has filled.
        return Recent(jnp.zeros(self.window, bool), jnp.full(self.window, jnp.inf, jnp.float32), jnp.int32(0))

    def remember(self, memory: Recent, outputs: Outputs, batch: Batch) -> Recent:
        right, errors = (values[-self.window :] for values in self.verdicts(outputs, batch))
        places = (memory.oldest + jnp.arange(len(right))) % self.window
        return Recent(memory.right.at[places].set(right), memory.errors.at[places].set(errors), places[-1] + 1)

    def solved_in_training(self, memory: Recent) -> Bool[Array, ""]:
        return ((~memory.right).sum() < self.wrong_limit()) & (memory.errors.mean() < self.mean_error)

    def solved(self, valid: Mapping[str, float]) -> bool:
        return False
