"""What a table says about one entry, as text and as numbers."""

import math
from collections.abc import Sequence
from typing import Any

from lstm_research.config.study import Published
from lstm_research.reports.analysis.comparison import Verdict, time_to_solve
from lstm_research.reports.analysis.results import Column, Results, TableEntry, diverged, scores
from lstm_research.reports.analysis.statistics import solved_interval
from lstm_research.reports.render import numbers


def score_heading(column: Column) -> str:
    return f"Test {column.metric_label}"


def score_places(column: Column, verdict: Verdict) -> int | None:
    """The decimal places that a column's scores share."""
    if column.solve_or_fail:
        samples = [scores(entry.runs) for entry in column.filled]
        return numbers.column_places((sample.max() - sample.min()) / 2 for sample in samples)
    return numbers.column_places(mean.half_width for mean in verdict.means.values())


def score(column: Column, verdict: Verdict, entry: TableEntry, with_range: bool = True) -> str:
    """The mean score with its t interval.

    Solved and failed runs make two humps, which a t interval does not cover, so they get a range.
    """
    mean = verdict.means[entry.model]
    places = score_places(column, verdict)
    sample = scores(entry.runs)
    if not column.solve_or_fail:
        return numbers.plus_minus(mean.value, mean.half_width, places)
    if mean.n == 1 or not with_range:
        return numbers.number(mean.value, places)
    return numbers.with_bounds(mean.value, sample.min(), sample.max(), places, form="{} ({} to {})")


def solved(entry: TableEntry) -> str:
    n = len(entry.attempts)
    low, high = solved_interval(entry.solved, n)
    if n < 2:
        return f"{entry.solved}/{n}"
    return f"{entry.solved}/{n} [{numbers.percent(low)}, {numbers.percent(high)}]"


def solving_time(entry: TableEntry, in_sequences: bool = False) -> str:
    median, budget = time_to_solve(entry, in_sequences)
    return f"{median:,.0f}" if math.isfinite(median) else f"> {budget:,.0f}"


def stopping(columns: Sequence[Column]) -> str:
    """A warning for captions, if any run stopped on solving.

    The scores of such runs differ partly by how far past the criterion their last validation happened to fall.
    """
    runs = [run for column in columns for entry in column.filled for run in entry.runs]
    if any(run.solved_at == run.steps < run.budget for run in runs):
        return "A run that stopped on solving is scored there, and might have improved."
    return ""


def params(entry: TableEntry) -> str:
    return numbers.span(run.params for run in entry.runs)


def sources(results: Results) -> list[str]:
    return list(dict.fromkeys(item.source for _, entry in results.entries for item in entry.published))


def published(figures: Sequence[Published], cited: Sequence[str]) -> str:
    """Published figures, each with the digits that it was given and the number of its source."""
    return "; ".join(
        f"{figure.value:,.12g}".replace("e-0", "e-").replace("-", "−") + f" [{cited.index(figure.source) + 1}]"
        for figure in figures
    )


def place(column: Column, model: str) -> dict[str, Any]:
    """The fields that open a row of a CSV file."""
    return {"model": model, "column": column.title, **column.values}


def facts(column: Column, verdict: Verdict, entry: TableEntry) -> dict[str, Any]:
    """An entry's row in the main table's CSV file."""
    row = place(column, entry.model) | {"kind": "model", "metric": column.metric.name, "n": len(entry.runs)}
    row["missing_runs"] = entry.planned - entry.finished
    if entry.published:
        row["published"] = (
            entry.published[0].value if len(entry.published) == 1 else str([p.value for p in entry.published])
        )
        row["source"] = "; ".join(figure.source for figure in entry.published)
    if not entry.runs:
        return row
    mean = verdict.means[entry.model]
    sample = scores(entry.runs)
    half_width = math.nan if column.solve_or_fail else mean.half_width
    row |= {"mean": mean.value, "low": mean.value - half_width, "high": mean.value + half_width}
    row |= {"min": sample.min(), "max": sample.max(), "bold": entry.model in verdict.bold}
    row |= {"diverged": diverged(entry.runs), "params": sum(run.params for run in entry.runs) / len(entry.runs)}
    if column.solve_or_fail:
        low, high = solved_interval(entry.solved, len(entry.attempts))
        row |= {"solved": entry.solved, "attempts": len(entry.attempts), "solved_low": low, "solved_high": high}
        for unit in ("steps", "sequences"):
            median, budget = time_to_solve(entry, in_sequences=unit == "sequences")
            row |= {f"median_{unit}": median if math.isfinite(median) else None, f"budget_{unit}": budget}
    return row
