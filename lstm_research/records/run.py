"""A finished run's `result.json`."""

import json
from pathlib import Path
from typing import Any, Literal

import pydantic

from lstm_research.errors import UsageError
from lstm_research.records.files import write_atomically

FORMAT = 2
EDITION = 2
"""The edition of the defaults. A folder keeps the one that it began with, so that later runs compare with the rest.

In edition 1, bare cells read text one-hot, and a search draws from a list with no regard for what it has drawn.
"""
RESULT_FILE = "result.json"
Scores = dict[str, float | None]
"""A score for each metric's name. A score that is not finite is None."""


class DamagedError(UsageError):
    """A stored file is cut short or garbled."""


class StoredModel(pydantic.BaseModel):
    """The base of everything that is stored as JSON."""

    model_config = pydantic.ConfigDict(frozen=True, defer_build=True, allow_inf_nan=False)


class Metric(StoredModel):
    """The score by which a task is judged: tables show it, and validation chooses checkpoints and trials by it.

    Example:
        >>> lr.Metric(name="accuracy", higher_is_better=True, solved_when="accuracy of at least 0.99").name
        'accuracy'
    """

    name: str
    """The key of this score among those that the task's `metrics` returns."""
    label: str = ""
    """What tables call the score, if that differs from its name."""
    higher_is_better: bool = False
    """True for a score such as accuracy, and false for a loss or an error."""
    solved_when: str | None = None
    """For a task that a run either solves or fails: the criterion of the task's `solved`, in words."""


class Evaluation(StoredModel):
    """One validation during training."""

    step: int
    train_loss: float | None
    """The mean training loss since the previous evaluation."""
    valid: Scores


class RunRecord(StoredModel):
    """A finished run, as its `result.json` holds it. A score that is not finite is None."""

    format: int = FORMAT
    """The version of the file's format."""
    id: str
    """A digest of the config, the data's checksum and the `revisions`; in a study, also of the code's version."""
    status: Literal["completed", "diverged"]
    """How training ended."""
    config: dict[str, Any]
    """Every option of the task, the model and the training, and the seed."""
    params: int
    """The number of parameters."""
    sizes: dict[str, float] = {}
    """Other measures of the model, such as `state_size`."""
    steps: int
    """The training steps that the run took."""
    budget: int
    """The steps that the run was allowed."""
    skipped_updates: int = 0
    """The steps that changed no weight, because the loss or the gradient was not finite."""
    best_step: int
    """The step of the checkpoint that validation chose, which `valid` and `test` score. A diverged run has one too."""
    solved_at: int | None
    """The step at which the task's criterion was first met, or None if it never was."""
    backend: str
    """The back end that ran the model."""
    metric: Metric
    """The score by which the task is judged."""
    valid: Scores
    """The validation scores, by name."""
    test: Scores
    """The test scores, by name."""
    test_by_length: dict[str, dict[int, float | None]] = {}
    """Test scores by name and then by sequence length, where the task records them."""
    trivial: Scores
    """The test scores of the best predictor that has no memory."""
    baselines: dict[str, Scores] = {}
    """The test scores of the task's other simple predictors, by predictor."""
    history: list[Evaluation] = []
    """Evenly spaced validations, each with `step`, `train_loss` and `valid`. `metrics.jsonl` has all of them."""
    timings: dict[str, float]
    """The seconds spent, under `compile`, `train`, `evaluate` and `total`."""
    versions: dict[str, str]
    """The versions of this package and its main libraries."""
    revisions: dict[str, Any] = {}
    """The revisions of the task's, the model's and the trainer's code."""
    fingerprint: dict[str, list[float]] = {}
    """What the code computed on fixed inputs. Records of format 1 have none."""
    data_checksum: str = ""
    """A checksum of the files that the task read."""
    device: str
    """The processor or accelerator that the run used."""
    threads: int = 1
    """The CPU threads that the run could use."""


def check_format(content: Any, origin: Path | str) -> None:
    """Refuses content that has no format version, or a later one than this release knows."""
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
