"""Classes and transcripts for new sequences."""

import re
from pathlib import Path
from typing import Any

import jax.numpy as jnp
import numpy as np
import pandas as pd
from jaxtyping import Float, Int
from scipy.special import softmax

from lstm_research.data.batching import length_buckets
from lstm_research.data.readers import audio
from lstm_research.data.readers.examples import Examples, Ragged
from lstm_research.data.readers.labelled_table import from_texts
from lstm_research.data.readers.npz import from_arrays
from lstm_research.data.readers.text_files import open_text
from lstm_research.errors import UsageError
from lstm_research.tasks.files.ctc import best_path
from lstm_research.tasks.files.sequences import SequenceTask, padded_batches
from lstm_research.training.trained import Trained

MAX_LISTED_CLASSES = 100
"""With more classes than this, only the chosen one's probability is given."""
_IN_MEMORY = "the data"


def read_unlabelled(run: Trained, task: SequenceTask, path: Path) -> Examples:
    """Reads any file that the task trains on, one WAV file, or a .txt file with a text on each line and no tabs."""
    if audio.is_recording(path.name):
        inputs, rate = audio.read_recordings([path], lambda row: "task.path")
        return Examples(str(path), inputs, None, sample_rate=rate, cells=np.array([path.name], object))
    if path.suffix.lower() == ".txt" and run.fitted("form") == "text" and not (task.separator or task.header):
        with open_text(path, task.encoding) as file:
            lines = [line.strip() for line in file if line.strip()]
        if lines and not any("\t" in line for line in lines):
            return from_texts(lines, str(path), task)
    return task.read(path, labelled=False)


def in_memory(data: Any, task: SequenceTask) -> Examples:
    """Makes examples from texts, or from arrays of the shape (time, features)."""
    items = list(data) if np.iterable(data) else []
    if items and all(isinstance(item, str) for item in items):
        return from_texts(items, _IN_MEMORY, task)
    try:
        steps = Ragged.of([np.asarray(item, np.float64) for item in items])
        arrays = {"x": steps.values[:, None] if steps.values.ndim == 1 else steps.values, "lengths": steps.lengths}
    except (ValueError, TypeError, IndexError):
        raise UsageError("predict takes a path, a DataFrame, texts, or arrays of the shape (time, features)") from None
    return from_arrays(arrays, _IN_MEMORY, task.replace(inputs=None), labelled=False)


def predict(run: Trained, task: SequenceTask, examples: Examples) -> pd.DataFrame:
    """Returns a row for each sequence, in the order given, or for each frame if frames have their own labels."""
    inputs = task.encode(examples, run.preprocessing)
    names = run.fitted("labels")
    per_step = run.network.signature.per_step
    results: list[Any] = [None] * len(inputs)
    for rows, padded, lengths in padded_batches(inputs, length_buckets(inputs.lengths)):
        outputs = run.apply(padded, lengths)[0]
        if task.transcribes:
            paths, emitted = map(np.asarray, best_path(outputs, jnp.asarray(lengths)))
            found: Any = [path[kept] for path, kept in zip(paths, emitted, strict=True)]
        else:
            logits = np.asarray(outputs).reshape(len(lengths), -1, len(names))
            found = [_probabilities(steps[:length]) for steps, length in zip(logits, lengths, strict=True)]
        for row, result in zip(rows, found, strict=False):
            results[row] = result

    table = pd.DataFrame({"sequence": np.arange(1, len(inputs) + 1)})
    if examples.cells is not None:
        table["input"] = examples.cells
    if task.transcribes:
        between = "" if task.unit == "character" and max(map(len, names)) == 1 else " "
        return table.assign(transcript=[between.join(names[label] for label in path) for path in results])
    if per_step:
        table = table.loc[table.index.repeat(inputs.lengths)].reset_index(drop=True)
        table["step"] = table.groupby("sequence").cumcount() + 1
    chosen, probabilities = map(np.concatenate, zip(*results, strict=True))
    whole_numbers = all(re.fullmatch(r"0|-?[1-9][0-9]{0,17}", name) for name in names)
    table["label"] = np.array([int(name) for name in names] if whole_numbers else names)[chosen]
    columns = ["probability", *(f"p({name})" for name in names)]
    return pd.concat([table, pd.DataFrame(probabilities, columns=columns[: probabilities.shape[1]])], axis=1)


def _probabilities(
    logits: Float[np.ndarray, "labels classes"],
) -> tuple[Int[np.ndarray, " labels"], Float[np.ndarray, "labels _"]]:
    """Returns the most probable classes, and their probabilities followed by those of all classes if there are few."""
    probabilities = softmax(logits.astype(np.float64), axis=1)
    listed = probabilities if probabilities.shape[1] <= MAX_LISTED_CLASSES else probabilities[:, :0]
    return probabilities.argmax(1), np.column_stack([probabilities.max(1), listed])
