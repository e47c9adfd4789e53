"""Classification of sequences, or of each of their frames."""

from __future__ import annotations

import dataclasses
import warnings
from collections import Counter
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from lstm_research.arithmetic import ceil_div
from lstm_research.config.signature import Signature
from lstm_research.data.vocabulary import Vocabulary
from lstm_research.errors import UsageError
from lstm_research.lazy import jnp, optax
from lstm_research.records.run import Metric
from lstm_research.tasks.files.sequences import Labelling, SequenceTask
from lstm_research.tasks.task import Batch, Data, Sums, register_task

if TYPE_CHECKING:
    from jaxtyping import Array, Float, Int

    from lstm_research.data.readers.examples import Examples, Ragged

MIN_PER_CLASS = 3
# The logistic baseline fits on evenly spaced examples, to stay within both of these limits.
LOGISTIC_EXAMPLES = 20_000
LOGISTIC_WORK = 2 * 10**8
"""The number of input values, multiplied by the number of classes."""


@register_task("classify", "Classify sequences or their frames, from .npz, UEA .ts, or a table of texts or WAV files")
@register_task("japanese_vowels", "Japanese Vowels: which of nine speakers said this")
@register_task("sentiment", "Sentences from Amazon and Yelp reviews: positive or negative")
class Classify(SequenceTask):
    """The loss is the cross-entropy in nats. Macro F1 is the mean over the classes that occur or are predicted."""

    metric = Metric(name="accuracy", higher_is_better=True)

    def strata(self, examples: Examples) -> Int[np.ndarray, " sequences"]:
        assert examples.labels is not None
        if _per_frame(examples):
            commonest = [Counter(labels).most_common(1)[0][0] for labels in examples.labels]
            return Vocabulary(sorted(set(commonest)), first=0).encode(commonest)
        counts = Counter(examples.labels.values)
        rarest, count = counts.most_common()[-1]
        if count < MIN_PER_CLASS and examples.splits is None:
            raise UsageError(
                f"{examples.place(np.argmax(examples.labels.values == rarest))}: the label {rarest!r:.40} occurs "
                f"{count} of the {MIN_PER_CLASS} times needed to train, validate and test; correct or delete it, "
                "or name another --task.label"
            )
        return Vocabulary(sorted(counts), first=0).encode(examples.labels.values)

    def labelling(self, examples: Examples, inputs: Ragged, splits: Int[np.ndarray, " sequences"]) -> Labelling:
        labels = examples.labels
        assert labels is not None
        if _per_frame(examples) and self.stack > 1:
            raise UsageError("task.stack would join frames that have labels of their own")
        names = sorted(set(labels.where(splits == 0).values), key=_numbers_first)
        encoded = dataclasses.replace(labels, values=Vocabulary(names, first=0).encode(labels.values))
        if (unseen := (encoded.values < 0) & np.repeat(splits > 0, labels.lengths)).any():
            raise UsageError(
                f"{examples.origin}: the label {labels.values[unseen.argmax()]!r:.40} is held out and never occurs in "
                "training; correct or merge it, or draw other splits with --task.split_seed"
            )
        if len(names) < 2:
            raise UsageError(f"{examples.origin} has only the label {names[0]!r:.40}; name another --task.label")
        return Labelling(names, encoded, per_step=_per_frame(examples))

    def as_batch(self, inputs: Any, lengths: Any, labels: Any, label_lengths: Any) -> Batch:
        return Batch(inputs, lengths, labels, np.arange(labels.shape[1])[None] < lengths[:, None])

    def losses(self, outputs: Float[Array, "batch *time classes"], batch: Batch) -> Float[Array, "batch labels"]:
        return optax.softmax_cross_entropy_with_integer_labels(outputs.reshape(*batch.targets.shape, -1), batch.targets)

    def sums(self, outputs: Float[Array, "batch *time classes"], batch: Batch) -> Sums:
        chosen = outputs.argmax(-1).ravel()

        def tally(classes: Any, counted: Any) -> Any:
            return jnp.zeros(outputs.shape[-1], jnp.int32).at[classes].add(counted.astype(jnp.int32))

        return {**super().sums(outputs, batch), **_tallies(chosen, batch.targets.ravel(), batch.scored.ravel(), tally)}

    def metrics(self, sums: Sums, data: Data) -> dict[str, float]:
        return _metrics(sums)

    def target_labels(self, data: Data, example: Batch) -> list[str]:
        classes = self.by_step(data, example, example.targets)[:, 0]
        return self.label_scored(data, example, lambda step: data.preprocessing["labels"][classes[step]])

    def simple_scores(self, splits: Mapping[str, tuple[Ragged, Ragged]], signature: Signature) -> dict[str, Any]:
        """Scores the most common class, and logistic regression on a summary that ignores the order of the steps."""
        from sklearn.exceptions import ConvergenceWarning
        from sklearn.linear_model import LogisticRegression

        y = {name: labels.values for name, (_, labels) in splits.items()}
        frequencies = np.bincount(y["train"]) / len(y["train"])
        scores = {"trivial": _scores(np.broadcast_to(frequencies, (len(y["test"]), len(frequencies))), y["test"])}

        x = _summaries({name: inputs for name, (inputs, _) in splits.items()}, signature)
        stride = max(
            ceil_div(len(y["train"]), LOGISTIC_EXAMPLES), ceil_div(x["train"].size * signature.outputs, LOGISTIC_WORK)
        )
        rows = np.union1d(np.arange(0, len(y["train"]), stride), np.unique(y["train"], return_index=True)[1])
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ConvergenceWarning)
            warnings.filterwarnings("ignore", "The number of unique classes")
            # Weighting every example more is the same as penalising less.
            weights = (np.full(len(rows), weight) for weight in (0.01, 0.1, 1.0, 10.0, 100.0))
            fits = [LogisticRegression().fit(x["train"][rows], y["train"][rows], weight) for weight in weights]
        validated = [_scores(fit.predict_proba(x["valid"]), y["valid"]) for fit in fits]
        best = min(range(len(fits)), key=lambda index: (-validated[index]["accuracy"], validated[index]["loss"]))
        return scores | {"logistic": _scores(fits[best].predict_proba(x["test"]), y["test"])}


