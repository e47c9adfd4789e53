"""The base of experiments 3 to 6 of Hochreiter and Schmidhuber (1997): T to 1.1 T steps, and one answer at the end."""

from __future__ import annotations

from typing import TYPE_CHECKING

from lstm_research.config.schema import option, padded_length
from lstm_research.config.signature import Signature
from lstm_research.lazy import jax, jnp
from lstm_research.tasks.generated import MAX_LENGTH
from lstm_research.tasks.schmidhuber.tolerance import ToleranceTask

if TYPE_CHECKING:
    from jaxtyping import Array, Int, PRNGKeyArray

    from lstm_research.tasks.generated import Sizes


class StretchedTask(ToleranceTask):
    length: int = option(
        100, "The shortest sequence, the paper's T. The longest is 1.1 T.", role="length", ge=20, le=MAX_LENGTH
    )

    def answering(self, inputs: int, outputs: int, tokens: bool = False) -> Signature:
        """Returns the signature of a network that answers once, at the end."""
        steps = padded_length(self.length) * 11 // 10
        return Signature(
            inputs, outputs, tokens, per_step=False, causal=False, time_scale=self.length, max_length=steps
        )

    def draw_steps(self, key: PRNGKeyArray, sizes: Sizes) -> tuple[Int[Array, " time"], Int[Array, ""]]:
        """Returns the index of every padded step, and a random true length."""
        least = sizes["length"]
        return jnp.arange(self.length * 11 // 10), jax.random.randint(key, (), least, least * 11 // 10 + 1)
