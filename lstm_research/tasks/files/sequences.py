"""The base of tasks on labelled sequences of any length: reading, splitting, encoding and padding them."""

from __future__ import annotations

import abc
import dataclasses
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from lstm_research.config.schema import option
from lstm_research.config.signature import Signature
from lstm_research.data import sources
from lstm_research.data.batching import batch_rows, length_buckets
from lstm_research.data.readers.options import SequenceOptions, TableOptions
from lstm_research.data.scaling import fit_scales, rounded_features, standardised
from lstm_research.data.split_names import SPLITS, TEST, TRAIN
from lstm_research.data.vocabulary import Vocabulary
from lstm_research.errors import UsageError
from lstm_research.tasks.files.file_task import FileTask
from lstm_research.tasks.showing import UNKNOWN_SYMBOL, measurement_label, symbol_label
from lstm_research.tasks.task import Batch, Data, Split

if TYPE_CHECKING:
    from jaxtyping import Array, Int, PRNGKeyArray, Shaped

    from lstm_research.data.readers.examples import Examples, Ragged

MAX_CLASSES = 10_000
_ROWS_PER_BATCH = 64
_STEPS_PER_BATCH = 2**14


@dataclasses.dataclass(frozen=True)
class Labelling:
    """What a subclass makes of the labels."""

    names: list[str]
    """The label that each output of the network stands for."""
    encoded: Ragged
    per_step: bool
    """Whether the network gives an output at every step."""


class SequenceTask(SequenceOptions, FileTask):
    """A subclass decides what the labels mean: how they are numbered, batched and scored."""

    prediction_kind = "labels"
    max_bytes = 4_000_000_000

    test_path: str | None = option(None, "A file of test sequences. Unset: they are drawn from `path`.", role="host")
    split_seed: int = option(0, "Seed for drawing the splits. They do not depend on the run's seed.", role="host", ge=0)
    min_count: int = option(2, "Input symbols that are rarer than this in training read as unknown.", role="host", ge=1)
    vocabulary: int = option(20_000, "The most input symbols to keep, by frequency.", role="host", ge=1, le=1_000_000)
    stack: int = option(
        1, "Frames of features to join into one step, which shortens sequences.", role="host", ge=1, le=1000
    )

    @abc.abstractmethod
    def strata(self, examples: Examples) -> Int[np.ndarray, " sequences"]:
        """Returns each sequence's stratum. Every split gets its share of each stratum."""

    @abc.abstractmethod
    def labelling(self, examples: Examples, inputs: Ragged, splits: Int[np.ndarray, " sequences"]) -> Labelling:
        """Numbers the labels, by the training split alone, and refuses those that cannot be learnt."""

    @abc.abstractmethod
    def simple_scores(self, splits: Mapping[str, tuple[Ragged, Ragged]], signature: Signature) -> dict[str, Any]:
        """Returns the test scores of `trivial` and of any other baselines, from each split's inputs and labels."""

    @abc.abstractmethod
    def as_batch(self, inputs: Any, lengths: Any, labels: Any, label_lengths: Any) -> Batch:
        """Builds a batch from padded NumPy or JAX arrays. Rows of length 0 are padding."""

    def read(self, path: Path, labelled: bool = True) -> Examples:
        from lstm_research.data.readers import labelled_table, npz, uea

        if path.suffix.lower() == ".npz":
            return npz.read_npz(path, self, labelled)
        if path.suffix.lower() == ".npy":
            raise UsageError(f"{path} holds one array; save inputs and labels together: np.savez(file, x=x, y=y)")
        if path.suffix.lower() != ".ts":
            return labelled_table.read_labelled_table(path, self, labelled)
        if self.transcribes or self.inputs or self.label or self.split or self.group:
            raise UsageError(f"{path}: a .ts file has one class per sequence, and no named arrays or columns")
        return uea.read_ts(path, self.encoding, labelled)

    def draw_splits(self, examples: Examples) -> Int[np.ndarray, " sequences"]:
        """Returns the number of each sequence's split."""
        from lstm_research.data.splits import assign_splits

        strata = self.strata(examples)
        return assign_splits(
            examples, strata, valid_share=self.valid_share, test_share=self.test_share, seed=self.split_seed
        )

    def load(self) -> Data:
        if self.path and Path(self.path).suffix.lower() in (".npz", ".ts"):
            for name in TableOptions.model_fields.keys() - {"encoding"}:
                if getattr(self, name) is not None:
                    raise UsageError(f"task.{name} applies to tables, and {self.path} is not one")
        examples, checksum = self._read_all()
        numbers = self.draw_splits(examples)
        preprocessing = {"form": examples.form, **self._fit(examples.inputs.where(numbers == TRAIN))}
        inputs = self.encode(examples, preprocessing)
        labelling = self.labelling(examples, inputs, numbers)
        if len(labelling.names) > MAX_CLASSES:
            raise UsageError(f"{examples.origin} has {len(labelling.names):,} labels, and the limit is {MAX_CLASSES:,}")
        splits: dict[Any, Any] = {
            name: (inputs.where(numbers == number), labelling.encoded.where(numbers == number))
            for number, name in enumerate(SPLITS)
        }
        lengths = splits["train"][0].lengths
        signature = Signature(
            1 + len(preprocessing["vocabulary"]) if inputs.symbolic else inputs.values.shape[1],
            len(labelling.names),
            tokens=inputs.symbolic,
            per_step=labelling.per_step,
            causal=False,
            time_scale=int(np.median(lengths)),
            max_length=int(lengths.max()),  # it sizes a transformer, so the held-out splits have no say in it
            open_ended=True,
        )
        baselines = self.simple_scores(splits, signature)
        sizes = {name: len(split[0]) for name, split in splits.items()}
        return Data(
            signature,
            trivial=baselines.pop("trivial"),
            train=[_gatherable(ragged, int(ragged.lengths.max())) for ragged in splits.pop("train")],
            examples=len(lengths),
            held_out=splits,
            buckets=length_buckets(lengths),
            checksum=checksum,
            baselines=baselines,
            preprocessing=preprocessing | {"labels": labelling.names, "parts": sizes},
        )

    def encode(self, examples: Examples, preprocessing: Mapping[str, Any]) -> Ragged:
        """Numbers symbols, with 0 for an unknown one, or standardises features with the training split's scales."""
        inputs = examples.inputs
        if examples.form != preprocessing["form"]:
            raise UsageError(f"{examples.origin} has {examples.form}, and the model reads {preprocessing['form']}")
        if inputs.symbolic:
            return dataclasses.replace(inputs, values=Vocabulary(preprocessing["vocabulary"]).encode(inputs.values))
        scaled = standardised(inputs.values, preprocessing)
        examples.refuse_steps(
            ~np.isfinite(scaled).all(1), "is too far from the training split's values for float32; correct it"
        )
        inputs = dataclasses.replace(inputs, values=scaled)
        if self.stack == 1:
            return inputs
        filled = (np.pad(steps, [(0, -len(steps) % self.stack), (0, 0)], "edge") for steps in inputs)
        return inputs.of([steps.reshape(-1, self.stack * scaled.shape[1]) for steps in filled])

    def training_batch(self, train: Any, key: PRNGKeyArray, rows: Int[Array, " batch"], memory: Any) -> Batch:
        return self.as_batch(*_gather(train[0], rows), *_gather(train[1], rows))

    def evaluation_batches(self, data: Data, split: Split) -> Iterable[Batch]:
        inputs, labels = data.held_out[split]
        for rows, padded, lengths in padded_batches(inputs, data.buckets):
            width = padded.shape[1] if data.signature.per_step and not self.transcribes else int(labels.lengths.max())
            yield self.as_batch(padded, lengths, *_gather(_gatherable(labels, width), np.resize(rows, len(lengths))))

    def input_labels(self, data: Data, example: Batch) -> list[str]:
        steps = example.inputs[0, : example.lengths[0]]
        if data.signature.tokens:
            names = [UNKNOWN_SYMBOL, *data.preprocessing["vocabulary"]]
            return [symbol_label(names[symbol]) for symbol in steps]
        mean, std = (data.preprocessing[name] * self.stack for name in ("mean", "deviation"))
        return [measurement_label(features, mean, std) for features in steps]

    def _read_all(self) -> tuple[Examples, str]:
        from lstm_research.data.readers.examples import joined

        with self.files() as paths:
            if self.test_path is not None:
                paths = [paths[0], sources.existing_file(self.test_path, self.max_bytes, "task.test_path")]
            files = [self.read(path) for path in paths]
            if len(files) > 1 and (
                files[1].splits is not None or (files[0].splits is not None and TEST in files[0].splits)
            ):
                raise UsageError("the files name their own splits, so leave task.test_path unset")
            examples = joined(files, [TRAIN, TEST]) if len(files) > 1 else files[0]
            return examples, sources.joint_checksum([*paths, *examples.recordings])

    def _fit(self, train: Ragged) -> dict[str, Any]:
        if not train.symbolic:
            return fit_scales(rounded_features(train.values))
        if self.stack > 1:
            raise UsageError("task.stack joins frames of features, and these inputs are text")
        return {"vocabulary": Vocabulary.most_frequent(train.values, self.vocabulary, self.min_count)}


