"""A run's folder: whose it is, what in it still stands, and its log."""

import dataclasses
import itertools
import json
import logging
from collections.abc import Sequence
from pathlib import Path

from lstm_research.errors import UsageError, differences
from lstm_research.network.weights import check_weights
from lstm_research.records.files import write_atomically
from lstm_research.records.fingerprint import to_store
from lstm_research.records.run import (
    EDITION,
    FORMAT,
    RESULT_FILE,
    DamagedError,
    Evaluation,
    RunRecord,
    read_json,
    read_record,
)
from lstm_research.records.study import holds_study
from lstm_research.training import checkpoints, format1, identity, reuse
from lstm_research.training.run import Run

RUN_FILE = "run.json"
LOG_FILE = "metrics.jsonl"
WEIGHTS_FILE = "weights.npz"
OUTDATED_FOLDER = "outdated"


def edition_of(folder: Path) -> int:
    """The edition of the defaults that the folder's run began with."""
    return read_json(folder / RUN_FILE).get("edition", 1) if (folder / RUN_FILE).is_file() else EDITION


def as_stored(folder: Path, run: Run) -> Run:
    """The run under the id that it has in this folder. Refuses a folder in which it would overwrite something else."""
    if holds_study(folder):
        raise UsageError(f"{folder} holds a study; give the run another workdir")
    if not (folder / RUN_FILE).exists():
        for name in (RESULT_FILE, LOG_FILE, WEIGHTS_FILE, checkpoints.FOLDER):
            if (folder / name).exists():
                raise UsageError(f"{folder} already holds {name}, which is not this run's; give it another workdir")
        return run
    stored = read_json(folder / RUN_FILE)
    expected = run.identity if stored["format"] > 1 else format1.identity(run)
    changed = differences(stored.get("identity", {}), expected)
    if changed := changed or reuse.code_changes(stored.get("fingerprint", {}), run.fingerprint):
        raise UsageError(f"{folder} holds another run ({changed}); give this one another workdir")
    return dataclasses.replace(run, stored_id=stored.get("id") or identity.digest(expected))


def claim(folder: Path, run: Run) -> None:
    """Writes what the run is, and what is needed to use its weights without its data."""
    if (folder / RUN_FILE).exists():
        _set_aside_outdated(folder, run)
    content = {
        "format": FORMAT,
        "edition": run.edition,
        "id": run.id,
        "config": run.config,
        "identity": run.identity,
        "fingerprint": to_store(run.fingerprint),
        "signature": dataclasses.asdict(run.data.signature),
        "own_network": run.data.network is not None,
        "preprocessing": run.data.preprocessing,
    }
    folder.mkdir(parents=True, exist_ok=True)
    write_atomically(folder / RUN_FILE, json.dumps(content, indent=1) + "\n")


def _set_aside_outdated(folder: Path, run: Run) -> None:
    """Moves away what other code left here, which must be neither resumed nor overwritten."""
    try:
        stored = read_json(folder / RUN_FILE)
        if record := _record_in(folder):
            reason = reuse.why_outdated(record, run.config, run.fingerprint)
        elif "fingerprint" in stored:
            reason = reuse.code_changes(stored["fingerprint"], run.fingerprint)
        else:
            reason = format1.flaw_of_training(stored["config"], run.config, run.data.checksum)
    except (DamagedError, KeyError):
        reason = f"its {RUN_FILE} is damaged"
    if reason:
        place = next(path for n in itertools.count(1) if not (path := folder / f"{OUTDATED_FOLDER}-{n}").exists())
        logging.getLogger(__name__).warning("training %s again, since %s; its files go to %s", folder, reason, place)
        place.mkdir()
        # The run's description goes last, so that a move which is cut short is noticed and finished.
        for name in (checkpoints.FOLDER, WEIGHTS_FILE, LOG_FILE, RESULT_FILE, RUN_FILE):
            if (folder / name).exists():
                (folder / name).rename(place / name)


def _record_in(folder: Path) -> RunRecord | None:
    try:
        return read_record(folder)
    except (FileNotFoundError, DamagedError):
        return None


def finished_record(folder: Path, run: Run, needs_weights: bool) -> RunRecord | None:
    """The folder's record, if it stands for this run. A run is a function of its config, so training repairs it."""
    try:
        record = read_record(folder)
        if needs_weights:
            check_weights(folder / WEIGHTS_FILE)
    except FileNotFoundError:
        return None
    except DamagedError as error:
        logging.getLogger(__name__).warning("%s; training again", error)
        return None
    return record if record.id == run.id and not reuse.why_outdated(record, run.config, run.fingerprint) else None


def log(folder: Path, evaluations: Sequence[Evaluation], mode: str = "a") -> None:
    with (folder / LOG_FILE).open(mode, encoding="utf-8") as file:
        file.writelines(evaluation.model_dump_json() + "\n" for evaluation in evaluations)
