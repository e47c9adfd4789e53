"""Whether the runs learned, finished learning, and kept what they learned."""

import numpy as np

from lstm_research.records.run import RunRecord, Scores
from lstm_research.reports.analysis.checks.wording import by_model, runs_that
from lstm_research.reports.analysis.results import Column, TableEntry, diverged, scores
from lstm_research.reports.render.numbers import counted, listed

_LAST_PART = 0.2
_STILL_FALLING = 0.005
"""A run is still improving if its validation loss fell by this share in the `_LAST_PART` of its budget."""
_NEAR_CHANCE = 0.05
"""A model is at chance if it went less than this share of the way from the trivial score to a perfect one."""
_RARELY = 0.01
"""The share of its updates that a run may skip without a finding."""
_COLLAPSE = 0.25
"""A solved run has collapsed if it lost more than this share of its gain over the trivial score."""


def _improving(run: RunRecord) -> bool:
    if run.status == "diverged" or run.steps < run.budget or run.solved_at is not None:
        return False
    losses = {point.step: loss for point in run.history if (loss := point.valid.get("loss")) is not None}
    earlier = min((loss for step, loss in losses.items() if step <= (1 - _LAST_PART) * run.budget), default=None)
    return earlier is not None and min(losses.values()) < earlier - _STILL_FALLING * abs(earlier)


def still_improving(column: Column) -> str:
    def describe(entry: TableEntry) -> str:
        count = sum(map(_improving, entry.runs))
        return f"{count} of {counted(len(entry.runs), 'run')}" if 0 < count >= len(entry.runs) / 3 else ""

    return by_model(column, describe, "the validation loss was falling when the budget ended")


def never_improved(column: Column) -> str:
    return runs_that(column, lambda run: run.best_step == 0, "validation chose the starting weights")


def _lost_its_gain(run: RunRecord, later: Scores) -> bool:
    """Whether `later` is far below a solved run's chosen checkpoint, on the scale from the trivial score up to it."""
    name = run.metric.name
    if run.solved_at is None or name not in later:
        return False
    if (score := later[name]) is None:
        return True
    chosen = run.valid.get(name)
    reference = run.trivial.get(name)
    if reference is None and run.history:
        reference = run.history[0].valid.get(name)
    if chosen is None or reference is None:
        return False
    lost = chosen - score if run.metric.higher_is_better else score - chosen
    return lost > _COLLAPSE * abs(chosen - reference)


def collapsed(column: Column) -> str:
    def fell(run: RunRecord) -> bool:
        if run.solved_at is None:
            return False
        return run.status == "diverged" or (bool(run.history) and _lost_its_gain(run, run.history[-1].valid))

    return runs_that(column, fell, "such a run counts as solved, and is scored before its fall")


def failed_the_test(column: Column) -> str:
    return runs_that(column, lambda run: _lost_its_gain(run, run.test), "the test score is far worse than validation's")


def _gain(column: Column, entry: TableEntry, reference: float) -> float:
    """How much of the way from `reference` to a perfect score the entry's mean has gone."""
    mean = float(scores(entry.runs).mean())
    higher = column.metric.higher_is_better
    room = 1 - reference if higher and reference < 1 and mean <= 1 else abs(reference)
    return (mean - reference if higher else reference - mean) / (room or 1)


def at_chance(column: Column) -> str:
    trivial = column.simple_scores.get("trivial")
    if not trivial:
        return ""
    level = float(np.mean(trivial))
    labels = [entry.model for entry in column.filled if not entry.solved and _gain(column, entry, level) < _NEAR_CHANCE]
    return f"little or no gain over the trivial score for {listed(labels)}" if labels else ""


def simple_predictor_wins(column: Column) -> str:
    others = {name: float(np.mean(found)) for name, found in column.simple_scores.items() if name != "trivial"}

    def describe(entry: TableEntry) -> str:
        winners = [name for name, score in others.items() if entry.runs and _gain(column, entry, score) <= 0]
        return f"no gain over {listed(winners)}" if winners else ""

    return by_model(column, describe)


def diverged_runs(column: Column) -> str:
    def describe(entry: TableEntry) -> str:
        return f"{count} of {len(entry.runs)}" if (count := diverged(entry.runs)) else ""

    return by_model(column, describe, "" if column.solve_or_fail else "t intervals are unreliable with such outliers")


def skipped_updates(column: Column) -> str:
    def many(run: RunRecord) -> bool:
        return run.status != "diverged" and run.skipped_updates > _RARELY * run.steps

    return runs_that(column, many, f"over {_RARELY:.0%} of the updates overflowed, and were left out")


def not_finite(column: Column) -> str:
    def describe(entry: TableEntry) -> str:
        count = int(np.isnan(scores(entry.runs)).sum())
        return f"{count} of {len(entry.runs)}" if count else ""

    return by_model(column, describe, "such an entry has no mean")
