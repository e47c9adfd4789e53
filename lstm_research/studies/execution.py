"""What every executor shares: its settings, what it reports, and the order in which jobs are handed out."""

import errno
import threading
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple, Protocol

from lstm_research.records.run import RunRecord
from lstm_research.studies.plan import Job
from lstm_research.studies.transfer import TransferError

ATTEMPTS = 3
POLL_SECONDS = 0.2


@dataclass(frozen=True)
class Setting:
    workdir: Path
    checkpoint_seconds: float = 60
    tensorboard: bool = False
    stop: threading.Event = field(default_factory=threading.Event)


class Crash(NamedTuple):
    """A run that failed at every attempt. It is missing data, unlike a run that diverged."""

    id: str
    reason: str


class Executor(Protocol):
    def run(self, jobs: Sequence[Job]) -> Iterator[RunRecord | Crash]:
        """Trains each job into its folder. Raises `StoppedError` on request, after a checkpoint."""

    def close(self) -> None: ...


class JobQueue:
    """Keeps a worker on the program that it has compiled, and puts a failed job back a bounded number of times."""

    def __init__(self, jobs: Iterable[Job]) -> None:
        self._waiting: dict[int, deque[Job]] = defaultdict(deque)
        self._failures: Counter[str] = Counter()
        # The largest first, so that no worker is left alone with a long run at the end.
        for job in sorted(jobs, key=lambda job: -job.params * job.budget):
            self._waiting[job.program].append(job)

    def __bool__(self) -> bool:
        return bool(self._waiting)

    def take(self, compiled: int | None = None, busy: Iterable[int | None] = ()) -> Job:
        """A job of the `compiled` program, or else of one that no other worker is `busy` with, or else any."""
        taken = set(busy)
        unclaimed = (program for program in self._waiting if program not in taken)
        program = compiled if compiled in self._waiting else next(unclaimed, next(iter(self._waiting)))
        assert program is not None
        job = self._waiting[program].popleft()
        if not self._waiting[program]:
            del self._waiting[program]
        return job

    def take_program(self) -> list[Job]:
        return list(self._waiting.pop(next(iter(self._waiting))))

    def failed(self, job: Job, error: BaseException) -> Iterator[Crash]:
        """Queues the job again, or gives it up. An error that would fail every job ends the study."""
        disk_is_full = isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT)
        if disk_is_full or isinstance(error, TransferError):
            raise error
        self._failures[job.id] += 1
        if self._failures[job.id] < ATTEMPTS:
            self._waiting[job.program].append(job)
        else:
            lines = str(error).strip().splitlines()
            yield Crash(job.id, f"{type(error).__name__}: {lines[0] if lines else ''}")


Progress = Callable[[int, int, str], None]
"""Takes the runs done, the runs in all, and a note."""
