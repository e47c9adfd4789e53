"""CSV, TSV and Parquet files as columns of text. DuckDB finds the dialect and holds the cells.

DuckDB sees only a private copy with a fixed name, whose columns are c0, c1, ..., so no path or name of the user's
becomes a glob or SQL.
"""

import contextlib
import csv
import itertools
import re
import shutil
import tempfile
import unicodedata
from collections.abc import Generator, Iterator, Sequence
from pathlib import Path
from typing import Any

import duckdb
import numpy as np
from jaxtyping import Int, Shaped

from lstm_research.data.readers.dialect import MAX_LINE, Dialect, find_dialect
from lstm_research.data.readers.options import TableOptions
from lstm_research.data.readers.text_files import open_text
from lstm_research.data.sources import existing_file
from lstm_research.errors import UsageError

MAX_COLUMNS = 4096
MAX_CELLS = 200_000_000
_MAX_BYTES_AS_ROWS = 2_000_000_000
_HEADER_SEARCH_ROWS = 500
_PARQUET_SUFFIXES = (".parquet", ".pq")
_OTHER_FORMATS = (".xlsx", ".xls", ".ods", ".json", ".jsonl", ".npy", ".npz", ".mat", ".gz", ".zip", ".pkl", ".h5")
_LAYOUT_FLAGS = "--task.separator, --task.skip_rows and --task.header say how the table is laid out"


