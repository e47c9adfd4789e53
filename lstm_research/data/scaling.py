"""Standardisation: from a file's own units, which can need float64, to the float32 values that a network reads."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from lstm_research.arithmetic import ceil_div

if TYPE_CHECKING:
    from jaxtyping import Bool, Float

_VALUES_PER_BLOCK = 2**22
_FLOAT32_RANGE = 2.0**100
_FLOAT32_OFFSET = 2.0**12
"""With a mean this many standard deviations from zero, float32 still resolves a two-thousandth of one."""
_FLOAT64_ROUNDING = 2.0**-44


def fit_scales(values: Float[np.ndarray, "rows columns"]) -> dict[str, list[float]]:
    """Returns each column's mean and standard deviation, as JSON. A constant column is shifted but not scaled."""
    mean, std = [], []
    for block in np.array_split(values, ceil_div(values.size, _VALUES_PER_BLOCK), axis=1):
        if block.size:
            block = block.astype(np.float64)
            low, high = np.nanmin(block, 0), np.nanmax(block, 0)
            # Squares of the values themselves could underflow. A power of two divides them without rounding.
            exponent = np.frexp(np.maximum(-low, high))[1]
            block = np.ldexp(block, -exponent)
            # The rounding error of a large constant's mean would itself be large, and nothing would scale it down.
            mean += np.where(high > low, np.ldexp(np.nanmean(block, 0), exponent), high).tolist()
            std += np.where(high > low, np.ldexp(np.nanstd(block, 0), exponent), 1).tolist()
    return {"mean": mean, "deviation": std}


def rounded_features(values: Float[np.ndarray, "rows columns"]) -> Float[np.ndarray, "rows columns"]:
    """Rounds to float32 the columns that it can hold, so that they are the same in whichever type they were saved."""
    if values.dtype == np.float32:
        return values
    mean, std = _as_arrays(fit_scales(values))
    # Such a column is a constant that was computed in several ways, and its rounding errors are no signal.
    std = np.where(np.ptp(values, axis=0) < _FLOAT64_ROUNDING * abs(mean), 1, std)
    wide = _needs_float64(mean, std)
    rounded = values.astype(np.float32)
    return np.where(wide, values, rounded) if wide.any() else rounded


def standardised(
    values: Float[np.ndarray, "rows columns"], scales: Mapping[str, Any]
) -> Float[np.ndarray, "rows columns"]:
    """Returns the standardised values in float32, and infinity where they overflow it.

    A column that float32 can hold is computed in it, which saves memory and keeps it the same in whichever type it was
    saved.
    """
    mean, std = _as_arrays(scales)
    wide = _needs_float64(mean, std)
    with np.errstate(all="ignore"):
        scaled = values.astype(np.float32)
        scaled -= mean.astype(np.float32)
        scaled /= std.astype(np.float32)
        scaled[:, wide] = (values[:, wide] - mean[wide]) / std[wide]
    return scaled


def _as_arrays(scales: Mapping[str, Any]) -> tuple[Float[np.ndarray, " columns"], Float[np.ndarray, " columns"]]:
    return np.array(scales["mean"], np.float64), np.array(scales["deviation"], np.float64)


def _needs_float64(
    mean: Float[np.ndarray, " columns"], std: Float[np.ndarray, " columns"]
) -> Bool[np.ndarray, " columns"]:
    return (abs(mean) > _FLOAT32_OFFSET * std) | (std < 1 / _FLOAT32_RANGE) | (std > _FLOAT32_RANGE)
