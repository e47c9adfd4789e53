"""How a check names the models and the runs that have a flaw."""

import collections
from collections.abc import Callable

from lstm_research.records.run import RunRecord
from lstm_research.reports.analysis.results import Column, TableEntry
from lstm_research.reports.render.numbers import counted, listed


def by_model(column: Column, describe: Callable[[TableEntry], str], advice: str = "") -> str:
    """Names the models that have something to describe, together where it is the same."""
    models = collections.defaultdict(list)
    for entry in column.entries.values():
        if detail := describe(entry):
            models[detail].append(entry.model)
    text = "; ".join(
        f"{detail} for {'every model' if len(labels) == len(column.entries) > 1 else listed(labels)}"
        for detail, labels in models.items()
    )
    return f"{text} ({advice})" if text and advice else text


def runs_that(column: Column, flawed: Callable[[RunRecord], bool], advice: str = "") -> str:
    """Counts each model's flawed runs: among its final runs, or among all its trials if a best tenth is reported."""

    def describe(entry: TableEntry) -> str:
        if not (count := sum(map(flawed, entry.attempts))):
            return ""
        return f"{count:,} of {counted(len(entry.attempts), 'trial' if entry.best_tenth else 'run')}"

    return by_model(column, describe, advice)
