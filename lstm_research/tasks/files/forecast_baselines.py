"""The forecasts that a network has to beat, scored on the very windows that it is scored on."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from lstm_research.tasks.files.forecast_windows import SplitWindows, WindowSpec, error_metrics, error_sums
from lstm_research.tasks.task import Batch

if TYPE_CHECKING:
    from jaxtyping import Bool, Float

    Forecaster = Callable[[Batch], Float[np.ndarray, "batch *outputs"]]

PENALTIES = np.logspace(5, -3, 9)
RIDGE_FEATURES, RIDGE_VALUES = 2048, 20_000_000
"""Past these, ridge reads only the end of a window, and fits on evenly spaced windows."""
_REFITS = 30


def baseline_scores(
    spec: WindowSpec, parts: Mapping[str, SplitWindows], season: int | None
) -> dict[str, dict[str, float]]:
    """Test scores of `mean`, `naive`, `seasonal naive` (if there is a season) and `ridge`."""
    windows, ahead = parts["test"].windows, spec.ahead

    def mean(batch: Batch) -> Any:
        return np.broadcast_to(-windows.level(spec, batch.targets["origin"]), batch.scored.shape)

    def repeating(period: int) -> Forecaster:
        """The latest value at the same point of the cycle that is known when the forecast is made."""
        back = ahead - period * np.maximum(1, -(-ahead // period))

        def forecast(batch: Batch) -> Any:
            origins = batch.targets["origin"]
            return windows.targets[origins[:, None] + back[None]] - windows.level(spec, origins)

        return forecast

    forecasters = {"mean": mean, "naive": repeating(1)} | ({"seasonal naive": repeating(season)} if season else {})
    if ridge := _ridge(parts["train"], parts["valid"]):
        forecasters["ridge"] = ridge
    return dict(zip(forecasters, _scores(list(forecasters.values()), parts["test"]), strict=True))


def _scores(forecasters: list[Any], part: SplitWindows) -> list[dict[str, float]]:
    totals: list[dict[str, Any]] = [{} for _ in forecasters]
    for batch in part.batches():
        for total, forecast in zip(totals, forecasters, strict=True):
            # A column that is constant in training stays in the file's units, where float32 could not square it.
            for name, value in error_sums(np.asarray(forecast(batch), np.float64), batch).items():
                total[name] = total.get(name, 0) + value
    return [{name: float(score) for name, score in error_metrics(total, part.units).items()} for total in totals]


def _ridge(train: SplitWindows, valid: SplitWindows) -> Forecaster | None:
    """A linear map from the window's values to the horizon, with the penalty that validation prefers."""
    spec, windows = train.spec, train.windows
    columns, outputs = windows.inputs.shape[1] // 2, len(spec.ahead) * windows.targets.shape[1]
    steps = min(spec.window, max(1, RIDGE_FEATURES // columns))
    if steps * columns * outputs > RIDGE_VALUES:
        return None

    def features(batch: Batch) -> Any:
        return batch.inputs[:, -steps:, :columns].reshape(len(batch.inputs), -1)

    origins = train.origins[:: -(-len(train.origins) * (steps * columns + outputs) // RIDGE_VALUES)]
    x = np.empty((len(origins), steps * columns))
    y, known = np.empty((len(origins), outputs)), np.empty((len(origins), outputs), bool)
    for start in range(0, len(origins), size := windows.batch_size(spec)):
        rows = slice(start, start + size)
        batch = windows.cut(spec, origins[rows])
        x[rows], y[rows], known[rows] = (
            features(batch),
            batch.targets["value"].reshape(-1, outputs),
            batch.scored.reshape(-1, outputs),
        )

    def linear(weights: Any, bias: Any) -> Forecaster:
        weights = weights.astype(np.float32)
        return lambda batch: features(batch) @ weights + bias

    fits = [linear(*fit) for fit in ridge_path(x, y, known)]
    return fits[int(np.argmin([scores["rmse"] for scores in _scores(fits, valid)]))]


def ridge_path(
    x: Float[np.ndarray, "rows features"], y: Float[np.ndarray, "rows outputs"], known: Bool[np.ndarray, "rows outputs"]
) -> Iterator[tuple[Float[np.ndarray, "features outputs"], Float[np.ndarray, " outputs"]]]:
    """Weights and bias for each of `PENALTIES`, fitted to the known targets only. It overwrites `x` and `y`.

    Each output lacks other rows. Filling those with the fit's own predictions and refitting converges to the fit
    without them (Healy and Westmacott 1956), so one decomposition serves every output and penalty.
    """
    centre = x.mean(0)
    x -= centre
    spectrum, basis = np.linalg.eigh(x.T @ x)
    for penalty in PENALTIES:
        for _ in range(_REFITS):
            weights, bias = basis @ (basis.T @ (x.T @ y) / (spectrum + penalty)[:, None]), y.mean(0)
            if known.all():
                break
            before, y[~known] = y[~known], (x @ weights + bias)[~known]
            if np.abs(before - y[~known]).max() < 1e-3:
                break
        yield weights, bias - centre @ weights
