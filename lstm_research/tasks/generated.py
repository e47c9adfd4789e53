"""The base of tasks whose examples are drawn on the device."""

from __future__ import annotations

import abc
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, ClassVar, Literal

import numpy as np

from lstm_research.caching import cached
from lstm_research.config.model import Signature
from lstm_research.config.schema import Role, option
from lstm_research.errors import UsageError, suggestion
from lstm_research.lazy import jax, jnp
from lstm_research.tasks.task import Batch, Data, Split, Task

if TYPE_CHECKING:
    from jaxtyping import Array, Int, PRNGKeyArray

    Sizes = Mapping[str, Int[Array, "*bounds"]]
    Stream = Split | Literal["train"]

MAX_LENGTH = 100_000
# Above every run's seed, so that no training stream meets a held-out one.
_FIXED_SEEDS = {"valid": 2**32 - 1, "test": 2**32 - 2, "train": 2**32 - 3}
_STEPS_PER_EVALUATION_BATCH = 2**16


def fixed_keys(split: Stream, numbers: Int[Array, " examples"]) -> PRNGKeyArray:
    """The keys of some examples of a set that is the same for every run."""
    stream = jax.random.key(np.uint32(_FIXED_SEEDS[split]))
    return jax.vmap(lambda number: jax.random.fold_in(stream, number))(numbers)


class GeneratedTask(Task):
    """A subclass writes one `example`. Every run validates and tests on the same examples, whatever its seed."""

    allowed_roles = ("static", "length", "host")
    reads_files = False
    length_options: ClassVar[tuple[str, ...]] = ()
    """Names of options to treat as if they were declared with `role="length"`."""

    eval_examples: int = option(512, "Examples in the validation set, and in the test set.", ge=1, le=1_000_000)

    @abc.abstractmethod
    def signature(self) -> Signature:
        """The network that the task needs."""

    @abc.abstractmethod
    def trivial(self) -> Mapping[str, float]:
        """For each score, the best that can be expected on the test set from knowing only when an answer is due."""

    @abc.abstractmethod
    def example(self, key: PRNGKeyArray, sizes: Sizes, split: Stream) -> Batch:
        """One example: a `Batch` without its first axis.

        `sizes` holds the true lengths. On `self` they are rounded up, and set the padded shapes.
        """

    @classmethod
    def roles(cls) -> Mapping[str, Role]:
        """The role of each option, with those in `length_options` as lengths."""
        roles = dict(super().roles())
        for name in cls.length_options:
            if name not in roles:
                raise UsageError(f"length_options names {name!r}, which is not an option; {suggestion(name, roles)}")
            roles[name] = "length"
        return roles

    def load(self) -> Data:
        sizes = {name: np.int32(getattr(self, name)) for name, role in self.roles().items() if role == "length"}
        return Data(self.signature(), self.trivial(), train=sizes)

    def training_batch(self, train: Sizes, key: PRNGKeyArray, rows: Int[Array, " batch"], memory: Any) -> Batch:
        return self._examples(jax.random.split(key, len(rows)), train, "train")

    def evaluation_batches(self, data: Data, split: Split) -> Iterable[Batch]:
        draw, keys = _held_out(self.shared_form(), split)
        steps = draw.eval_shape(keys[:1], data.train).inputs.shape[1]
        batches = -(-len(keys) // max(1, _STEPS_PER_EVALUATION_BATCH // steps))
        return (draw(part, data.train) for part in np.array_split(keys, batches))

    def _examples(self, keys: PRNGKeyArray, sizes: Sizes, split: Stream) -> Batch:
        batch = jax.vmap(lambda key: self.example(key, sizes, split))(keys)
        self._check_shapes(batch)
        return batch

    def _check_shapes(self, batch: Batch) -> None:
        """A mismatch in a user's task would otherwise broadcast silently, or fail deep inside a layer."""
        signature, inputs = self.signature(), batch.inputs
        features = () if signature.tokens else (signature.inputs,)
        whole_numbers = jnp.issubdtype(inputs.dtype, jnp.integer)
        if inputs.ndim < 2 or inputs.shape[2:] != features or (signature.tokens and not whole_numbers):
            wanted = "integers of shape (time,)" if signature.tokens else f"of shape (time, {signature.inputs})"
            raise UsageError(
                f"the inputs of an example of {self.name} should be {wanted}, not {inputs.dtype} {inputs.shape[1:]}"
            )
        scored = inputs.shape[1:2] if signature.per_step else ()
        if batch.scored.shape[1:] != scored:
            raise UsageError(
                f"with per_step={signature.per_step}, `scored` in an example of {self.name} should have the shape "
                f"{scored}, not {batch.scored.shape[1:]}"
            )


@cached("task", 32)
def _held_out(task: GeneratedTask, split: Split) -> tuple[Any, Int[np.ndarray, " examples"]]:
    """A compiled function from example numbers to examples, and the split's numbers."""

    from lstm_research.backends.compiling import jit

    def draw(numbers: Int[Array, " batch"], sizes: Sizes) -> Batch:
        return task._examples(fixed_keys(split, numbers), sizes, split)

    return jit(draw), np.arange(task.eval_examples, dtype=np.int32)
