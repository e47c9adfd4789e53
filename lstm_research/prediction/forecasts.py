"""Forecasts from a new table, in its own units and times."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from jaxtyping import Int

from lstm_research.data.batching import batch_rows
from lstm_research.data.readers.series import TimeSeries, read_series
from lstm_research.errors import UsageError
from lstm_research.tasks.files.forecast import Forecast
from lstm_research.tasks.files.forecast_windows import Windows
from lstm_research.training.trained import Trained

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MAX_ROWS = 20_000_000
_MAX_PANELS = 6
_MAX_POINTS = 1000


@dataclass(frozen=True)
class Forecasts:
    """What `Predictor.forecast` returns."""

    table: pd.DataFrame
    """One row per predicted value: `series` (if any), `target`, `time`, `ahead`, `forecast`, `observed`."""
    series: TimeSeries
    task: Forecast
    backtest: bool

    def figure(self) -> "Figure":
        """Plots the observations and forecasts of the first few series and targets.

        Returns:
            A Matplotlib figure. For a backtest it shows the forecasts that reach farthest ahead.
        """
        from matplotlib import dates

        from lstm_research.reports.render import style

        series = self.series
        table = self.table
        shown = [
            divmod(n, len(series.targets)) for n in range(min(_MAX_PANELS, len(series.names) * len(series.targets)))
        ]
        if self.backtest:
            table = table[table["ahead"] == self.task.horizon]
        with style.paper():
            figure, panels = style.panels(len(shown), across=2, extra=0.2)
            for axes, (owner, column) in zip(panels, shown, strict=True):
                name = series.names[owner]
                target = series.targets[column]
                rows = table[(table["target"] == target) & (table["series"] == name if name else True)].tail(
                    _MAX_POINTS
                )
                history = len(rows) if self.backtest else max(self.task.window, 3 * self.task.horizon)
                past = slice(max(series.bounds[owner], series.bounds[owner + 1] - history), series.bounds[owner + 1])
                axes.plot(
                    series.clock.times(series.steps[past]),
                    series.values[past, column],
                    color=style.GREY,
                    label="observed",
                )
                label = f"{self.task.horizon} steps ahead" if self.backtest and self.task.horizon > 1 else "forecast"
                axes.plot(
                    rows["time"], rows["forecast"], marker="o" if len(rows) <= 50 else "", markersize=2, label=label
                )
                axes.set(title=style.literal(name[:60]), ylabel=style.literal(target[:40]))
                if table["time"].dtype.kind == "M":
                    axes.xaxis.set_major_locator(locator := dates.AutoDateLocator(minticks=3, maxticks=8))
                    axes.xaxis.set_major_formatter(dates.ConciseDateFormatter(locator))
            figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=2)
        return figure


def predict(run: Trained, task: Forecast, path: Path, backtest: bool) -> Forecasts:
    """Forecasts from the last window of each series or, in a backtest and at horizon 0, from every window."""
    series = read_series(path, task, run.fitted("targets"), task.covariates, task.series, not task.reads_targets)
    if series.clock.interval != run.fitted("interval"):
        raise UsageError(
            f"{path} has steps of {series.clock.interval}, and the run was trained on {run.fitted('interval')}"
        )
    if unknown := [name for name in series.names if name not in run.fitted("scales")]:
        raise UsageError(f"{path}: the run was not trained on the series {unknown[0]!r:.40}, and has no scale for it")
    scales = [run.fitted("scales")[name] for name in series.names]
    backtest = backtest or task.horizon == 0
    windows = Windows.of(series, scales, task.reads_targets)
    origins = _origins(series, task, backtest)
    targets = len(series.targets)
    ahead = task.spec.ahead
    if (count := len(origins) * len(ahead) * targets) > MAX_ROWS:
        raise UsageError(f"{path} would give {count:,} forecasts, and the limit is {MAX_ROWS:,}; use fewer rows")

    size = min(len(origins), windows.batch_size(task.spec))
    outputs = []
    for rows, _ in batch_rows(len(origins), size):
        inputs = windows.read(task.spec, origins[rows])
        outputs.append(np.asarray(run.apply(inputs, np.full(size, task.window, np.int32))[0]))
    scaled = np.concatenate(outputs)[: len(origins)].reshape(-1, len(ahead), targets)
    scaled += windows.level(task.spec, origins)
    owners = windows.owners[origins]
    rows = origins[:, None] + ahead
    mean, std = (np.array([scale[name][:targets] for scale in scales])[owners, None] for name in ("mean", "deviation"))
    inside = rows < series.bounds[owners + 1, None]

    columns: dict[str, Any] = {"series": np.array(series.names, object)[owners, None, None]} if task.series else {}
    columns |= {
        "target": np.array(series.targets, object),
        "time": series.clock.times(series.steps[origins, None] + ahead)[..., None],
        "ahead": ahead[:, None],
        "forecast": scaled * std + mean,
        "observed": np.where(inside[..., None], series.values[np.where(inside, rows, 0), :targets], np.nan),
    }
    table = pd.DataFrame({name: np.broadcast_to(values, scaled.shape).ravel() for name, values in columns.items()})
    return Forecasts(table, series, task, backtest)


def _origins(series: TimeSeries, task: Forecast, backtest: bool) -> Int[np.ndarray, " windows"]:
    """Finds each window's last row. Final rows with nothing to read, such as dates still to come, are passed over."""
    first_read = 0 if task.reads_targets else len(series.targets)
    origins = []
    for name, start, end in zip(series.names, series.bounds, series.bounds[1:], strict=False):
        known = ~np.isnan(series.values[start:end, first_read:])
        where = f"{series.origin}: the series {name!r:.40}" if name else series.origin
        if not known.any(0).all():
            column = [*series.targets, *series.covariates][first_read + known.any(0).argmin()]
            raise UsageError(f"{where} has no values in {column!r}")
        steps = np.flatnonzero(known.any(1))[-1] + 1
        if steps < task.window:
            raise UsageError(f"{where} has {steps:,} steps, and the model reads a window of {task.window:,}")
        origins.append(start + np.arange(task.window - 1 if backtest else steps - 1, steps))
    return np.concatenate(origins)
