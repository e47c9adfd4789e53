"""What the trainer asks of a task."""

from __future__ import annotations

import abc
import functools
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar, Literal, NamedTuple

import numpy as np

from lstm_research.config.model import Signature
from lstm_research.config.registry import Registry
from lstm_research.config.schema import Role, Schema, option
from lstm_research.lazy import jax, jnp
from lstm_research.records.run import Metric
from lstm_research.tasks.showing import number_label

if TYPE_CHECKING:
    from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray, Shaped

Split = Literal["valid", "test"]
Sums = Mapping[str, Any]
"""Arrays that add up over batches."""


class Batch(NamedTuple):
    inputs: Shaped[Array, "batch time *features"]
    lengths: Int[Array, " batch"]
    targets: Any
    scored: Bool[Array, "batch *time"]
    """Which of the task's losses count. It has their shape."""
    restart: Bool[Array, " batch"] | None = None
    """For a task that carries the model's state from batch to batch: the rows that start afresh."""

    @classmethod
    def next_step(cls, sequences: Shaped[Any, "batch time+1 *features"], lengths: Int[Any, " batch"]) -> Batch:
        """Makes a batch in which each step's target is the next step's input.

        Args:
            sequences: Padded sequences, as a NumPy or a JAX array.
            lengths: The number of steps to predict in each sequence, which is one less than it has.

        Returns:
            A batch that scores those steps.

        Example:
            >>> batch = lr.Batch.next_step(np.array([[5, 6, 7, 0]]), np.array([2]))
            >>> batch.inputs.tolist(), batch.targets.tolist(), batch.scored.tolist()
            ([[5, 6, 7]], [[6, 7, 0]], [[True, True, False]])
        """
        scored = lengths[:, None] > np.arange(sequences.shape[1] - 1)[None]
        return cls(sequences[:, :-1], lengths, sequences[:, 1:], scored)


@dataclass(frozen=True, eq=False)
class Data:
    """A task, ready to train on."""

    signature: Signature
    trivial: Mapping[str, float]
    """Test scores of the best predictor that has no memory."""
    train: Any = None
    """Arrays for `Task.training_batch`. They are arguments of the compiled program, not constants in it."""
    examples: int | None = None
    """The size of the training set, or None if it is endless."""
    held_out: Mapping[Split, Any] = field(default_factory=dict)
    """Whatever `Task.evaluation_batches` needs."""
    buckets: tuple[int, ...] = ()
    """A few rising lengths, the last being the padded one. A training batch is cropped to the first that holds it."""
    checksum: str = ""
    """Of the files that were read."""
    baselines: Mapping[str, Mapping[str, float]] = field(default_factory=dict)
    """Test scores of other simple predictors, by name."""
    preprocessing: Mapping[str, Any] = field(default_factory=dict)
    """JSON that is stored with the weights: what was fitted on the training part, such as scales or a vocabulary."""
    network: Callable[..., Any] | None = None
    """A hashable `network(model, signature, rngs=rngs)`, which builds an NNX module to train in the standard one's
    place. The module holds only parameters, and is called as `module(inputs, state, lengths=, dropout=)`, where
    `inputs` may be any pytree and `dropout.key` is None outside training. It returns `(outputs, state)`."""


