"""What a study would run, and about how long it would take."""

import datetime
import time
import timeit
from collections import defaultdict
from collections.abc import Callable, Mapping

import numpy as np

from lstm_research.records.run import RunRecord
from lstm_research.records.study import Slot
from lstm_research.studies.plan import Job, Plan
from lstm_research.studies.worker import planned_run
from lstm_research.training.engine import Engine
from lstm_research.training.member import MOST_STEPS, chunk_rows

_TIMED_SECONDS = 0.2

Timer = Callable[[Job], tuple[float, float]]


def time_job(job: Job) -> tuple[float, float]:
    """Seconds to compile a job's program, and seconds a step, validation included. Nothing is written."""
    started = time.perf_counter()
    run = planned_run(job)
    engine = Engine(run)
    state, numbers = engine.program.start(run)

    def per_step(steps: int) -> float:
        before = time.perf_counter()
        (after,) = engine.advance([(state, numbers, chunk_rows(run, 0, steps), np.int32(steps))])
        return (time.perf_counter() - before) / max(1, int(after.step))

    per_step(1)
    engine.score([(state.params, numbers.model)], "valid")
    compiling = time.perf_counter() - started
    step = per_step(int(np.clip(_TIMED_SECONDS / per_step(1), 1, MOST_STEPS)))
    validation = timeit.timeit(lambda: engine.score([(state.params, numbers.model)], "valid"), number=1)
    return compiling, step + validation / run.train.validation_interval(run.data.examples)


def describe(plan: Plan, records: Mapping[str, RunRecord], timer: Timer, workers: int) -> str:
    """Lists the runs, and estimates their time from the median-sized run of each row and column."""
    slots = [slot for slot in plan.slots(records) if plan.selects(slot)]
    undecided = [(slot, len(plan.selected_seeds(slot))) for slot in plan.undecided(slots)]

    lines = [_line(slot, plan.jobs[slot.id], slot.id in records) for slot in slots]
    for slot, seeds in undecided:
        column = "".join(f"  {name}={value}" for name, value in plan.study.columns[slot.column].items())
        lines.append(f"{slot.model}  final  {seeds} seeds of the best trial{column}")

    cells: dict[tuple[str, int], list[Job]] = defaultdict(list)
    for slot, count in [(slot, 1) for slot in slots if slot.id not in records] + undecided:
        cells[slot.model, slot.column] += [plan.jobs[slot.id]] * count
    seconds = 0.0
    for jobs in cells.values():
        middle = sorted(jobs, key=lambda job: job.params)[len(jobs) // 2]
        compiling, step = timer(middle)
        seconds += compiling * len({job.program for job in jobs})
        seconds += sum(step * job.budget * job.params / middle.params for job in jobs)
    left = sum(map(len, cells.values()))
    workers = max(1, min(workers, left))
    estimate = datetime.timedelta(seconds=round(seconds / workers))
    summary = f"{plan.size:,} runs, {left:,} to do: about {estimate} with {workers} at a time, if no run stops early"
    return "\n".join([*lines, summary])


def _line(slot: Slot, job: Job, done: bool) -> str:
    which = f"trial {slot.trial}" if slot.phase == "search" else f"seed {slot.seed}"
    size = f"hidden {job.config['model']['hidden']}, {job.params:,} parameters, {job.budget:,} steps"
    values = [
        f"{name}={value:.4g}" if isinstance(value, float) else f"{name}={value}" for name, value in slot.values.items()
    ]
    line = "  ".join([slot.model, slot.phase, which, size, *values])
    return f"{line}  (done)" if done else line
