"""Sentences with a label of 0 or 1: reviews, a user's file, or a corpus whose attribute is planted."""

import unicodedata
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
from sklearn.model_selection import train_test_split

import lstm_research as lr

Labelled = dict[str, int]

_MIN_PER_LABEL = 10
_PLANTED_SENTENCES = 2000
_THINGS = ("phone", "soup", "room", "staff", "price", "screen", "bread", "music")
_ASIDES = ("at noon", "on monday", "in town", "as ever", "for once")
_OPINIONS = (("awful", "grim", "foul", "lousy", "nasty"), ("awesome", "great", "fine", "lovely", "nice"))


def read_lines(path: Path) -> Iterator[tuple[int, str]]:
    """Returns the number and the text of each line that holds anything."""
    try:
        text = unicodedata.normalize("NFC", path.read_text(encoding="utf-8-sig"))
    except (OSError, UnicodeError) as error:
        raise lr.UsageError(f"{path} cannot be read as UTF-8 text: {error}") from None
    return ((number, line.strip()) for number, line in enumerate(text.split("\n"), 1) if line.strip())


def gist(sentence: str) -> str:
    """Sentences that differ only in case, spacing or punctuation count as one."""
    return "".join(filter(str.isalnum, sentence.casefold())) or sentence


def read_labelled(paths: Iterable[Path]) -> Labelled:
    """Reads lines of a sentence, a tab and a label. A repeat is left out, so that no sentence is in two splits."""
    found: dict[str, tuple[str, int]] = {}
    for path in paths:
        for number, line in read_lines(path):
            sentence, _, label = map(str.strip, line.rpartition("\t"))
            if not sentence or label not in ("0", "1"):
                raise lr.UsageError(f"{path}, line {number} should be a sentence, a tab, and then 0 or 1")
            found.setdefault(gist(sentence), (sentence, int(label)))
    return dict(found.values())


def planted() -> Labelled:
    """All opinions in a sentence are of one kind, so a model that remembers the kind predicts the next one better.

    Other words follow them, so the last 12 characters of a sentence say nothing of its label.
    """
    rng = np.random.default_rng(0)
    found = {}
    while len(found) < _PLANTED_SENTENCES:
        label = len(found) % 2
        clauses = []
        for _ in range(rng.integers(2, 5)):
            opinions = " ".join(rng.choice(_OPINIONS[label], rng.integers(1, 4)))
            clauses.append(f"{opinions} {rng.choice(_THINGS)} {rng.choice(_ASIDES)}")
        found[", ".join(clauses)] = label
    return found


def split(labelled: Labelled) -> dict[str, Labelled]:
    """Makes a fixed, stratified split: 70% to train on, 10% to validate and 20% to test."""
    counts = np.bincount(list(labelled.values()), minlength=2)
    if counts.min() < _MIN_PER_LABEL:
        raise lr.UsageError(
            f"each label needs {_MIN_PER_LABEL} distinct sentences; 0 has {counts[0]} and 1 has {counts[1]}"
        )

    def divide(sentences: list[str], share: float) -> list[list[str]]:
        return train_test_split(sentences, test_size=share, stratify=[labelled[s] for s in sentences], random_state=0)

    rest, test = divide(list(labelled), 0.2)
    splits = zip(("train", "valid", "test"), (*divide(rest, 0.125), test), strict=True)
    return {name: {sentence: labelled[sentence] for sentence in members} for name, members in splits}
