"""A table's time column, and the evenly spaced steps that it lies on. pandas reads the dates."""

import functools
import re
import warnings
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd
from jaxtyping import Float, Int, Shaped
from pandas.tseries.api import guess_datetime_format

from lstm_research.data.readers.numbers import holds_numbers, is_number, read_numbers
from lstm_research.data.readers.options import SeriesOptions
from lstm_research.data.readers.table import TableFile, folded
from lstm_research.errors import UsageError

ROWS = "rows"
_USUAL_NAMES = ("date", "time", "datetime", "timestamp", "ds", "t", "step", "year", "month", "day")
_DAY = 86_400
_TOLERANCE = 0.02
"""How far a time may lie from its step, in steps. Rounded times, such as hours as fractions of a day, lie closer."""


@dataclass(frozen=True)
class Clock:
    """Converts the number of a step to its time."""

    unit: Literal["seconds", "months", "month ends", "units", "rows"]
    step: float
    start: Any
    """A timestamp for the units of a calendar, and otherwise a number."""

    @property
    def interval(self) -> str:
        if self.unit != "seconds":
            return f"{self.step:.4g} {'months' if self.unit == 'month ends' else self.unit}".replace("1 rows", "a row")
        return str(pd.Timedelta(seconds=self.step)).removeprefix("0 days ").removesuffix(" 00:00:00")

    @property
    def season(self) -> int | None:
        """Steps in the nearest cycle of the calendar: a day, a week for daily steps, or a year."""
        if self.unit == "seconds":
            steps = {_DAY: 7, 7 * _DAY: 52}.get(round(self.step), _DAY / self.step)
        else:
            steps = 12 / self.step if self.unit.startswith("month") else 0
        return int(steps) if steps > 1 and steps == int(steps) else None

    def times(self, steps: Int[np.ndarray, " steps"]) -> Shaped[np.ndarray, " steps"]:
        if self.unit in ("units", "rows"):
            numbers = self.start + steps * self.step
            return numbers.astype(np.int64) if self.start % 1 == self.step % 1 == 0 else numbers
        start = self.start.to_datetime64().astype("M8[us]")
        if self.unit == "seconds":
            return start + steps * np.timedelta64(round(self.step * 1e6), "us")
        # The end of a month is counted back from the start of the next.
        month = start.astype("M8[M]") + np.timedelta64(int(self.unit == "month ends"), "M")
        return (month + steps * np.timedelta64(int(self.step), "M")).astype("M8[us]") + (start - month.astype("M8[us]"))

    def first_step_from(self, moment: str, steps: int, flag: str) -> int:
        try:
            dated = isinstance(self.start, pd.Timestamp)
            time = _parse([moment], "ISO8601", errors="raise").to_numpy()[0] if dated else float(moment)
        except ValueError:
            raise UsageError(f"task.{flag}={moment} should be like {self.times(np.arange(1))[0]}") from None
        return int(np.searchsorted(self.times(np.arange(steps)), time))


def time_columns(table: TableFile, options: SeriesOptions, used: Collection[int], several_series: bool) -> list[int]:
    """Finds the time columns, of which there are none if each row is one step. The `used` columns have other roles."""
    if options.time == (ROWS,) and not table.find(ROWS):
        return []
    if options.time:
        return [table.column(name, "time") for name in options.time]
    free = [column for column in range(len(table.names)) if column not in used and table.sample(column, 1)]
    dated = [column for column in free if _formats([c for c in table.sample(column, 3) if not is_number(c)])]
    found = dated or [column for column in free if folded(table.names[column]) in _USUAL_NAMES]
    if len(found) == 1:
        return found
    doubtful = found or [column for column in free if _may_be_time(table, column)]
    if len(doubtful) == 1 and not several_series and _counts_rows(table, doubtful[0]):
        return doubtful
    if doubtful:
        names = [table.names[column] for column in doubtful[:5]]
        raise UsageError(
            f"{table.path}: the time may be in {' or '.join(map(repr, names))}; name its column, as in "
            f"--task.time={names[0]!r} (several are joined: year,month,day), or give --task.time={ROWS}"
        )
    return []


def _counts_rows(table: TableFile, column: int) -> bool:
    """Whether a column rises by one at each row, as an index from pandas or R does. It can then serve as the time."""
    return bool((np.diff(table.select(f"coalesce(TRY_CAST(c{column} AS DOUBLE), 0)")) == 1).all())


def _may_be_time(table: TableFile, column: int) -> bool:
    """Taking rows for steps beside such a column could close up its gaps, or run its series backwards."""
    if not holds_numbers(table, column):
        return any(re.search(r"\d", cell) for cell in table.sample(column))
    changes = np.diff(
        [float(cell.replace(",", ".").replace("−", "-")) for cell in table.sample(column, 200) if is_number(cell)]
    )
    return len(changes) > 1 and max((changes > 0).mean(), (changes < 0).mean()) > 0.95 and len(table.names) > 1


