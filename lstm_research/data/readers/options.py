"""Read options: how a file is encoded and laid out, and where its inputs and labels are."""

import csv
from typing import Annotated, Any, ClassVar, Literal

import pydantic

from lstm_research.config.schema import Schema, option
from lstm_research.errors import UsageError


def _as_names(value: Any) -> Any:
    """Reads `a,b` and `[a, b]` as lists. It does not use YAML, in which a column named NO would be false."""
    if isinstance(value, str):
        inside = value[1:-1] if value.startswith("[") and value.endswith("]") else value
        value = next(csv.reader([inside.replace("\n", " ")], skipinitialspace=True), [])
    items = value if isinstance(value, list | tuple) else [value]
    return tuple(str(item).strip() if type(item) in (str, int, float) else item for item in items)


Names = Annotated[tuple[str, ...], pydantic.BeforeValidator(_as_names)]
Name = Annotated[str | None, pydantic.BeforeValidator(lambda value: str(value) if type(value) is int else value)]
"""A column without a header is named by its number."""

SEPARATORS = {"tab": "\t", "\\t": "\t", "space": "\t"}


class TextOptions(Schema):
    """How to read a text file."""

    section = "task"

    encoding: str = option("utf-8", "The encoding of a text file, such as cp1252 or utf-16.", role="host")

    def check(self) -> None:
        try:
            b"\0\0\0\0".decode(self.encoding, "ignore")
        except (LookupError, ValueError):
            raise UsageError(f"task.encoding={self.encoding} is not a text encoding") from None


class TableOptions(TextOptions):
    """How to find the rows and columns of a table."""

    separator: str | None = option(
        None, "What separates a table's fields: a character, `tab` or `space`. Unset: detected.", role="host"
    )
    quoted: bool | None = option(
        None, "Whether double quotes enclose fields, or are plain text. Unset: detected.", role="host"
    )
    skip_rows: int | None = option(
        None, "The number of lines above the table. Unset: detected.", role="host", ge=0, le=1_000_000
    )
    header: bool | None = option(
        None, "Whether a row names the columns; if not, they are 1, 2, ... Unset: detected.", role="host"
    )

    def check(self) -> None:
        super().check()
        single = self.separator is None or (len(self.separator) == 1 and self.separator not in '"\r\n\0')
        if not single and self.separator not in SEPARATORS:
            raise UsageError(f"task.separator={self.separator!r} should be one character, `tab` or `space`")


class SequenceOptions(TableOptions):
    """How to find labelled sequences in a table or an `.npz` file."""

    transcribes: ClassVar[bool] = False
    """Whether a label is itself a sequence, as a transcript is."""

    inputs: Name = option(
        None, "The array or column of inputs. Unset: found by a usual name, such as x or text.", role="host"
    )
    label: Name = option(
        None, "The array or column of labels. Unset: found by a usual name, such as y or label.", role="host"
    )
    split: Name = option(
        None, "An array or column that says train, valid or test. Unset: `split`, if present.", role="host"
    )
    group: Name = option(
        None, "An array or column, such as the speaker, whose equal entries stay in one split.", role="host"
    )
    unit: Literal["word", "character"] = option("word", "Whether a text is cut into words or characters.", role="host")


class SeriesOptions(TableOptions):
    """How to read the times and the numbers of a table."""

    time: Names = option(
        (),
        "The column of dates or step numbers; several, such as `date,hour`, are joined. `rows`: there is none, and "
        "the rows are the steps, oldest first. Unset: the one column of dates.",
        role="host",
    )
    close_gaps: bool = option(
        False, "Take each time that occurs as the next step, however far off, as for trading days.", role="host"
    )
    date_format: str | None = option(
        None, "The format of dates, such as %d/%m/%Y. Unset: detected, if unambiguous.", role="host"
    )
    decimal: Literal["point", "comma"] | None = option(
        None,
        "The decimal mark; the other mark and spaces may then group thousands. Unset: detected, if unambiguous.",
        role="host",
    )
    missing: Names = option(
        (), "Marks of a missing value, such as -999, besides an empty cell, NA, NaN and null.", role="host"
    )


READ_OPTIONS = (*SeriesOptions.model_fields, "inputs")
"""The options that may differ between the file that a run was trained on and one that it predicts on."""
