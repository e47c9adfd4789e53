"""Validation scores as effort grows: over a run's updates, and over a search's trials."""

from collections.abc import Iterator

import numpy as np
from jaxtyping import Float
from matplotlib.axes import Axes

from lstm_research.arithmetic import ceil_div
from lstm_research.records.run import RunRecord
from lstm_research.reports.analysis.results import Column, Results, scores
from lstm_research.reports.analysis.statistics import expected_best
from lstm_research.reports.figures import common
from lstm_research.reports.figures.common import Drawing, by_column, plot_model, small_multiples

_POINTS = 200


def curve(run: RunRecord, steps: Float[np.ndarray, " steps"]) -> Float[np.ndarray, " steps"]:
    """A run's validation score at these steps.

    A run that has stopped or diverged keeps its chosen checkpoint's score, so that it stays in the mean.
    """
    history = run.history[:-1] if run.status == "diverged" else run.history
    known = {point.step: score for point in history if (score := point.valid.get(run.metric.name)) is not None}
    kept = scores([run], "valid")[0]
    return np.interp(steps, list(known), list(known.values()), right=kept) if known else np.full(len(steps), kept)


def learning_curves(results: Results) -> Iterator[Drawing]:
    def draw(axes: Axes, column: Column) -> None:
        means, later = [], []
        for entry in column.filled:
            steps = np.unique([0, *(point.step for run in entry.runs for point in run.history)]).astype(float)
            steps = steps if len(steps) <= _POINTS else np.linspace(0, steps[-1], _POINTS)
            mean, low, high = common.spread(column, np.array([curve(run, steps) for run in entry.runs]))
            common.plot_band(results, axes, entry.model, steps, low, high)
            plot_model(results, axes, entry.model, steps, mean, markevery=[len(steps) - 1])
            means += list(mean)
            later += list(mean[1:][len(mean) // 20 :])
        if len(trivial := column.simple_scores.get("trivial", [])) == 1:
            axes.axhline(trivial[0], gid="trivial", **common.TRIVIAL_LINE)
        common.score_axis(axes, column, "Validation", means)
        _leave_out_the_start(axes, column, np.array([*later, *trivial]))
        common.count_axis(axes)
        axes.set_xlabel("Updates")

    columns = [column for column in results.columns if any(run.history for e in column.filled for run in e.runs)]
    caption = (
        f"Mean validation score during training. Bands show {common.spread_in_words(columns)}. A run that has stopped "
        "keeps the score of its chosen checkpoint, and a mark shows where a model's last run stopped. The trivial "
        "score is that of the test set."
    )
    yield from small_multiples(results, "curves", caption, by_column(results, columns), draw)


def _leave_out_the_start(axes: Axes, column: Column, later: Float[np.ndarray, " points"]) -> None:
    """Fits the axis to the `later` scores, since an untrained network's error would often flatten them."""
    later = later[np.isfinite(later)]
    if len(set(later)) > 1 and axes.get_yscale() == "linear" and not column.metric.higher_is_better:
        bottom, top = axes.get_ylim()
        axes.set_ylim(max(bottom, later.min() - 0.12 * np.ptp(later)), min(top, later.max() + 0.2 * np.ptp(later)))


def search_curves(results: Results) -> Iterator[Drawing]:
    def draw(axes: Axes, column: Column) -> None:
        shown: list[float] = []
        for entry in column.entries.values():
            if (n := len(entry.trials)) > 1:
                draws = np.unique(np.geomspace(1, n, 60).round().astype(int)).tolist() if n > 30 else range(1, n + 1)
                expected = expected_best(scores([trial.record for trial in entry.trials], "valid"), draws)
                plot_model(results, axes, entry.model, draws, expected, markevery=ceil_div(len(draws), 8))
                shown += list(expected)
        common.count_axis(axes)
        common.log_if_wide(axes, "x", [1, max(len(entry.trials) for entry in column.entries.values())], ratio=20)
        common.score_axis(axes, column, "Best validation", shown)
        axes.set_xlabel("Trials")

    columns = [column for column in results.columns if any(len(e.trials) > 1 for e in column.entries.values())]
    caption = (
        "Expected validation score of the trial that a search of each size would choose: the mean over all subsets of "
        "that many of the trials."
    )
    yield from small_multiples(results, "expected-best", caption, by_column(results, columns), draw)