def _numbers_first(label: str) -> tuple[float, str]:
    return float(label) if label.removeprefix("-").isdecimal() else np.inf, label


def _per_frame(examples: Examples) -> bool:
    assert examples.labels is not None
    per_frame = bool(examples.labels.lengths.max() > 1)
    if per_frame and (examples.labels.lengths != examples.inputs.lengths).any():
        raise UsageError(f"{examples.origin}: some sequences have a label for each frame, and others only one label")
    return per_frame


def _tallies(chosen: Any, true: Any, scored: Any, tally: Any) -> Sums:
    """Counts the correct, true and predicted labels of each class. `tally` does the counting in JAX or in NumPy."""
    return {
        "hits": tally(true, scored & (chosen == true)),
        "true": tally(true, scored),
        "chosen": tally(chosen, scored),
    }


def _metrics(sums: Sums) -> dict[str, float]:
    mentions = sums["true"] + sums["chosen"]
    return {
        "loss": float(sums["loss"] / sums["count"]),
        "accuracy": float(sums["hits"].sum() / sums["count"]),
        "macro_f1": float(np.mean(2 * sums["hits"][mentions > 0] / mentions[mentions > 0])),
    }


def _scores(probabilities: Float[np.ndarray, "labels classes"], true: Int[np.ndarray, " labels"]) -> dict[str, float]:
    def tally(classes: Any, counted: Any) -> Any:
        return np.bincount(classes[counted], minlength=probabilities.shape[1])

    loss = -np.log(np.maximum(probabilities[np.arange(len(true)), true], 1e-30)).sum()
    tallies = _tallies(probabilities.argmax(1), true, np.ones(len(true), bool), tally)
    return _metrics({"loss": loss, "count": len(true), **tallies})


def _summaries(splits: Mapping[str, Ragged], signature: Signature) -> dict[str, Any]:
    """Computes the logistic baseline's features.

    A frame that has its own label stands for itself. A text becomes the TF-IDF of its symbols, and any other sequence
    becomes each feature's mean and standard deviation.
    """
    from scipy.sparse import csr_array
    from sklearn.feature_extraction.text import TfidfTransformer

    if signature.per_step:
        return {name: inputs.values for name, inputs in splits.items()}
    if not signature.tokens:
        return {
            name: np.array([np.concatenate([steps.mean(0), steps.std(0)]) for steps in inputs])
            for name, inputs in splits.items()
        }
    counts = {}
    for name, inputs in splits.items():
        rows = np.repeat(np.arange(len(inputs), dtype=np.int32), inputs.lengths)
        counts[name] = csr_array((np.ones(len(rows)), (rows, inputs.values)), (len(inputs), signature.inputs))
    weighting = TfidfTransformer().fit(counts["train"])
    return {name: weighting.transform(split) for name, split in counts.items()}
