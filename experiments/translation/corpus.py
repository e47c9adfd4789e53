"""Aligned sentences, and their words as numbers."""

import gzip
import re
import unicodedata
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
from jaxtyping import Int

import lstm_research as lr

END, UNKNOWN = 0, 1
"""`END` closes a sentence, pads it, and is the decoder's first input."""
_RESERVED = ("</s>", "<unk>")
_WORD = re.compile(r"\w+(?:[-'’]\w+)*|[^\w\s]")
_MULTI30K_SPLITS = {"train": "train", "valid": "val", "test": "test_2016_flickr"}
_MULTI30K = {
    "train.de": "726e39b2fa9eb9ffb6dc763fb35a179f80fae06ffc5d28b6ace5faa883de28a6",
    "train.en": "d79cfa999dd4c51d2cb42499b6796d5a882c3a8a961923c25a898c90f8bbd56f",
    "val.de": "f0cba2f995189cf5770f29a8a9a537a3ad3f51657ad873405082ff6863a5e75a",
    "val.en": "14f7d25ddd868909a9213e361768460edcacdd6ab9d1e77b92560dc10c10dc28",
    "test_2016_flickr.de": "9204244e408ccb38d2a55cfcd344df15005fc42a07a6e55ca6c52b6ababb8cc8",
    "test_2016_flickr.en": "611d361c6334bc7246101d48097c13cf5c4413c5befc793cc629934359d532d9",
}


def locate(folder: str | None, split: str, language: str) -> Path:
    """Finds a file such as `valid.de` in the user's folder, or else Multi30k's (Elliott et al. 2016)."""
    if folder is not None:
        return Path(folder).expanduser() / f"{split}.{language}"
    name = f"{_MULTI30K_SPLITS[split]}.{language}"
    if name not in _MULTI30K:
        raise lr.UsageError(f"Multi30k is read in de and en, not {language}; for other languages give task.path")
    url = lr.github_url("multi30k/dataset", "a3d2e0d26b56f3846f66a952536ffed4e401d05a", f"data/task1/raw/{name}.gz")
    return lr.fetch(lr.PublicFile(f"multi30k/{name}.gz", url, _MULTI30K[name]))


def read_aligned(source: Path, target: Path) -> tuple[list[str], list[str]]:
    sources, targets = _read_lines(source), _read_lines(target)
    if len(sources) != len(targets) or not sources:
        raise lr.UsageError(
            f"{source} has {len(sources):,} lines and {target} has {len(targets):,}; each needs a line for every pair"
        )
    return sources, targets


def _read_lines(path: Path) -> list[str]:
    try:
        with (gzip.open if path.suffix == ".gz" else open)(path, "rt", encoding="utf-8-sig") as file:
            return [unicodedata.normalize("NFC", line.strip()) for line in file]
    except (OSError, UnicodeError) as error:
        raise lr.UsageError(f"{path} cannot be read as UTF-8 text: {error}") from None


def words(sentence: str) -> list[str]:
    return _WORD.findall(sentence.lower())


def vocabulary(sentences: Iterable[str], size: int) -> list[str]:
    """Lists the reserved symbols, and then the most frequent words."""
    every_word = (word for sentence in sentences for word in words(sentence))
    return [*_RESERVED, *lr.Vocabulary.most_frequent(every_word, size - len(_RESERVED))]


def encode(
    sentences: Sequence[str], known: Sequence[str], steps: int
) -> tuple[Int[np.ndarray, "sentences steps"], Int[np.ndarray, " sentences"]]:
    """Returns padded rows and their lengths, which count the closing `END`."""
    numbers = lr.Vocabulary(known[len(_RESERVED) :], first=len(_RESERVED))
    rows = np.full((len(sentences), steps), END, np.int32)
    for row, sentence in zip(rows, sentences, strict=True):
        found = numbers.encode(words(sentence))
        row[: len(found)] = found
    return rows, (rows != END).sum(1, dtype=np.int32) + 1


def decode(row: Int[np.ndarray, " steps"], known: Sequence[str]) -> str:
    return re.sub(r" ([.,;:!?])", r"\1", " ".join(known[number] for number in row if number != END))