class Task(Schema):
    """A task's options and its behaviour. Methods that take or give JAX arrays run inside the compiled program."""

    section = "task"
    allowed_roles: ClassVar[tuple[Role, ...]] = ("static", "host")
    revision: ClassVar[int] = 1
    """Part of a run's identity: raise it when the same options give other numbers."""
    metric: ClassVar[Metric] = Metric(name="loss")
    """The score that tables show, and by which checkpoints and trials are chosen on validation."""
    carries_state: ClassVar[bool] = False
    """Whether each row continues the same row of the batch before: truncated backpropagation."""
    per_sequence: ClassVar[tuple[str, ...]] = ()
    """Arrays of a batch that have no time axis, although a task's other inputs or targets have one.

    Each is named by its key or field, such as `"weights"`, or `"targets"` for all of those.
    """
    reads_files: ClassVar[bool] = True
    """Whether `load` may read or download files. If so, `list` loads the task only when it is given options."""
    prediction_kind: ClassVar[Literal["forecasts", "labels", "text"] | None] = None
    """What `predict` makes of new data. Only the built-in file tasks have one."""

    name: str = option("", "The task's name.")

    @abc.abstractmethod
    def load(self) -> Data:
        """Reads and checks the data. Raises `UsageError` if it is unfit."""

    @abc.abstractmethod
    def training_batch(self, train: Any, key: PRNGKeyArray, rows: Int[Array, " batch"], memory: Any) -> Batch:
        """One batch from `Data.train`. `rows` come from `order`, and `memory` from `remember`."""

    @abc.abstractmethod
    def evaluation_batches(self, data: Data, split: Split) -> Iterable[Batch]:
        """All of a split, always the same, in at most a few shapes."""

    @abc.abstractmethod
    def losses(self, outputs: Float[Array, "batch *time outputs"], batch: Batch) -> Float[Array, "batch *time"]:
        """The loss of each prediction, whether it is scored or not."""

    def sums(self, outputs: Float[Array, "batch *time outputs"], batch: Batch) -> Sums:
        """What `metrics` needs from one batch."""
        return {"loss": jnp.where(batch.scored, self.losses(outputs, batch), 0).sum(), "count": batch.scored.sum()}

    def metrics(self, sums: Sums, data: Data) -> dict[str, float]:
        """A split's scores, `loss` and `metric` among them, from its sums as float64 NumPy arrays."""
        return {"loss": sums["loss"] / sums["count"]}

    def metrics_by_length(self, sums: Sums) -> dict[str, dict[int, float]]:
        """Scores that are also recorded for each length of sequence."""
        return {}

    def final_metrics(self, network: Any, data: Data, split: Split) -> dict[str, float]:
        """Scores that are too costly for every validation, such as those of a beam search.

        It runs on the host, once for each split, with the chosen checkpoint. If `metric` is among these scores,
        checkpoints are chosen by the loss.
        """
        return {}

    def solved(self, valid: Mapping[str, float]) -> bool:
        """Whether validation scores meet the criterion. A task that has one says so in `metric.solved_when`."""
        return False

    def order(self, data: Data, seed: int, steps: range, batch_size: int) -> Int[np.ndarray, "steps batch"]:
        """The training examples of some updates: one shuffle after another, the same for every model."""
        places = np.arange(steps.start * batch_size, steps.stop * batch_size)
        if data.examples is None:
            return np.zeros((len(steps), batch_size), np.int32)
        epochs, within = np.divmod(places, data.examples)
        rows = np.empty(len(places), np.int32)
        for epoch in np.unique(epochs):
            span = slice(*np.searchsorted(epochs, [epoch, epoch + 1]))
            rows[span] = _shuffle(seed, int(epoch), data.examples)[within[span]]
        return rows.reshape(len(steps), batch_size)

    def time_axes(self, batch: Batch, signature: Signature, padded: int) -> Batch:
        """A batch of booleans: for each array, whether its second axis is time, which is `padded` steps long.

        Targets can have a time axis only if the losses have one, and the losses only if the outputs do. So an answer
        for a whole sequence is never taken for one a step, whatever its shape.
        """

        def has_time(path: tuple[Any, ...], values: Any) -> bool:
            names = {jax.tree_util.keystr((key,), simple=True) for key in path}
            return np.shape(values)[1:2] == (padded,) and names.isdisjoint(self.per_sequence)

        timed = jax.tree.map_with_path(has_time, batch)
        if signature.per_step and timed.scored:
            return timed
        return jax.tree.map(lambda _: False, batch)._replace(inputs=timed.inputs)

    def cropped(self, batch: Batch, steps: int, signature: Signature, padded: int) -> Batch:
        """A batch of `padded` steps, without the padding after `steps`."""
        if (own := self.crop(batch, steps)) is not None:
            return own
        timed = self.time_axes(batch, signature, _padded_length(batch, padded))
        return jax.tree.map(lambda values, has_time: values[:, :steps] if has_time else values, batch, timed)

    def crop(self, batch: Batch, steps: int) -> Batch | None:
        """For a task that drops the padding after `steps` in a way of its own. None: along `time_axes`."""
        return None

    def token_names(self) -> Sequence[str]:
        """How each input symbol is shown to people. Empty: as its number."""
        return ()

    def target_label(self, target: Any) -> str:
        """How one target is shown to people."""
        return number_label(target)

    def input_labels(self, data: Data, example: Batch) -> list[str]:
        """A text for each step's input. `example` is an evaluation batch of one row, in NumPy's arrays.

        There are none if the inputs are several arrays, since only the task's own network knows what a step is there.
        """
        if not hasattr(example.inputs, "shape"):
            return []
        inputs = example.inputs[0, : example.lengths[0]]
        if data.signature.tokens and (names := self.token_names()):
            return [str(names[token]) for token in inputs]
        return [number_label(values) for values in inputs]

    def target_labels(self, data: Data, example: Batch) -> list[str]:
        """A text for each step's target, which is empty where nothing is scored."""
        timed = self._example_axes(data, example).targets

        def label(step: int) -> str:
            target = jax.tree.map(lambda x, has_time: x[0, step] if has_time else x[0], example.targets, timed)
            return self.target_label(target)

        return self.label_scored(data, example, label)

    def label_scored(self, data: Data, example: Batch, label: Callable[[int], str]) -> list[str]:
        """`label(step)` for the steps of an example that are scored, and empty texts for the others."""
        scored = self.by_step(data, example, example.scored)
        return [label(step) if counted.any() else "" for step, counted in enumerate(scored)]

    def by_step(
        self, data: Data, example: Batch, values: Shaped[Array | np.ndarray, "1 *losses"]
    ) -> Shaped[np.ndarray, "time losses_a_step"]:
        """Lays an array of the losses' shape along an example's steps. A whole sequence's losses go to the last."""
        length = int(example.lengths[0])
        if self._example_axes(data, example).scored:
            return np.asarray(values)[0, :length].reshape(length, -1)
        return np.pad(values.reshape(1, -1), [(length - 1, 0), (0, 0)])

    def _example_axes(self, data: Data, example: Batch) -> Batch:
        last_bucket = data.buckets[-1] if data.buckets else int(example.lengths[0])
        return self.time_axes(example, data.signature, _padded_length(example, last_bucket))

    def initial_memory(self, batch_size: int) -> Any:
        """Arrays that the task keeps from one update to the next, such as a count of correct answers in a row."""
        return ()

    def remember(self, memory: Any, outputs: Float[Array, "batch *time outputs"], batch: Batch) -> Any:
        return memory

    def solved_in_training(self, memory: Any) -> Bool[Array, ""] | bool:
        """For a criterion that is judged on the training stream, after every update."""
        return False


def _padded_length(batch: Batch, last_bucket: int) -> int:
    """Inputs that are one array say so themselves."""
    return batch.inputs.shape[1] if hasattr(batch.inputs, "shape") else last_bucket


@functools.lru_cache(maxsize=2)
def _shuffle(seed: int, epoch: int, examples: int) -> Int[np.ndarray, " examples"]:
    return np.random.default_rng([seed, epoch]).permutation(examples)


TASKS: Registry[Task] = Registry("task", "lstm_research.tasks")
register_task = TASKS.register
