"""A finished run's `result.json`."""

import json
from pathlib import Path
from typing import Any, Literal

import pydantic

from lstm_research.errors import UsageError
from lstm_research.records.files import write_atomically

FORMAT = 2
EDITION = 2
"""Of the defaults. A folder keeps the edition that it began with, so that what is added to it compares with the rest.

In edition 1, bare cells read text one-hot, and a search draws from a list with no regard for what it has drawn.
"""
RESULT_FILE = "result.json"
Scores = dict[str, float | None]
"""By metric. A score that is not finite is None."""


class DamagedError(UsageError):
    """A stored file is cut short or garbled."""


class Stored(pydantic.BaseModel):
    model_config = pydantic.ConfigDict(frozen=True, defer_build=True, allow_inf_nan=False)


class Metric(Stored):
    """The score by which a task is judged."""

    name: str
    label: str = ""
    """For tables, where it differs from the name."""
    higher_is_better: bool = False
    solved_when: str | None = None
    """The criterion in words, for a task that is solved or not."""


class Evaluation(Stored):
    step: int
    train_loss: float | None
    """The mean since the evaluation before."""
    valid: Scores


class RunRecord(Stored):
    format: int = FORMAT
    id: str
    """A digest of the config, the data's checksum and the `revisions`; in a study, also of the code's version."""
    status: Literal["completed", "diverged"]
    config: dict[str, Any]
    params: int
    sizes: dict[str, float] = {}
    """Other measures of the model, such as `state_size`."""
    steps: int
    budget: int
    """The steps that the run was allowed."""
    skipped_updates: int = 0
    """The steps that changed no weight, because the loss or the gradient was not finite."""
    best_step: int
    """The checkpoint that validation chose, which `valid` and `test` score. A diverged run has one too."""
    solved_at: int | None
    """The step at which the task's criterion was first met."""
    backend: str
    metric: Metric
    valid: Scores
    test: Scores
    test_by_length: dict[str, dict[int, float | None]] = {}
    trivial: Scores
    baselines: dict[str, Scores] = {}
    history: list[Evaluation] = []
    """Evenly thinned; `metrics.jsonl` has every evaluation."""
    timings: dict[str, float]
    """Seconds: `compile`, `train`, `evaluate` and `total`."""
    versions: dict[str, str]
    revisions: dict[str, Any] = {}
    fingerprint: dict[str, list[float]] = {}
    """What the code computed on fixed inputs. Records of format 1 have none."""
    data_checksum: str = ""
    device: str
    threads: int = 1


def check_format(content: Any, origin: Path | str) -> None:
    if not isinstance(content, dict) or not isinstance(content.get("format"), int):
        raise DamagedError(f"{origin} has no format version, so it is not a file of lstm-research")
    if content["format"] > FORMAT:
        raise UsageError(f"{origin} has format {content['format']}, and this release reads up to {FORMAT}; upgrade")


def read_json(path: Path) -> dict[str, Any]:
    """A stored file's content, in a format that this release knows."""
    try:
        content = json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise DamagedError(f"{path} is damaged: {error}") from None
    check_format(content, path)
    return content


def parse_record(content: Any, origin: Path | str) -> RunRecord:
    check_format(content, origin)
    try:
        return RunRecord.model_validate(content)
    except pydantic.ValidationError as error:
        problem = error.errors()[0]
        raise DamagedError(f"{origin} is damaged: {'.'.join(map(str, problem['loc']))}: {problem['msg']}") from None


def read_record(folder: Path) -> RunRecord:
    return parse_record(read_json(folder / RESULT_FILE), folder / RESULT_FILE)


def write_record(folder: Path, record: RunRecord) -> None:
    write_atomically(folder / RESULT_FILE, record.model_dump_json(indent=1) + "\n")
