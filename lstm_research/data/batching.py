"""Batches of a few fixed shapes, since each new shape costs a compilation."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from jaxtyping import Bool, Int, Shaped


def batch_rows(count: int, size: int) -> Iterator[tuple[Int[np.ndarray, " size"], Bool[np.ndarray, " size"]]]:
    """Yields the row numbers of each batch, and which rows are real. The last batch repeats its rows until full."""
    for start in range(0, count, size):
        rows = np.arange(start, min(start + size, count))
        yield np.resize(rows, size), np.arange(size) < len(rows)


def fixed_batches(
    arrays: Mapping[str, Shaped[np.ndarray, "rows ..."]], size: int, filler: int = 0
) -> Iterator[dict[str, Shaped[np.ndarray, "size ..."]]]:
    """Cuts arrays into batches that all have the same number of rows, so that they share one compiled program.

    Args:
        arrays: NumPy arrays by name, all with the same number of rows.
        size: The number of rows in a batch.
        filler: The value in the spare rows of the last batch. Zero gives those rows a length of zero.

    Returns:
        An iterator over the batches, in order. Each has the same keys as `arrays`.

    Example:
        >>> [batch["lengths"].tolist() for batch in lr.fixed_batches({"lengths": np.array([5, 3, 4])}, 2)]
        [[5, 3], [4, 0]]
    """
    for rows, real in batch_rows(len(next(iter(arrays.values()))), size):
        batch = {name: values[rows] for name, values in arrays.items()}
        for values in batch.values():
            values[~real] = filler
        yield batch


def quantile_buckets(lengths: Sequence[int] | Int[np.ndarray, " rows"], quantiles: Sequence[float]) -> tuple[int, ...]:
    """Chooses the padded lengths for `Data.buckets`.

    Args:
        lengths: The length of each training sequence.
        quantiles: For each bucket but the last, the share of the sequences that it should hold.

    Returns:
        Distinct lengths in rising order. The last is the longest sequence's.

    Example:
        >>> lr.quantile_buckets([3, 4, 5, 6, 20], [0.5])
        (5, 20)
    """
    return tuple(np.unique(np.quantile(lengths, [*quantiles, 1], method="higher")).tolist())


def length_buckets(lengths: Int[np.ndarray, " sequences"]) -> tuple[int, ...]:
    """Chooses up to three padded lengths. Each costs a compilation, so one that saves little padding is left out."""
    *shorter, longest = quantile_buckets(lengths, [0.55, 0.9, 0.995])
    buckets = [longest]
    for length in reversed(shorter):
        if len(buckets) < 3 and length <= min(0.7 * buckets[0], buckets[0] - 16):
            buckets.insert(0, length)
    return tuple(buckets)
