"""Copying: recall a few symbols after a long wait."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np

from lstm_research.config.schema import option, padded_length
from lstm_research.config.signature import Signature
from lstm_research.lazy import jax, jnp, optax
from lstm_research.tasks.generated import MAX_LENGTH
from lstm_research.tasks.symbols import SymbolTask
from lstm_research.tasks.synthetic.length_ranges import LengthRange, RangedTask
from lstm_research.tasks.task import Batch, register_task

if TYPE_CHECKING:
    from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

    from lstm_research.tasks.generated import Sizes, Stream

BLANK = 0


@register_task("copy", "Arjovsky's copy task: recall the first symbols on a cue, `lag` steps later")
class Copy(SymbolTask):
    """Arjovsky, Shah and Bengio (2016): `symbols` symbols, lag − 1 blanks, one cue, and `symbols` more blanks.

    The target is blank until the cue has passed, and then the symbols. The loss is the cross-entropy of all steps;
    the accuracy counts the recalled symbols alone.
    """

    lag: int = option(100, "Steps from the last symbol to the cue.", role="length", ge=1, le=MAX_LENGTH)
    symbols: int = option(10, "Symbols to recall.", ge=1, le=1000)
    alphabet: int = option(8, "Distinct symbols.", ge=2, le=10_000)

    def signature(self) -> Signature:
        steps = padded_length(self.lag) + 2 * self.symbols
        return Signature(
            self.alphabet + 2, self.alphabet + 1, tokens=True, time_scale=3 * self.lag // 2, max_length=steps
        )

    def trivial(self) -> Mapping[str, float]:
        loss = self.symbols * math.log(self.alphabet) / (self.lag + 2 * self.symbols)
        return {"loss": loss, "accuracy": 1 / self.alphabet}

    def example(self, key: PRNGKeyArray, sizes: Sizes, split: Stream) -> Batch:
        return self._with_cue_after(sizes["lag"], self._draw_symbols(key), sizes)

    def answers(self, batch: Batch) -> Bool[Array, "batch time"]:
        return batch.scored & (batch.targets != BLANK)

    def token_names(self) -> Sequence[str]:
        return ["·", *map(str, range(1, self.alphabet + 1)), "?"]

    def target_label(self, target: np.ndarray) -> str:
        return "·" if target == BLANK else str(target)

    def _draw_symbols(self, key: PRNGKeyArray) -> Int[Array, " symbols"]:
        return jax.random.randint(key, (self.symbols,), 1, self.alphabet + 1)

    def _with_cue_after(self, gap: Int[Array, ""], symbols: Int[Array, " symbols"], sizes: Sizes) -> Batch:
        blanks = jnp.full(self.lag + 2 * self.symbols, BLANK)
        recall = self.symbols + gap
        length = sizes["lag"] + 2 * self.symbols
        inputs = blanks.at[: self.symbols].set(symbols).at[recall - 1].set(self.alphabet + 1)
        targets = jax.lax.dynamic_update_slice(blanks, symbols, (recall,))
        return Batch(inputs, length, targets, jnp.arange(len(blanks)) < length)


@register_task("variable_copy", "The copy task with the cue at a random step, up to `lag` steps later")
class VariableCopy(Copy):
    """Henaff, Szlam and LeCun (2016): as `copy`, but the cue comes 1 to `lag` steps after the last symbol.

    So a model cannot answer by counting steps. Blanks after the recall keep the length the same.
    """

    lag: int = option(100, "Most steps from the last symbol to the cue.", role="length", ge=1, le=MAX_LENGTH)

    def signature(self) -> Signature:
        return dataclasses.replace(super().signature(), time_scale=self.lag)

    def example(self, key: PRNGKeyArray, sizes: Sizes, split: Stream) -> Batch:
        symbol_key, gap_key = jax.random.split(key)
        gap = jax.random.randint(gap_key, (), 1, sizes["lag"] + 1)
        return self._with_cue_after(gap, self._draw_symbols(symbol_key), sizes)


@register_task("selective_copy", "Recall, in order, the symbols that lie scattered among blanks")
class SelectiveCopy(Copy):
    """Gu and Dao (2023): `symbols` symbols at random places among `lag` blanks, and then a cue for each symbol.

    Only the steps with a cue are scored. The paper has lag=4080, symbols=16, alphabet=14.
    """

    lag: int = option(100, "Blanks among which the symbols lie.", role="length", ge=1, le=MAX_LENGTH)

    def trivial(self) -> Mapping[str, float]:
        return self.guessing(self.alphabet)

    def example(self, key: PRNGKeyArray, sizes: Sizes, split: Stream) -> Batch:
        symbol_key, place_key = jax.random.split(key)
        symbols = self._draw_symbols(symbol_key)
        steps = jnp.arange(self.lag + 2 * self.symbols)
        recall = sizes["lag"] + self.symbols
        priorities = jnp.where(steps < recall, jax.random.uniform(place_key, steps.shape), -1)
        places = jnp.sort(jax.lax.top_k(priorities, self.symbols)[1])
        cued = (steps >= recall) & (steps < recall + self.symbols)
        inputs = jnp.where(cued, self.alphabet + 1, BLANK).at[places].set(symbols)
        targets = jax.lax.dynamic_update_slice(jnp.full_like(steps, BLANK), symbols, (recall,))
        return Batch(inputs, recall + self.symbols, targets, cued)


@register_task("bit_copy", "The Neural Turing Machine's copy task: repeat a run of random bit vectors")
class BitCopy(RangedTask):
    """Graves, Wayne and Danihelka (2014): n random vectors, a delimiter on its own channel, and n steps of no input.

    The targets of those last steps are the vectors. Lengths count vectors. Loss and accuracy are means over bits.
    """

    train_lengths: LengthRange = option((1, 20), "Fewest and most vectors in training.", role="length")
    valid_lengths: LengthRange = option((1, 20), "Fewest and most vectors in validation.", role="length")
    test_lengths: LengthRange = option((1, 20), "Fewest and most vectors in the test.", role="length")
    bits: int = option(8, "Bits in a vector.", ge=1, le=1000)

    def signature(self) -> Signature:
        steps = 2 * self.longest() + 1
        return Signature(self.bits + 1, self.bits, time_scale=2 * self.train_lengths[1], max_length=steps)

    def trivial(self) -> Mapping[str, float]:
        return self.guessing(2)

    def example(self, key: PRNGKeyArray, sizes: Sizes, split: Stream) -> Batch:
        length_key, bit_key = jax.random.split(key)
        count = self.draw_length(length_key, sizes, split)
        steps = jnp.arange(2 * self.longest(split) + 1)
        vectors = jax.random.bernoulli(bit_key, shape=(len(steps), self.bits)) & (steps < count)[:, None]
        inputs = jnp.concatenate([vectors, (steps == count)[:, None]], -1).astype(jnp.float32)
        targets = jnp.roll(inputs[:, :-1], count + 1, axis=0)
        return Batch(inputs, 2 * count + 1, targets, (steps > count) & (steps <= 2 * count))

    def losses(self, outputs: Float[Array, "batch time bits"], batch: Batch) -> Float[Array, "batch time"]:
        return optax.sigmoid_binary_cross_entropy(outputs, batch.targets).mean(-1)

    def correct(self, outputs: Float[Array, "batch time bits"], batch: Batch) -> Float[Array, "batch time"]:
        return ((outputs > 0) == (batch.targets > 0)).mean(-1)

    def counted_lengths(self, batch: Batch) -> Int[Array, " batch"]:
        return batch.lengths // 2
