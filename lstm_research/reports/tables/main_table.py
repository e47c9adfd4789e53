"""The table for a results section: models by tasks or grid values, with a caption that says how it was made."""

import collections
from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

from lstm_research.reports.analysis.comparison import Verdict, Verdicts, bound_in_words, tests_in_words
from lstm_research.reports.analysis.results import Column, Results, TableEntry, criterion, described, diverged
from lstm_research.reports.render import numbers
from lstm_research.reports.tables import entries
from lstm_research.reports.tables.table import Heading, ReportTable, Section, Text


class _PrintedColumn(NamedTuple):
    """One column as it is printed. A column of the results takes several, such as Solved, Steps and the score."""

    heading: Heading
    models: Mapping[str, Text]
    """The text in each model's row, by its label."""
    simple: Mapping[str, Text] = {}
    """The text in each simple predictor's row, by its name."""


def main_table(results: Results, verdicts: Verdicts) -> ReportTable:
    sizes = {
        label: {entries.params(column.entries[label]) for column in results.columns if _ran(column, label)}
        for label in results.models
    }
    one_size = all(len(found) <= 1 for found in sizes.values())
    printed_columns = []
    if one_size:
        printed_columns.append(
            _PrintedColumn(Heading("Params"), {label: Text(min(found)) for label, found in sizes.items() if found})
        )
    for column in results.columns:
        printed_columns += _printed_columns(results, column, verdicts[column], with_params=not one_size)

    simple = dict.fromkeys(name for printed in printed_columns for name in printed.simple)
    rows = [
        [Text(label), *(printed.models.get(label, Text(numbers.MISSING)) for printed in printed_columns)]
        for label in results.models
    ]
    simple_rows = [
        [
            Text(numbers.capitalised(name.replace("_", " "))),
            *(printed.simple.get(name, Text()) for printed in printed_columns),
        ]
        for name in simple
    ]
    data = [entries.facts(column, verdicts[column], entry) for column, entry in results.entries]
    data += [
        entries.place(column, name) | {"kind": "simple", "metric": column.metric.name, "mean": sum(found) / len(found)}
        for column in results.columns
        for name, found in column.simple_scores.items()
    ]
    return ReportTable(
        name="table",
        title=results.title or "Results",
        caption=" ".join(_caption(results, verdicts)),
        headings=[Heading("Model"), *(printed.heading for printed in printed_columns)],
        sections=[Section(part) for part in (rows, simple_rows) if part],
        data=data,
    )


def _ran(column: Column, label: str) -> bool:
    return label in column.entries and bool(column.entries[label].runs)


def _usual_n(results: Results) -> int:
    """The commonest number of runs in an entry, which the caption states. Entries that differ give their own."""
    counts = collections.Counter(len(entry.runs) for _, entry in results.entries if entry.runs)
    return max(counts, key=lambda n: (counts[n], n), default=0)


def _printed_columns(results: Results, column: Column, verdict: Verdict, with_params: bool) -> Iterator[_PrintedColumn]:
    group = results.label_of(column)
    usual_n = _usual_n(results)
    cited = entries.sources(results)
    published = {label: entries.published(entry.published, cited) for label, entry in column.entries.items()}

    def column_of(name: str, text: Callable[[TableEntry], str], ranks: bool = False) -> _PrintedColumn:
        texts = {entry.model: Text(text(entry), ranks and entry.model in verdict.bold) for entry in column.filled}
        return _PrintedColumn(Heading(name, group), texts)

    def score(entry: TableEntry) -> str:
        text = entries.score(column, verdict, entry, with_range=not group)
        if len(entry.runs) != usual_n:
            text += f" (n = {len(entry.runs)})"
        return text if column.solve_or_fail else text + _dagger(entry)

    if with_params:
        yield column_of("Params", entries.params)
    if column.solve_or_fail:
        yield column_of("Solved", lambda entry: entries.solved(entry) + _dagger(entry), ranks=True)
        yield column_of("Steps", entries.solving_time)
        if any(published.values()):
            yield column_of("Sequences", lambda entry: entries.solving_time(entry, in_sequences=True))
    places = entries.score_places(column, verdict)
    simple = {
        name: Text(" to ".join(dict.fromkeys(numbers.number(value, places) for value in (found[0], found[-1]))))
        for name, found in column.simple_scores.items()
    }
    heading = numbers.capitalised(column.metric_label) if group else entries.score_heading(column)
    yield column_of(heading, score, ranks=True)._replace(simple=simple)
    if any(published.values()):
        yield _PrintedColumn(
            Heading("Published", group), {label: Text(text) for label, text in published.items() if text}
        )


def _dagger(entry: TableEntry) -> str:
    return f" ({count}†)" if (count := diverged(entry.runs)) else ""


def _caption(results: Results, verdicts: Verdicts) -> Iterator[str]:
    columns = [column for column in results.columns if column.filled]
    if results.partial:
        yield results.partial
    if results.title:
        yield results.title if results.title[-1] in ".?!" else f"{results.title}."
    if not columns:
        return
    yield from _what_is_shown(results, columns)
    yield from _selection(columns)
    yield from _bold(results, verdicts)
    if any(diverged(entry.runs) for _, entry in results.entries):
        yield "(k†): k runs diverged; each is scored at its best earlier checkpoint."
    if any(entry.left_out for _, entry in results.entries):
        yield f"{numbers.MISSING}: not run."
    if any("trivial" in column.simple_scores for column in columns):
        yield "Trivial: the best predictor without memory."
    if cited := entries.sources(results):
        yield (
            "Published: " + "; ".join(f"[{place}] {source}" for place, source in enumerate(cited, 1)).rstrip(".") + "."
        )


