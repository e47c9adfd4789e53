"""Test scores: as Greff's box plots, and against a grid option, length, size and time."""

import collections
import functools
import re
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from lstm_research.arithmetic import ceil_div
from lstm_research.records.run import RunRecord
from lstm_research.reports.analysis.comparison import Verdicts, deciding
from lstm_research.reports.analysis.results import Column, Results, TableEntry, described, in_words, scores
from lstm_research.reports.analysis.statistics import solved_interval
from lstm_research.reports.figures import common
from lstm_research.reports.figures.common import Drawing, by_column, plot_model, small_multiples
from lstm_research.reports.render import numbers, style
from lstm_research.reports.render.style import literal

_FEWEST_FOR_BOX = 5
_MOST_DOTS = 30
_LABEL_WIDTH = 22
_MOST_LENGTHS = 16
ColumnsByValue = dict[float, Column]
"""Columns that differ in one numeric option alone, by its value."""


def box_plots(results: Results, verdicts: Verdicts) -> Iterator[Drawing]:
    def draw(axes: Axes, column: Column, all_trials: bool) -> None:
        samples = {
            label: scores([trial.record for trial in entry.trials] if all_trials else entry.runs)
            for label, entry in column.entries.items()
        }
        against = {} if all_trials else verdicts[column].against_baseline
        notes = {label: " *" for label in against if deciding(against[label].contrasts)}
        common.score_axis(axes, column, "Test", np.concatenate(list(samples.values())), which="x")
        if axes.get_xscale() == "linear":
            axes.locator_params(axis="x", nbins=4)
            limits, beyond = common.readable_range(column, samples)
            if all_trials and beyond:
                axes.set_xlim(*limits)
                notes = dict.fromkeys(beyond, " (cut off)")
        _boxes(results, axes, column, samples, notes)

    key = "Dots are runs, and diamonds their means."
    if any(len(entry.records) >= _FEWEST_FOR_BOX for _, entry in results.entries):
        key += " Boxes show the quartiles and the median, and whiskers the range."
    key += " The dashed line is the baseline's mean."
    height = 0.6 + 0.2 * sum(common.wrapped(label, _LABEL_WIDTH).count("\n") * 0.6 + 1 for label in results.models)
    columns = [column for column in results.columns if column.filled]
    which = "the best tenth of the trials" if all(column.best_tenth for column in columns) else "the reported runs"
    caption = (
        f"Test scores of {which}. {key} An asterisk marks a model that differs from the baseline (Holm's p < 0.05)."
    )
    reported = functools.partial(draw, all_trials=False)
    yield from small_multiples(results, "boxes", caption, by_column(results, columns), reported, False, height)
    searched = [column for column in results.columns if any(len(entry.trials) > 1 for entry in column.entries.values())]
    caption = f"Test scores of all search trials. {key}"
    every = functools.partial(draw, all_trials=True)
    yield from small_multiples(results, "boxes-all-trials", caption, by_column(results, searched), every, False, height)


def _boxes(results: Results, axes: Axes, column: Column, samples: dict[str, np.ndarray], notes: dict[str, str]) -> None:
    names = []
    for place, (label, sample) in enumerate(samples.items()):
        colour = common.look(results, label)["color"]
        finite = sample[np.isfinite(sample)]
        if len(finite) >= _FEWEST_FOR_BOX:
            axes.boxplot(
                finite,
                positions=[place],
                orientation="horizontal",
                widths=0.6,
                whis=(0, 100),
                showcaps=False,
                showfliers=False,
                manage_ticks=False,
                patch_artist=True,
                boxprops={"facecolor": (colour, 0.25), "edgecolor": colour, "linewidth": 0.8},
                whiskerprops={"color": colour, "linewidth": 0.8},
                medianprops={"color": colour, "linewidth": 1.1, "zorder": 2},  # under the mean's diamond
            )
        if len(finite) <= _MOST_DOTS:
            # Multiples of the golden ratio spread the dots evenly, with no random numbers.
            offsets = 0.4 * ((np.arange(len(finite)) * 0.618 + 0.5) % 1 - 0.5)
            axes.plot(finite, place + offsets, "o", color=colour, markersize=2.2, markeredgewidth=0)
        if len(sample) > 1:
            axes.plot(sample.mean(), place, "D", color="white", markeredgecolor="black", markersize=3, mew=0.6)
        if label == column.baseline and len(sample):
            axes.axvline(sample.mean(), color=style.GREY, linestyle="--", linewidth=0.6, zorder=1)
        name = label + notes.get(label, "")
        if lost := int(np.isnan(sample).sum()):
            name += f" ({lost} not finite)"
        names.append(common.wrapped(name, _LABEL_WIDTH))
    axes.set_yticks(range(len(names)), names)
    axes.set_ylim(len(names) - 0.4, -0.6)


