"""Reports from Python."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from lstm_research.config.files import local_path
from lstm_research.errors import UsageError
from lstm_research.records.files import write_atomically
from lstm_research.records.study import PACKED_FILE, StudyRecords, read_study
from lstm_research.reports.analysis import importance
from lstm_research.reports.analysis.audit import Finding, audit
from lstm_research.reports.analysis.comparison import judge
from lstm_research.reports.analysis.results import arrange
from lstm_research.reports.render import formats
from lstm_research.reports.render.methods import methods
from lstm_research.reports.render.output import write_report
from lstm_research.reports.tables.detail_tables import detail_tables
from lstm_research.reports.tables.frame import runs_frame
from lstm_research.reports.tables.main_table import main_table
from lstm_research.reports.tables.table import ReportTable

RUNS_FILE = "runs.csv"
REPORT_FOLDER = "report"
Location = str | os.PathLike[str]


@dataclass(frozen=True, repr=False)
class Report:
    """A report that has been written. Printing it shows the main table with its caption and audit."""

    folder: Path
    """Where the files are. Its `index.html` shows all of them."""
    tables: dict[str, ReportTable]
    """The tables, by the name of their files. The main one is `table`."""
    audit: list[Finding]
    """The reasons to doubt the comparison, each with a `flaw` and a `detail`."""
    methods: str
    """The methods paragraph, as plain text."""

    def frame(self, name: str = "table") -> pd.DataFrame:
        """Gives the numbers of one table, unrounded.

        Args:
            name: `table` or `details`, or `differences` or `importance` if the study has them.

        Returns:
            The rows and columns of that table's CSV file.
        """
        return pd.DataFrame(self.tables[name].data)

    def text(self, width: int = formats.TERMINAL_WIDTH) -> str:
        """Gives the main table, its caption and the audit as plain text.

        Args:
            width: The characters in a line. A wider table is cut into stacked parts.

        Returns:
            The text, with asterisks around what is bold.
        """
        return formats.terminal(self.tables["table"], self.audit, width)

    def __repr__(self) -> str:
        return self.text()


def runs(workdir: Location | Sequence[Location]) -> pd.DataFrame:
    """Lists the finished runs of a study. It writes nothing.

    Args:
        workdir: A study's folder or packed file, or a list of them.

    Returns:
        A row for each run, as in `runs.csv`: its model, phase, seed, scores, varied options, sizes, times and id.
    """
    return runs_frame(_read(_paths(workdir)))


def report(workdir: Location | Sequence[Location], out: Location | None = None, figures: bool = True) -> Report:
    """Writes a study's tables, figures, audit and methods paragraph, and a page that shows them all.

    It reads only records, so it needs no data or weights, and works while the study is still running.

    Args:
        workdir: A study's folder or packed file, or a list of them to join in one table.
        out: The folder to write to. Unset: `report/` in a single study's folder, with `runs.csv` beside it, and
            otherwise a folder named `…-report` beside the first study.
        figures: Whether to draw the figures, which take most of the time.

    Returns:
        The report's folder, tables, audit and methods paragraph.
    """
    paths = _paths(workdir)
    studies = _read(paths)
    results = arrange(studies)
    if not results.finished:
        raise UsageError(f"no run of {' or '.join(map(str, paths))} has finished yet, so there is nothing to report")
    verdicts = {column: judge(column) for column in results.columns}
    findings = audit(results)
    importances = importance.of_searches(results)
    tables = [main_table(results, verdicts), *detail_tables(results, verdicts, importances)]
    paragraphs = methods(studies, results, verdicts)
    drawn = []
    if figures:
        from lstm_research.reports.figures.gallery import draw_all  # Matplotlib takes a second to import

        drawn = draw_all(results, verdicts, importances)

    files: dict[str, str | bytes] = {}
    for table in tables:
        files |= formats.table_files(table, findings)
    for figure in drawn:
        files |= figure.files
    templates = ["methods.tex", "methods.md", "index.html"]
    if drawn:
        templates.append("figures.tex")
    for name in templates:
        files[name] = formats.render(name, tables=tables, findings=findings, paragraphs=paragraphs, figures=drawn)

    own = paths[0] / REPORT_FOLDER if len(paths) == 1 and paths[0].is_dir() else None
    folder = local_path(out) if out is not None else own or _beside(paths)
    runs_csv = formats.csv(runs_frame(studies))
    if own and folder.resolve() == own.resolve():
        write_report(folder, files)
        write_atomically(paths[0] / RUNS_FILE, runs_csv)
    else:
        write_report(folder, files | {RUNS_FILE: runs_csv})
    return Report(folder, {table.name: table for table in tables}, findings, "\n\n".join(paragraphs))


def _paths(workdir: Location | Sequence[Location]) -> list[Path]:
    paths = [local_path(path) for path in ([workdir] if isinstance(workdir, str | os.PathLike) else workdir)]
    if not paths:
        raise UsageError("name at least one study")
    for path in paths:
        if not path.exists():
            raise UsageError(f"{path} does not exist")
    return list({path.resolve(): path for path in paths}.values())


def _name(path: Path) -> str:
    path = path.resolve()
    return path.parent.name if path.name == PACKED_FILE else path.name.removesuffix(".jsonl.gz")


def _read(paths: list[Path]) -> dict[str, StudyRecords]:
    """The studies by name. Those whose names are the same are numbered."""
    names = [_name(path) for path in paths]
    return {
        name if names.count(name) == 1 else f"{name} {place}": read_study(path)
        for place, (name, path) in enumerate(zip(names, paths, strict=True), 1)
    }


def _beside(paths: list[Path]) -> Path:
    """The default folder for the report of a packed file or of joined studies."""
    return paths[0].resolve().parent / f"{'+'.join(map(_name, paths))[:100]}-{REPORT_FOLDER}"