def _what_is_shown(results: Results, columns: list[Column]) -> Iterator[str]:
    n = _usual_n(results)
    units = " or ".join(dict.fromkeys("trial" if column.best_tenth else "seed" for column in columns))
    uneven = any(len(entry.runs) != n for column in columns for entry in column.filled)
    tasks = numbers.listed(results.task_names)
    only = f", {columns[0].title}" if len(results.columns) == 1 and columns[0].title != tasks else ""
    runs = numbers.counted(n, units)
    if uneven:
        runs += " unless marked"
    yield f"{'Tasks' if len(results.task_names) > 1 else 'Task'}: {tasks}{only}; n = {runs}."
    if scored := [column for column in columns if not column.solve_or_fail]:
        several = any(len(entry.runs) > 1 for column in scored for entry in column.filled)
        yield f"{_score_names(scored)}: " + ("mean ± 95% t interval." if several else "one run, so no interval.")
    if solvable := [column for column in columns if column.solve_or_fail]:
        criteria = "; ".join(dict.fromkeys(criterion(column.metric) for column in solvable))
        runs = "trials of the whole search" if all(column.best_tenth for column in solvable) else "runs"
        several = any(len(entry.attempts) > 1 for column in solvable for entry in column.filled)
        interval = ", with the exact 95% interval in percent" if several else ""
        yield f"Solved: {runs} that met the criterion ({criteria}){interval}."
        yield from _held_out_lengths(solvable)
        yield "Steps: Kaplan–Meier median updates to solve, with unsolved runs censored at their budget."
        if any(entry.published for column in solvable for entry in column.entries.values()):
            yield "Sequences: the same in training sequences."
        spread = " (range)" if len(results.columns) == 1 and several else ""
        where = " where solving is counted" if scored else ""
        yield f"{_score_names(solvable)}{where}: mean{spread}."
        if stopping := entries.stopping(solvable):
            yield stopping


def _held_out_lengths(columns: list[Column]) -> Iterator[str]:
    """States the lengths of the validation and test sequences, where they differ.

    A run can solve short validation sequences and fail long test ones, which would look like a contradiction.
    """
    tasks = [run.config["task"] for column in columns for entry in column.filled for run in entry.runs]
    lengths = [
        f"{numbers.span(task['valid_lengths'])} in validation and {numbers.span(task['test_lengths'])} in the test"
        for task in tasks
        if task.get("valid_lengths") and task.get("test_lengths") and task["valid_lengths"] != task["test_lengths"]
    ]
    if lengths:
        where = "" if len(lengths) == len(tasks) else ", where they differ,"
        yield f"Lengths{where} are {', or '.join(dict.fromkeys(lengths))}."


def _score_names(columns: list[Column]) -> str:
    return "Test " + numbers.listed(
        f"{column.metric_label} ({'higher' if column.metric.higher_is_better else 'lower'} is better)"
        for column in columns
    )


def _selection(columns: list[Column]) -> Iterator[str]:
    filled = [entry for column in columns for entry in column.filled]
    if tuned := [entry.study.search.trials for entry in filled if entry.study.search and not entry.best_tenth]:
        where = " where tuned" if len(tuned) < len(filled) else ""
        yield f"Settings{where}: the best of {numbers.span(tuned)} trials on validation, rerun on fresh seeds."
    if tenths := [len(entry.trials) for entry in filled if entry.best_tenth]:
        yield (
            f"Trials: the best tenth of {numbers.span(tenths)} on validation; "
            "standard errors come from resampling the whole search."
        )
    if carried := [entry.study.search.at for entry in filled if entry.study.search and entry.study.search.at]:
        yield f"Tuning was at {numbers.listed(map(described, carried))} only."
    yield "Checkpoints are chosen on validation" + ("." if tuned or tenths else "; there was no search.")


def _bold(results: Results, verdicts: Verdicts) -> Iterator[str]:
    if not (tests := tests_in_words(verdicts)):
        return
    several = len(results.columns) > 1
    family = "all tests of all pairs" if bound_in_words(verdicts) else "all pairs"
    rule = f"{tests} at 5%, with Holm's correction over {family}{' in a column' if several else ''}"
    plain = [verdict for verdict in verdicts.values() if not verdict.bold]
    if not any(verdict.beaten for verdict in verdicts.values()):
        yield f"Nothing is bold, because the data separate no models ({rule})."
    else:
        yield f"Bold: from the best row down, stopping at the first that is significantly beaten ({rule})."
        yield from _ranking(results)
        if any(len(entry.attempts) == 1 for _, entry in results.entries):
            yield "Bold also stops at a row with one run, which cannot be tested."
        if any(verdict.beaten for verdict in plain):
            yield "Nothing is bold where the data separate no models, or where the best row is beaten or untested."
        elif plain:
            yield "In a column without bold, the data separate no models."
    if bound := bound_in_words(verdicts):
        yield bound


def _ranking(results: Results) -> Iterator[str]:
    solvable = [column.solve_or_fail for column in results.columns if column.filled]
    if all(solvable):
        yield "Rows rank by the share solved and then by score."
    elif any(solvable):
        yield "Where solving is counted, rows rank by the share solved and then by score."