def read_steps(
    table: TableFile, columns: Sequence[int], options: SeriesOptions, series: Int[np.ndarray, " rows"]
) -> tuple[Int[np.ndarray, " rows"], Clock]:
    """Returns each row's step, counted from the earliest time in the table, and the clock of those steps."""
    if not columns:
        if (row := table.row_after_gap()) is not None:
            raise UsageError(
                f"{table.place(row)} follows an empty row, and no time column says whether that is a step; "
                "write NA in it or delete it"
            )
        return pd.Series(series).groupby(series).cumcount().to_numpy(), Clock("rows", 1, 1)

    numeric = len(columns) == 1 and not options.date_format and holds_numbers(table, columns[0])
    if numeric and not all(re.fullmatch(r"(1[89]|2[01])\d\d[01]\d[0-3]\d", c) for c in table.sample(columns[0])):
        times = read_numbers(table, columns[0], options)
        if np.isnan(times).any():
            raise UsageError(f"{table.place(np.isnan(times).argmax(), columns[0])} has no time; fill it in")
        unit: Any = "units"
        start = float(times.min())
        times = times - start
    else:
        dates = _read_dates(table, columns, options.date_format)
        start = dates.min()
        unit, times = _on_calendar(dates)
    intervals = _intervals(table, columns[0], times, series)
    if options.close_gaps:
        return np.unique(times, return_inverse=True)[1], Clock("rows", 1, 1)
    steps, step = _evenly_spaced(table, columns[0], times, float(np.quantile(intervals, 0.5, method="lower")))
    return steps, Clock(unit, step, start)


def _on_calendar(dates: pd.DatetimeIndex) -> tuple[str, Float[np.ndarray, " rows"]]:
    if dates.is_month_end.all() or (dates.day == dates[0].day).all():
        months = (12 * dates.year + dates.month).to_numpy(np.float64)
        if np.ptp(months) and (dates - dates.normalize()).nunique() == 1:
            return "month ends" if dates.is_month_end.all() else "months", months - months.min()
    return "seconds", (dates - dates.min()).total_seconds().to_numpy()


def _intervals(
    table: TableFile, column: int, times: Float[np.ndarray, " rows"], series: Int[np.ndarray, " rows"]
) -> Float[np.ndarray, " intervals"]:
    """Returns the intervals between consecutive times within each series."""
    order = np.lexsort((times, series))
    changes = np.diff(times[order])
    same_series = np.diff(series[order]) == 0
    if (repeated := same_series & (changes == 0)).any():
        first, second = order[repeated.argmax() :][:2]
        raise UsageError(
            f"{table.place(second, column)}: {table.texts(column)[second]!r:.40} repeats {table.line(first)}; delete "
            "one, name a column that tells series apart with --task.series, or add a column of hours to --task.time"
        )
    if not same_series.any():
        raise UsageError(f"{table.path} has only one time step")
    return changes[same_series]


def _evenly_spaced(
    table: TableFile, column: int, times: Float[np.ndarray, " rows"], step: float
) -> tuple[Int[np.ndarray, " rows"], float]:
    distinct, which = np.unique(times, return_inverse=True)
    # Counting gap by gap keeps the rounding of the written times from adding up.
    gaps = np.diff(distinct) / step
    if (uneven := (np.abs(gaps - gaps.round()) > _TOLERANCE) | (gaps > 2**31)).any():
        row = (which == uneven.argmax() + 1).argmax()
        raise UsageError(
            f"{table.place(row, column)}: {table.texts(column)[row]!r:.40} is {gaps[uneven.argmax()]:.3g} steps after "
            "the time before it; resample to even steps, or give --task.close_gaps to take each time as one step"
        )
    steps = np.concatenate([[0], gaps.round().cumsum()]).astype(np.int64)
    return steps[which], float(f"{distinct[-1] / steps[-1]:.12g}")


def _parse(texts: Any, date_format: str, errors: Any = "coerce") -> pd.DatetimeIndex:
    """Times with an offset become UTC. Those without one stay as written, in any time zone."""
    return pd.DatetimeIndex(pd.to_datetime(texts, format=date_format, errors=errors, utc=True)).tz_localize(None)


def _formats(cells: Sequence[str]) -> list[str]:
    """Lists the date formats in which pandas can read some of the cells."""
    cells = [cell for cell in cells if len(cell) < 64 and re.search(r"\d{4}", cell)]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # that a guess contradicts `dayfirst`
        guesses = [guess_datetime_format(cell, dayfirst=first) for cell in cells for first in (False, True)]
    formats = [guess for guess in guesses if guess and not re.match(r"%Y.?%d", guess)]
    if _parse(cells, "ISO8601").notna().any():
        formats.insert(0, "ISO8601")
    return list(dict.fromkeys(formats))


def _read_dates(table: TableFile, columns: Sequence[int], date_format: str | None) -> pd.DatetimeIndex:
    texts = functools.reduce(lambda left, right: left + " " + right, map(table.filled_texts, columns))
    formats = [date_format] if date_format else _formats(texts[np.linspace(0, len(texts) - 1, 24, dtype=int)].tolist())
    readings = {}
    for name in formats:
        try:
            readings[name] = _parse(texts, name)
        except (ValueError, re.error) as error:
            raise UsageError(f"task.date_format={name}: {error}") from None
        if name == "ISO8601" and not readings[name].hasnans:
            break
    whole = {name: dates for name, dates in readings.items() if not dates.hasnans}
    if not whole:
        row = min((dates.isna() for dates in readings.values()), key=np.sum, default=np.ones(1)).argmax()
        fault = "is not a date like the others" if readings else "is not a date"
        raise UsageError(
            f"{table.place(row, columns[0])}: {texts[row]!r:.40} {fault}; "
            "correct or delete the row, or give its format, as in --task.date_format='%d/%m/%y %H:%M'"
        )
    (name, dates), *others = whole.items()
    for other, differently in others:
        if (differs := dates != differently).any():
            raise UsageError(
                f"{table.place(differs.argmax(), columns[0])}: {texts[differs.argmax()]!r} may have the day or the "
                f"month first; give --task.date_format='{other}' or --task.date_format='{name}'"
            )
    return dates
