"""What the trainer asks of a task."""

from __future__ import annotations

import abc
import functools
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar, Literal, NamedTuple

import numpy as np

from lstm_research.config.registry import Registry
from lstm_research.config.schema import Role, Schema, option
from lstm_research.config.signature import Signature
from lstm_research.lazy import jax, jnp
from lstm_research.records.run import Metric
from lstm_research.tasks.showing import number_label

if TYPE_CHECKING:
    from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray, Shaped

Split = Literal["valid", "test"]
Sums = Mapping[str, Any]
"""Arrays that add up over batches."""


class Batch(NamedTuple):
    """Padded sequences with their targets. `GeneratedTask.example` returns one without the batch axis.

    Args:
        inputs: Floats of the shape (batch, time, features), or tokens of the shape (batch, time).
        lengths: The true length of each row. The steps after it are padding.
        targets: Whatever the task's `losses` needs: an array, or a dict or tuple of arrays.
        scored: Booleans that say which of the losses count. They have the shape of the losses.
        restart: For a task with `carries_state`, the rows that start again from the model's initial state.

    Example:
        >>> batch = lr.Batch(np.zeros((1, 3, 2)), lengths=np.array([2]), targets=np.array([1]), scored=np.array([True]))
        >>> batch.inputs.shape
        (1, 3, 2)
    """

    inputs: Shaped[Array, "batch time *features"]
    lengths: Int[Array, " batch"]
    targets: Any
    scored: Bool[Array, "batch *time"]
    restart: Bool[Array, " batch"] | None = None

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
    """A task's data, ready to train on. `Task.load` returns it.

    Args:
        signature: The inputs and outputs of the network that the task needs.
        trivial: The test scores of the best predictor that has no memory.
        train: Arrays for `Task.training_batch`. They are arguments of the compiled program, not constants in it.
        examples: The size of the training set, or None if it is endless.
        held_out: Whatever `Task.evaluation_batches` needs, under `valid` and `test`.
        buckets: A few rising lengths, of which the last is the padded one. A training batch is cropped to the first
            that holds it.
        checksum: A checksum of the files that were read. It enters the run's id.
        baselines: The test scores of other simple predictors, by name.
        preprocessing: What was fitted on the training split, such as scales or a vocabulary. It is stored with the
            weights, as JSON.
        network: A hashable `network(model, signature, rngs=rngs)`, which builds an NNX module to train in place of the
            standard one. The module holds only parameters. It is called as `module(inputs, state, lengths=, dropout=)`,
            where `inputs` may be any pytree and `dropout.key` is None outside training. It returns `(outputs, state)`.

    Example:
        >>> x = np.zeros((100, 20, 3), np.float32)
        >>> lr.Data(lr.Signature(3, 1), trivial={"loss": 1.0}, train=x, examples=len(x)).examples
        100
    """

    signature: Signature
    trivial: Mapping[str, float]
    train: Any = None
    examples: int | None = None
    held_out: Mapping[Split, Any] = field(default_factory=dict)
    buckets: tuple[int, ...] = ()
    checksum: str = ""
    baselines: Mapping[str, Mapping[str, float]] = field(default_factory=dict)
    preprocessing: Mapping[str, Any] = field(default_factory=dict)
    network: Callable[..., Any] | None = None


