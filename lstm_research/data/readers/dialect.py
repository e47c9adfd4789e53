"""Detecting a text table's separator, quoting and header, with DuckDB."""

import contextlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import duckdb

from lstm_research.data.readers.options import SEPARATORS, TableOptions

MAX_LINE = 1_000_000
"""The limit on a line's characters."""
_LONGEST_WIDE_TITLE = 8


@dataclass(frozen=True)
class Dialect:
    separator: str
    quote: str
    escape: str
    skipped_lines: int
    header: bool
    width: int
    typed: bool
    """Whether some column holds numbers or dates. Without one, `header` is only a guess."""


def find_dialect(db: duckdb.DuckDBPyConnection, file: Path, options: TableOptions, leading_blanks: int) -> Dialect:
    arguments = {
        "delim": SEPARATORS.get(options.separator or "", options.separator),
        "quote": {None: None, True: '"', False: ""}[options.quoted],
        "skip": options.skip_rows,
    }
    given = {name: value for name, value in arguments.items() if value is not None}

    def sniff(**more: Any) -> Dialect:
        placeholders = "".join(f", {name}=${name}" for name in given | more)
        query = (
            "SELECT Delimiter, Quote, Escape, SkipRows, HasHeader, Columns FROM "
            f"sniff_csv($file, comment='', max_line_size={4 * MAX_LINE}{placeholders})"
        )
        found = db.execute(query, {"file": str(file), **given, **more}).fetchall()[0]
        separator, quote, escape, skipped, header, columns = found
        # DuckDB also tries apostrophes as quotes, and would then join the sentences between two of them.
        quote = '"' if quote == '"' else ""
        escape = escape if quote and escape == "\\" else quote
        typed = any(column["type"] != "VARCHAR" for column in columns)
        return Dialect(separator, quote, escape, max(skipped, leading_blanks), header, len(columns), typed)

    whole = None
    with contextlib.suppress(duckdb.InvalidInputException):
        whole = sniff(sample_size=-1)
    if whole and (whole.width > 1 or whole.typed):
        return whole

    # Rows of unequal widths look like a single column. DuckDB skips a title only if it is narrower than the table.
    for skip in range(1, _LONGEST_WIDE_TITLE + 1) if options.skip_rows is None else ():
        with contextlib.suppress(duckdb.InvalidInputException):
            below = sniff(skip=leading_blanks + skip)
            if below.width > 1 and below.header and below.typed:
                return below
    # If the dialect is that of most rows, reading refuses a ragged row and names its line.
    lenient = sniff(ignore_errors=True)
    return lenient if whole is None or lenient.width > 1 else whole
