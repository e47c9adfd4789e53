"""Sequences of any length with their labels: the form that every reader of sequences returns."""

import hashlib
import re
import sys
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
from jaxtyping import Bool, Float, Int, Shaped

from lstm_research.data.scaling import rounded_features
from lstm_research.data.split_names import SPLIT_NAMES
from lstm_research.errors import UsageError

MAX_LENGTH = 100_000
_WORD = re.compile(r"\w+(?:'\w+)*|\S")
_WHOLE = re.compile(r"-?\d{1,15}\.0+|-?\d(\.\d+)?[eE]\+0?\d")
_PLAIN_PUNCTUATION = str.maketrans("‘’“”–—", "''\"\"--")


@dataclass(frozen=True, eq=False)
class Ragged:
    """Sequences laid end to end. Their steps are rows of features, or symbols as Python strings."""

    values: Shaped[np.ndarray, "steps *features"]
    lengths: Int[np.ndarray, " sequences"]

    @classmethod
    def of(cls, sequences: Sequence[Any]) -> Self:
        """Joins arrays, or lists of strings."""
        lengths = np.array([len(sequence) for sequence in sequences], np.int32)
        if isinstance(sequences[0], np.ndarray):
            return cls(np.concatenate(sequences), lengths)
        return cls(np.fromiter((step for sequence in sequences for step in sequence), object, lengths.sum()), lengths)

    @classmethod
    def unpadded(
        cls, padded: Shaped[np.ndarray, "sequences time *features"], lengths: Int[np.ndarray, " sequences"]
    ) -> Self:
        return cls(padded[np.arange(padded.shape[1]) < lengths[:, None]], lengths.astype(np.int32))

    @cached_property
    def starts(self) -> Int[np.ndarray, " sequences"]:
        return (self.lengths.cumsum() - self.lengths).astype(np.int32)

    @property
    def symbolic(self) -> bool:
        return self.values.ndim == 1

    def __len__(self) -> int:
        return len(self.lengths)

    def __iter__(self) -> Iterator[Shaped[np.ndarray, "time *features"]]:
        return (self.values[start : start + length] for start, length in zip(self.starts, self.lengths, strict=True))

    def where(self, chosen: Shaped[np.ndarray, " sequences"]) -> Self:
        return type(self)(self.values[np.repeat(chosen, self.lengths)], self.lengths[chosen])

    def fingerprints(self) -> Shaped[np.ndarray, " sequences"]:
        """Returns a hash of each sequence, so that duplicates can be found."""
        if self.symbolic:
            contents = (repr(list(steps)).encode() for steps in self)
        else:
            # Adding zero turns −0.0 into 0.0.
            contents = ((steps + 0).tobytes() for steps in Ragged(rounded_features(self.values), self.lengths))
        return np.array([hashlib.blake2b(content, digest_size=16).digest() for content in contents])


@dataclass(frozen=True, eq=False)
class Examples:
    origin: str
    """The file's name, for messages."""
    inputs: Ragged
    labels: Ragged | None
    """The labels, or None if they were not asked for."""
    splits: Int[np.ndarray, " sequences"] | None = None
    """The split of each sequence, if the file gives it."""
    groups: Shaped[np.ndarray, " sequences"] | None = None
    recordings: tuple[Path, ...] = ()
    sample_rate: int | None = None
    cells: Shaped[np.ndarray, " sequences"] | None = None
    """The texts or file names, as a table gave them."""

    def __post_init__(self) -> None:
        lengths = self.inputs.lengths
        if (invalid := (lengths < 1) | (lengths > MAX_LENGTH)).any():
            raise UsageError(
                f"{self.place(invalid.argmax())} has {lengths[invalid.argmax()]:,} steps, "
                f"and may have 1 to {MAX_LENGTH:,}"
            )
        if not self.inputs.symbolic:
            values = self.inputs.values
            largest = np.finfo(np.float32).max
            self.refuse_steps(
                ~((-largest <= values) & (values <= largest)).all(1),
                "is missing or infinite; fill it in or leave the step out",
            )

    def refuse_steps(self, invalid: Bool[np.ndarray, " steps"], fault: str) -> None:
        """Raises an error that names the first invalid step, if any. `fault` says what is wrong with its value."""
        if invalid.any():
            sequence = np.searchsorted(self.inputs.starts, invalid.argmax(), "right") - 1
            step = invalid.argmax() - self.inputs.starts[sequence] + 1
            raise UsageError(f"{self.place(sequence)}, step {step} has a value that {fault}")

    def place(self, sequence: int | np.integer) -> str:
        return f"{self.origin}, sequence {sequence + 1}"

    @property
    def form(self) -> str:
        """The kind of input, in words. One model can read two files only if their forms are equal."""
        if self.sample_rate:
            return f"audio at {self.sample_rate} Hz"
        return "text" if self.inputs.symbolic else f"{self.inputs.values.shape[1]} features a step"