def _gatherable(ragged: Ragged, steps: int) -> dict[str, Any]:
    """Returns plain arrays from which `_gather` cuts sequences padded to `steps`, in NumPy or inside a program."""
    return {
        "values": ragged.values,
        "starts": ragged.starts,
        "lengths": ragged.lengths,
        "steps": np.arange(steps, dtype=np.int32),
    }


def _gather(arrays: Mapping[str, Any], rows: Any) -> tuple[Any, Any]:
    """Returns padded sequences and their lengths. The padding repeats a sequence's first step."""
    lengths = arrays["lengths"][rows]
    steps = arrays["steps"][None]
    places = arrays["starts"][rows][:, None] + steps * (steps < lengths[:, None])
    return arrays["values"][places.clip(max=len(arrays["values"]) - 1)], lengths


def padded_batches(
    inputs: Ragged, buckets: Sequence[int]
) -> Iterator[tuple[Int[np.ndarray, " real"], Shaped[np.ndarray, "batch time *features"], Int[np.ndarray, " batch"]]]:
    """Batches every sequence once, in a few shapes. Yields the numbers of the real rows, the inputs and the lengths."""
    sizes = [*buckets, int(inputs.lengths.max())]
    fitting = np.searchsorted(buckets, inputs.lengths)
    for bucket in np.unique(fitting):
        members = np.flatnonzero(fitting == bucket)
        arrays = _gatherable(inputs, sizes[bucket])
        size = max(1, min(_ROWS_PER_BATCH, _STEPS_PER_BATCH // sizes[bucket]))
        for places, real in batch_rows(len(members), size):
            padded, lengths = _gather(arrays, members[places])
            yield members[places[real]], padded, lengths * real
