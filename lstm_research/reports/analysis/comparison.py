"""Which test compares two entries, and what follows from it: differences from the baseline, and bold."""

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from lstm_research.reports.analysis import statistics
from lstm_research.reports.analysis.results import Column, TableEntry, batch_size, scores
from lstm_research.reports.analysis.statistics import ALPHA, Difference, Mean, Selection
from lstm_research.reports.render.numbers import listed

PAIRED = "paired t"
BY_TRIAL = "t paired by trial"
WELCH = "Welch"
EXACT = "exact"
BOUNDED_WELCH = "bounded Welch"
BOUNDED_BY_TRIAL = "bounded t paired by trial"
_IN_WORDS = {
    PAIRED: "t-tests paired by seed",
    BY_TRIAL: "t-tests paired by trial",
    WELCH: "Welch's tests",
    EXACT: "exact tests of the share solved",
    BOUNDED_WELCH: "bounded Welch's tests of the score",
    BOUNDED_BY_TRIAL: "bounded t-tests of the score paired by trial",
}


class Contrast(NamedTuple):
    """One model minus another, in the share solved or in the test score."""

    difference: Difference
    test: str
    n: int
    """The number of pairs, or of runs on the smaller side."""
    higher_wins: bool
    holm_p: float = math.nan

    @property
    def favours_first(self) -> bool:
        return (self.difference.value > 0) == self.higher_wins


Comparison = Sequence[Contrast]
"""The contrasts of two models, by precedence: the share solved, where solving is counted, and then the test score."""


class AgainstBaseline(NamedTuple):
    contrasts: Comparison
    greff_p: float
    """Welch's test on the best tenths as if they were independent samples, with Bonferroni's correction."""


@dataclass(frozen=True)
class Verdict:
    """What a column's data show, by model. A model with no runs is in none of these."""

    means: dict[str, Mean]
    against_baseline: dict[str, AgainstBaseline]
    beaten: frozenset[str]
    """The models that some other model significantly beats."""
    bold: frozenset[str]
    """The models from the best down, as far as the first that is beaten or that no test could reach."""
    tests: frozenset[str]
    """The kinds of test that could be made."""


Verdicts = Mapping[Column, Verdict]


def tests_in_words(verdicts: Verdicts) -> str:
    made = {test for verdict in verdicts.values() for test in verdict.tests}
    return listed(words for test, words in _IN_WORDS.items() if test in made)


def bound_in_words(verdicts: Verdicts) -> str:
    """The sentence that defines a bounded test, if one was made."""
    if not any(verdict.tests & {BOUNDED_WELCH, BOUNDED_BY_TRIAL} for verdict in verdicts.values()):
        return ""
    return (
        "Scores may have two humps, so a bounded test's p is at least the probability that equal models put all their "
        "runs in opposite humps."
    )


def deciding(comparison: Comparison) -> Contrast | None:
    """The first significant contrast, so that a better score never outweighs a significantly smaller share solved."""
    return next((contrast for contrast in comparison if contrast.holm_p < ALPHA), None)


def judge(column: Column) -> Verdict:
    """Estimates each model's mean in a column, and tests every pair of models and each model against the baseline."""
    selections = {
        entry.model: statistics.select(scores(entry.attempts), entry.trial_numbers, len(entry.runs))
        for entry in column.filled
        if entry.best_tenth
    }
    means = {
        entry.model: selections[entry.model].mean if entry.best_tenth else statistics.mean(scores(entry.runs))
        for entry in column.filled
    }

    def compared(pairs: list[tuple[str, str]]) -> dict[tuple[str, str], Comparison]:
        found = [
            _compare(column, column.entries[one], column.entries[other], means, selections) for one, other in pairs
        ]
        return dict(zip(pairs, _corrected(found), strict=True))

    # The best is only known afterwards, so the family is all pairs, not just those with the best in them.
    tests: set[str] = set()
    tested: set[str] = set()
    beaten: set[str] = set()
    for (one, other), comparison in compared(list(itertools.combinations(means, 2))).items():
        if made := {contrast.test for contrast in comparison if not math.isnan(contrast.holm_p)}:
            tests |= made
            tested |= {one, other}
        if contrast := deciding(comparison):
            beaten.add(other if contrast.favours_first else one)

    others = [label for label in means if label != column.baseline] if column.baseline in means else []
    against = {
        label: AgainstBaseline(comparison, _greff_p(column, label))
        for (label, _), comparison in compared([(label, column.baseline) for label in others]).items()
    }
    return Verdict(means, against, frozenset(beaten), _bold(column, means, tested, beaten), frozenset(tests))


