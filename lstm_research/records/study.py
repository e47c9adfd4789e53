"""A study's records: the list of its runs, and their results, in a folder or packed into one file."""

import gzip
import json
import logging
import zlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import pydantic

from lstm_research.config.study import Study
from lstm_research.errors import UsageError
from lstm_research.records.files import write_atomically
from lstm_research.records.run import (
    EDITION,
    FORMAT,
    RESULT_FILE,
    DamagedError,
    RunRecord,
    StoredModel,
    check_format,
    parse_record,
    read_json,
    read_record,
)

MANIFEST_FILE = "study.json"
PACKED_FILE = "records.jsonl.gz"
RUNS_FOLDER = "runs"
MAX_LINE_BYTES = 200_000_000


class Slot(StoredModel):
    """One run's place in a study."""

    id: str = pydantic.Field(pattern=r"^[0-9a-f]+$")
    model: str
    """The row's label."""
    column: int
    """An index into `Study.columns`."""
    phase: Literal["search", "final"]
    trial: int | None
    """The trial's number; for a final run, that of the chosen trial."""
    seed: int
    values: dict[str, Any]
    """The grid's and the search's values, by dotted name."""


class Manifest(StoredModel):
    """A study and the list of its runs. The final runs of a row and column are listed once its search is complete."""

    format: int = FORMAT
    edition: int = 1
    """The edition of the defaults. Format 1 does not store it, and always has the first."""
    study: Study
    slots: list[Slot]


@dataclass(frozen=True)
class StudyRecords:
    """A study's manifest, with the records of the runs that have finished."""

    study: Study
    """The study's config, with its defaults filled in."""
    slots: list[Slot]
    """Each run's place in the study: its `id`, `model`, `column`, `phase`, `trial`, `seed` and `values`."""
    records: Mapping[str, RunRecord]
    """Keyed by id. A slot without a record has not finished; a record without a slot is from earlier code or data."""
    edition: int = EDITION
    """The edition of the defaults that the study began with."""

    @property
    def manifest(self) -> Manifest:
        return Manifest(edition=self.edition, study=self.study, slots=self.slots)


def run_folder(workdir: str | Path, run_id: str) -> Path:
    """Gives the folder of one run of a study, for `load` or `read_trained`.

    Args:
        workdir: The study's folder.
        run_id: The run's id, as in the `id` column of `runs(workdir)`.

    Returns:
        The path, whether or not the folder exists.

    Example:
        >>> lr.run_folder("my-study", "3fa9c1").as_posix()
        'my-study/runs/3fa9c1'
    """
    return Path(workdir, RUNS_FOLDER, run_id)


def write_manifest(workdir: Path, study: StudyRecords) -> None:
    write_atomically(workdir / MANIFEST_FILE, study.manifest.model_dump_json() + "\n")


def pack(path: Path, study: StudyRecords) -> None:
    """Writes gzipped JSON lines: the manifest, then the records by id. Equal records give equal bytes."""
    lines = [study.manifest, *(study.records[key] for key in sorted(study.records))]
    write_atomically(path, gzip.compress("".join(line.model_dump_json() + "\n" for line in lines).encode(), 6, mtime=0))


def holds_study(workdir: Path) -> bool:
    return (workdir / MANIFEST_FILE).exists() or (workdir / PACKED_FILE).exists()


def read_study(path: Path) -> StudyRecords:
    """Reads a packed file, or a study's folder: its packed file and its runs' own records together."""
    if path.is_file():
        return _unpack(path)
    if not holds_study(path):
        raise UsageError(f"{path} holds no study: it has neither {MANIFEST_FILE} nor {PACKED_FILE}")
    packed = _unpack(path / PACKED_FILE) if (path / PACKED_FILE).exists() else None
    listed: Manifest | StudyRecords | None = packed
    if (path / MANIFEST_FILE).exists():
        listed = _parse_manifest(read_json(path / MANIFEST_FILE), path / MANIFEST_FILE)
    assert listed is not None
    records = {**(packed.records if packed else {}), **read_runs(path)}
    return StudyRecords(listed.study, listed.slots, records, listed.edition)


def read_runs(workdir: Path) -> dict[str, RunRecord]:
    """The records in a study's run folders. A damaged one is a run that has not finished."""
    records = {}
    for file in sorted((workdir / RUNS_FOLDER).glob(f"*/{RESULT_FILE}")):
        try:
            record = read_record(file.parent)
            records[record.id] = record
        except DamagedError as error:
            logging.getLogger(__name__).warning("%s; it is ignored", error)
    return records


def _parse_manifest(content: Any, origin: Path) -> Manifest:
    check_format(content, origin)
    try:
        return Manifest.model_validate(content)
    except pydantic.ValidationError as error:
        raise DamagedError(f"{origin} is damaged: {error.errors()[0]['msg']}") from None


def _unpack(path: Path) -> StudyRecords:
    lines = _packed_lines(path)
    manifest = _parse_manifest(next(lines, None), path)
    records = {record.id: record for record in (parse_record(line, path) for line in lines)}
    return StudyRecords(manifest.study, manifest.slots, records, manifest.edition)


def _packed_lines(path: Path) -> Iterator[Any]:
    try:
        with gzip.open(path) as file:
            while line := file.readline(MAX_LINE_BYTES):
                yield json.loads(line)
    except (EOFError, gzip.BadGzipFile, zlib.error, ValueError, RecursionError) as error:
        raise DamagedError(f"{path} is not a whole packed study ({error}); restore it, or move it away") from None
