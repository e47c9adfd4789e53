"""A table as plain text, before it takes any format."""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple


class Text(NamedTuple):
    text: str = ""
    bold: bool = False


class Heading(NamedTuple):
    name: str
    group: str = ""
    """A title above this heading and its neighbours of the same group."""


class Section(NamedTuple):
    """Rows between two rules. Each row opens with its label."""

    rows: list[list[Text]]
    title: str = ""


@dataclass(frozen=True)
class ReportTable:
    """One table of a report, with its caption."""

    name: str
    """The name of its files, without a suffix."""
    title: str
    caption: str
    headings: list[Heading]
    sections: list[Section]
    data: list[dict[str, Any]] = field(default_factory=list)
    """The rows of the CSV file, which has the same facts unrounded, one to a field."""

    @property
    def groups(self) -> list[tuple[str, range]]:
        """Each group's title and columns. The list is empty if no heading has a group."""
        groups = []
        for title, members in itertools.groupby(range(len(self.headings)), lambda place: self.headings[place].group):
            places = list(members)
            groups.append((title, range(places[0], places[-1] + 1)))
        return groups if any(title for title, _ in groups) else []

    @property
    def widths(self) -> list[int]:
        """Characters in each column, with room for its group's title."""
        rows = [row for section in self.sections for row in section.rows]
        widths = [
            max([len(heading.name), *(len(row[place].text) for row in rows)])
            for place, heading in enumerate(self.headings)
        ]
        for title, places in self.groups:
            widths[places[0]] += max(0, len(title) - sum(widths[place] + 2 for place in places) + 2)
        return widths

    @property
    def width(self) -> int:
        return sum(self.widths) + 2 * (len(self.headings) - 1)

    def panels(self, width: int) -> Iterator["ReportTable"]:
        """Cuts the table into parts to stack, each with the rows' labels and at most `width` characters wide.

        A group of columns is cut only if it alone is too wide.
        """
        widths = [size + 2 for size in self.widths]
        room = width + 2 - widths[0]
        shown: list[int] = []
        for _, group in self.groups or [("", range(len(widths)))]:
            places = [place for place in group if place]
            whole = sum(widths[place] for place in places) <= room
            for block in [places] if whole else [[place] for place in places]:
                if shown and sum(widths[place] for place in shown + block) > room:
                    yield self._only([0, *shown])
                    shown = []
                shown += block
        yield self._only([0, *shown])

    def pages(self, height: int) -> Iterator["ReportTable"]:
        """Cuts the table into parts of at most `height` rows."""
        page: list[Section] = []
        for section in self.sections:
            for start in range(0, len(section.rows), height):
                part = section._replace(rows=section.rows[start : start + height])
                if page and sum(len(shown.rows) + 1 for shown in page) + len(part.rows) > height:
                    yield replace(self, sections=page)
                    page = []
                page.append(part)
        yield replace(self, sections=page)

    def with_texts(self, change: Callable[[Text], Text]) -> "ReportTable":
        return self._with_rows(lambda row: [change(cell) for cell in row])

    def _with_rows(self, change: Callable[[list[Text]], list[Text]]) -> "ReportTable":
        return replace(self, sections=[part._replace(rows=list(map(change, part.rows))) for part in self.sections])

    def _only(self, places: list[int]) -> "ReportTable":
        narrowed = self._with_rows(lambda row: [row[place] for place in places])
        return replace(narrowed, headings=[self.headings[place] for place in places])