def joined(files: Sequence[Examples], splits: Sequence[int]) -> Examples:
    """Joins the examples of several files. `splits` gives the split of each file that names none itself."""
    first = files[0]
    for other in files[1:]:
        if other.form != first.form:
            raise UsageError(f"{other.origin} has {other.form}, and {first.origin} has {first.form}")

    def end_to_end(pieces: Sequence[Any]) -> Ragged:
        return Ragged(np.concatenate([p.values for p in pieces]), np.concatenate([p.lengths for p in pieces]))

    def each(values: Any, file: Examples, otherwise: Any) -> Any:
        return np.full(len(file.inputs), otherwise) if values is None else values

    grouped = any(file.groups is not None for file in files)
    return Examples(
        " and ".join(dict.fromkeys(file.origin for file in files)),
        end_to_end([file.inputs for file in files]),
        first.labels and end_to_end([file.labels for file in files]),
        np.concatenate([each(file.splits, file, split) for file, split in zip(files, splits, strict=True)]),
        np.concatenate([each(file.groups, file, "") for file in files]) if grouped else None,
        sum((file.recordings for file in files), ()),
        first.sample_rate,
    )


def without_padding(padded: Float[np.ndarray, "sequences time features"]) -> Ragged:
    """Steps at the end that are NaN throughout are padding."""
    real = ~np.isnan(padded).all(2)
    return Ragged.unpadded(padded, np.where(real.any(1), padded.shape[1] - real[:, ::-1].argmax(1), 0))


def tokens(text: str, unit: str, keep_form: bool = False) -> list[str]:
    """Cuts a text into characters, or into lower-case words and punctuation.

    With `keep_form`, as for transcripts, letter case and punctuation stay as they are, and words end only at spaces.
    """
    text = (
        unicodedata.normalize("NFC", text)
        if keep_form
        else unicodedata.normalize("NFKC", text).translate(_PLAIN_PUNCTUATION)
    )
    if unit == "character":
        return list(map(sys.intern, " ".join(text.split())))
    return list(map(sys.intern, text.split() if keep_form else _WORD.findall(text.casefold())))


def label_names(labels: Shaped[np.ndarray, " labels"]) -> Shaped[np.ndarray, " labels"]:
    """Converts labels to strings that are the same whether a whole number was saved as 1, as 1.0 or as text."""
    distinct, which = np.unique(labels, return_inverse=True)
    names = [unicodedata.normalize("NFC", as_text(label).strip()) for label in distinct]
    whole = [str(int(float(name))) if _WHOLE.fullmatch(name) and float(name) % 1 == 0 else name for name in names]
    return np.array(whole, object)[which]


def as_text(label: object) -> str:
    return label.decode(errors="backslashreplace") if isinstance(label, bytes) else str(label)


def split_numbers(names: Iterable[str], origin: str) -> Int[np.ndarray, " sequences"]:
    try:
        return np.array([SPLIT_NAMES[name.lower()] for name in names])
    except KeyError as error:
        raise UsageError(f"{origin} holds {error}, and should hold only train, valid or test") from None
