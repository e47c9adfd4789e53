"""Training one run."""

import importlib.util
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from lstm_research.backends.compiling import in_float32
from lstm_research.caching import look_afresh
from lstm_research.config.files import local_path
from lstm_research.errors import UsageError
from lstm_research.records.files import exclusive
from lstm_research.records.run import RunRecord
from lstm_research.training import folder
from lstm_research.training.engine import Engine
from lstm_research.training.loop import Controls, stop_on_signals, train_together
from lstm_research.training.member import Assignment
from lstm_research.training.run import prepare


def require_extra(module: str, extra: str) -> None:
    if importlib.util.find_spec(module) is None:
        raise UsageError(f"this needs {module}; install lstm-research with its `{extra}` extra")


@in_float32
def train(
    config: Mapping[str, Any],
    workdir: str | Path,
    *,
    devices: int = 1,
    tensorboard: bool = False,
    controls: Controls | None = None,
) -> RunRecord:
    """Trains one run, or resumes it, or returns its record if it has finished.

    Args:
        config: The run's `task`, `model` and `train` sections, and its `seed`.
        workdir: The folder for the run's files. One that holds a different run is refused.
        devices: The number of devices to split each batch over.
        tensorboard: Whether to log to TensorBoard too, which needs the `tensorboard` extra.
        controls: How often to write a checkpoint, an event that stops training, and a function to report progress.

    Returns:
        The run's record, as in `result.json`: its `status`, its `valid` and `test` scores, and more.
    """
    if tensorboard:
        require_extra("tensorboardX", "tensorboard")
    path = local_path(workdir)
    controls = controls or Controls()
    look_afresh()
    run = prepare(config, edition=folder.edition_of(path))
    _ = run.fingerprint  # taken before anything is compiled, since it notices edits
    engine = Engine(run, devices=devices)
    folder.as_stored(path, run)
    with exclusive(path), stop_on_signals(controls.stop):
        run = folder.as_stored(path, run)  # another command may have held the lock just now
        finished = folder.finished_record(path, run, needs_weights=True)
        return finished or next(train_together(engine, [Assignment(run, path, tensorboard=tensorboard)], controls))
