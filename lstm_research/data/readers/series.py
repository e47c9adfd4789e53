"""Time series from a table, on even steps, with NaN wherever a value or a whole row is missing."""

import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from jaxtyping import Float, Int

from lstm_research.data.readers.numbers import holds_numbers, read_numbers
from lstm_research.data.readers.options import SeriesOptions
from lstm_research.data.readers.table import MAX_CELLS, TableFile, open_table
from lstm_research.data.readers.times import ROWS, Clock, read_steps, time_columns
from lstm_research.errors import UsageError

_MAX_STEPS_PER_ROW = 6
"""Weekday office hours leave four steps for each row. Many more point to a mistyped or misread time."""


@dataclass(frozen=True)
class TimeSeries:
    """One or more series laid end to end, each from its first row to its last."""

    origin: str
    """The file's name, for messages."""
    values: Float[np.ndarray, "rows columns"]
    """The targets, and then the covariates."""
    targets: list[str]
    covariates: list[str]
    names: list[str]
    """The names of the series. There is one empty name if the table has no column of them."""
    bounds: Int[np.ndarray, " series+1"]
    """Where each series starts, and where the last ends."""
    steps: Int[np.ndarray, " rows"]
    clock: Clock

    @property
    def owners(self) -> Int[np.ndarray, " rows"]:
        """The series of each row."""
        return np.repeat(np.arange(len(self.names), dtype=np.int32), np.diff(self.bounds))


def read_series(
    path: Path,
    options: SeriesOptions,
    targets: Sequence[str],
    covariates: Sequence[str],
    series: str | None,
    targets_optional: bool = False,
) -> TimeSeries:
    """Reads the named columns of a table as time series.

    With no `targets`, the only column of numbers is the target. With `targets_optional`, a target whose column is
    absent reads as missing.
    """
    wanted = [*([] if targets_optional else targets), *covariates, *filter(None, [series])]
    with open_table(path, options, [*wanted, *(name for name in options.time if name != ROWS)]) as table:
        inputs = [table.column(name, "covariates") for name in covariates]
        outputs = [
            table.column(name, "target") if table.find(name) or not targets_optional else None for name in targets
        ]
        key = [table.column(series, "series")] if series else []
        used = [*inputs, *key, *(column for column in outputs if column is not None)]
        times = time_columns(table, options, used, several_series=bool(key))
        if len({*used, *times}) < len(used) + len(times):
            raise UsageError(f"{path}: a column is named twice among task.target, covariates, series and time")
        if not targets:
            outputs = [only := _only_numbers(table, [*used, *times])]
            targets = [table.names[only]]

        owners = np.zeros(len(table), np.int64)
        names = [""]
        if key:
            owners, written = pd.factorize(table.filled_texts(key[0]))
            distinct, which = np.unique([unicodedata.normalize("NFC", name) for name in written], return_inverse=True)
            owners = which[owners]
            names = distinct.tolist()
        steps, clock = read_steps(table, times, options, owners)

        spans = pd.Series(steps).groupby(owners).agg(["min", "max"])
        first = spans["min"].to_numpy()
        sizes = (spans["max"] - spans["min"] + 1).to_numpy()
        _check_size(table, steps, int(sizes.sum()), len(outputs) + len(inputs), clock)
        bounds = np.concatenate([[0], sizes.cumsum()])
        values = np.full((bounds[-1], len(outputs) + len(inputs)), np.nan)
        rows = (bounds[:-1] - first)[owners] + steps
        for index, column in enumerate([*outputs, *inputs]):
            if column is not None:
                values[rows, index] = read_numbers(table, column, options)
    all_steps = np.arange(bounds[-1]) - np.repeat(bounds[:-1] - first, sizes)
    return TimeSeries(str(path), values, list(targets), list(covariates), names, bounds, all_steps, clock)


def _only_numbers(table: TableFile, used: Sequence[int]) -> int:
    numeric = [column for column in range(len(table.names)) if column not in used and holds_numbers(table, column)]
    if len(numeric) != 1:
        raise UsageError(
            f"{table.path} has {len(numeric) or 'no'} columns of numbers to forecast; give --task.target: "
            f"{table.listing()}"
        )
    return numeric[0]


def _check_size(table: TableFile, steps: Int[np.ndarray, " rows"], total: int, columns: int, clock: Clock) -> None:
    if total > _MAX_STEPS_PER_ROW * len(table):
        order = np.argsort(steps)
        before, after = order[np.diff(steps[order]).argmax() :][:2]
        raise UsageError(
            f"{table.path}: {len(table):,} rows span {total:,} steps of {clock.interval}, with the longest gap from "
            f"{table.line(before)} to {table.line(after)}; correct the times or --task.date_format, or give "
            "--task.close_gaps to take each time as one step"
        )
    if total * columns > MAX_CELLS:
        raise UsageError(f"{table.path} spans {total * columns:,} values, and the limit is {MAX_CELLS:,}")
