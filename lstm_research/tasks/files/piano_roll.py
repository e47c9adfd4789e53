"""Polyphonic music: predict which of 88 keys sound in the next frame."""

from __future__ import annotations

import json
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from lstm_research.config.schema import option
from lstm_research.config.signature import Signature
from lstm_research.data import catalogue, sources
from lstm_research.data.batching import fixed_batches, quantile_buckets
from lstm_research.data.split_names import SPLITS
from lstm_research.errors import UsageError
from lstm_research.lazy import jax, jnp
from lstm_research.records.run import Metric
from lstm_research.tasks.task import Batch, Data, Split, Task, register_task

if TYPE_CHECKING:
    from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

    Roll = Bool[np.ndarray, "frames 88"]

KEYS = 88
LOWEST_NOTE = 21
MAX_BYTES = 200_000_000
MAX_PADDED_FRAMES = 20_000_000
_EVALUATION_PIECES = 16


def read_rolls(path: Path) -> dict[str, list[Roll]]:
    """Reads a MAT file (`traindata`, ...: rows of T×88 arrays) or JSON (split → pieces → frames → MIDI numbers)."""
    from scipy.io import loadmat

    suffix = path.suffix.lower()
    if suffix not in (".mat", ".json"):
        raise UsageError(f"{path}: piano rolls are read from .mat or .json files")
    try:
        content = loadmat(path) if suffix == ".mat" else json.loads(path.read_bytes())
    except Exception as error:  # SciPy's reader raises many kinds of error on a damaged file
        raise UsageError(f"{path} is not a readable {suffix} file: {error}") from None

    rolls: dict[str, list[Roll]] = {}
    for split in SPLITS:
        key = f"{split}data" if suffix == ".mat" else split
        pieces = content.get(key) if isinstance(content, dict) else None
        if isinstance(pieces, np.ndarray) and pieces.dtype == object:
            pieces = list(pieces.ravel())
        if not isinstance(pieces, list) or not pieces:
            raise UsageError(f"{path} should hold a list of pieces under {key!r}")
        convert = _roll_from_matrix if suffix == ".mat" else _roll_from_notes
        rolls[split] = [convert(piece, f"{path}: {key}, piece {number}") for number, piece in enumerate(pieces, 1)]
    for split, pieces in rolls.items():
        frames = len(pieces) * max(map(len, pieces))
        if frames > MAX_PADDED_FRAMES:
            raise UsageError(f"{path}: {split} pads to {frames:,} frames, and the limit is {MAX_PADDED_FRAMES:,}")
    return rolls


def _roll_from_matrix(piece: np.ndarray, place: str) -> Roll:
    if piece.ndim != 2 or piece.shape[1] != KEYS or len(piece) < 2 or not np.isin(piece, (0, 1)).all():
        raise UsageError(f"{place} should be at least 2 frames by {KEYS} keys, all 0 or 1; its shape is {piece.shape}")
    return piece.astype(bool)


def _roll_from_notes(piece: Any, place: str) -> Roll:
    if not isinstance(piece, list) or len(piece) < 2 or not all(isinstance(frame, list) for frame in piece):
        raise UsageError(f"{place} should be a list of at least 2 frames, each a list of MIDI numbers")
    roll = np.zeros((len(piece), KEYS), bool)
    for index, frame in enumerate(piece):
        for note in frame:
            if note not in range(LOWEST_NOTE, LOWEST_NOTE + KEYS):
                raise UsageError(f"{place}, frame {index + 1}: {note!r:.20} is not a piano's MIDI number (21 to 108)")
            roll[index, int(note) - LOWEST_NOTE] = True
    return roll


def _padded(pieces: Sequence[Roll]) -> dict[str, np.ndarray]:
    """Pads pieces with silence to the longest. A length counts predicted frames, so it leaves out the first."""
    rolls = np.zeros((len(pieces), max(map(len, pieces)), KEYS), bool)
    for row, piece in enumerate(pieces):
        rolls[row, : len(piece)] = piece
    return {"rolls": rolls, "lengths": np.array([len(piece) - 1 for piece in pieces], np.int32)}


@register_task("jsb", "JSB Chorales: predict the next frame of a piano roll")
@register_task("nottingham", "Nottingham folk tunes: predict the next frame of a piano roll")
class PianoRoll(Task):
    """The splits of Boulanger-Lewandowski, Bengio and Vincent (2012).

    The score is the negative log-likelihood in nats, summed over the keys and averaged over all predicted frames of
    a split. A piece's first frame is not predicted. The trivial score is that of each key's frequency in training.
    """

    metric = Metric(name="loss", label="NLL")

    path: str | None = option(None, "A .mat or .json file of piano rolls. Unset: the public data set.", role="host")

    def load(self) -> Data:
        path = sources.existing_file(self.path, MAX_BYTES) if self.path else catalogue.public_files(self.name)[0]
        rolls = read_rolls(path)
        lengths = [len(piece) - 1 for piece in rolls["train"]]
        longest = {split: max(map(len, pieces)) - 1 for split, pieces in rolls.items()}
        return Data(
            Signature(KEYS, KEYS, time_scale=int(np.median(lengths)), max_length=max(longest.values())),
            trivial={"loss": _frequency_score(rolls["train"], rolls["test"])},
            train=_padded(rolls["train"]),
            examples=len(lengths),
            held_out={"valid": _evaluation_batches(rolls["valid"]), "test": _evaluation_batches(rolls["test"])},
            buckets=quantile_buckets(lengths, [0.55, 0.85]),
            checksum=sources.checksum(path),
        )

    def training_batch(self, train: Any, key: PRNGKeyArray, rows: Int[Array, " batch"], memory: Any) -> Batch:
        return Batch.next_step(train["rolls"][rows], train["lengths"][rows])

    def evaluation_batches(self, data: Data, split: Split) -> Iterable[Batch]:
        return data.held_out[split]

    def losses(self, outputs: Float[Array, "batch time 88"], batch: Batch) -> Float[Array, "batch time"]:
        # Targets are 0 or 1, so one softplus does for the two of the general cross-entropy.
        return jax.nn.softplus(jnp.where(batch.targets, -outputs, outputs)).sum(-1)

    def input_labels(self, data: Data, example: Batch) -> list[str]:
        return [self.target_label(frame) for frame in example.inputs[0, : example.lengths[0]]]

    def target_label(self, target: Bool[np.ndarray, " 88"]) -> str:
        """Lists the MIDI numbers of the keys that sound, or a dot for a rest."""
        return ",".join(map(str, LOWEST_NOTE + np.flatnonzero(target))) or "·"


def _evaluation_batches(pieces: Sequence[Roll]) -> list[Batch]:
    """Batches pieces of similar length together, padded to the longest piece's length or to half of it."""
    padded = _padded(sorted(pieces, key=len, reverse=True))
    longest = padded["lengths"][0]
    batches = []
    for batch in fixed_batches(padded, _EVALUATION_PIECES):
        steps = longest // 2 if batch["lengths"][0] <= longest // 2 else longest
        batches.append(Batch.next_step(batch["rolls"][:, : steps + 1], batch["lengths"]))
    return batches


def _frequency_score(train: Sequence[Roll], test: Sequence[Roll]) -> float:
    seen, frames = (np.concatenate([piece[1:] for piece in pieces]) for pieces in (train, test))
    # Each outcome gets half a count, since a key that never sounds in training may sound in the test.
    probability = (seen.sum(0) + 0.5) / (len(seen) + 1)
    sounding = frames.mean(0)
    return float(-(sounding * np.log(probability) + (1 - sounding) * np.log1p(-probability)).sum())
