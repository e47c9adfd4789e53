"""What runs inside a worker process."""

import dataclasses
import functools
import os
import signal
import threading
from collections.abc import Callable
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from lstm_research.backends.cache import cache_programs
from lstm_research.errors import UsageError
from lstm_research.records.files import exclusive
from lstm_research.records.fingerprint import to_store
from lstm_research.records.run import RunRecord
from lstm_research.studies.plan import Job
from lstm_research.studies.transfer import UserCode, install
from lstm_research.training import folder
from lstm_research.training.engine import Engine
from lstm_research.training.loop import Controls, train_together
from lstm_research.training.member import Assignment
from lstm_research.training.reuse import code_changes
from lstm_research.training.run import Loader, Run, load, prepare

# XLA's sums depend on its number of threads, so one thread makes results the same for any number of workers.
SINGLE_THREADED = dict.fromkeys(("PJRT_NPROC", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")
GRACE_SECONDS = 30
"""How long a worker has to write a checkpoint once it is told to stop."""

_stop = threading.Event()
_training = threading.Lock()
_to_install: list[UserCode] = []
_load = functools.lru_cache(maxsize=2)(load)


def start(code: UserCode, lifeline: Connection) -> None:
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: _stop.set())
    threading.Thread(target=_exit_when_cut, args=(lifeline,), daemon=True).start()
    cache_programs()
    _to_install.append(code)


def call(function: Callable[..., Any], *arguments: Any) -> Any:
    """Installs the user's code before the first call. An error in `start` would not reach the parent."""
    if _to_install:
        install(_to_install[0])
        _to_install.clear()
    return function(*arguments)


def _exit_when_cut(lifeline: Connection) -> None:
    """The parent closes its end of the pipe to stop this worker, and the system closes it if the parent is killed."""
    lifeline.poll(None)
    _stop.set()
    _training.acquire(timeout=GRACE_SECONDS)
    os._exit(1)


def planned_run(job: Job, loader: Loader = _load) -> Run:
    """Prepares a job's run here, and refuses it if it would not compute what was planned."""
    run = prepare(job.config, loader, job.edition)
    changes = code_changes(to_store(job.fingerprint), run.fingerprint)
    if changes or run.id != job.plain_id:
        reason = f"{changes}; reload any module that was changed after its import" if changes else "the id differs"
        raise UsageError(f"the data or the code here is not what the study was planned with ({reason})")
    return dataclasses.replace(run, stored_id=job.id)


def train_job(job: Job, path: Path, checkpoint_seconds: float, tensorboard: bool) -> RunRecord:
    run = planned_run(job)
    # The worker of a killed command may still be writing its last checkpoint here.
    with _training, exclusive(path, wait_seconds=GRACE_SECONDS):
        assignment = Assignment(run, path, job.keep_weights, tensorboard)
        controls = Controls(checkpoint_seconds, _stop)
        finished = folder.finished_record(path, run, job.keep_weights)
        return finished or next(train_together(Engine(run), [assignment], controls))
