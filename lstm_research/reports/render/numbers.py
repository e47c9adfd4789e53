"""Numbers as plain text, with no more digits than the data support."""

import json
import math
import statistics
from collections.abc import Iterable, Sequence
from typing import Any

from lstm_research.reports.render.escaping import superscript

MISSING = "–"
NOT_FINITE = "not finite"
_DIGITS = 3
"""The significant digits of a number with no known uncertainty."""


def _exponent(value: float) -> int:
    return int(f"{value:e}".partition("e")[2])


def _places(uncertainty: float) -> int:
    """Decimal places that give an uncertainty one digit, or two if the first is 1 or 2."""
    digits = 2 if f"{uncertainty:e}"[0] in "12" else 1
    return digits - 1 - _exponent(uncertainty)


def column_places(uncertainties: Iterable[float]) -> int | None:
    """Decimal places for a column, so that its numbers line up."""
    known = [value for value in uncertainties if 0 < value < math.inf]
    return _places(statistics.median_low(known)) if known else None


def _rounded(values: Sequence[float], uncertainty: float, shared: int | None) -> tuple[list[str], str]:
    """Rounds values alike, and gives the power of ten that they share, if they need one.

    `shared`, here and below, is the decimal places of the table's column, from `column_places`.
    """
    size = max(map(abs, values))
    if 0 < uncertainty < math.inf:
        places = _places(uncertainty)
        # The column's places, unless they hide this uncertainty or give it more than three digits.
        if shared is not None and 0 <= shared + _exponent(uncertainty) <= 2:
            places = shared
        places = min(places, 6 - _exponent(size))  # float32 holds no more
    elif shared is not None and (not size or 1 <= shared + _exponent(size) <= 5):
        places = shared
    else:
        places = _DIGITS - 1 - _exponent(size)
    power = _exponent(size) if size and not 1e-3 <= size < 1e6 else 0
    texts = [f"{round(value, places) / 10.0**power:z,.{max(0, places + power)}f}".replace("-", "−") for value in values]
    return texts, f"×10{superscript(power)}" if power else ""


def number(value: float, shared: int | None = None) -> str:
    if not math.isfinite(value):
        return NOT_FINITE
    (text,), power = _rounded([value], math.nan, shared)
    return text + power


def plus_minus(mean: float, half_width: float, shared: int | None = None) -> str:
    if not math.isfinite(mean + half_width):
        return number(mean, shared)
    (centre, half), power = _rounded([mean, half_width], half_width, shared)
    return f"({centre} ± {half}){power}" if power else f"{centre} ± {half}"


def with_bounds(value: float, low: float, high: float, shared: int | None = None, form: str = "{} [{}, {}]") -> str:
    if not math.isfinite(value + low + high):
        return number(value, shared)
    texts, power = _rounded([value, low, high], (high - low) / 2, shared)
    return form.format(*(text + power for text in texts))


def percent(share: float) -> str:
    """Whole percents, except where they would turn nearly none or nearly all into none or all."""
    return f"{100 * share:.{2 if 0 < min(share, 1 - share) <= 0.005 else 0}f}"


def p_value(p: float) -> str:
    """Formats a p-value. It is rounded up, so that no p above a threshold is printed below it."""
    if math.isnan(p):
        return MISSING
    places = 3 if p < 0.1 else 2
    return "< 0.001" if p < 0.001 else f"{math.ceil(round(p * 10**places, 9)) / 10**places:.{places}f}"


def span(values: Iterable[float]) -> str:
    """The one value, or the least and the greatest. Whole numbers keep every digit."""
    ordered = sorted(values)
    if any(value % 1 for value in ordered):
        return " to ".join(dict.fromkeys(map(number, (ordered[0], ordered[-1]))))
    return "–".join(dict.fromkeys(f"{value:,.0f}" for value in ordered[:1] + ordered[-1:])) or MISSING


def setting(value: Any, digits: int = _DIGITS) -> str:
    """An option's value, much as a study file gives it."""
    if isinstance(value, float):
        return f"{value:.{digits}g}".replace("e-0", "e-")
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)


def tick(value: float, as_power: bool = False, in_thousands: bool = False) -> str:
    """The label of a tick on an axis, which is exact and short."""
    size = abs(value)
    if in_thousands and 1e3 <= size < 1e9:
        return f"{value / 1e6:g}M" if size >= 1e6 else f"{value / 1e3:g}k"
    if size and (as_power or not 1e-3 <= size < 1e9):
        leading = f"{value / 10.0 ** _exponent(value):.6g}×".replace("-", "−")
        power = f"10{superscript(_exponent(value))}"
        return power if leading == "1×" else leading + power
    return f"{value:z,.9g}".replace("-", "−")


def capitalised(text: str) -> str:
    return text[:1].upper() + text[1:]


def counted(count: int, noun: str) -> str:
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


def listed(items: Iterable[str], most: int = 8) -> str:
    """Joins distinct items as a sentence does: a, b and c. Items that hold commas are separated by semicolons."""
    names = list(dict.fromkeys(items))
    if len(names) > most:
        names = [*names[: most - 1], f"{len(names) - most + 1} more"]
    if len(names) > 2 and any(", " in name for name in names):
        return f"{'; '.join(names[:-1])}; and {names[-1]}"
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))
