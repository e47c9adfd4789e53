"""The effect of the searched options, alone and in pairs, as in Greff et al."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from matplotlib import ticker
from matplotlib.axes import Axes

from lstm_research.config.study import Range
from lstm_research.reports.analysis.fanova import GRID, Term
from lstm_research.reports.analysis.importance import Importance, Importances
from lstm_research.reports.analysis.results import Column, Results, in_words
from lstm_research.reports.figures import common
from lstm_research.reports.figures.common import Drawing, plot_model, small_multiples
from lstm_research.reports.render import numbers, style
from lstm_research.reports.render.style import literal

_MOST_COLUMNS = 3
_MOST_PAIRS = 6


def option_effects(results: Results, importances: Importances) -> Iterator[Drawing]:
    for place, (column, found) in enumerate(list(importances.items())[:_MOST_COLUMNS], 1):
        lead = column.baseline if column.baseline in found else next(iter(found))
        alike = {
            label: item for label, item in found.items() if list(item.space.items()) == list(found[lead].space.items())
        }
        suffix = f"-{place}" if len(importances) > 1 else ""
        where = f"For {column.title}. " if len(results.columns) > 1 else ""
        for drawing in [*_marginals(results, column, alike, lead), *_interactions(results, column, found[lead], lead)]:
            yield Drawing(drawing.name + suffix, drawing.figure, where + drawing.caption)


def _marginals(results: Results, column: Column, found: Mapping[str, Importance], lead: str) -> list[Drawing]:
    def draw(axes: Axes, dimension: int) -> None:
        name, searched = list(found[lead].space.items())[dimension]
        x, shown = _places(searched)
        for label, importance in found.items():
            trees = importance.parts.marginals[:, dimension, shown]
            mean, std = trees.mean(0), trees.std(0)
            marks = {"markevery": 1 if searched.choice else (results.models.index(label) % 12, 12), "markersize": 2.5}
            plot_model(results, axes, label, x, mean, linewidth=1.4 if label == lead else 0.7, **marks)
            if label == lead:
                common.plot_band(results, axes, label, x, mean - std, mean + std)
        _option_axis(axes.xaxis, name, searched)
        axes.set_ylabel(common.wrapped(f"Validation {column.metric_label}", 28))
        if dimension:
            axes.sharey(axes.figure.axes[0])
            axes.autoscale(axis="y")
        if beyond:
            axes.set_ylim(*limits)

    limits, beyond = common.readable_range(
        column, {label: importance.parts.marginals.mean(0) for label, importance in found.items()}
    )
    shares = found[lead].parts.shares
    panels = [(f"{shares[term]:.1%} of the variance", term[0]) for term in shares if len(term) == 1]
    caption = (
        "Predicted validation score against each searched option, averaged over the others. The percentages of "
        f"the variance and the band (one standard deviation between trees) are for {lead}."
    )
    if beyond:
        caption += f" The axis cuts off {numbers.listed(beyond)}."
    return small_multiples(results, "marginals", caption, panels, draw, height=1.7)


def _interactions(results: Results, column: Column, importance: Importance, lead: str) -> list[Drawing]:
    parts = importance.parts
    options = list(importance.space.items())
    pairs = sorted(parts.interactions, key=lambda pair: -parts.shares[pair])[:_MOST_PAIRS]
    limit = max((float(np.abs(parts.interactions[pair]).max()) for pair in pairs), default=0) or 1

    def draw(axes: Axes, pair: Term) -> None:
        picture: dict[str, Any] = {"cmap": style.DIVERGING, "vmin": -limit, "vmax": limit, "interpolation": "none"}
        axes.imshow(parts.interactions[pair].T, origin="lower", extent=(0, 1, 0, 1), aspect="auto", **picture)
        axes.grid(False)
        axes.spines[:].set_visible(True)
        for axis, dimension in zip((axes.xaxis, axes.yaxis), pair, strict=True):
            _option_axis(axis, *options[dimension])

    panels = [(f"{parts.shares[pair]:.1%} of the variance", pair) for pair in pairs]
    caption = (
        f"The largest interactions between searched options for {lead}, with their shares of the variance: what "
        "a pair adds to the predicted validation score beyond the effects of its two options alone."
    )
    drawings = small_multiples(results, "interactions", caption, panels, draw, legend=False, height=1.7)
    for _, figure, _ in drawings:
        label = common.wrapped(f"Change in {column.metric_label}", 28)
        figure.colorbar(figure.axes[0].images[0], ax=figure.axes, label=label, aspect=30, pad=0.02)
    return drawings


def _places(searched: Range) -> tuple[np.ndarray, Any]:
    """Where a marginal is drawn, and the indices into `GRID` that give it there."""
    if searched.choice is None:
        return GRID, slice(None)
    places = np.array([searched.quantile(value) for value in searched.choice])
    return places, (places * len(GRID)).astype(int)


def _option_axis(axis: Any, name: str, searched: Range) -> None:
    """The axis runs over the option's quantiles, which is its own scale, and is labelled with its values."""
    if searched.choice is not None:
        values = searched.choice
        labels = [numbers.setting(value) for value in values]
    else:
        low, high = getattr(searched, searched.kind)
        locator: ticker.Locator = ticker.MaxNLocator(4, steps=[1, 2, 5, 10])
        if not searched.uniform and high / low >= 5:
            locator = ticker.LogLocator(subs=(1, 2, 5) if high / low < 30 else (1,), numticks=6)
        values = [
            value for value in locator.tick_values(low, high) if -1e-9 <= (value - low) / (high - low) <= 1 + 1e-9
        ]
        if searched.one_minus_log_uniform:
            values = [1 - value for value in values]
        labels = [numbers.tick(value, as_power=bool(searched.log_uniform) and low < 1e-3) for value in values]
    axis.set_ticks([searched.quantile(value) for value in values], list(map(literal, labels)))
    axis.set_label_text(literal(numbers.capitalised(in_words(name))))
    falling = searched.one_minus_log_uniform is not None
    axis.axes.set(**{f"{axis.axis_name}lim": (1, 0) if falling else (0, 1)})