def folded(name: str) -> str:
    """Normalises a name's letter case, spacing and Unicode form, so that names can be compared."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


class TableFile:
    """The rows below the header that hold anything. Cells are trimmed text."""

    def __init__(self, path: Path, options: TableOptions, wanted: Sequence[str], scratch: Path) -> None:
        self.path = path
        self._options = options
        self._copy = scratch / "table"
        self._db = _connect(scratch)
        self._dialect: Dialect | None = None
        self._first_record = 0
        self.names = self._load_parquet() if path.suffix.lower() in _PARQUET_SUFFIXES else self._load_text(wanted)
        self.has_header = self._dialect is None or self._first_record > 0
        filled = " OR ".join(f"c{column} <> ''" for column in range(len(self.names)))
        self._db.execute(f"CREATE VIEW body AS SELECT rowid AS record, * FROM cells WHERE {filled}")
        self._records: Int[np.ndarray, " rows"] = self.select("record")
        if not len(self):
            raise UsageError(f"{path} has no rows of data")

    def __len__(self) -> int:
        return len(self._records)

    @property
    def separator(self) -> str | None:
        """The character between fields, or None for Parquet."""
        return self._dialect.separator if self._dialect else None

    @property
    def header_is_guessed(self) -> bool:
        """Whether the first row was taken for a header with no column of numbers or dates to confirm it."""
        untyped = self._dialect is not None and not self._dialect.typed
        return untyped and self.has_header and self._options.header is None

    def select(self, expression: str, **parameters: Any) -> Shaped[np.ndarray, " rows"]:
        """Evaluates an SQL expression for every row. Any text of the user's must go in as one of `parameters`."""
        query = f"SELECT {expression} AS value FROM body WHERE record >= {self._first_record} ORDER BY record"
        return self._db.execute(query, parameters).fetchnumpy()["value"]

    def texts(self, column: int) -> Shaped[np.ndarray, " rows"]:
        return self.select(f"c{column}")

    def filled_texts(self, column: int) -> Shaped[np.ndarray, " rows"]:
        texts = self.texts(column)
        if (empty := texts == "").any():
            raise UsageError(f"{self.place(empty.argmax(), column)} is empty; fill it in or delete the row")
        return texts

    def sample(self, column: int, count: int = 20) -> list[str]:
        """Returns the first cells of a column that are not empty."""
        query = f"SELECT c{column} FROM cells WHERE rowid >= {self._first_record} AND c{column} <> '' LIMIT {count}"
        return [cell for (cell,) in self._db.execute(query).fetchall()]

    def find(self, name: str) -> list[int]:
        """Finds the columns with exactly this name, or else with this name in any letter case."""
        exact = [column for column, own in enumerate(self.names) if own == name]
        return exact or [column for column, own in enumerate(self.names) if folded(own) == folded(name)]

    def column(self, name: str, flag: str) -> int:
        found = self.find(name)
        if len(found) > 1:
            raise UsageError(f"{self.path} has {len(found)} columns named {name!r} (--task.{flag}); rename one")
        if not found:
            raise UsageError(f"{self.path} has no column {name!r} (--task.{flag}); {self.listing()}")
        return found[0]

    def listing(self) -> str:
        shown = ", ".join(f"{name!r:.40}" for name in self.names[:20]) + (", ..." if len(self.names) > 20 else "")
        doubtful = self._dialect and (len(self.names) == 1 or not self.has_header)
        return f"its columns are {shown}" + (f" ({_LAYOUT_FLAGS})" if doubtful else "")

    def place(self, row: int | np.integer, column: int | None = None) -> str:
        """Names the file and a row or a cell, to start a message."""
        cell = "" if column is None else f", column {self.names[column]!r:.40}"
        return f"{self.path}, {self.line(row)}{cell}"

    def line(self, row: int | np.integer) -> str:
        """Names a row as an editor shows it. This reads the file again, so it is only for messages."""
        record = int(self._records[row])
        if self._dialect is None:
            return f"row {record + 1}"
        with contextlib.closing(self._record_lines(self._dialect)) as lines:
            return f"line {next(itertools.islice(lines, record, None), self._dialect.skipped_lines + record + 1)}"

    def numbered_rows(self) -> list[tuple[int, list[str]]]:
        """Returns each row of a text table with its line number. Empty columns at the right are left out."""
        assert self._dialect is not None
        lines = list(self._record_lines(self._dialect))
        last = max(column for column in range(len(self.names)) if self.sample(column, 1))
        columns = [self.texts(column) for column in range(last + 1)]
        return [(lines[record], cells) for record, *cells in zip(self._records, *columns, strict=True)]

    def _record_lines(self, dialect: Dialect) -> Generator[int, None, None]:
        """Yields the line on which each record ends. DuckDB does not keep line numbers."""
        csv.field_size_limit(max(csv.field_size_limit(), 4 * MAX_LINE))
        with self._copy.open(encoding="utf-8", newline="\n") as file:
            lines = itertools.islice(file, dialect.skipped_lines, None)
            reader = csv.reader(
                lines, delimiter=dialect.separator, quoting=csv.QUOTE_MINIMAL if dialect.quote else csv.QUOTE_NONE
            )
            yield from (dialect.skipped_lines + reader.line_num for fields in reader if fields or dialect.width == 1)

    def row_after_gap(self) -> int | None:
        """Finds the first row that follows a row of empty cells, which may stand for missing values."""
        gaps = np.flatnonzero(np.diff(self._records) > 1)
        return int(gaps[0]) + 1 if len(gaps) else None

    def close(self) -> None:
        self._db.close()

    def _store(self, source: str, width: int, **parameters: Any) -> None:
        self._check_size(width, rows=0)
        cells = ", ".join(f"coalesce(trim(c{i}::VARCHAR), '') AS c{i}" for i in range(width))
        self._db.execute(f"CREATE TABLE cells AS SELECT {cells} FROM {source}", {"file": str(self._copy), **parameters})

    def _check_size(self, width: int, rows: int) -> None:
        if width > MAX_COLUMNS or width * rows > MAX_CELLS:
            raise UsageError(f"{self.path} is past the limits of {MAX_COLUMNS:,} columns and {MAX_CELLS:,} cells")

    def _load_parquet(self) -> list[str]:
        shutil.copyfile(self.path, self._copy)
        file = [str(self._copy)]
        names = [name for name, *_ in self._db.execute("DESCRIBE FROM read_parquet(?)", file).fetchall()]
        self._check_size(len(names), self._db.execute("SELECT count(*) FROM read_parquet(?)", file).fetchall()[0][0])
        self._store(f"read_parquet($file) AS t({', '.join(f'c{i}' for i in range(len(names)))})", len(names))
        return [name.strip() for name in names]

    def _load_text(self, wanted: Sequence[str]) -> list[str]:
        lines, leading_blanks = self._copy_text()
        self._dialect = dialect = find_dialect(self._db, self._copy, self._options, leading_blanks)
        self._check_size(dialect.width, lines)
        self._store(
            "read_csv($file, auto_detect=false, header=false, comment='', delim=$separator, quote=$quote, "
            f"escape=$escape, skip=$skip, columns=$columns, max_line_size={4 * MAX_LINE})",
            dialect.width,
            separator=dialect.separator,
            quote=dialect.quote,
            escape=dialect.escape,
            skip=dialect.skipped_lines,
            columns={f"c{column}": "VARCHAR" for column in range(dialect.width)},
        )
        top = self._db.execute(f"FROM cells LIMIT {_HEADER_SEARCH_ROWS}").fetchall()
        header = self._header_record(top, wanted, dialect)
        if header is not None:
            self._first_record = header + 1
            return [name or str(column + 1) for column, name in enumerate(top[header])]
        if dialect.skipped_lines > leading_blanks and self._options.skip_rows is None:
            raise UsageError(
                f"{self.path}: line {dialect.skipped_lines + 1} has other fields than the lines above it, and is no "
                f"header; if those are a title, give --task.skip_rows={dialect.skipped_lines} ({_LAYOUT_FLAGS})"
            )
        return [str(column + 1) for column in range(dialect.width)]

    def _copy_text(self) -> tuple[int, int]:
        """Writes the file as UTF-8, line for line. Returns the number of lines, and of blank ones at the top."""
        count = 0
        first_filled = None
        with (
            open_text(self.path, self._options.encoding) as file,
            self._copy.open("w", encoding="utf-8", newline="\n") as copy,
        ):
            for count, line in enumerate(iter(lambda: file.readline(MAX_LINE + 1), ""), 1):
                if len(line) > MAX_LINE:
                    raise UsageError(f"{self.path}, line {count} is past the limit of {MAX_LINE:,} characters")
                if "\0" in line:
                    raise UsageError(f"{self.path}, line {count} holds a NUL; remove it, or give --task.encoding")
                if self._options.separator == "space":
                    line = "\t".join(line.split()) + "\n"
                if line.isspace():
                    line = "\n"
                elif first_filled is None:
                    first_filled = count
                copy.write(line)
        if first_filled is None:
            raise UsageError(f"{self.path} is empty")
        return count, first_filled - 1

    def _header_record(self, top: list[tuple[str, ...]], wanted: Sequence[str], dialect: Dialect) -> int | None:
        if self._options.header is False or not top:
            return None
        # A spreadsheet pads a title with separators, which makes it a row to DuckDB.
        first = next((record for record, row in enumerate(top) if any(row[1:])), 0)
        if names := {folded(name) for name in wanted if not name.isdigit()}:
            for record in (*range(first, len(top)), *range(first)):
                if names <= set(map(folded, top[record])):
                    return record
        if self._options.header:
            return first
        # DuckDB takes any first row of words for a header, but a name is no number, file or recurring label.
        named = [(column, cell) for column, cell in enumerate(top[first]) if cell]
        is_data = any(
            re.fullmatch(r"[-+]?[\d.,]+|.+\.wav", cell, re.IGNORECASE)
            or any(row[column] == cell for row in top[first + 1 :] if row != top[first])
            for column, cell in named
        )
        # Among words alone, its refusal means only that a column has no name, as after a trailing separator.
        return None if is_data or (dialect.typed and not (dialect.header or first)) else first


