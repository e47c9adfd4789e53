"""The base of tasks whose examples are drawn on the device."""

from __future__ import annotations

import abc
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, ClassVar, Literal

import numpy as np

from lstm_research.arithmetic import ceil_div
from lstm_research.caching import cached
from lstm_research.config.schema import Role, option
from lstm_research.config.signature import Signature
from lstm_research.errors import UsageError, suggestion
from lstm_research.lazy import jax, jnp
from lstm_research.tasks.task import Batch, Data, Split, Task

if TYPE_CHECKING:
    from jaxtyping import Array, Int, PRNGKeyArray

    Sizes = Mapping[str, Int[Array, "*bounds"]]
    Stream = Split | Literal["train"]

MAX_LENGTH = 100_000
# These are above every run's seed, so that no training stream meets a held-out one.
_FIXED_SEEDS = {"valid": 2**32 - 1, "test": 2**32 - 2, "train": 2**32 - 3}
_STEPS_PER_EVALUATION_BATCH = 2**16


def fixed_keys(split: Stream, numbers: Int[Array, " examples"]) -> PRNGKeyArray:
    """Returns the random keys of some examples in a fixed set, which is the same for every run."""
    stream = jax.random.key(np.uint32(_FIXED_SEEDS[split]))
    return jax.vmap(lambda number: jax.random.fold_in(stream, number))(numbers)


class GeneratedTask(Task):
    """The base of tasks that draw their examples inside the training loop.

    A subclass writes `signature`, `trivial`, `example` and `losses`. Every run validates and tests on the same
    examples, whatever its seed. Declare a length with `role="length"`, so that nearby lengths share a compiled program.
    It may be a whole number or a pair of them.

    Args:
        eval_examples: The number of examples in the validation set, and in the test set.
    """

    allowed_roles = ("static", "length", "host")
    reads_files = False
    length_options: ClassVar[tuple[str, ...]] = ()
    """Names of options to treat as if they were declared with `role="length"`."""

    eval_examples: int = option(512, "Examples in the validation set, and in the test set.", ge=1, le=1_000_000)

    @abc.abstractmethod
    def signature(self) -> Signature:
        """Describes the network that the task needs.

        Returns:
            Its inputs and outputs, and whether it answers at every step.
        """

    @abc.abstractmethod
    def trivial(self) -> Mapping[str, float]:
        """States the scores that a model has to beat.

        Returns:
            For each score, the best that a predictor can expect on the test set from knowing only when to answer.
        """

    @abc.abstractmethod
    def example(self, key: PRNGKeyArray, sizes: Sizes, split: Stream) -> Batch:
        """Draws one example. It is compiled, so its shapes may depend only on the options.

        Args:
            key: The example's random key.
            sizes: The true value of each option with `role="length"`, as an array. On `self` those options are
                rounded up, and give the padded shapes.
            split: `train`, `valid` or `test`.

        Returns:
            A `Batch` without the batch axis.
        """

    @classmethod
    def _declared_roles(cls) -> dict[str, Role]:
        """The options in `length_options` are lengths too."""
        roles = super()._declared_roles()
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
        draw, numbers = _held_out(self.shared_form(), split)
        steps = draw.eval_shape(numbers[:1], data.train).inputs.shape[1]
        batches = ceil_div(len(numbers), max(1, _STEPS_PER_EVALUATION_BATCH // steps))
        return (draw(batch, data.train) for batch in np.array_split(numbers, batches))

    def _examples(self, keys: PRNGKeyArray, sizes: Sizes, split: Stream) -> Batch:
        batch = jax.vmap(lambda key: self.example(key, sizes, split))(keys)
        self._check_shapes(batch)
        return batch

    def _check_shapes(self, batch: Batch) -> None:
        """A mismatch in a user's task would otherwise broadcast silently, or fail deep inside a layer."""
        signature = self.signature()
        inputs = batch.inputs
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


@cached(32)
def _held_out(task: GeneratedTask, split: Split) -> tuple[Any, Int[np.ndarray, " examples"]]:
    """Returns a compiled function from example numbers to examples, and the numbers of the split's examples."""
    from lstm_research.backends.compiling import jit

    def draw(numbers: Int[Array, " batch"], sizes: Sizes) -> Batch:
        return task._examples(fixed_keys(split, numbers), sizes, split)

    return jit(draw), np.arange(task.eval_examples, dtype=np.int32)
