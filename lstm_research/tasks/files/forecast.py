"""Forecasts of time series, each from a window of the steps before."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np

from lstm_research.config.schema import option
from lstm_research.config.signature import Signature
from lstm_research.data import sources
from lstm_research.data.readers.options import Name, Names, SeriesOptions
from lstm_research.data.scaling import fit_scales
from lstm_research.data.split_names import SPLITS
from lstm_research.errors import UsageError
from lstm_research.records.run import Metric
from lstm_research.tasks.files.file_task import FileTask
from lstm_research.tasks.files.forecast_baselines import baseline_scores
from lstm_research.tasks.files.forecast_windows import Windows, WindowSpec, error_metrics, error_sums
from lstm_research.tasks.showing import joined, measurement_label
from lstm_research.tasks.task import Batch, Data, Split, Sums, register_task

if TYPE_CHECKING:
    from jaxtyping import Array, Float, Int, PRNGKeyArray

    from lstm_research.data.readers.series import TimeSeries

MAX_OUTPUTS = 1_000_000
_SINE_STEPS = 5000
_SINE_NOISE = 0.1
_SINES = {24: 1.0, 67.3: 0.7, 9.7: 0.4}
"""The amplitude of each sine, by its period."""


@register_task("forecast", "Forecast time series from a CSV, TSV or Parquet file; with no file, a noisy sum of sines")
@register_task(
    "temperatures", "Melbourne's daily minimum temperature, a day ahead", target="Temp", window=30, season=365
)
@register_task(
    "etth1",
    "ETTh1: a transformer's oil temperature, 24 hours ahead",
    target="OT",
    covariates="HUFL,HULL,MUFL,MULL,LUFL,LULL",
    window=96,
    horizon=24,
    centre=True,
)
class Forecast(SeriesOptions, FileTask):
    """The model reads a window and gives every step of the horizon at once.

    The splits follow each other in time, at the same moments for every series. A window belongs to the split that
    holds all of its targets; its inputs may reach back into an earlier split. The loss is the mean squared error in
    standard deviations of the training split, and the other scores are in the file's units.
    """

    metric = Metric(name="rmse", label="RMSE")
    prediction_kind = "forecasts"

    target: Names = option((), "The columns to forecast. Unset: the one column of numbers.", role="host")
    covariates: Names = option((), "Other columns that the model reads, up to the window's last step.", role="host")
    series: Name = option(
        None, "A column that says which series a row belongs to. One model learns them all.", role="host"
    )
    window: int = option(48, "Steps that the model reads.", ge=1, le=100_000)
    horizon: int = option(
        1,
        "Steps to forecast. At 0, the model estimates the window's last step from the covariates alone.",
        ge=0,
        le=100_000,
    )
    autoregressive: bool = option(
        True, "Whether the model reads the targets' own past. It never does at horizon 0.", role="host"
    )
    centre: bool = option(False, "Measure targets from the window's last value, for series that drift.")
    season: int | None = option(
        None, "Steps in a cycle, for the seasonal-naive forecast. Unset: found from the dates.", role="host", ge=1
    )
    valid_from: Name = option(None, "The first time of the validation split, in place of `valid_share`.", role="host")
    test_from: Name = option(None, "The first time of the test split, in place of `test_share`.", role="host")

    @property
    def reads_targets(self) -> bool:
        return self.autoregressive and self.horizon > 0

    @property
    def spec(self) -> WindowSpec:
        return WindowSpec(self.window, self.horizon, self.centre)

    def check(self) -> None:
        super().check()
        if not self.reads_targets and not self.covariates:
            raise UsageError("with task.horizon=0 or task.autoregressive=false the model needs task.covariates to read")
        if self.centre and not self.reads_targets:
            raise UsageError("task.centre needs the targets' past: a horizon above 0, and task.autoregressive")

    def load(self) -> Data:
        series, checksum = self._read()
        outputs = len(self.spec.ahead) * len(series.targets)
        if outputs > MAX_OUTPUTS:
            raise UsageError(f"task.horizon makes {outputs:,} outputs, and the limit is {MAX_OUTPUTS:,}")
        cuts = self._cuts(series)
        origins = self._origins(series, cuts)
        scales = self._scales(series, cuts[0])
        windows = Windows.of(series, scales, self.reads_targets)
        stds = np.array([scale["deviation"][: len(series.targets)] for scale in scales])
        held_out: dict[Any, Any] = {split: windows.scored_at(self.spec, origins[split], stds) for split in SPLITS}
        baselines = baseline_scores(self.spec, held_out, self._season(series, origins["test"]))
        starts = series.clock.times(np.array([0, *cuts]))
        return Data(
            Signature(
                windows.inputs.shape[1],
                outputs,
                per_step=False,
                causal=False,
                time_scale=self.window,
                max_length=self.window,
            ),
            trivial=baselines.pop("mean"),
            train=(windows, origins["train"]),
            examples=len(origins["train"]),
            held_out=held_out,
            checksum=checksum,
            baselines=baselines,
            preprocessing={
                "targets": series.targets,
                "scales": dict(zip(series.names, scales, strict=True)),
                "interval": series.clock.interval,
                "parts": {
                    split: {"from": str(start), "windows": len(origins[split])}
                    for split, start in zip(SPLITS, starts, strict=True)
                },
            },
        )

    def training_batch(self, train: Any, key: PRNGKeyArray, rows: Int[Array, " batch"], memory: Any) -> Batch:
        windows, origins = train
        return windows.cut(self.spec, origins[rows])

    def evaluation_batches(self, data: Data, split: Split) -> Iterable[Batch]:
        return data.held_out[split].batches()

    def losses(self, outputs: Float[Array, "batch outputs"], batch: Batch) -> Float[Array, "batch ahead targets"]:
        return (outputs.reshape(batch.scored.shape) - batch.targets["value"]) ** 2

    def sums(self, outputs: Float[Array, "batch outputs"], batch: Batch) -> Sums:
        return error_sums(outputs, batch)

    def metrics(self, sums: Sums, data: Data) -> dict[str, float]:
        return error_metrics(sums, data.held_out["test"].units)  # every split has the same units

    def input_labels(self, data: Data, example: Batch) -> list[str]:
        """Shows the columns that the model reads, in the file's units."""
        windows, _ = data.train
        (origin,) = example.targets["origin"]
        values, missing = np.split(windows.inputs[origin + 1 - self.window : origin + 1], 2, axis=1)
        read = slice(-values.shape[1], None)
        mean, std = (scale[read] for scale in _scales_at(data, origin))
        return [measurement_label(step, mean, std) for step in np.where(missing, np.nan, values)]

    def target_labels(self, data: Data, example: Batch) -> list[str]:
        """The whole horizon stands at the window's last step."""
        windows, _ = data.train
        (origin,) = example.targets["origin"]
        values = np.where(example.scored[0], windows.targets[origin + self.spec.ahead], np.nan)
        horizon = joined([measurement_label(step, *_scales_at(data, origin)) for step in values], " ")
        return self.label_scored(data, example, lambda step: horizon)

    def _read(self) -> tuple[TimeSeries, str]:
        from lstm_research.data.readers.series import read_series

        if self.path is None and self.name == "forecast" and not (self.target or self.covariates or self.series):
            return _noisy_sines(), ""
        with self.files() as (path,):
            return read_series(path, self, self.target, self.covariates, self.series), sources.checksum(path)

    def _cuts(self, series: TimeSeries) -> tuple[int, int]:
        steps = int(series.steps.max()) + 1
        valid, test = self.cuts(steps)
        if self.test_from is not None:
            before = test - valid
            test = series.clock.first_step_from(self.test_from, steps, "test_from")
            valid = test - before
        if self.valid_from is not None:
            valid = series.clock.first_step_from(self.valid_from, steps, "valid_from")
        return valid, test

    def _origins(self, series: TimeSeries, cuts: tuple[int, int]) -> dict[str, Int[np.ndarray, " windows"]]:
        """Finds, for each split, the last row of every window that has something to predict."""
        owners = series.owners
        first, last = self.spec.ahead[[0, -1]]
        rows = np.arange(len(owners), dtype=np.int32)
        rows = rows[(rows - self.window + 1 >= series.bounds[owners]) & (rows + last < series.bounds[owners + 1])]
        known = np.concatenate([[0], (~np.isnan(series.values[:, : len(series.targets)])).any(1).cumsum()])
        if not known[-1]:
            raise UsageError(f"{series.origin}: {', '.join(map(repr, series.targets))} has no values")
        rows = rows[known[rows + last + 1] > known[rows + first]]
        begins, ends = (np.searchsorted(cuts, series.steps[rows + ahead], "right") for ahead in (first, last))
        origins = {split: rows[(begins == index) & (ends == index)] for index, split in enumerate(SPLITS)}

        for split, size in zip(SPLITS, np.diff([0, *cuts, series.steps.max() + 1]), strict=True):
            if not len(origins[split]):
                raise UsageError(
                    f"{series.origin}: the {split} split has {max(size, 0):,} steps, and no known target for "
                    f"task.window={self.window} and task.horizon={self.horizon}; lower those, or move the split "
                    "(task.valid_share and test_share, or valid_from and test_from)"
                )
        if len(untrained := np.setdiff1d(np.arange(len(series.names)), owners[origins["train"]])):
            raise UsageError(
                f"{series.origin}: the series {series.names[untrained[0]]!r:.40} has no whole window in the training "
                "split; lower task.window, move the split or leave the series out"
            )
        return origins

    def _scales(self, series: TimeSeries, valid_start: int) -> list[dict[str, list[float]]]:
        scales = []
        for name, start, end in zip(series.names, series.bounds, series.bounds[1:], strict=False):
            seen = series.values[start:end][series.steps[start:end] < valid_start]
            if (empty := np.isnan(seen).all(0)).any():
                column = [*series.targets, *series.covariates][empty.argmax()]
                where = f" of the series {name!r:.40}" if name else ""
                raise UsageError(f"{series.origin}: {column!r} has no values in the training split{where}")
            scales.append(fit_scales(seen))
        return scales

    def _season(self, series: TimeSeries, origins: Int[np.ndarray, " windows"]) -> int | None:
        """Returns the seasonal-naive forecast's period, if the test windows have that much history."""
        season = self.season or series.clock.season
        history = (origins - series.bounds[series.owners[origins]]).min()
        if self.season and self.season > history:
            raise UsageError(f"task.season={self.season}, and only {history:,} steps come before the test split")
        return season if season and season <= history else None