def _connect(scratch: Path) -> duckdb.DuckDBPyConnection:
    offline: dict[str, Any] = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}
    db = duckdb.connect(config={**offline, "threads": 1, "temp_directory": str(scratch / "spill")})
    db.execute("SET allowed_directories = ?", [[str(scratch)]])
    db.execute("SET enable_external_access = false; SET enable_progress_bar = false; SET lock_configuration = true")
    return db


@contextlib.contextmanager
def open_table(path: Path, options: TableOptions, wanted: Sequence[str] = ()) -> Iterator[TableFile]:
    """Opens a CSV, TSV or Parquet file. `wanted` are names that the header should hold, which help to find it."""
    if path.suffix.lower() in _OTHER_FORMATS:
        raise UsageError(f"{path}: a table is read from CSV, TSV or Parquet; save it as one of those")
    with tempfile.TemporaryDirectory() as scratch:
        try:
            table = TableFile(path, options, wanted, Path(scratch))
        except duckdb.Error as error:
            raise UsageError(_explanation(path, str(error).replace(str(Path(scratch, "table")), path.name))) from None
        with contextlib.closing(table):
            yield table


def read_rows(path: str | Path) -> list[tuple[int, list[str]]]:
    """Reads a UTF-8 table for a task of your own. Its separator is detected: a comma, semicolon, tab, bar or spaces.

    Args:
        path: The text file.

    Returns:
        The line number and the trimmed cells of each row, the header included. Empty rows are left out, and so is the
        empty column that a separator at the end of every line makes.

    Raises:
        UsageError: If the file is not such a table, or its rows differ in width.

    Example:
        >>> with open("tracks.csv", "w") as file:
        ...     print("frame;x", "", "1;0.5", sep="\\n", file=file)
        >>> lr.read_rows("tracks.csv")
        [(1, ['frame', 'x']), (3, ['1', '0.5'])]
    """
    file = existing_file(path, _MAX_BYTES_AS_ROWS, "the table")
    if file.suffix.lower() in (*_PARQUET_SUFFIXES, *_OTHER_FORMATS):
        raise UsageError(f"{path} should be a table in plain text; save it as CSV")

    def read(separator: str | None) -> list[tuple[int, list[str]]]:
        with open_table(file, TableOptions(separator=separator, header=False, skip_rows=0)) as table:
            return table.numbered_rows()

    try:
        rows = read(None)
        # DuckDB does not try spaces as the separator.
        return rows if len(rows[0][1]) > 1 else read("space")
    except UsageError as error:
        # The remedies name the read options of the built-in tasks, which the caller's task does not have.
        raise UsageError(re.sub(r"; [^;]*--task\.[^;]*$", "", str(error))) from None


def _explanation(path: Path, error: str) -> str:
    line = re.search(r"CSV Error on Line: (\d+)", error)
    widths = re.search(r"Expected Number of Columns: (\d+) Found: (\d+)", error)
    if line and widths:
        amount = "more" if int(widths[2]) > int(widths[1]) else "fewer"
        return f"{path}, line {line[1]} has {amount} fields than the table's {widths[1]}; correct it ({_LAYOUT_FLAGS})"
    if line:
        return f"{path}, line {line[1]} has an unclosed or stray quote; if quotes are text, give --task.quoted=false"
    return f"{path} is not a readable table: {error.splitlines()[0].partition(': ')[2]:.200}"
