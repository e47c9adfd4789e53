"""Whether the models were given equal, and enough, runs, sizes and budgets."""

import collections
import itertools
import math
from collections.abc import Callable

import numpy as np

from lstm_research.records.run import RunRecord
from lstm_research.reports.analysis.checks.wording import by_model
from lstm_research.reports.analysis.results import Column, TableEntry, batch_size
from lstm_research.reports.analysis.statistics import ALPHA, solved_difference
from lstm_research.reports.render.numbers import counted, listed

ENOUGH_RUNS = 5
_SIZE_RATIO = 1.1
_BUDGET_RATIO = 1.05


def missing_runs(column: Column) -> str:
    def describe(entry: TableEntry) -> str:
        return f"{entry.planned - entry.finished:,} of {entry.planned:,}" if entry.finished < entry.planned else ""

    return by_model(column, describe)


def left_out(column: Column) -> str:
    return by_model(column, lambda entry: "no runs" if entry.left_out else "")


def too_few_seeds(column: Column) -> str:
    needed = ENOUGH_RUNS
    reason = f"{ENOUGH_RUNS} or more are advised"
    if column.solve_or_fail and (pairs := math.comb(sum(not entry.left_out for entry in column.entries.values()), 2)):
        tests = 2 * pairs  # each pair is tested on the share solved and on the score
        separating = next(n for n in itertools.count(3) if solved_difference(n, n, 0, n).p * tests < ALPHA)
        if separating >= needed:
            needed = separating
            reason = f"it takes {separating} to separate always solving from never solving here"

    def describe(entry: TableEntry) -> str:
        n = len(entry.attempts if column.solve_or_fail else entry.runs)
        return f"n = {n}" if 0 < n < needed else ""

    return by_model(column, describe, reason)


def _extremes(column: Column, measure: Callable[[RunRecord], float], ratio: float, unit: str) -> str:
    """Names the models with the greatest and the least median of a measure, if those differ by more than `ratio`."""
    medians = {entry.model: np.median([measure(run) for run in entry.attempts]) for entry in column.filled}
    ordered = sorted(medians, key=lambda label: medians[label])
    if not ordered or medians[ordered[-1]] <= ratio * medians[ordered[0]]:
        return ""
    least, most = ordered[0], ordered[-1]
    return f"{most} has {medians[most]:,.0f} {unit} and {least} has {medians[least]:,.0f}"


def unequal_sizes(column: Column) -> str:
    detail = _extremes(column, lambda run: run.params, _SIZE_RATIO, "parameters")
    return f"{detail}, at the median trial" if detail and column.best_tenth else detail


def unequal_budgets(column: Column) -> str:
    def trials(entry: TableEntry) -> str:
        return counted(entry.study.search.trials, "trial") if entry.study.search else "no search"

    def patience(entry: TableEntry) -> str:
        allowed = sorted({str(run.config["train"].get("patience") or "unlimited") for run in entry.attempts})
        return f"patience {listed(allowed)}" if allowed else ""

    parts = [_extremes(column, lambda run: run.budget * batch_size(run), _BUDGET_RATIO, "training sequences")]
    parts += [by_model(column, part) for part in (trials, patience) if len(set(map(part, column.filled))) > 1]
    return "; ".join(filter(None, parts))


def repeated_runs(column: Column) -> str:
    rows = collections.defaultdict(list)
    for entry in column.filled:
        rows[frozenset(run.id for run in entry.runs)].append(entry.model)

    def describe(entry: TableEntry) -> str:
        repeats = entry.finished - len(entry.trials) - len(entry.seeds)
        return f"{counted(repeats, 'repeat')} counted once" if repeats else ""

    twins = [f"{listed(labels)} are the same runs" for labels in rows.values() if len(labels) > 1]
    return "; ".join(filter(None, [*twins, by_model(column, describe)]))
