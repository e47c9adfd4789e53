"""CSV files that are safe to open in a spreadsheet. Reports, inspections and predictions all write theirs here."""

from collections.abc import Callable

import pandas as pd

from lstm_research.reports.render.escaping import spreadsheet


def csv_text(table: pd.DataFrame, format_float: Callable[[float], str] | None = None) -> str:
    """The table without its index, with every heading and text escaped. By default pandas formats the floats."""

    def field(value: object) -> object:
        if format_float and isinstance(value, float):
            return format_float(value)
        return spreadsheet(value)

    safe = table.copy()
    for place, (_, column) in enumerate(table.items()):
        if format_float or column.dtype.kind == "O":
            # As objects, so that a column of whole numbers with a gap does not become one of floats.
            safe.isetitem(place, pd.Series(map(field, column.astype(object)), table.index, dtype=object))
    return safe.rename(columns=spreadsheet).to_csv(index=False, lineterminator="\n")
