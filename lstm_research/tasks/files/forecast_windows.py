"""Windows cut on demand from scaled series, and their scores. The same code runs on NumPy's arrays and on JAX's."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np

from lstm_research.data.batching import batch_rows
from lstm_research.tasks.task import Batch, Sums

if TYPE_CHECKING:
    from jaxtyping import Bool, Float, Int

    from lstm_research.data.readers.series import TimeSeries

_WINDOWS_PER_BATCH = 256
_STEPS_PER_BATCH = 2**16
_VALUES_PER_BATCH = 2**22
_BITS_PER_MAGNITUDE = 16


class WindowSpec(NamedTuple):
    """The options of a forecast that say how a window is cut."""

    window: int
    horizon: int
    centre: bool

    @property
    def ahead(self) -> Int[np.ndarray, " ahead"]:
        """The predicted steps, counted from the last step of a window."""
        return np.arange(min(1, self.horizon), self.horizon + 1)


class Windows(NamedTuple):
    """Standardised series, laid end to end. A window is named by its last row, which is called its origin."""

    inputs: Float[np.ndarray, "rows 2*columns"]
    """Each column's latest known value, and then for each column a 1 where the step's own value is missing."""
    targets: Float[np.ndarray, "rows targets"]
    """Each target's latest known value."""
    known: Bool[np.ndarray, "rows targets"]
    owners: Int[np.ndarray, " rows"]
    """The series that each row belongs to."""

    @classmethod
    def of(cls, series: TimeSeries, scales: Sequence[Mapping[str, list[float]]], reads_targets: bool) -> Self:
        owners = series.owners
        targets = len(series.targets)
        mean, std = (np.array([scale[name] for scale in scales]) for name in ("mean", "deviation"))
        known = ~np.isnan(series.values)
        filled = np.empty(series.values.shape, np.float32)
        rows = np.arange(len(owners))
        starts = series.bounds[owners]
        for column, values in enumerate(series.values.T):
            # Gaps are filled only from the past. Before a series' first value, the training mean stands in.
            latest = np.maximum.accumulate(np.where(known[:, column], rows, -1))
            scaled = (values[latest] - mean[owners, column]) / std[owners, column]
            filled[:, column] = np.where(latest >= starts, scaled, 0)
        read = slice(0 if reads_targets else targets, None)
        inputs = np.concatenate([filled[:, read], ~known[:, read]], axis=1)
        return cls(inputs, filled[:, :targets], known[:, :targets], owners)

    def level(self, spec: WindowSpec, origins: Int[np.ndarray, " batch"]) -> Float[np.ndarray, "batch 1 targets"]:
        """Returns what each window's targets are measured from: its last value with `centre`, and otherwise zero."""
        last = self.targets[origins][:, None]
        return last if spec.centre else np.zeros(last.shape, np.float32)

    def read(self, spec: WindowSpec, origins: Int[np.ndarray, " batch"]) -> Float[Any, "batch window features"]:
        inputs = self.inputs[origins[:, None] + np.arange(1 - spec.window, 1)[None]]
        if not spec.centre:
            return inputs
        is_target = np.arange(inputs.shape[2]) < self.targets.shape[1]
        return inputs - inputs[:, -1:] * is_target[None, None]

    def cut(self, spec: WindowSpec, origins: Int[np.ndarray, " batch"]) -> Batch:
        rows = origins[:, None] + spec.ahead[None]
        targets = {"value": self.targets[rows] - self.level(spec, origins)}
        lengths: Any = np.full(len(origins), spec.window, np.int32)
        return Batch(self.read(spec, origins), lengths, targets, self.known[rows])

    def batch_size(self, spec: WindowSpec) -> int:
        values = spec.window * self.inputs.shape[1] + len(spec.ahead) * self.targets.shape[1]
        return max(1, min(_WINDOWS_PER_BATCH, _STEPS_PER_BATCH // spec.window, _VALUES_PER_BATCH // values))

    def scored_at(
        self, spec: WindowSpec, origins: Int[np.ndarray, " windows"], stds: Float[np.ndarray, "series targets"]
    ) -> SplitWindows:
        """Prepares a split for scoring. It finds each squared error's weight in the Nash–Sutcliffe efficiency (NSE)."""
        uses = np.zeros(len(self.owners) + 1)
        uses[origins + spec.ahead[0]] += 1
        uses[origins + spec.ahead[-1] + 1] -= 1
        uses = uses.cumsum()[:-1]
        variation = np.zeros(stds.shape)
        for column in range(self.targets.shape[1]):
            rows = np.flatnonzero(self.known[:, column] & (uses > 0))
            values = self.targets[rows, column].astype(np.float64)
            owners = self.owners[rows]
            weights = uses[rows]
            counts = np.bincount(owners, weights, len(variation))
            totals = np.bincount(owners, weights * values, len(variation))
            spread = values - (totals / np.maximum(counts, 1))[owners]
            variation[:, column] = np.bincount(owners, weights * spread**2, len(variation))
        # A series that is constant in this split has no efficiency.
        varies = variation > 1e-12
        weights = np.divide(1, variation * varies.sum(), out=np.zeros_like(variation), where=varies)
        return SplitWindows(spec, self, origins, weights.astype(np.float32), *_by_magnitude(stds))


def _by_magnitude(
    stds: Float[np.ndarray, "series targets"],
) -> tuple[Float[np.ndarray, "series targets magnitudes"], Float[np.ndarray, " magnitudes"]]:
    """Splits standard deviations into float32 factors near 1, and a few float64 units that like sizes share.

    Errors are summed in float32, where their squares would underflow or overflow in the file's own units. One unit
    for all would not do: a series whose errors are all zero could be the one that sets it.
    """
    exponents = np.frexp(stds)[1]
    below_largest = (exponents.max() - exponents) // _BITS_PER_MAGNITUDE
    present = np.unique(below_largest)
    units = np.ldexp(1.0, exponents.max() - _BITS_PER_MAGNITUDE * present)
    factors = np.where(below_largest[..., None] == present, stds[..., None], 0) / units
    return factors.astype(np.float32), units


@dataclass(frozen=True)
class SplitWindows:
    """The windows of one split, with what their scores need."""

    spec: WindowSpec
    windows: Windows
    origins: Int[np.ndarray, " windows"]
    efficiency_weights: Float[np.ndarray, "series targets"]
    factors: Float[np.ndarray, "series targets magnitudes"]
    """Each standard deviation as a multiple of the unit of its magnitude, and zero for the other units."""
    units: Float[np.ndarray, " magnitudes"]

    def batches(self) -> Iterator[Batch]:
        """Yields batches of one shape. Rows of length 0 fill the last."""
        for rows, real in batch_rows(len(self.origins), self.windows.batch_size(self.spec)):
            origins = self.origins[rows]
            batch = self.windows.cut(self.spec, origins)
            owners = self.windows.owners[origins]
            targets = batch.targets | {
                "origin": origins,
                "factor": self.factors[owners],
                "efficiency_weight": self.efficiency_weights[owners][:, None],
            }
            yield batch._replace(
                lengths=batch.lengths * real, targets=targets, scored=batch.scored & real[:, None, None]
            )


def error_sums(outputs: Any, batch: Batch) -> Sums:
    errors = (outputs.reshape(batch.scored.shape) - batch.targets["value"]) * batch.scored
    factors = batch.targets["factor"]
    weights = batch.targets["efficiency_weight"]
    return {
        "count": batch.scored.sum(),
        "loss": (errors**2).sum(),
        "absolute": (abs(errors).sum(1)[..., None] * factors).sum((0, 1)),
        "squared": ((errors**2).sum(1)[..., None] * factors**2).sum((0, 1)),
        "unexplained": (errors**2 * weights).sum(),
        "varying": (batch.scored & (weights > 0)).sum(),
    }


def error_metrics(sums: Sums, units: Float[np.ndarray, " magnitudes"]) -> dict[str, float]:
    return {
        "loss": sums["loss"] / sums["count"],
        "mae": sums["absolute"] @ units / sums["count"],
        "rmse": math.hypot(*(np.sqrt(sums["squared"] / sums["count"]) * units)),
        "nse": 1 - sums["unexplained"] if sums["varying"] else np.nan,
    }