@register_task(
    "camels",
    "CAMELS: the Narraguagus River's flow, from the weather alone",
    target="flow",
    covariates="prcp,srad,tmax,tmin,vp,dayl",
    window=30,
    horizon=0,
    season=365,
)
class RiverFlow(Forecast):
    """Hydrologists judge by the Nash–Sutcliffe efficiency."""

    metric = Metric(name="nse", label="NSE", higher_is_better=True)


def _scales_at(data: Data, row: int) -> tuple[list[float], list[float]]:
    """Returns each column's mean and standard deviation, for the series that a row belongs to."""
    windows, _ = data.train
    scales = list(data.preprocessing["scales"].values())[windows.owners[row]]
    return scales["mean"], scales["deviation"]


def _noisy_sines() -> TimeSeries:
    from lstm_research.data.readers.series import TimeSeries
    from lstm_research.data.readers.times import Clock

    steps = np.arange(_SINE_STEPS)
    signal = sum(amplitude * np.sin(2 * np.pi * steps / period) for period, amplitude in _SINES.items())
    values = signal + np.random.default_rng(0).normal(0, _SINE_NOISE, len(steps))
    bounds = np.array([0, len(steps)])
    return TimeSeries("the sum of sines", values[:, None], ["value"], [], [""], bounds, steps, Clock("rows", 1, 1))
