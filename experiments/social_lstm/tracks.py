"""Files of tracks: a row for each sighting, with its frame, its id and a position."""

import math
import re
from pathlib import Path
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

import lstm_research as lr

COLUMNS = ("frame", "id", "x", "y")
_SUFFIXES = (".txt", ".csv", ".tsv")
_NUMBERED = re.compile(r"-?\d+(\.\d*(e[+-]\d+)?)?")
_PUBLIC = {
    "biwi_eth": "cf8d3fd342a15f409ebc2a1fc76b91a0f06390bd21f1e11410f3859331ab082b",
    "biwi_hotel": "9caa771bb9153d6b809dd0916b6f86761b641e6bbb15e766c1de3133fbbb7fcf",
    "crowds_zara01": "1147a1962a09abfb86f28c6cddcac862e095a0cf129b3016385b69eacdd09d85",
    "crowds_zara02": "8a649d0f8c9ae75c87c4d23a85f892786b0aa30266e996c7be03e69dafff22ff",
    "students003": "e25798b660634330aa89f8bb259425de720e84d0873902726c1d1f4ccff21d6c",
}


class Tracks(NamedTuple):
    """Sightings, sorted by person and then by frame."""

    frames: Int[np.ndarray, " sightings"]
    people: Int[np.ndarray, " sightings"]
    positions: Float[np.ndarray, "sightings 2"]


def scene_files(path: str | None) -> dict[str, Path]:
    """Finds each scene's file. With no path, they are ETH's (Pellegrini et al. 2009) and UCY's (Lerner et al. 2007)."""
    if path is None:
        return {name: lr.fetch(_public_file(name)) for name in _PUBLIC}
    place = Path(path).expanduser()
    files = [place] if place.is_file() else sorted(file for file in place.glob("*") if file.suffix.lower() in _SUFFIXES)
    if not files:
        raise lr.UsageError(f"task.path: {path} is neither a file nor a folder with {' or '.join(_SUFFIXES)} files")
    if len({file.stem for file in files}) < len(files):
        raise lr.UsageError(f"two files in {path} differ only in their endings; give each scene its own name")
    return {file.stem: file for file in files}


def _public_file(name: str) -> lr.PublicFile:
    repository = "abduallahmohamed/Social-STGCNN"
    commit = "333d3a57b4d2705e129b21aefefa09c79b2b9ae1"
    url = lr.github_url(repository, commit, f"datasets/raw/all_data/{name}.txt")
    return lr.PublicFile(f"crowds/{name}.txt", url, _PUBLIC[name])


def read_tracks(path: Path) -> Tracks:
    """Reads exactly `COLUMNS`, or any columns under a header that names them. Ids are all numbers or all names."""
    rows = lr.read_rows(path)
    names = [name.lower() for name in rows[0][1]]
    has_header = any(name in names for name in COLUMNS)
    body = rows[1:] if has_header else rows
    if not body:
        raise lr.UsageError(f"{path} has no rows of data")
    if any(names.count(name) != 1 for name in COLUMNS) if has_header else len(names) != len(COLUMNS):
        raise lr.UsageError(
            f"{path}, line {rows[0][0]} ({', '.join(names)!r:.80}) should be the four values {', '.join(COLUMNS)}, "
            "or a header that names each of them once"
        )
    places = [names.index(name) for name in COLUMNS] if has_header else range(len(COLUMNS))
    # A word among numbers is a fault, such as NaN for a detection in no track, and not a new person.
    numbered = any(_NUMBERED.fullmatch(fields[places[1]]) for _, fields in rows)
    sightings: dict[tuple[str | float, int], tuple[float, float]] = {}
    for line, fields in body:
        where = f"{path}, line {line}"
        frame, person, x, y = (fields[place] for place in places)
        if (key := (_identity(person, numbered, where), _frame(frame, where))) in sightings:
            raise lr.UsageError(f"{where}: id {person} is in frame {frame} twice; each track needs an id of its own")
        sightings[key] = _number(x, "x", where), _number(y, "y", where)
    ids, frames = zip(*(keys := sorted(sightings)), strict=True)
    return Tracks(np.array(frames), np.unique(ids, return_inverse=True)[1], np.array([sightings[key] for key in keys]))


def _number(text: str, column: str, where: str) -> float:
    try:
        if math.isfinite(value := float(text)):
            return value
    except ValueError:
        pass
    raise lr.UsageError(f"{where}: {column} is {text!r:.40}, which is not a number such as -12.5")


def _frame(text: str, where: str) -> int:
    if not (value := _number(text, "frame", where)).is_integer() or abs(value) > 2**53:
        raise lr.UsageError(f"{where}: frame is {text:.40}; it should count frames, in whole numbers")
    return int(value)


def _identity(text: str, numbered: bool, where: str) -> str | float:
    """`7` and `7.0` are one person."""
    if not text:
        raise lr.UsageError(f"{where} has no id; each line should be one sighting of a track")
    return _number(text, "id", where) if numbered else text