def _bold(column: Column, means: dict[str, Mean], tested: set[str], beaten: set[str]) -> frozenset[str]:
    """The models that rank above the first that is beaten or untested.

    Being unbeaten is not enough, because a bad model can be so erratic that no test tells it from the best.
    """
    if not beaten:
        return frozenset()  # bold would read as a win for all
    ranks = {entry.model: _rank(column, entry, means[entry.model].value) for entry in column.filled}
    stop = min(rank for label, rank in ranks.items() if label in beaten or label not in tested)
    return frozenset(label for label, rank in ranks.items() if rank < stop)


def _rank(column: Column, entry: TableEntry, score: float) -> tuple[float, float]:
    """A sort key for the best first: by the share solved, then by the mean score, with one that is not finite last."""
    share = entry.solved / len(entry.attempts) if column.solve_or_fail else 0.0
    if math.isnan(score):
        return -share, math.inf
    return -share, -score if column.metric.higher_is_better else score


def _corrected(comparisons: list[Comparison]) -> list[Comparison]:
    """Applies Holm's correction over all the tests together, since a model can win by either of a pair's two tests."""
    corrected = iter(statistics.holm([contrast.difference.p for found in comparisons for contrast in found]))
    return [[contrast._replace(holm_p=next(corrected)) for contrast in found] for found in comparisons]


def time_to_solve(entry: TableEntry, in_sequences: bool = False) -> tuple[float, float]:
    """The median time to solve and the largest budget, in updates or in training sequences.

    A run that did not solve is censored at its budget, wherever it stopped.
    """
    runs = entry.attempts
    unit = np.array([batch_size(run) if in_sequences else 1 for run in runs])
    times = unit * np.array([run.budget if run.solved_at is None else run.solved_at for run in runs], float)
    median = statistics.censored_median(times, np.array([run.solved_at is not None for run in runs]))
    return median, float(max(unit * [run.budget for run in runs]))


def _compare(
    column: Column, one: TableEntry, other: TableEntry, means: dict[str, Mean], selections: dict[str, Selection]
) -> Comparison:
    score = _score_contrast(column, one, other, means, selections)
    if not column.solve_or_fail:
        return [score]
    n, other_n = len(one.attempts), len(other.attempts)
    share = statistics.solved_difference(one.solved, n, other.solved, other_n)
    bounded = score._replace(
        difference=statistics.allowing_for_humps(score.difference, n, other_n),
        test=BOUNDED_BY_TRIAL if score.test == BY_TRIAL else BOUNDED_WELCH,
    )
    return [Contrast(share, EXACT, min(n, other_n), higher_wins=True), bounded]


def _score_contrast(
    column: Column, one: TableEntry, other: TableEntry, means: dict[str, Mean], selections: dict[str, Selection]
) -> Contrast:
    higher_wins = column.metric.higher_is_better
    if one.best_tenth and set(one.trial_numbers) == set(other.trial_numbers):
        difference = statistics.paired_selections(selections[one.model], selections[other.model])
        return Contrast(difference, BY_TRIAL, len(one.runs), higher_wins)
    first, second = means[one.model], means[other.model]
    shared = set(one.seeds) & set(other.seeds)
    # Where solving is counted the test is not paired, because its bound is that of two independent samples.
    if column.solve_or_fail or len(shared) < 2 or math.isnan(first.value + second.value):
        return Contrast(statistics.welch(first, second), WELCH, min(first.n, second.n), higher_wins)
    samples = (scores(entry.runs)[[seed in shared for seed in entry.seeds]] for entry in (one, other))
    return Contrast(statistics.paired(*samples), PAIRED, len(shared), higher_wins)


def _greff_p(column: Column, label: str) -> float:
    if not column.best_tenth:
        return math.nan
    sides = (statistics.mean(scores(column.entries[name].runs)) for name in (label, column.baseline))
    return float(np.minimum(1, statistics.welch(*sides).p * (len(column.entries) - 1)))
