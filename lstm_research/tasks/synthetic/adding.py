"""The modern adding problem."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING

from lstm_research.config.schema import option, padded_length
from lstm_research.config.signature import Signature
from lstm_research.lazy import jax, jnp
from lstm_research.records.run import Metric
from lstm_research.tasks.generated import MAX_LENGTH, GeneratedTask
from lstm_research.tasks.task import Batch, register_task

if TYPE_CHECKING:
    from jaxtyping import Array, Float, PRNGKeyArray

    from lstm_research.tasks.generated import Sizes, Stream


@register_task("adding", "Add the two marked numbers in a sequence of `lag` steps")
class Adding(GeneratedTask):
    """As in Arjovsky, Shah and Bengio (2016): values from U[0, 1], one marked in each half; the target is their sum."""

    metric = Metric(name="loss", label="MSE", solved_when="MSE < 0.01")

    lag: int = option(100, "Steps in a sequence.", role="length", ge=2, le=MAX_LENGTH)

    def signature(self) -> Signature:
        return Signature(2, 1, per_step=False, causal=False, time_scale=self.lag, max_length=padded_length(self.lag))

    def trivial(self) -> Mapping[str, float]:
        return {"loss": 2 / 12}  # the variance of two uniform values

    def example(self, key: PRNGKeyArray, sizes: Sizes, split: Stream) -> Batch:
        value_key, mark_key = jax.random.split(key)
        length = sizes["lag"]
        steps = jnp.arange(self.lag)
        values = jnp.where(steps < length, jax.random.uniform(value_key, (self.lag,)), 0)
        marks = jax.random.randint(mark_key, (2,), jnp.array([0, length // 2]), jnp.array([length // 2, length]))
        marked = (steps == marks[0]) | (steps == marks[1])
        return Batch(jnp.stack([values, marked.astype(values.dtype)], -1), length, values[marks].sum(), jnp.array(True))

    def losses(self, outputs: Float[Array, "batch 1"], batch: Batch) -> Float[Array, " batch"]:
        return (outputs[:, 0] - batch.targets) ** 2

    def solved(self, valid: Mapping[str, float]) -> bool:
        return valid["loss"] < 0.01