def against_grid(results: Results) -> Iterator[Drawing]:
    """Figures such as score against lag, for each numeric option in which columns differ while all else is equal."""
    coordinates = {column: column.coordinates for column in results.columns if column.filled}
    for option in dict.fromkeys(name for found in coordinates.values() for name in found):
        panels = _series(option, coordinates)
        name = re.sub("[^a-z0-9]+", "-", option.removeprefix("task.").lower())
        words = in_words(option)
        solvable = [(title, series) for title, series in panels if next(iter(series.values())).solve_or_fail]
        caption = f"Share of runs that solved the task against {words}, with exact 95% intervals."
        draw = functools.partial(_along, results, words, True)
        yield from small_multiples(results, f"solved-by-{name}", caption, solvable, draw)
        columns = [column for _, series in panels for column in series.values()]
        caption = f"Mean test score against {words}. Bars show {common.spread_in_words(columns)}."
        draw = functools.partial(_along, results, words, False)
        yield from small_multiples(results, f"score-by-{name}", caption, panels, draw)


def _series(option: str, coordinates: dict[Column, dict[str, Any]]) -> list[tuple[str, ColumnsByValue]]:
    """The panels of a figure against one option: a title for each, and its columns."""
    groups = collections.defaultdict(list)
    for column, found in coordinates.items():
        if type(found.get(option)) in (int, float):
            others = sorted((name, repr(value)) for name, value in found.items() if name != option)
            groups[repr(others), column.metric.name].append(column)
    lines: list[tuple[str, list[Column]]] = []
    for columns in groups.values():
        if len({coordinates[column][option] for column in columns}) == len(columns):
            lines.append(("", columns))
        else:  # joined studies that measured the same points
            names = dict.fromkeys(column.study_name for column in columns)
            lines += [(name, [column for column in columns if column.study_name == name]) for name in names]
    lines = [(name, columns) for name, columns in lines if len(columns) > 1]
    firsts = [coordinates[columns[0]] for _, columns in lines]
    panels = []
    for (name, columns), first in zip(lines, firsts, strict=True):
        apart = {key: at for key, at in first.items() if key != option and any(f.get(key) != at for f in firsts)}
        series = dict(sorted((coordinates[column][option], column) for column in columns))
        panels.append((", ".join(filter(None, [described(apart), name])), series))
    return panels


