"""Language modelling, a character at a time."""

from __future__ import annotations

import unicodedata
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from lstm_research.config.schema import option
from lstm_research.config.signature import Signature
from lstm_research.data import sources
from lstm_research.data.readers.text_files import open_text
from lstm_research.errors import UsageError
from lstm_research.lazy import optax
from lstm_research.records.run import Metric
from lstm_research.tasks.files.file_task import FileTask
from lstm_research.tasks.showing import UNKNOWN_SYMBOL, symbol_label
from lstm_research.tasks.task import Batch, Data, Split, Sums, register_task

if TYPE_CHECKING:
    from jaxtyping import Array, Float, Int, PRNGKeyArray, UInt16

UNKNOWN = 0
"""Stands for every character that the training split lacks."""
MAX_ALPHABET = 20_000
_CODE_POINTS = 0x110000
_CHUNK = 2**20
_MAX_STREAMS = 32
_SHORTEST_STREAM = 4096
_BIGRAM_CHARACTERS = 5_000_000


@register_task("text", "Predict the next character of a text file")
@register_task("shakespeare", "Tiny Shakespeare: predict the next character")
class Text(FileTask):
    """Truncated backpropagation: each row of a batch reads on through the text, and keeps its state between windows.

    The splits follow each other in the file. A held-out split is read as a few long streams, each from an empty state,
    and each of its characters is scored once.
    """

    metric = Metric(name="bits_per_character", label="bits/char")
    carries_state = True
    prediction_kind = "text"
    max_bytes = 1_000_000_000

    valid_share: float = option(0.05, "The share of the text to validate on.", role="host", gt=0, lt=1)
    test_share: float = option(0.05, "The share of the text to test on.", role="host", gt=0, lt=1)
    window: int = option(100, "Characters in an update: how far back gradients reach.", ge=1, le=100_000)

    def read(self, path: Path) -> str:
        with open_text(path, self.encoding) as file:
            return unicodedata.normalize("NFC", file.read())

    def load(self) -> Data:
        with self.files() as (path,):
            text = self.read(path)
            checksum = sources.checksum(path)
        valid, test = self.cuts(len(text))
        if not self.window < valid < test < len(text):
            raise UsageError(
                f"{path} has {len(text):,} characters: too few for three splits and task.window={self.window}"
            )
        counts = sum(np.bincount(points, minlength=_CODE_POINTS) for points in _code_points(text, valid))
        assert isinstance(counts, np.ndarray)
        if counts[0]:
            raise UsageError(f"{path} holds NUL characters; remove them, or give --task.encoding")
        alphabet = "".join(map(chr, np.flatnonzero(counts)))
        if len(alphabet) > MAX_ALPHABET:
            raise UsageError(f"{path} has {len(alphabet):,} distinct characters, and the limit is {MAX_ALPHABET:,}")
        symbols = encode(text, alphabet)
        size = len(alphabet) + 1
        # Each symbol gets half a count, since the test split may hold one that training lacks.
        frequencies = (np.concatenate([[0], counts[counts > 0]]) + 0.5) / (valid + size / 2)
        return Data(
            Signature(size, size, tokens=True, time_scale=self.window, max_length=self.window),
            trivial=_scores(-np.log(frequencies[symbols[test:]]).mean()),
            train=symbols[:valid],
            examples=(valid - 1) // self.window,
            held_out={"valid": symbols[valid - 1 : test], "test": symbols[test - 1 :]},
            checksum=checksum,
            baselines={"bigram": _scores(_bigram_loss(symbols[:valid], symbols[test - 1 :], frequencies))},
            preprocessing={
                "alphabet": alphabet,
                "parts": {"train": valid, "valid": test - valid, "test": len(text) - test},
            },
        )

    def order(self, data: Data, seed: int, steps: range, batch_size: int) -> Int[np.ndarray, "steps batch"]:
        """The rows start evenly spaced, from a place that the seed draws, and each goes round the training split."""
        assert data.examples is not None
        starts = (
            np.random.default_rng(seed).integers(data.examples) + np.arange(batch_size) * data.examples // batch_size
        )
        return ((starts[None] + np.array(steps)[:, None]) % data.examples).astype(np.int32)

    def training_batch(self, train: Any, key: PRNGKeyArray, rows: Int[Array, " batch"], memory: Any) -> Batch:
        symbols = train[rows[:, None] * self.window + np.arange(self.window + 1)[None]].astype(np.int32)
        return Batch.next_step(symbols, np.full(len(rows), self.window, np.int32))._replace(restart=rows == 0)

    def evaluation_batches(self, data: Data, split: Split) -> Iterable[Batch]:
        symbols = data.held_out[split]
        return self.streamed(symbols, max(1, min(_MAX_STREAMS, len(symbols) // _SHORTEST_STREAM)))

    def streamed(self, symbols: UInt16[np.ndarray, " characters"], streams: int) -> Iterator[Batch]:
        """Yields batches in which each row continues that of the last. They predict every symbol but the first."""
        bounds = np.arange(streams + 1) * (len(symbols) - 1) // streams
        for offset in range(0, np.diff(bounds).max(), self.window):
            starts = bounds[:-1] + offset
            places = np.minimum(starts[:, None] + np.arange(self.window + 1), len(symbols) - 1)
            yield Batch.next_step(
                symbols[places].astype(np.int32), (bounds[1:] - starts).clip(0, self.window).astype(np.int32)
            )

    def losses(self, outputs: Float[Array, "batch time symbols"], batch: Batch) -> Float[Array, "batch time"]:
        return optax.softmax_cross_entropy_with_integer_labels(outputs, batch.targets)

    def metrics(self, sums: Sums, data: Data) -> dict[str, float]:
        return _scores(sums["loss"] / sums["count"])

    def input_labels(self, data: Data, example: Batch) -> list[str]:
        return _characters(example.inputs[0, : example.lengths[0]], data.preprocessing["alphabet"])

    def target_labels(self, data: Data, example: Batch) -> list[str]:
        return _characters(example.targets[0, : example.lengths[0]], data.preprocessing["alphabet"])


def encode(text: str, alphabet: str) -> UInt16[np.ndarray, " characters"]:
    """Numbers characters as `Vocabulary` does, but through a table of code points, since a text may have a billion."""
    table = np.full(_CODE_POINTS, UNKNOWN, np.uint16)
    table[list(map(ord, alphabet))] = np.arange(1, len(alphabet) + 1)
    symbols = np.empty(len(text), np.uint16)
    for index, points in enumerate(_code_points(text, len(text))):
        symbols[index * _CHUNK : (index + 1) * _CHUNK] = table[points]
    return symbols


def _characters(symbols: Int[Array | np.ndarray, " characters"], alphabet: str) -> list[str]:
    return [UNKNOWN_SYMBOL if symbol == UNKNOWN else symbol_label(alphabet[symbol - 1]) for symbol in symbols]


def _code_points(text: str, end: int) -> Iterator[Int[np.ndarray, " chunk"]]:
    """Yields the code points in chunks, since a whole text would take four bytes per character."""
    for start in range(0, end, _CHUNK):
        yield np.frombuffer(text[start : min(start + _CHUNK, end)].encode("utf-32-le", "surrogatepass"), "<u4")


def _scores(nats: float) -> dict[str, float]:
    return {"loss": float(nats), "bits_per_character": float(nats / np.log(2))}


def _bigram_loss(
    train: UInt16[np.ndarray, " train"], test: UInt16[np.ndarray, " test"], frequencies: Float[np.ndarray, " symbols"]
) -> float:
    """Scores a bigram model of the end of the training split, smoothed by one count that is spread by frequency."""
    size = len(frequencies)
    train = train[-_BIGRAM_CHARACTERS:]
    (seen, counts), (pairs, uses) = (
        np.unique(split[:-1].astype(np.int32) * size + split[1:], return_counts=True) for split in (train, test)
    )
    nearest = np.searchsorted(seen, pairs).clip(max=len(seen) - 1)
    together = np.where(seen[nearest] == pairs, counts[nearest], 0) + frequencies[pairs % size]
    probabilities = together / (np.bincount(train[:-1], minlength=size)[pairs // size] + 1)
    return float(-(uses * np.log(probabilities)).sum() / uses.sum())
