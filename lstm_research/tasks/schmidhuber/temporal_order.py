"""Experiment 6 of Hochreiter and Schmidhuber (1997): the order of symbols that lie far apart."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np

from lstm_research.config.schema import option
from lstm_research.config.signature import Signature
from lstm_research.lazy import jax, jnp
from lstm_research.tasks.schmidhuber.stretched import StretchedTask
from lstm_research.tasks.schmidhuber.tolerance import OnlineTask, accuracy_solved_when
from lstm_research.tasks.task import Batch, register_task

if TYPE_CHECKING:
    from jaxtyping import PRNGKeyArray

    from lstm_research.tasks.generated import Sizes, Stream

_NAMES = "abcdXYEB"
# The first and the last step of each relevant symbol, counting from 1, when T is 100.
_SPANS = {2: ((10, 20), (50, 60)), 3: ((10, 20), (33, 43), (66, 76))}


@register_task("temporal_order", "1997, experiment 6: classify by the order of two or three X's and Y's")
class TemporalOrder(OnlineTask, StretchedTask):
    """A sequence is E, then filler from a to d with an X or a Y in each of two or three spans, and then B.

    The paper has only T = 100. At other lengths the spans move in proportion.
    """

    metric = accuracy_solved_when("the last 2,000 training sequences have every error < 0.3, and a mean < 0.1")
    tolerance = 0.3
    mean_error = 0.1

    symbols: int = option(2, "Relevant symbols: 2 is task 6a, and 3 is 6b.", ge=2, le=3)

    def signature(self) -> Signature:
        return self.answering(len(_NAMES), 2**self.symbols, tokens=True)

    def trivial(self) -> Mapping[str, float]:
        chance = 2.0**-self.symbols
        return {"loss": (1 - chance) / 2, "accuracy": chance}

    def example(self, key: PRNGKeyArray, sizes: Sizes, split: Stream) -> Batch:
        length_key, filler_key, place_key, bit_key = jax.random.split(key, 4)
        steps, length = self.draw_steps(length_key, sizes)
        first, last = jnp.array(_SPANS[self.symbols]).T * sizes["length"] // 100
        places = jax.random.randint(place_key, first.shape, first - 1, last)
        bits = jax.random.randint(bit_key, first.shape, 0, 2)
        tokens = jax.random.randint(filler_key, steps.shape, 0, 4).at[places].set(_NAMES.index("X") + bits)
        tokens = tokens.at[0].set(_NAMES.index("E")).at[length - 1].set(_NAMES.index("B"))
        return Batch(tokens, length, bits @ 2 ** jnp.arange(self.symbols)[::-1], jnp.array(True))

    def token_names(self) -> Sequence[str]:
        return _NAMES

    def target_label(self, target: np.ndarray) -> str:
        return f"{int(target):0{self.symbols}b}".replace("0", "X").replace("1", "Y")
