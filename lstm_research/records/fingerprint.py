"""A fingerprint of behaviour: a few numbers that stand for what some code computes on fixed inputs."""

import functools
import math
import zlib
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float

Stored = dict[str, list[float]]
"""The numbers of each part, by its name."""

_PROJECTIONS = 3
_MOST_VALUES = 2**16
# Processors and versions of JAX round differently. A part that amplifies rounding is allowed more.
_ROUNDING = 1e-4
_ROUNDINGS_ALLOWED = 20


class Part(NamedTuple):
    """The numbers that stand for one aspect of the code, such as its gradients, and how far rounding may move them."""

    numbers: tuple[float, ...]
    tolerance: float = _ROUNDING


Fingerprint = Mapping[str, Part]


def fixed_values(name: str, shape: tuple[int, ...]) -> Float[np.ndarray, "..."]:
    """Values that look random, with a variance of 1. A formula gives them, since random streams may change."""
    return np.resize(_chirp(zlib.crc32(name.encode()), min(math.prod(shape), _MOST_VALUES + 1)), shape)


@functools.lru_cache(maxsize=512)
def _chirp(phase: int, size: int) -> Float[np.ndarray, " size"]:
    places = np.arange(size, dtype=np.float64) + phase % 1009
    return (math.sqrt(2) * np.cos(phase + 0.7 * places**2)).astype(np.float32)


def part(arrays: Mapping[str, Any], nudged: Mapping[str, Any] | None = None) -> Part:
    """Projects named arrays on fixed directions. `nudged` are the same arrays from inputs that differ by rounding."""
    numbers = np.zeros(_PROJECTIONS)
    variance = 0.0
    for name, array in arrays.items():
        values = _compressed(array)
        if values.size:
            directions = [fixed_values(f"{name} {number}", values.shape) for number in range(_PROJECTIONS)]
            numbers += np.stack(directions) @ values / math.sqrt(values.size)
            if nudged:
                variance += np.mean((_compressed(nudged[name]) - values) ** 2)
    return Part(tuple(numbers.tolist()), _ROUNDING + _ROUNDINGS_ALLOWED * math.sqrt(variance))


def _compressed(array: Any) -> Float[np.ndarray, " values"]:
    """Flattens an array to a scale that is logarithmic above 1, so that a large value does not hide the others."""
    values = np.arcsinh(np.asarray(array).ravel()[:_MOST_VALUES].astype(np.float64))
    return np.nan_to_num(values, nan=100, posinf=200, neginf=-200)


def to_store(fingerprint: Fingerprint) -> Stored:
    return {name: [round(number, 6) for number in found.numbers] for name, found in fingerprint.items()}


def changed_parts(stored: Stored, fingerprint: Fingerprint) -> list[str]:
    """The parts of `fingerprint` that are not as they were stored."""

    def same(before: list[float], now: Part) -> bool:
        pairs = zip(before, now.numbers, strict=False)
        return len(before) == len(now.numbers) and all(abs(a - b) <= now.tolerance for a, b in pairs)

    return [name for name, found in fingerprint.items() if not same(stored.get(name, []), found)]


def differ(one: Stored, other: Stored) -> bool:
    """Whether two stored fingerprints differ by more than rounding. A record that has none differs from nothing."""
    return bool(one and changed_parts(one, {name: Part(tuple(numbers)) for name, numbers in other.items()}))
