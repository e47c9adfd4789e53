"""Experiment 2 of Hochreiter and Schmidhuber (1997): hold one bit across many symbols."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np

from lstm_research.config.schema import option, padded_length
from lstm_research.config.signature import Signature
from lstm_research.lazy import jax, jnp
from lstm_research.tasks.generated import MAX_LENGTH
from lstm_research.tasks.schmidhuber.tolerance import OnlineTask, accuracy_solved_when
from lstm_research.tasks.task import Batch, register_task

if TYPE_CHECKING:
    from jaxtyping import Array, Bool, Int, PRNGKeyArray

    from lstm_research.tasks.generated import Sizes, Stream

# Only about one sequence in 700,000 of task 2c would have more.
_MAX_EXTRA_DISTRACTORS = 127


class _LongLag(OnlineTask):
    """Symbols 0 and 1 are x and y, one of which has to be remembered."""

    window = 10_000

    def target_label(self, target: np.ndarray) -> str:
        return self.token_names()[int(target)]


@register_task("lag_2a", "1997, task 2a: predict every symbol of x a1 a2 … x or y a1 a2 … y")
class Lag2a(_LongLag):
    """There are only these two sequences, so every split holds the same ones.

    Departure: the paper's network for 2a and 2b is a special one, with weights from the inputs straight to the outputs
    and a cell that is added once the error stalls. No model here has either.
    """

    metric = accuracy_solved_when("every error < 0.25 in 10,000 training sequences in a row")
    tolerance = 0.25

    # Its role is not `length`, since it is also the size of the alphabet, and so of the network.
    lag: int = option(100, "Steps from x or y to its return; the paper's p.", ge=2, le=2000)

    def signature(self) -> Signature:
        return Signature(self.lag + 1, self.lag + 1, tokens=True, time_scale=self.lag, max_length=self.lag)

    def trivial(self) -> Mapping[str, float]:
        return {"loss": 1 / 4 / self.lag, "accuracy": 1 / 2}

    def middle(self, key: PRNGKeyArray) -> Int[Array, " lag-1"]:
        return jnp.arange(2, self.lag + 1)

    def example(self, key: PRNGKeyArray, sizes: Sizes, split: Stream) -> Batch:
        bit_key, middle_key = jax.random.split(key)
        bit = jax.random.randint(bit_key, (1,), 0, 2)
        symbols = jnp.concatenate([bit, self.middle(middle_key), bit])
        return Batch(symbols[:-1], jnp.int32(self.lag), symbols[1:], jnp.ones(self.lag, bool))

    def token_names(self) -> Sequence[str]:
        return ["x", "y", *(f"a{number}" for number in range(1, self.lag))]


@register_task("lag_2b", "1997, task 2b: as 2a, with random symbols in the middle")
class Lag2b(Lag2a):
    """Every step has a loss, though the middle cannot be predicted. Only the last step is judged."""

    metric = accuracy_solved_when("every last error < 0.25 in 10,000 training sequences in a row")

    def trivial(self) -> Mapping[str, float]:
        return {"loss": ((self.lag - 2) / 2 + 1 / 4) / self.lag, "accuracy": 1 / 2}

    def middle(self, key: PRNGKeyArray) -> Int[Array, " lag-1"]:
        return jax.random.randint(key, (self.lag - 1,), 2, self.lag + 1)

    def judged(self, batch: Batch) -> Bool[Array, "batch time"]:
        return jnp.zeros_like(batch.scored).at[:, -1].set(True)


@register_task("lag_2c", "1997, task 2c: on a trigger, give the x or y that came before many distractors")
class Lag2c(_LongLag):
    """A sequence is b, x or y, `lag` distractors, further ones with probability 0.9 each, and the trigger e.

    Departure: there are at most 127 further distractors.
    """

    metric = accuracy_solved_when("both errors < 0.2 in 10,000 training sequences in a row")
    tolerance = 0.2

    lag: int = option(100, "Fewest distractors in a sequence; the paper's q.", role="length", ge=1, le=MAX_LENGTH)
    alphabet: int = option(100, "Distinct distractors; the paper's p.", ge=1, le=10_000)

    def signature(self) -> Signature:
        steps = padded_length(self.lag) + _MAX_EXTRA_DISTRACTORS + 3
        return Signature(
            self.alphabet + 4, 2, tokens=True, per_step=False, causal=False, time_scale=self.lag + 10, max_length=steps
        )

    def trivial(self) -> Mapping[str, float]:
        return {"loss": 1 / 4, "accuracy": 1 / 2}

    def example(self, key: PRNGKeyArray, sizes: Sizes, split: Stream) -> Batch:
        bit_key, extra_key, distractor_key = jax.random.split(key, 3)
        bit = jax.random.randint(bit_key, (), 0, 2)
        length = sizes["lag"] + jnp.clip(jax.random.geometric(extra_key, 0.1) - 1, 0, _MAX_EXTRA_DISTRACTORS) + 3
        symbols = jax.random.randint(distractor_key, (self.lag + _MAX_EXTRA_DISTRACTORS + 3,), 4, self.alphabet + 4)
        return Batch(symbols.at[0].set(2).at[1].set(bit).at[length - 1].set(3), length, bit, jnp.array(True))

    def token_names(self) -> Sequence[str]:
        return [*"xybe", *(f"a{number + 1}" for number in range(self.alphabet))]
