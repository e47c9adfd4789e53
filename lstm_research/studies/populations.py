"""The executor for a GPU or TPU: runs that share a program train as one vmapped population."""

from collections.abc import Iterator, Sequence

import numpy as np

from lstm_research.errors import StoppedError
from lstm_research.records.run import RunRecord
from lstm_research.records.study import run_folder
from lstm_research.studies.execution import Crash, JobQueue, Setting
from lstm_research.studies.plan import Job
from lstm_research.studies.worker import planned_run
from lstm_research.training.engine import Engine
from lstm_research.training.loop import Controls, train_together
from lstm_research.training.member import Assignment, chunk_rows
from lstm_research.training.run import Loader, Run, device_memory

MAX_POPULATION = 1024
# The rest is for validation batches, the data and the allocator's gaps.
_SHARE_OF_MEMORY = 0.5


def population_size(run: Run, runs: int, devices: int) -> int:
    """As many of `runs` as fit in memory, by the compiler's account of the smallest population."""
    if runs == 1:
        return 1
    probe = Engine(run, size=2, devices=devices)
    per_member = (
        probe.bytes_needed((*probe.program.start(run), chunk_rows(run, 0, 0), np.int32(0))) * devices / probe.size
    )
    return max(1, min(runs, devices * min(MAX_POPULATION, int(_SHARE_OF_MEMORY * device_memory() / per_member))))


class Populations:
    def __init__(self, setting: Setting, loader: Loader, size: int | None, devices: int) -> None:
        self._setting = setting
        self._loader = loader
        self._size = size
        self._devices = devices

    def run(self, jobs: Sequence[Job]) -> Iterator[RunRecord | Crash]:
        queue = JobQueue(jobs)
        failures = dict.fromkeys((job.program for job in jobs), 0)
        while queue:
            group = queue.take_program()
            unfinished = {job.id: job for job in group}
            try:
                for record in self._train(group, failures[group[0].program]):
                    del unfinished[record.id]
                    yield record
            except StoppedError:
                raise
            except Exception as error:
                failures[group[0].program] += 1
                for job in unfinished.values():
                    yield from queue.failed(job, error)

    def close(self) -> None:
        """There is nothing to end: populations train in this process."""

    def _train(self, group: Sequence[Job], failures: int) -> Iterator[RunRecord]:
        setting = self._setting
        first = planned_run(group[0], self._loader)
        size = min(self._size, len(group)) if self._size else population_size(first, len(group), self._devices)
        # The likeliest cause of a failure is a lack of memory.
        size = max(1, size >> failures)
        assignments = (
            Assignment(
                planned_run(job, self._loader),
                run_folder(setting.workdir, job.id),
                job.keep_weights,
                setting.tensorboard,
            )
            for job in group
        )
        engine = Engine(first, size, self._devices if size > 1 else 1)
        return train_together(engine, assignments, Controls(setting.checkpoint_seconds, setting.stop))
