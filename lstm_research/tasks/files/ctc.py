"""Labels that are not aligned with the frames, as in speech and handwriting."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from lstm_research.config.schema import option
from lstm_research.config.signature import Signature
from lstm_research.data.split_names import SPLITS
from lstm_research.data.vocabulary import Vocabulary
from lstm_research.errors import UsageError
from lstm_research.lazy import jax, jnp, optax
from lstm_research.records.run import Metric
from lstm_research.tasks.files.sequences import Labelling, SequenceTask
from lstm_research.tasks.showing import symbol_label
from lstm_research.tasks.task import Batch, Data, Sums, register_task

if TYPE_CHECKING:
    from jaxtyping import Array, Bool, Float, Int

    from lstm_research.data.readers.examples import Examples, Ragged

BLANK = 0
UNKNOWN = 1
"""Stands for a held-out label that the training split lacks. It always counts as an error."""


@register_task("ctc", "Transcribe sequences with CTC, from .npz features or a table of WAV files and transcripts")
@register_task("spoken_digits", "Strings of spoken digits, joined from the Free Spoken Digit Dataset", stack=3)
class CTC(SequenceTask):
    """Connectionist temporal classification (Graves et al. 2006), with best-path decoding.

    The loss is in nats per sequence. The label error rate is a split's total edit distance over its number of labels.
    """

    metric = Metric(name="label_error_rate", label="LER")
    transcribes = True

    unit: Literal["word", "character"] = option(
        "character", "Whether a transcript is cut into words or characters.", role="host"
    )

    def strata(self, examples: Examples) -> Int[np.ndarray, " sequences"]:
        return np.zeros(len(examples.inputs), int)

    def labelling(self, examples: Examples, inputs: Ragged, splits: Int[np.ndarray, " sequences"]) -> Labelling:
        labels = examples.labels
        assert labels is not None
        for number, name in enumerate(SPLITS):
            if not labels.lengths[splits == number].any():
                raise UsageError(f"{examples.origin}: every transcript of the {name} split is empty")
        names = sorted(set(labels.where(splits == 0).values))
        encoded = dataclasses.replace(labels, values=Vocabulary(names, first=UNKNOWN + 1).encode(labels.values))
        # A blank must separate equal neighbours.
        needed = labels.lengths + np.array([(steps[1:] == steps[:-1]).sum() for steps in encoded])
        if (short := inputs.lengths < needed).any():
            first = short.argmax()
            raise UsageError(
                f"{examples.place(first)} has {inputs.lengths[first]} steps, and its labels need {needed[first]}; "
                "correct it, lower task.stack or give --task.unit=word"
            )
        return Labelling(["", "\ufffd", *names], encoded, per_step=True)

    def simple_scores(self, splits: Mapping[str, tuple[Ragged, Ragged]], signature: Signature) -> dict[str, Any]:
        # The trivial predictor gives the empty transcript, for which every label is a deletion.
        return {"trivial": {"label_error_rate": 1.0}}

    def as_batch(self, inputs: Any, lengths: Any, labels: Any, label_lengths: Any) -> Batch:
        return Batch(inputs, lengths, (labels, label_lengths), lengths > 0)

    def losses(self, outputs: Float[Array, "batch time labels"], batch: Batch) -> Float[Array, " batch"]:
        labels, label_lengths = batch.targets
        paddings = [
            (jnp.arange(array.shape[1])[None] >= lengths[:, None]).astype(jnp.float32)
            for array, lengths in ((outputs, batch.lengths), (labels, label_lengths))
        ]
        with jax.numpy_rank_promotion("allow"):  # Optax relies on it
            return optax.ctc_loss(outputs, paddings[0], labels, paddings[1], blank_id=BLANK)

    def sums(self, outputs: Float[Array, "batch time labels"], batch: Batch) -> Sums:
        labels, label_lengths = batch.targets
        edits = jax.vmap(edit_distance)(*best_path(outputs, batch.lengths), labels, label_lengths)
        counts = {"edits": (edits * batch.scored).sum(), "labels": (label_lengths * batch.scored).sum()}
        return {**super().sums(outputs, batch), **counts}

    def metrics(self, sums: Sums, data: Data) -> dict[str, float]:
        return {**super().metrics(sums, data), "label_error_rate": sums["edits"] / sums["labels"]}

    def target_labels(self, data: Data, example: Batch) -> list[str]:
        """No frame has a label of its own, so the whole transcript stands at the last."""
        (labels,), (length,) = example.targets
        transcript = " ".join(symbol_label(data.preprocessing["labels"][label]) for label in labels[:length])
        return self.label_scored(data, example, lambda step: transcript or "(empty)")


def best_path(
    outputs: Float[Array, "batch time labels"], lengths: Int[Array, " batch"]
) -> tuple[Int[Array, "batch time"], Bool[Array, "batch time"]]:
    """Returns each frame's most probable label, and whether it is emitted, which a blank or a repeat is not."""
    path = outputs.argmax(-1)
    before = jnp.pad(path[:, :-1], [(0, 0), (1, 0)], constant_values=BLANK)
    return path, (path != BLANK) & (path != before) & (jnp.arange(path.shape[1])[None] < lengths[:, None])


def edit_distance(
    path: Int[Array, " time"], emitted: Bool[Array, " time"], labels: Int[Array, " labels"], length: Int[Array, ""]
) -> Int[Array, ""]:
    """Computes the Levenshtein distance between the emitted labels and the first `length` true ones."""
    prefixes = jnp.arange(len(labels) + 1)

    def advance(row: Int[Array, " labels+1"], frame: tuple[Any, Any]) -> tuple[Int[Array, " labels+1"], None]:
        label, is_emitted = frame
        substituted = row[:-1] + ((labels != label) | (labels == UNKNOWN))
        after = (row + 1).at[1:].min(substituted)
        # Deletions run along the row at a cost of one each, which a running minimum finds at once.
        return jnp.where(is_emitted, jax.lax.cummin(after - prefixes) + prefixes, row), None

    return jax.lax.scan(advance, prefixes, (path, emitted))[0][length]