def _along(results: Results, words: str, solved: bool, axes: Axes, series: ColumnsByValue) -> None:
    """Draws one panel: each model's share solved, or else its mean score, against the option that `words` names."""

    def point(column: Column, entry: TableEntry | None) -> tuple[float, ...]:
        if entry is None or not entry.runs:
            return np.nan, np.nan, np.nan
        if solved:
            n = len(entry.attempts)
            return tuple(100 * share for share in (entry.solved / n, *solved_interval(entry.solved, n)))
        return common.spread(column, scores(entry.runs))

    values, columns = np.array(list(series), float), list(series.values())
    logarithmic = 0 < 8 * values[0] <= values[-1]
    places = np.log(values) if logarithmic else values
    # Side by side at each value, so that equal scores do not hide each other.
    step = min(0.018 * np.ptp(places), 0.5 * np.diff(places).min() / len(results.models))
    means = []
    for index, model in enumerate(results.models):
        mean, low, high = np.array([point(column, column.entries.get(model)) for column in columns], float).T
        if np.isfinite(mean).any():
            x = places + step * (index - (len(results.models) - 1) / 2)
            axes.vlines(x, low, high, color=common.look(results, model)["color"], linewidth=0.7, alpha=0.6)
            plot_model(results, axes, model, x, mean)
            means += list(mean)
    gaps = np.floor((places - places[0]) / np.ptp(places) * 8)
    labelled = np.unique(gaps, return_index=True)[1]
    axes.set_xticks(places[labelled], [numbers.tick(value) for value in values[labelled]])
    axes.set_xlabel(literal(numbers.capitalised(f"{words} (log scale)" if logarithmic else words)))
    if solved:
        axes.set(ylabel="Runs solved (%)", ylim=(-4, 104))
        return
    trivial = [np.mean(column.simple_scores.get("trivial", np.nan)) for column in columns]
    if np.isfinite(trivial).any():
        axes.plot(places, trivial, gid="trivial", **common.TRIVIAL_LINE)
    common.score_axis(axes, columns[0], "Test", [*means, *trivial])


def against_length(results: Results) -> Iterator[Drawing]:
    def draw(axes: Axes, item: tuple[Column, str]) -> None:
        column, metric = item
        for entry in column.filled:
            found = [run.test_by_length.get(metric, {}) for run in entry.runs]
            if tested := sorted(set().union(*found)):
                # One length may have only a few examples, whose noise would hide the trend.
                spans = np.array_split(tested, min(len(tested), _MOST_LENGTHS))
                lengths = [span.mean() for span in spans]
                pooled = [[np.array([by.get(at) for at in span], float).mean() for span in spans] for by in found]
                mean, low, high = common.spread(column, np.array(pooled))
                common.plot_band(results, axes, entry.model, lengths, low, high)
                plot_model(results, axes, entry.model, lengths, mean, markevery=ceil_div(len(lengths), 8))
        common.count_axis(axes)
        axes.set(xlabel="Sequence length", ylabel=literal(f"Test {in_words(metric)}"))

    panels = [
        (title, (column, metric))
        for title, column in by_column(results, results.columns)
        for metric in dict.fromkeys(
            name for entry in column.filled for run in entry.runs for name in run.test_by_length
        )
    ]
    bands = common.spread_in_words(column for _, (column, _) in panels)
    caption = f"Mean test score by length, pooled into at most {_MOST_LENGTHS} spans. Bands show {bands}."
    yield from small_multiples(results, "length", caption, panels, draw)


def against_cost(results: Results) -> Iterator[Drawing]:
    def draw(label: str, cost: Callable[[RunRecord], float], axes: Axes, column: Column) -> None:
        for entry in column.filled:
            x = [cost(run) for run in entry.runs]
            y = scores(entry.runs)
            look = common.look(results, entry.model)
            axes.plot(x, y, look["marker"], color=look["color"], markersize=2.5, alpha=0.45, markeredgewidth=0)
            outline = {"markersize": 5.5, "markeredgecolor": "white", "markeredgewidth": 0.5, "zorder": 3}
            plot_model(results, axes, entry.model, np.mean(x), y.mean(), **outline)
        runs = [run for entry in column.filled for run in entry.runs]
        axes.set_xlabel(label)
        axes.margins(0.08)
        axes.locator_params(axis="x", nbins=4)
        common.short_ticks(axes)
        common.log_if_wide(axes, "x", [cost(run) for run in runs])
        common.score_axis(axes, column, "Test", scores(runs))

    panels = by_column(results, [column for column in results.columns if column.filled])
    key = "Small marks are runs, and large ones their means."
    size = functools.partial(draw, "Parameters", lambda run: run.params)
    yield from small_multiples(results, "parameters", f"Test score against parameters. {key}", panels, size)
    time = functools.partial(draw, "Training time (s)", lambda run: run.timings["train"])
    caption = f"Test score against training time, without compilation and evaluation. {key}"
    yield from small_multiples(results, "time", caption, panels, time)
