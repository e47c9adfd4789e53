"""What the figures share: a panel for each column, one look for each model, and the spread of a set of runs."""

import textwrap
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float
from matplotlib import ticker
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from lstm_research.arithmetic import ceil_div
from lstm_research.reports.analysis import statistics
from lstm_research.reports.analysis.results import Column, Results
from lstm_research.reports.render import numbers, style
from lstm_research.reports.render.style import literal

MOST_PANELS = 9
TRIVIAL_LINE: dict[str, Any] = {"color": style.GREY, "linestyle": ":", "linewidth": 0.9}
_TEXT_ROW_INCHES = 0.15
_CHARACTERS_PER_INCH = 17
_FAR = 4
"""An axis cuts a model off if its worst score is this many times as far from the best as the median model's worst."""


class Drawing(NamedTuple):
    name: str
    figure: Figure
    caption: str


def look(results: Results, model: str) -> dict[str, Any]:
    """The colour, marker and dash that a model has in every figure."""
    return style.line(results.models.index(model))


def wrapped(text: str, width: int) -> str:
    return "\n".join(map(literal, textwrap.wrap(text, width)))


def small_multiples(
    results: Results,
    name: str,
    caption: str,
    titled: Sequence[tuple[str, Any]],
    draw: Callable[[Axes, Any], None],
    legend: bool = True,
    height: float = 2.0,
) -> list[Drawing]:
    """A figure with a panel for each item, and a legend of all that `draw` gave a model's label or `trivial`."""
    if not titled:
        return []
    shown = titled[:MOST_PANELS]
    if any(title for title, _ in shown):
        height += _TEXT_ROW_INCHES
    figure, panels = style.panels(len(shown), height=height)
    for axes, (title, item) in zip(panels, shown, strict=True):
        axes.set_title(wrapped(title, 30))
        axes.grid(axis="y" if legend else "x")
        draw(axes, item)
    if legend:
        _add_legend(results, figure, {artist.get_gid() for axes in panels for artist in axes.get_lines()})
    if len(titled) > len(shown):
        caption += f" The first {len(shown)} of {len(titled)} panels are shown."
    return [Drawing(name, figure, caption)]


def by_column(results: Results, columns: Iterable[Column]) -> list[tuple[str, Column]]:
    """The titles and items of `small_multiples`, for a panel for each column."""
    return [(results.label_of(column), column) for column in columns]


def plot_model(results: Results, axes: Axes, model: str, x: Any, y: Any, **changes: Any) -> None:
    axes.plot(x, y, gid=f"model{results.models.index(model)}", **look(results, model) | changes)


def plot_band(results: Results, axes: Axes, model: str, x: Any, low: Any, high: Any) -> None:
    axes.fill_between(x, low, high, color=look(results, model)["color"], alpha=0.15, linewidth=0)


def _add_legend(results: Results, figure: Figure, drawn: set[str | None]) -> None:
    keys = [
        (wrapped(model, 40), Line2D([], [], **style.line(place)))
        for place, model in enumerate(results.models)
        if f"model{place}" in drawn
    ]
    if "trivial" in drawn:
        keys.append(("Trivial", Line2D([], [], **TRIVIAL_LINE)))
    if not keys:
        return
    labels, handles = zip(*keys, strict=True)
    width, height = figure.get_size_inches()
    longest = max(len(line) for label in labels for line in label.split("\n"))
    rows = ceil_div(len(keys), max(1, int(width * _CHARACTERS_PER_INCH / (longest + 8))))
    lines = rows * max(label.count("\n") + 1 for label in labels)
    figure.set_size_inches(width, height + lines * _TEXT_ROW_INCHES + 0.1)
    figure.legend(handles, labels, loc="outside lower center", ncols=ceil_div(len(keys), rows))


def spread(column: Column, samples: Float[np.ndarray, "runs *points"]) -> tuple[Any, Any, Any]:
    """The mean and a band: a t interval where that holds, else the range. One run has no band."""
    mean = samples.mean(0)
    if len(samples) == 1:
        return mean, mean * np.nan, mean * np.nan
    if column.solve_or_fail or column.best_tenth:
        return mean, samples.min(0), samples.max(0)
    half_width = statistics.critical_t(len(samples) - 1) * samples.std(0, ddof=1) / np.sqrt(len(samples))
    return mean, mean - half_width, mean + half_width


def spread_in_words(columns: Iterable[Column]) -> str:
    ranged = {column.solve_or_fail or column.best_tenth for column in columns}
    if len(ranged) > 1:
        return "the 95% t interval (the range, on solve-or-fail tasks and for a best tenth)"
    return "the range of the runs" if True in ranged else "the 95% t interval"


def score_axis(axes: Axes, column: Column, split: str, values: Any, which: str = "y") -> None:
    """Labels an axis of scores. Errors that span orders of magnitude get a log scale."""
    getattr(axes, f"set_{which}label")(wrapped(f"{split} {column.metric_label}", 32))
    if not column.metric.higher_is_better:
        log_if_wide(axes, which, values, ratio=30)


def readable_range(column: Column, samples: Mapping[str, np.ndarray]) -> tuple[list[float], list[str]]:
    """Limits for a score axis, and the models whose worst scores lie beyond them, where they would flatten the others.

    Every model's best score stays in view. With no such model, Matplotlib's own limits serve.
    """
    sign = -1 if column.metric.higher_is_better else 1
    losses = {label: sign * found for label, sample in samples.items() if (found := sample[np.isfinite(sample)]).size}
    if not losses:
        return [], []
    bests, worsts = (np.array([end(found) for found in losses.values()]) for end in (np.min, np.max))
    reach = worsts - bests.min()
    end = max(bests.max(), worsts[reach <= _FAR * np.median(reach)].max())
    margin = 0.05 * (end - bests.min())
    beyond = [label for label, worst in zip(losses, worsts, strict=True) if worst > end + margin > end]
    return sorted([sign * (bests.min() - margin), sign * (end + margin)]), beyond


def log_if_wide(axes: Axes, which: str, values: Any, ratio: float = 10) -> None:
    """Gives the axis `x` or `y` a log scale if its values are positive and span at least this ratio."""
    finite = np.asarray(values, float)[np.isfinite(values)]
    if len(finite) and 0 < ratio * finite.min() <= finite.max():
        log_scale(axes, which, finite.max() / finite.min())


def log_scale(axes: Axes, which: str, span: float) -> None:
    """Sets a log scale with plain numbers on a few ticks. Matplotlib's own ticks are many, and slow to typeset."""
    getattr(axes, f"set_{which}scale")("log")
    axis = getattr(axes, f"{which}axis")
    multiples = [1]
    if span < 30:
        multiples = [1, 2, 5]
    elif span < 200:
        multiples = [1, 3]
    axis.set_major_locator(ticker.LogLocator(subs=multiples, numticks=6))
    axis.set_major_formatter(lambda value, _: numbers.tick(value, as_power=span > 1e3, in_thousands=span <= 1e3))
    axis.set_minor_locator(ticker.NullLocator())


def count_axis(axes: Axes) -> None:
    axes.xaxis.set_major_locator(ticker.MaxNLocator(5, integer=True, steps=[1, 2, 5, 10], min_n_ticks=1))
    short_ticks(axes)


def short_ticks(axes: Axes) -> None:
    """Labels the horizontal axis with numbers such as 20k, if all of its ticks are whole thousands."""
    axis = axes.xaxis
    axis.set_major_formatter(lambda at, _: numbers.tick(at, in_thousands=not (axis.get_majorticklocs() % 1000).any()))
