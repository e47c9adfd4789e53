"""How much each searched option matters to the validation score."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from lstm_research.config.study import Range
from lstm_research.reports.analysis.fanova import Decomposition, Term, decompose
from lstm_research.reports.analysis.results import Column, Results, TableEntry, scores, short_name

FEWEST_TRIALS = 20
FEWEST_PER_OPTION = 5


class Importance(NamedTuple):
    space: Mapping[str, Range]
    """The searched options, in the order of the decomposition's dimensions."""
    trials: int
    parts: Decomposition

    def name(self, term: Term) -> str:
        return " × ".join(short_name(list(self.space)[dimension]) for dimension in term)


Importances = Mapping[Column, Mapping[str, Importance]]


def of_searches(results: Results) -> Importances:
    """The importance of the options in every search that has enough trials, by column and model."""
    found: dict[Column, dict[str, Importance]] = {}
    for column, entry in results.entries:
        if importance := _of_search(column, entry):
            found.setdefault(column, {})[entry.model] = importance
    return found


def _of_search(column: Column, entry: TableEntry) -> Importance | None:
    space = entry.study.search.space if entry.study.search else {}
    values = scores([trial.record for trial in entry.trials], "valid")
    finite = values[~np.isnan(values)]
    if len(values) < max(FEWEST_TRIALS, FEWEST_PER_OPTION * len(space)) or len(set(finite)) < 2:
        return None
    # Leaving out a trial with no score would hide the very settings that fail.
    values[np.isnan(values)] = finite.min() if column.metric.higher_is_better else finite.max()
    points = [[searched.quantile(trial.values[name]) for name, searched in space.items()] for trial in entry.trials]
    return Importance(space, len(values), decompose(np.clip(points, 0, 1), values))
