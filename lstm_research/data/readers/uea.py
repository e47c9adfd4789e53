"""The `.ts` format of the UEA and UCR archives: one sequence per line, with colons between channels and label."""

from pathlib import Path

import numpy as np
from jaxtyping import Float

from lstm_research.data.readers.examples import Examples, Ragged, label_names
from lstm_research.data.readers.text_files import open_text
from lstm_research.errors import UsageError


def read_ts(path: Path, encoding: str, labelled: bool) -> Examples:
    header: dict[str, list[str]] = {}
    sequences: list[np.ndarray] = []
    labels = []
    with open_text(path, encoding) as file:
        for number, line in enumerate(map(str.strip, file), 1):
            place = f"{path}, line {number}"
            if not line or line[0] in "#%":
                continue
            if "@data" not in header:
                if not line.startswith("@"):
                    raise UsageError(f"{place} comes before @data, and is no @ setting or # comment")
                key, *words = line.split()
                header[key.lower()] = words
                continue
            if _is_set(header, "@timestamps") or _is_set(header, "@targetlabel"):
                raise UsageError(f"{path} has time stamps or regression targets, which are not read")
            channels = line.split(":")
            if _is_set(header, "@classlabel"):
                labels.append(channels.pop().strip())
                if labels[-1].lower() not in (label.lower() for label in header["@classlabel"][1:]):
                    raise UsageError(f"{place} ends in {labels[-1]!r:.40}, which @classLabel does not list")
            sequences.append(_steps(channels, place))
            if sequences[-1].shape[1] != sequences[0].shape[1]:
                raise UsageError(f"{place} has {len(channels)} channels, and the first has {sequences[0].shape[1]}")
    if not sequences:
        raise UsageError(f"{path} has no sequences below an @data line")
    if labelled and not labels:
        raise UsageError(f"{path} has no labels: it lacks `@classLabel true`")
    names = Ragged(label_names(np.array(labels)), np.ones(len(labels), np.int32)) if labelled else None
    return Examples(str(path), Ragged.of(sequences), names)


def _is_set(header: dict[str, list[str]], key: str) -> bool:
    return [word.lower() for word in header.get(key, [])[:1]] == ["true"]


def _steps(channels: list[str], place: str) -> Float[np.ndarray, "time channels"]:
    values = [channel.replace("?", "nan").split(",") for channel in channels]
    if len(set(map(len, values))) != 1:
        raise UsageError(f"{place} should hold channels of one length")
    try:
        steps = np.array(values, np.float64).T
    except ValueError as error:
        raise UsageError(f"{place}: {error!s:.100}") from None
    # The archives pad sequences of unequal length with missing values.
    return steps[: np.flatnonzero(~np.isnan(steps).all(1)).max(initial=-1) + 1]
