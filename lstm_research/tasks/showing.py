"""Numbers and symbols as short texts, for the examples that `list` and `inspect` show."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from lstm_research.lazy import jax

if TYPE_CHECKING:
    from jaxtyping import Float

UNKNOWN_SYMBOL = "\ufffd"
_MAX_VALUES = 16
_WHITE_SPACE = {" ": "␣", "\n": "↵", "\t": "⇥"}


def joined(texts: Sequence[str], separator: str = ",") -> str:
    """Joins the first few texts, with an ellipsis if there are more."""
    if len(texts) > _MAX_VALUES:
        texts = [*texts[:_MAX_VALUES], "…"]
    return separator.join(texts)


def number_label(values: Any) -> str:
    """Formats a number, an array, or a dict or tuple of those."""
    if isinstance(values, Mapping):
        return " ".join(f"{name}={number_label(value)}" for name, value in values.items())
    arrays = (np.ravel(leaf)[: _MAX_VALUES + 1].astype(float) for leaf in jax.tree.leaves(values))
    return " ".join(joined([f"{value:z.2f}".removesuffix(".00") for value in array]) for array in arrays)


def measurement_label(scaled: Float[np.ndarray, " columns"], mean: Sequence[float], std: Sequence[float]) -> str:
    """Formats standardised values in the file's units, to a thousandth of their scale. NaN is a missing value."""
    texts = []
    for value, centre, scale in zip(scaled[: _MAX_VALUES + 1].tolist(), mean, std, strict=False):
        if math.isnan(value):
            texts.append("?")
        else:
            # A constant column has a scale of 1 whatever its units, and that must not round a tiny one to zero.
            size = min(abs(centre) or 1, 1) if scale == 1 else scale
            places = 3 - math.floor(math.log10(size))
            texts.append(f"{round(value * scale + centre, places):z.15g}")
    return joined(texts)


def symbol_label(symbol: str) -> str:
    """Formats a word or a character, with white space made visible."""
    if symbol.isspace():
        return "".join(_WHITE_SPACE.get(letter, f"[U+{ord(letter):04X}]") for letter in symbol)
    return symbol
