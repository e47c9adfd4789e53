"""The executor for a CPU: one single-threaded process a core."""

import concurrent.futures
import multiprocessing
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from typing import Any

import loky

from lstm_research.errors import StoppedError
from lstm_research.records.run import RunRecord
from lstm_research.records.study import run_folder
from lstm_research.studies import worker
from lstm_research.studies.execution import POLL_SECONDS, Crash, JobQueue, Setting
from lstm_research.studies.plan import Job
from lstm_research.studies.transfer import UserCode

# Loky replaces a worker that has grown, which is wanted here: it frees the programs that the worker has finished with.
warnings.filterwarnings("ignore", "A worker (was restarted|stopped) while", UserWarning, "loky")


class Worker:
    """A pool of one process. A pool fails as a whole, so a death takes no other run with it."""

    def __init__(self, code: UserCode) -> None:
        self.program: int | None = None
        lifeline, self._held = multiprocessing.Pipe(duplex=False)
        self._pool = loky.ProcessPoolExecutor(
            max_workers=1,
            initializer=worker.start,
            initargs=(code, lifeline),
            env=worker.SINGLE_THREADED | {"JAX_PLATFORMS": "cpu", "JAX_ENABLE_X64": "0"},
        )

    def submit(self, function: Callable[..., Any], *arguments: Any) -> Future:
        try:
            return self._pool.submit(worker.call, function, *arguments)
        except loky.BrokenProcessPool as error:  # it died while idle
            failed: Future = Future()
            failed.set_exception(error)
            return failed

    def request_stop(self) -> None:
        self._held.close()

    def close(self) -> None:
        self._pool.shutdown(kill_workers=True)


class Processes:
    def __init__(self, setting: Setting, code: UserCode, workers: int | None) -> None:
        self._setting = setting
        self._code = code
        self._max_workers = workers or loky.cpu_count()
        self._idle: list[Worker] = []
        self._busy: dict[Future, tuple[Worker, Job]] = {}

    def run(self, jobs: Sequence[Job]) -> Iterator[RunRecord | Crash]:
        queue = JobQueue(jobs)
        setting = self._setting
        while queue or self._busy:
            if setting.stop.is_set():
                raise StoppedError
            while queue and len(self._busy) < self._max_workers:
                free = self._idle.pop() if self._idle else Worker(self._code)
                job = queue.take(free.program, (job.program for _, job in self._busy.values()))
                free.program = job.program
                path = run_folder(setting.workdir, job.id)
                future = free.submit(worker.train_job, job, path, setting.checkpoint_seconds, setting.tensorboard)
                self._busy[future] = free, job
            done, _ = concurrent.futures.wait(self._busy, POLL_SECONDS, concurrent.futures.FIRST_COMPLETED)
            for future in done:
                free, job = self._busy.pop(future)
                if error := future.exception():
                    free.close()
                    yield from queue.failed(job, error)
                else:
                    self._idle.append(free)
                    yield future.result()

    def close(self) -> None:
        busy = [busy for busy, _ in self._busy.values()]
        for each in busy:
            each.request_stop()
        concurrent.futures.wait(self._busy, worker.GRACE_SECONDS)
        for each in (*busy, *self._idle):
            each.close()
