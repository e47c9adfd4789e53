"""Experiment 3 of Hochreiter and Schmidhuber (1997): signal and noise on one input line."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import TYPE_CHECKING, ClassVar, Literal

from lstm_research.config.schema import option
from lstm_research.config.signature import Signature
from lstm_research.errors import UsageError
from lstm_research.lazy import jax, jnp
from lstm_research.tasks.schmidhuber.stretched import StretchedTask
from lstm_research.tasks.schmidhuber.tolerance import accuracy_solved_when
from lstm_research.tasks.task import Batch, register_task

if TYPE_CHECKING:
    from jaxtyping import PRNGKeyArray

    from lstm_research.tasks.generated import Sizes, Stream


@register_task("two_sequence_3a", "1997, task 3a: tell +1 from −1 at the start, after a long run of noise")
class TwoSequence3a(StretchedTask):
    """The first `informative` values are all +1 or all −1, and the target is 1 or 0. The rest is noise of variance 0.2.

    The paper judges its criteria on 256 test sequences. Here those are the validation set.
    """

    metric = accuracy_solved_when("no error ≥ 0.2 (st1), and a mean error < 0.01 (st2)")
    tolerance = 0.2
    mean_error: ClassVar[float] = 0.01
    wrong_in_256: ClassVar[int] = 0
    noisy_signal: ClassVar[bool] = False
    class_targets: ClassVar[tuple[float, float]] = (1.0, 0.0)
    """The targets of the classes +1 and −1."""
    target_variance: ClassVar[float] = 0.0

    eval_examples: int = option(256, "Examples in the validation set, and in the test set.", ge=1, le=1_000_000)
    informative: int = option(3, "Values at the start that tell the class; the paper's N.", ge=1)
    criterion: Literal["st1", "st2"] = option(
        "st2", "`st1` counts wrong sequences; `st2` also limits the mean error.", role="host"
    )

    def check(self) -> None:
        if self.informative > self.length:
            raise UsageError(f"task.informative={self.informative} is more than task.length={self.length}")

    def signature(self) -> Signature:
        return self.answering(1, 1)

    def trivial(self) -> Mapping[str, float]:
        return {"loss": (self.class_targets[0] - self.class_targets[1]) ** 2 / 8, "accuracy": 1 / 2}

    def example(self, key: PRNGKeyArray, sizes: Sizes, split: Stream) -> Batch:
        length_key, class_key, noise_key, target_key = jax.random.split(key, 4)
        steps, length = self.draw_steps(length_key, sizes)
        positive = jax.random.bernoulli(class_key)
        noise = math.sqrt(0.2) * jax.random.normal(noise_key, steps.shape)
        signal = jnp.where(positive, 1.0, -1.0) + (noise if self.noisy_signal else 0)
        target = jnp.where(positive, *self.class_targets)
        if split == "train" and self.target_variance:
            target += math.sqrt(self.target_variance) * jax.random.normal(target_key)
        return Batch(jnp.where(steps < self.informative, signal, noise)[:, None], length, target, jnp.array(True))

    def solved(self, valid: Mapping[str, float]) -> bool:
        few_wrong = valid["accuracy"] >= 1 - self.wrong_in_256 / 256
        return few_wrong and (self.criterion == "st1" or valid["error"] < self.mean_error)


@register_task("two_sequence_3b", "1997, task 3b: as 3a, with noise on the first values too")
class TwoSequence3b(TwoSequence3a):
    metric = accuracy_solved_when("at most 5 in 256 errors ≥ 0.2 (st1), and a mean error < 0.04 (st2)")
    mean_error = 0.04
    wrong_in_256 = 5
    noisy_signal = True


@register_task("two_sequence_3c", "1997, task 3c: as 3a, with noisy targets around 0.2 and 0.8")
class TwoSequence3c(TwoSequence3a):
    """Training targets carry noise of variance 0.1. Validation and test are against the clean ones."""

    metric = accuracy_solved_when("no error ≥ 0.1 (st1), and a mean error < 0.015 (st2)")
    tolerance = 0.1
    mean_error = 0.015
    class_targets = (0.2, 0.8)
    target_variance = 0.1
