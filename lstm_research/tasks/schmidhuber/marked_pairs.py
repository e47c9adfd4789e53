"""Experiments 4 and 5 of Hochreiter and Schmidhuber (1997): add or multiply two marked numbers."""

from __future__ import annotations

import abc
import math
from collections.abc import Mapping
from typing import TYPE_CHECKING, ClassVar

from lstm_research.config.schema import option
from lstm_research.config.signature import Signature
from lstm_research.lazy import jax, jnp
from lstm_research.tasks.schmidhuber.stretched import StretchedTask
from lstm_research.tasks.schmidhuber.tolerance import OnlineTask, accuracy_solved_when
from lstm_research.tasks.task import Batch, register_task

if TYPE_CHECKING:
    from jaxtyping import Array, Float, PRNGKeyArray

    from lstm_research.tasks.generated import Sizes, Stream


class _MarkedPairs(OnlineTask, StretchedTask):
    """Each step is a value and a marker. The marker is 1 at two steps, else −1 at the first and the last, else 0.

    One mark is among the first 10 steps, and the other among the first T/2 − 1 of the rest. If the very first step is
    marked, its value is the `neutral` one.
    """

    tolerance = 0.04
    lowest: ClassVar[float]
    neutral: ClassVar[float]

    @abc.abstractmethod
    def combine(self, marked: Float[Array, " 2"]) -> Float[Array, ""]:
        """Computes the target from the two marked values."""

    def signature(self) -> Signature:
        return self.answering(2, 1)

    def example(self, key: PRNGKeyArray, sizes: Sizes, split: Stream) -> Batch:
        length_key, value_key, mark_key = jax.random.split(key, 3)
        steps, length = self.draw_steps(length_key, sizes)
        first, other = jax.random.randint(mark_key, (2,), 0, jnp.array([10, sizes["length"] // 2 - 1]))
        marks = jnp.array([first, other + (other >= first)])
        markers = jnp.where((steps == 0) | (steps == length - 1), -1.0, 0.0).at[marks].set(1)
        values = jax.random.uniform(value_key, steps.shape, minval=self.lowest)
        values = jnp.where((steps == 0) & (markers == 1), self.neutral, values)
        return Batch(jnp.stack([values, markers], -1), length, self.combine(values[marks]), jnp.array(True))

    def _mixed(self, both_random: float, one_neutral: float) -> float:
        """Computes an expectation from its values without and with a mark on the first step."""
        share = 0.1 + 0.9 / (self.length // 2 - 1)
        return (1 - share) * both_random + share * one_neutral


@register_task("adding1997", "1997, experiment 4: the original adding problem")
class Adding1997(_MarkedPairs):
    """Values are from U[−1, 1], and the target is 0.5 + (X1 + X2) / 4."""

    metric = accuracy_solved_when("the last 2,000 training errors < 0.04, and their mean < 0.01")
    mean_error = 0.01
    lowest = -1.0
    neutral = 0.0

    def combine(self, marked: Float[Array, " 2"]) -> Float[Array, ""]:
        return 0.5 + marked.sum() / 4

    def trivial(self) -> Mapping[str, float]:
        # The constant answer 0.5 is right when the sum is within this distance of zero.
        reach = 4 * self.tolerance
        return {"loss": self._mixed(2 / 3, 1 / 3) / 32, "accuracy": self._mixed(reach - reach**2 / 4, reach)}


@register_task("multiplication", "1997, experiment 5: multiply the two marked numbers")
class Multiplication(_MarkedPairs):
    """Values are from U[0, 1], and the target is X1 × X2."""

    metric = accuracy_solved_when("fewer than `wrong` of the last 2,000 training errors ≥ 0.04")
    lowest = 0.0
    neutral = 1.0

    wrong: int = option(140, "Solved when fewer of the last 2,000 are wrong. The paper has 140 and 13.", ge=1, le=2000)

    def combine(self, marked: Float[Array, " 2"]) -> Float[Array, ""]:
        return marked.prod()

    def wrong_limit(self) -> int:
        return self.wrong

    def trivial(self) -> Mapping[str, float]:
        # The targets crowd near zero, so the constant answer 0.04 is right most often: for those below this value.
        reach = 2 * self.tolerance
        variance = self._mixed(1 / 9, 1 / 3) - self._mixed(1 / 4, 1 / 2) ** 2
        return {"loss": variance / 2, "accuracy": self._mixed(reach * (1 - math.log(reach)), reach)}