class Task(Schema):
    """The base of every task. A subclass declares its options with `option`, and is named by `register_task`.

    It writes `load`, `training_batch`, `evaluation_batches` and `losses`. Methods that take or return JAX arrays run
    inside the compiled program, where an option with `role="host"` cannot be read. For examples that need no file,
    subclass `GeneratedTask` or `SymbolTask`.

    Args:
        name: The name under which the task is registered. A subclass's options are further keyword arguments.
    """

    section = "task"
    allowed_roles: ClassVar[tuple[Role, ...]] = ("static", "host")
    revision: ClassVar[int] = 1
    """It enters a run's id. Raise it when the same options come to give other numbers."""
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
        """Reads and checks the data, on the host.

        Returns:
            The data, with the network's signature and the trivial score.

        Raises:
            UsageError: If the data cannot be used.
        """

    @abc.abstractmethod
    def training_batch(self, train: Any, key: PRNGKeyArray, rows: Int[Array, " batch"], memory: Any) -> Batch:
        """Builds one training batch, inside the compiled program.

        Args:
            train: `Data.train`, on the device.
            key: A random key for this update.
            rows: The numbers of the examples to take, from `order`.
            memory: What `remember` returned after the last update.

        Returns:
            A batch whose shapes are the same at every update.
        """

    @abc.abstractmethod
    def evaluation_batches(self, data: Data, split: Split) -> Iterable[Batch]:
        """Cuts a held-out split into batches, on the host.

        Args:
            data: What `load` returned.
            split: `valid` or `test`.

        Returns:
            The whole split, the same at every call. Each distinct shape costs a compilation; see `fixed_batches`.
        """

    @abc.abstractmethod
    def losses(self, outputs: Float[Array, "batch *time outputs"], batch: Batch) -> Float[Array, "batch *time"]:
        """Computes the loss of each prediction, whether it is scored or not.

        Args:
            outputs: The network's linear outputs. They have a time axis if the signature has `per_step`.
            batch: The batch that the network read.

        Returns:
            Losses in the shape of `batch.scored`.
        """

    def sums(self, outputs: Float[Array, "batch *time outputs"], batch: Batch) -> Sums:
        """Computes what `metrics` needs from one evaluation batch, inside the compiled program.

        Args:
            outputs: The network's linear outputs.
            batch: The batch that the network read.

        Returns:
            Arrays that add up over batches. By default they are the total `loss`, and the `count` of scored losses.
        """
        return {"loss": jnp.where(batch.scored, self.losses(outputs, batch), 0).sum(), "count": batch.scored.sum()}

    def metrics(self, sums: Sums, data: Data) -> dict[str, float]:
        """Computes a split's scores, on the host.

        Args:
            sums: The totals of `sums` over the split, as float64 NumPy arrays.
            data: What `load` returned.

        Returns:
            Scores by name. They include `loss` and, unless `final_metrics` gives it, the task's `metric`.
        """
        return {"loss": sums["loss"] / sums["count"]}

    def metrics_by_length(self, sums: Sums) -> dict[str, dict[int, float]]:
        """Computes the scores that are also recorded for each length of sequence. By default there are none.

        Args:
            sums: The totals of `sums` over the split.

        Returns:
            For each score's name, its value at each length.
        """
        return {}

    def final_metrics(self, network: Any, data: Data, split: Split) -> dict[str, float]:
        """Computes scores that are too costly for every validation, such as those of a beam search.

        It runs on the host, once for each split. If `metric` is among these scores, the loss chooses the checkpoint.

        Args:
            network: The trained network, at the chosen checkpoint.
            data: What `load` returned.
            split: `valid` or `test`.

        Returns:
            Scores by name. By default there are none.
        """
        return {}

    def solved(self, valid: Mapping[str, float]) -> bool:
        """Judges whether the task is solved. A task with a criterion also describes it in `metric.solved_when`.

        Args:
            valid: The validation scores, by name.

        Returns:
            Whether they meet the criterion. By default they never do.
        """
        return False

    def order(self, data: Data, seed: int, steps: range, batch_size: int) -> Int[np.ndarray, "steps batch"]:
        """Chooses the training examples of some updates. By default each epoch is a fresh shuffle.

        Args:
            data: What `load` returned.
            seed: The run's seed. The order does not depend on the model.
            steps: The numbers of the updates. An update's rows must not depend on the range that it is asked for in.
            batch_size: The number of rows in an update.

        Returns:
            The `rows` that `training_batch` receives at each of those updates.
        """
        if data.examples is None:
            return np.zeros((len(steps), batch_size), np.int32)
        places = np.arange(steps.start * batch_size, steps.stop * batch_size)
        epochs, within = np.divmod(places, data.examples)
        rows = np.empty(len(places), np.int32)
        for epoch in np.unique(epochs):
            span = slice(*np.searchsorted(epochs, [epoch, epoch + 1]))
            rows[span] = _shuffle(seed, int(epoch), data.examples)[within[span]]
        return rows.reshape(len(steps), batch_size)

    def time_axes(self, batch: Batch, signature: Signature, padded: int) -> Batch:
        """Returns a batch of booleans that say, for each array, whether its second axis is `padded` steps of time.

        Targets can have a time axis only if the losses have one, and the losses only if the outputs do. So an answer
        for a whole sequence is never taken for an answer at each step, whatever its shape.
        """

        def has_time(path: tuple[Any, ...], values: Any) -> bool:
            names = {jax.tree_util.keystr((key,), simple=True) for key in path}
            return np.shape(values)[1:2] == (padded,) and names.isdisjoint(self.per_sequence)

        timed = jax.tree.map_with_path(has_time, batch)
        if signature.per_step and timed.scored:
            return timed
        return jax.tree.map(lambda _: False, batch)._replace(inputs=timed.inputs)

    def cropped(self, batch: Batch, steps: int, signature: Signature, padded: int) -> Batch:
        """Shortens a batch of `padded` steps to `steps`, with `crop` or else along `time_axes`."""
        if (own := self.crop(batch, steps)) is not None:
            return own
        timed = self.time_axes(batch, signature, _padded_length(batch, padded))
        return jax.tree.map(lambda values, has_time: values[:, :steps] if has_time else values, batch, timed)

    def crop(self, batch: Batch, steps: int) -> Batch | None:
        """Drops a training batch's padding in the task's own way. It is called only if `Data.buckets` has several.

        Args:
            batch: A training batch at the padded length.
            steps: The bucket's length, which holds every row.

        Returns:
            The shorter batch, or None to cut every array that has a time axis.
        """
        return None

    def token_names(self) -> Sequence[str]:
        """Names the input tokens, for `list` and `inspect`.

        Returns:
            A name for each token. With none, which is the default, a token is shown as its number.
        """
        return ()

    def target_label(self, target: Any) -> str:
        """Names one target, for `list` and `inspect`.

        Args:
            target: One step's or one sequence's entry of `Batch.targets`, in NumPy arrays.

        Returns:
            A short text. By default it shows the numbers.
        """
        return number_label(target)

    def input_labels(self, data: Data, example: Batch) -> list[str]:
        """Describes an example's inputs, for `list` and `inspect`.

        Args:
            data: What `load` returned.
            example: An evaluation batch of one row, in NumPy arrays.

        Returns:
            A text for each step. By default there are none if the inputs are several arrays, since only the task's
            own network knows what a step is there.
        """
        if not hasattr(example.inputs, "shape"):
            return []
        inputs = example.inputs[0, : example.lengths[0]]
        if data.signature.tokens and (names := self.token_names()):
            return [str(names[token]) for token in inputs]
        return [number_label(values) for values in inputs]

    def target_labels(self, data: Data, example: Batch) -> list[str]:
        """Describes an example's targets, for `list` and `inspect`.

        Args:
            data: What `load` returned.
            example: An evaluation batch of one row, in NumPy arrays.

        Returns:
            A text for each step, which is empty where nothing is scored.
        """
        timed = self._example_axes(data, example).targets

        def label(step: int) -> str:
            target = jax.tree.map(lambda x, has_time: x[0, step] if has_time else x[0], example.targets, timed)
            return self.target_label(target)

        return self.label_scored(data, example, label)

    def label_scored(self, data: Data, example: Batch, label: Callable[[int], str]) -> list[str]:
        """Returns `label(step)` for the steps of an example that are scored, and empty texts for the others."""
        scored = self.by_step(data, example, example.scored)
        return [label(step) if counted.any() else "" for step, counted in enumerate(scored)]

    def by_step(
        self, data: Data, example: Batch, values: Shaped[Array | np.ndarray, "1 *losses"]
    ) -> Shaped[np.ndarray, "time losses_per_step"]:
        """Lays an array of the losses' shape along an example's steps. A whole sequence's losses go to the last."""
        length = int(example.lengths[0])
        if self._example_axes(data, example).scored:
            return np.asarray(values)[0, :length].reshape(length, -1)
        return np.pad(values.reshape(1, -1), [(length - 1, 0), (0, 0)])

    def _example_axes(self, data: Data, example: Batch) -> Batch:
        last_bucket = data.buckets[-1] if data.buckets else int(example.lengths[0])
        return self.time_axes(example, data.signature, _padded_length(example, last_bucket))

    def initial_memory(self, batch_size: int) -> Any:
        """Starts the arrays that the task keeps between updates, such as a count of correct answers in a row.

        Args:
            batch_size: The number of rows in an update.

        Returns:
            Any pytree of arrays. By default it is empty.
        """
        return ()

    def remember(self, memory: Any, outputs: Float[Array, "batch *time outputs"], batch: Batch) -> Any:
        """Updates the task's memory after a training batch, inside the compiled program.

        Args:
            memory: The memory before this update.
            outputs: The network's outputs, from the weights before this update.
            batch: The batch that the network read.

        Returns:
            The new memory, with the same shapes and types.
        """
        return memory

    def solved_in_training(self, memory: Any) -> Bool[Array, ""] | bool:
        """Judges a criterion on the training stream, after every update, inside the compiled program.

        Args:
            memory: What `remember` has just returned.

        Returns:
            Whether the task is solved. By default it never is.
        """
        return False


def _padded_length(batch: Batch, last_bucket: int) -> int:
    """Inputs that are one array show their padded length. For several arrays, it is the last bucket."""
    return batch.inputs.shape[1] if hasattr(batch.inputs, "shape") else last_bucket


@functools.lru_cache(maxsize=2)
def _shuffle(seed: int, epoch: int, examples: int) -> Int[np.ndarray, " examples"]:
    return np.random.default_rng([seed, epoch]).permutation(examples)


TASKS: Registry[Task] = Registry("task", "lstm_research.tasks")
register_task = TASKS.register
