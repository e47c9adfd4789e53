"""Whether a search tried values on both sides of the one that it chose."""

from typing import Any

import numpy as np

from lstm_research.config.study import Range
from lstm_research.reports.analysis.checks.wording import by_model
from lstm_research.reports.analysis.results import Column, TableEntry
from lstm_research.reports.render.numbers import listed

_EDGE = 0.1
"""The share of a range, at each end, that counts as its edge."""
_RATE = "train.lr"


def optimum_at_edge(column: Column) -> str:
    def describe(entry: TableEntry) -> str:
        if not (entry.study.search and entry.trials and entry.runs):
            return ""
        found = []
        for name, searched in entry.study.search.space.items():
            tried = [trial.values[name] for trial in entry.trials]
            best = tried[: len(entry.runs) if entry.best_tenth else 1]
            if end := _end_of_range(searched, best):
                found.append(f"{name} at the {end} end")
            elif extreme := _extreme_tried(name, searched, best, tried):
                found.append(f"{name} at the {extreme} value tried")
        return listed(found)

    return by_model(column, describe)


def _numeric(values: list[Any]) -> bool:
    return all(type(value) in (int, float) for value in values)


def _is_zero(value: float) -> bool:
    return abs(value) < 1e-15


def _end_of_range(searched: Range, best: list[Any]) -> str:
    """Which end the best values lie at, if the range could be widened there."""
    if searched.choice is None:
        place = float(np.median([searched.quantile(value) for value in best]))
        end, other = searched.at(0), searched.at(1)
        if place >= 0.5:
            end, other = other, end
        near = min(place, 1 - place) < _EDGE
    elif len(searched.choice) > 2 and _numeric(searched.choice):
        ends = (min(searched.choice), max(searched.choice))
        end = float(np.median(best))
        other = sum(ends) - end
        near = end in ends
    else:
        return ""
    if not near or _is_zero(end):
        return ""
    return "low" if end < other else "high"


def _extreme_tried(name: str, searched: Range, best: list[Any], tried: list[Any]) -> str:
    """Whether the best values are the `lowest` or the `highest` that were tried, or else an empty text.

    A few trials can leave a range's outer tenth empty, so a choice well inside it may still have nothing beyond it.
    """
    # Two values of another option are a switch, such as one layer or two. Two rates are a search that is too small.
    if not _numeric(tried) or len(set(tried)) < (2 if name == _RATE else 3):
        return ""
    chosen = float(np.median(best))
    if chosen not in (min(tried), max(tried)):
        return ""
    lowest = chosen == min(tried)
    bounds = tried if searched.choice is not None else [searched.at(0), searched.at(1)]
    if name != _RATE and _is_zero(min(bounds) if lowest else max(bounds)):
        return ""
    return "lowest" if lowest else "highest"
