"""The forecasts that a network has to beat, scored on the very windows that it is scored on."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from lstm_research.arithmetic import ceil_div
from lstm_research.tasks.files.forecast_windows import SplitWindows, WindowSpec, error_metrics, error_sums
from lstm_research.tasks.task import Batch

if TYPE_CHECKING:
    from jaxtyping import Bool, Float

    Forecaster = Callable[[Batch], Float[np.ndarray, "batch *outputs"]]

PENALTIES = np.logspace(5, -3, 9)
RIDGE_FEATURES = 2048
"""If a window has more values than this, ridge regression reads only its end."""
RIDGE_VALUES = 20_000_000
"""If the training windows have more values than this, ridge regression fits on evenly spaced ones."""
_REFITS = 30


def baseline_scores(
    spec: WindowSpec, splits: Mapping[str, SplitWindows], season: int | None
) -> dict[str, dict[str, float]]:
    """Returns the test scores of `mean`, `naive`, `seasonal naive` (if there is a season) and `ridge`."""
    windows = splits["test"].windows

    def mean(batch: Batch) -> Any:
        return np.broadcast_to(-windows.level(spec, batch.targets["origin"]), batch.scored.shape)

    def repeating(period: int) -> Forecaster:
        """Forecasts the latest value that is already known at the same point of the cycle."""
        back = np.array([step - period * max(1, ceil_div(step, period)) for step in spec.ahead])

        def forecast(batch: Batch) -> Any:
            origins = batch.targets["origin"]
            return windows.targets[origins[:, None] + back[None]] - windows.level(spec, origins)

        return forecast

    forecasters = {"mean": mean, "naive": repeating(1)}
    if season:
        forecasters["seasonal naive"] = repeating(season)
    if ridge := _ridge(splits["train"], splits["valid"]):
        forecasters["ridge"] = ridge
    return dict(zip(forecasters, _scores(list(forecasters.values()), splits["test"]), strict=True))


def _scores(forecasters: list[Any], split: SplitWindows) -> list[dict[str, float]]:
    totals: list[dict[str, Any]] = [{} for _ in forecasters]
    for batch in split.batches():
        for total, forecast in zip(totals, forecasters, strict=True):
            # A column that is constant in training stays in the file's units, where float32 could not square it.
            for name, value in error_sums(np.asarray(forecast(batch), np.float64), batch).items():
                total[name] = total.get(name, 0) + value
    return [{name: float(score) for name, score in error_metrics(total, split.units).items()} for total in totals]


def _ridge(train: SplitWindows, valid: SplitWindows) -> Forecaster | None:
    """Fits a linear map from the window's values to the horizon, with the penalty that validation prefers."""
    spec = train.spec
    windows = train.windows
    columns = windows.inputs.shape[1] // 2
    outputs = len(spec.ahead) * windows.targets.shape[1]
    steps = min(spec.window, max(1, RIDGE_FEATURES // columns))
    if steps * columns * outputs > RIDGE_VALUES:
        return None

    def features(batch: Batch) -> Any:
        return batch.inputs[:, -steps:, :columns].reshape(len(batch.inputs), -1)

    origins = train.origins[:: ceil_div(len(train.origins) * (steps * columns + outputs), RIDGE_VALUES)]
    x = np.empty((len(origins), steps * columns))
    y = np.empty((len(origins), outputs))
    known = np.empty((len(origins), outputs), bool)
    size = windows.batch_size(spec)
    for start in range(0, len(origins), size):
        rows = slice(start, start + size)
        batch = windows.cut(spec, origins[rows])
        x[rows] = features(batch)
        y[rows] = batch.targets["value"].reshape(-1, outputs)
        known[rows] = batch.scored.reshape(-1, outputs)

    def linear(weights: Any, bias: Any) -> Forecaster:
        weights = weights.astype(np.float32)
        return lambda batch: features(batch) @ weights + bias

    fits = [linear(*fit) for fit in ridge_path(x, y, known)]
    return fits[int(np.argmin([scores["rmse"] for scores in _scores(fits, valid)]))]


def ridge_path(
    x: Float[np.ndarray, "rows features"], y: Float[np.ndarray, "rows outputs"], known: Bool[np.ndarray, "rows outputs"]
) -> Iterator[tuple[Float[np.ndarray, "features outputs"], Float[np.ndarray, " outputs"]]]:
    """Yields weights and a bias for each of `PENALTIES`, fitted to the known targets only. It overwrites `x` and `y`.

    Each output lacks other rows. Filling those with the fit's own predictions and refitting converges to the fit
    without them (Healy and Westmacott 1956), so one decomposition serves every output and penalty.
    """
    centre = x.mean(0)
    x -= centre
    spectrum, basis = np.linalg.eigh(x.T @ x)
    for penalty in PENALTIES:
        for _ in range(_REFITS):
            weights = basis @ (basis.T @ (x.T @ y) / (spectrum + penalty)[:, None])
            bias = y.mean(0)
            if known.all():
                break
            before = y[~known]
            y[~known] = (x @ weights + bias)[~known]
            if np.abs(before - y[~known]).max() < 1e-3:
                break
        yield weights, bias - centre @ weights
