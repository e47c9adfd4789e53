"""Tables and text in LaTeX, Markdown, HTML, CSV and the terminal."""

import functools
import io
import math
import textwrap
from collections.abc import Sequence
from typing import Any

import jinja2
import pandas as pd
import rich.box
import rich.console
import rich.table
import rich.text

from lstm_research.reports.analysis.audit import CLEAN, Finding
from lstm_research.reports.render import escaping
from lstm_research.reports.render.csv_files import csv_text
from lstm_research.reports.tables.table import ReportTable, Text

# In characters and rows of \small type: one column of a two-column paper, the text of a one-column paper, and a page.
_LATEX_COLUMN = 46
_LATEX_PAGE_WIDTH = 88
_LATEX_PAGE_ROWS = 36
TERMINAL_WIDTH = 120


@functools.cache
def _environment(suffix: str) -> jinja2.Environment:
    """Every value that a template prints is escaped for the template's format."""
    options: Any = {
        "tex": {
            "finalize": escaping.latex,
            "variable_start_string": "<<",
            "variable_end_string": ">>",
            "block_start_string": "<%",
            "block_end_string": "%>",
            "comment_start_string": "<#",
            "comment_end_string": "#>",
        },
        "md": {"finalize": escaping.markdown},
        "html": {
            "autoescape": True,
            "finalize": lambda value: escaping.one_line(value) if type(value) is str else value,
        },
    }[suffix]
    return jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
        **options,
    )


def render(template: str, **values: Any) -> str:
    return _environment(template.rpartition(".")[2]).get_template(template).render(clean=CLEAN, **values)


def table_files(table: ReportTable, findings: Sequence[Finding]) -> dict[str, str]:
    """A table as LaTeX, Markdown and CSV, by file name. In LaTeX it is cut into parts that fit a page."""
    panels = list(table.panels(_LATEX_PAGE_WIDTH))
    parts = [page for panel in panels for page in panel.pages(_LATEX_PAGE_ROWS)]
    rows = max(sum(len(section.rows) + 1 for section in part.sections) + 3 for part in parts)
    per_float = max(1, _LATEX_PAGE_ROWS // rows)
    floats = [parts[start : start + per_float] for start in range(0, len(parts), per_float)]
    wide = any(panel.width > _LATEX_COLUMN for panel in panels)
    return {
        f"{table.name}.tex": render("table.tex", table=table, floats=floats, wide=wide, findings=findings),
        f"{table.name}.md": render("table.md", table=table, findings=findings),
        f"{table.name}.csv": csv(pd.DataFrame(table.data, dtype=object), digits=10),
    }


def csv(frame: pd.DataFrame, digits: int = 17) -> str:
    """Give computed numbers fewer `digits` than a float has, since the last ones differ between processors."""

    def format_float(value: float) -> str:
        return "" if math.isnan(value) else repr(float(f"{value:.{digits}g}")).removesuffix(".0")

    return csv_text(frame, format_float)


def terminal(table: ReportTable, findings: Sequence[Finding], width: int = TERMINAL_WIDTH) -> str:
    """A table and the audit as plain text, with asterisks for bold, so that it reads the same in a log file."""
    output = io.StringIO()
    # Wider than asked for, so that rich never cuts a number short; the panels keep to the width.
    console = rich.console.Console(file=output, width=10_000, color_system=None, force_jupyter=False)
    starred = table.with_texts(lambda cell: Text(escaping.one_line(f"**{cell.text}**" if cell.bold else cell.text)))
    for panel in starred.panels(width - 2):
        console.print(_rich_table(panel))
    audit = [f"- {finding}" for finding in findings]
    paragraphs = [table.caption, "", "Audit:" if findings else f"Audit: {CLEAN}", *audit]
    lines = [line.rstrip() for line in output.getvalue().splitlines()]
    for text in paragraphs:
        indent = "  " if text in audit else ""
        lines.append(textwrap.fill(escaping.one_line(text), width, subsequent_indent=indent))
    return "\n".join(lines).strip("\n")


def _rich_table(table: ReportTable) -> rich.table.Table:
    shown = rich.table.Table(box=rich.box.HORIZONTALS, padding=(0, 1, 0, 0), pad_edge=False)
    titles = {places[0]: title for title, places in table.groups}
    for place, heading in enumerate(table.headings):
        lines = [titles.get(place, ""), heading.name] if titles else [heading.name]
        shown.add_column(rich.text.Text("\n".join(map(escaping.one_line, lines))), justify="right" if place else "left")
    for section in table.sections:
        for row in section.rows:
            shown.add_row(*(rich.text.Text(cell.text) for cell in row))
        shown.add_section()
    return shown
