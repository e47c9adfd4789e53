"""A table's column as numbers."""

import re

import numpy as np
from jaxtyping import Float

from lstm_research.data.readers.options import SeriesOptions
from lstm_research.data.readers.table import TableFile
from lstm_research.errors import UsageError

MISSING = ("", "na", "n/a", "#n/a", "<na>", "nan", "null", "none")
LARGEST = 1e30
_MARKS = {"point": ".", "comma": ","}
_SPACES = " \u00a0\u202f'"


def _pattern(mark: str, grouping: str = "") -> str:
    whole = rf"(\d+|[1-9]\d{{0,2}}([{grouping}]\d{{3}})+)" if grouping else r"\d+"
    return rf"[-+−]?({whole}([{mark}]\d*)?|[{mark}]\d+)([eE][-+−]?\d+)?"


def is_number(cell: str) -> bool:
    return bool(re.fullmatch(_pattern(".,"), cell, re.ASCII))


def holds_numbers(table: TableFile, column: int) -> bool:
    """Judges by the majority of the first cells, so that a stray word does not hide the column."""
    cells = [cell for cell in table.sample(column, 200) if cell.lower() not in MISSING]
    return 2 * sum(bool(re.fullmatch(_pattern(".,", f".,{_SPACES}"), cell)) for cell in cells) > len(cells)


def read_numbers(table: TableFile, column: int, options: SeriesOptions) -> Float[np.ndarray, " rows"]:
    """Reads a column, with NaN where a value is missing. Anything else that is not plainly a number is refused."""
    decimal = "point" if table.separator is None else options.decimal or _decimal_mark(table, column)
    mark = _MARKS[decimal]
    grouping = ".,".replace(mark, "") + _SPACES if options.decimal else ""
    # `translate` drops the characters for which it is given no replacement. Infinity marks a cell to refuse.
    values = table.select(
        f"CASE WHEN list_contains($missing, lower(c{column})) THEN 'nan'::DOUBLE "
        f"WHEN regexp_full_match(c{column}, $pattern) THEN "
        f"coalesce(TRY_CAST(translate(c{column}, $marks, $plain) AS DOUBLE), 'inf'::DOUBLE) "
        "ELSE 'inf'::DOUBLE END",
        missing=[*MISSING, *(text.lower() for text in options.missing)],
        pattern=_pattern(mark, grouping),
        marks=f"−{mark}{grouping}",
        plain="-.",
    )
    marked = [float(text.replace("−", "-").replace(",", ".")) for text in options.missing if is_number(text)]
    values = np.where(np.isin(values, marked), np.nan, values)
    if (invalid := np.abs(values) > LARGEST).any():
        row = invalid.argmax()
        cell = table.texts(column)[row]
        grouped = re.fullmatch(_pattern(".,", f".,{_SPACES}"), cell) and not re.fullmatch(_pattern(mark), cell)
        remedy = (
            "if a mark groups thousands, name the decimal one: --task.decimal=point or --task.decimal=comma"
            if grouped and not options.decimal
            else f"correct it, or if it means a missing value give --task.missing={cell!r:.40}"
        )
        fault = f"is past ±{LARGEST:g}" if re.fullmatch(_pattern(mark), cell, re.ASCII) else "is not a number"
        raise UsageError(f"{table.place(row, column)}: {cell!r:.40} {fault}; {remedy}")
    return values


def _decimal_mark(table: TableFile, column: int) -> str:
    commas, points = (table.select(f"contains(c{column}, '{mark}')") for mark in ",.")
    decimal, marked = ("comma", commas) if commas.sum() > points.sum() else ("point", points)
    # Programs that write decimal commas separate fields with semicolons, so only there can a point group thousands.
    if marked.any() and (decimal == "comma" or table.separator == ";"):
        like_thousands = table.select(f"regexp_full_match(c{column}, $pattern)", pattern=r"[-+−]?[1-9]\d{0,2}[.,]\d{3}")
        if like_thousands[marked].all():
            row = marked.argmax()
            raise UsageError(
                f"{table.place(row, column)}: the {decimal} in {table.texts(column)[row]!r} may mark decimals or "
                "thousands; name the decimal mark: --task.decimal=point or --task.decimal=comma"
            )
    return decimal
