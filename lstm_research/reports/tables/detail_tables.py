"""Tables for an appendix: differences from the baseline, sizes and settings, and the importance of options."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from lstm_research.reports.analysis.comparison import (
    Comparison,
    Verdict,
    Verdicts,
    bound_in_words,
    deciding,
    tests_in_words,
)
from lstm_research.reports.analysis.importance import Importance, Importances
from lstm_research.reports.analysis.results import Column, Results, TableEntry, diverged, short_name
from lstm_research.reports.analysis.statistics import mean
from lstm_research.reports.render import numbers
from lstm_research.reports.tables import entries
from lstm_research.reports.tables.table import Heading, ReportTable, Section, Text

_PAIRS_SHOWN = 2


class _Row(NamedTuple):
    column: Column
    model: str
    texts: dict[str, str]
    """The text under each heading."""
    data: dict[str, Any]


def detail_tables(results: Results, verdicts: Verdicts, importances: Importances) -> list[ReportTable]:
    tables = [_differences(results, verdicts), _details(results, verdicts), _importance(results, importances)]
    return [table for table in tables if table.sections]


def _table(results: Results, name: str, title: str, caption: str, rows: list[_Row]) -> ReportTable:
    """Makes a table that has a section for each column of the main table."""
    headings = list(dict.fromkeys(heading for row in rows for heading in row.texts))
    sections: dict[Column, Section] = {}
    for row in rows:
        section = sections.setdefault(row.column, Section([], results.label_of(row.column)))
        section.rows.append([Text(row.model), *(Text(row.texts.get(name, numbers.MISSING)) for name in headings)])
    return ReportTable(
        name=name,
        title=title,
        caption=f"{results.partial} {caption}".strip(),
        headings=[Heading(heading) for heading in ["Model", *headings]],
        sections=list(sections.values()),
        data=[entries.place(row.column, row.model) | row.data for row in rows],
    )


def _differences(results: Results, verdicts: Verdicts) -> ReportTable:
    rows = [row for column in results.columns for row in _difference_rows(column, verdicts[column])]
    columns = list(dict.fromkeys(row.column for row in rows))
    baselines = numbers.listed(column.baseline for column in columns)
    measures = numbers.listed(row.texts["In"] for row in rows)
    for heading in ("Baseline", "In"):
        if len({row.texts[heading] for row in rows}) == 1:
            for row in rows:
                del row.texts[heading]
    caption = f"Each model minus the baseline ({baselines}) in {measures}, with an uncorrected 95% interval. "
    if any(column.solve_or_fail for column in columns):
        caption += (
            "Shares solved are in percentage points, with Newcombe's interval. Score: the difference in the mean test "
            "score, which decides the verdict where the share does not. It has no interval, since a t interval "
            "does not cover two humps. "
        )
    if stopping := entries.stopping(columns):
        caption += f"{stopping} "
    if tests := tests_in_words(verdicts):
        caption += f"p: {tests}, with Holm's correction over the comparisons with the baseline. "
    if bound := bound_in_words(verdicts):
        caption += f"{bound} "
    if any(column.best_tenth for column in columns):
        caption += (
            "Greff's p: Welch's test of the best tenths' test scores as if they were independent samples, with "
            "Bonferroni's correction. They are selected from shared trials, so the verdict does not use it. "
        )
    if any(row.data["verdict"] == "worse" and row.model in verdicts[row.column].bold for row in rows):
        caption += "The main table's bold corrects for all pairs, so it resolves less. "
    caption += "An unresolved difference may be anywhere in its interval, and need not be zero."
    return _table(results, "differences", "Differences from the baseline", caption, rows)


def _difference_rows(column: Column, verdict: Verdict) -> Iterator[_Row]:
    found = [against.contrasts[0].difference for against in verdict.against_baseline.values()]
    places = numbers.column_places((difference.high - difference.low) / 2 for difference in found)
    for label, against in verdict.against_baseline.items():
        leading = against.contrasts[0]
        value, low, high, p = leading.difference
        if column.solve_or_fail:
            points = [f"{100 * share:z.0f}".replace("-", "−") for share in (value, low, high) if not math.isnan(share)]
            shown = f"{points[0]} [{', '.join(points[1:])}]" if len(points) > 1 else points[0]
        else:
            shown = numbers.with_bounds(value, low, high, places)
        measure = "share solved" if column.solve_or_fail else f"test {column.metric_label}"
        texts = {"Baseline": column.baseline, "In": measure, "Difference": shown, "n": str(leading.n)}
        texts["p"] = numbers.p_value(leading.holm_p)
        data = {"baseline": column.baseline, "measure": measure, "difference": value, "low": low, "high": high}
        data |= {"test": leading.test, "n": leading.n, "p": p, "holm_p": leading.holm_p}
        data["verdict"] = outcome = _outcome(against.contrasts)
        if column.solve_or_fail:
            score = against.contrasts[1]
            texts["Score"] = numbers.number(score.difference.value)
            texts["Score's p"] = numbers.p_value(score.holm_p)
            data |= {"score_difference": score.difference.value, "score_test": score.test}
            data |= {"score_p": score.difference.p, "score_holm_p": score.holm_p}
            if deciding(against.contrasts) is score:
                outcome += " in score"
        if column.best_tenth:
            texts["Greff's p"] = numbers.p_value(against.greff_p)
            data["greff_p"] = against.greff_p
        yield _Row(column, label, texts | {"Verdict": outcome}, data)


def _outcome(comparison: Comparison) -> str:
    if contrast := deciding(comparison):
        return "better" if contrast.favours_first else "worse"
    return "untested" if all(math.isnan(contrast.holm_p) for contrast in comparison) else "unresolved"


def _details(results: Results, verdicts: Verdicts) -> ReportTable:
    rows = [_detail_row(column, verdicts[column], entry) for column, entry in results.entries if entry.runs]
    caption = (
        "Sizes and costs of the runs in the main table. Seconds: the median time in training, without compilation "
        "and evaluation. Diverged: of all runs, search trials included."
    )
    if any(row.column.solve_or_fail for row in rows):
        caption += " Sequences: Kaplan–Meier median training sequences to solve."
    if any(heading.startswith("Test ") for row in rows for heading in row.texts):
        caption += " Test scores are means, with the range in parentheses or the 95% t interval after ±, where given."
    if any(entry.study.search for _, entry in results.entries):
        caption += " Searched options are those of the best trial on validation."
    return _table(results, "details", "Sizes, costs and settings", caption, rows)


def _detail_row(column: Column, verdict: Verdict, entry: TableEntry) -> _Row:
    sizes = {
        "width": [run.config["model"]["hidden"] for run in entry.runs],
        "params": [run.params for run in entry.runs],
        **{name: [run.sizes[name] for run in entry.runs if name in run.sizes] for name in entry.runs[0].sizes},
    }
    seconds = float(np.median([run.timings["train"] for run in entry.runs]))
    failed, total = diverged(entry.records), len(entry.records)
    texts = {numbers.capitalised(name.replace("_", " ")): numbers.span(values) for name, values in sizes.items()}
    texts |= {"Seconds": numbers.number(seconds), "Diverged": f"{failed}/{total}"}
    if column.solve_or_fail:
        texts["Sequences"] = entries.solving_time(entry, in_sequences=True)
        texts[entries.score_heading(column)] = entries.score(column, verdict, entry)
    data = {name: float(np.mean(values)) for name, values in sizes.items()}
    for name in [name for name in entry.runs[0].test if name != column.metric.name]:
        other = mean(np.array([run.test.get(name) for run in entry.runs], float))
        half_width = math.nan if column.solve_or_fail or column.best_tenth else other.half_width
        texts[f"Test {name}"] = numbers.plus_minus(other.value, half_width)
        data[f"test.{name}"] = other.value
    texts |= {short_name(name): numbers.setting(value) for name, value in entry.chosen.items()}
    data |= {"seconds": seconds, "diverged": failed, "runs": total, **entry.chosen}
    return _Row(column, entry.model, texts, data)


def _importance(results: Results, importances: Importances) -> ReportTable:
    totals: dict[str, float] = {}
    for found in importances.values():
        for importance in found.values():
            for term in importance.parts.interactions:
                totals[importance.name(term)] = totals.get(importance.name(term), 0) + importance.parts.shares[term]
    pairs = sorted(totals, key=lambda name: -round(totals[name], 9))[:_PAIRS_SHOWN]
    rows = [
        _importance_row(column, label, importance, pairs)
        for column, found in importances.items()
        for label, importance in found.items()
    ]
    caption = (
        "Percent of the variance of the validation score, over the searched ranges, that is due to each option and to "
        "the largest interactions: functional ANOVA of a random forest fitted to the trials. R²: the forest's fit to "
        "held-out trials; where it is low, the shares mean little."
    )
    return _table(results, "importance", "Importance of the searched options", caption, rows)


def _importance_row(column: Column, label: str, importance: Importance, pairs: list[str]) -> _Row:
    parts = importance.parts
    shares = {importance.name(term): share for term, share in parts.shares.items()}
    singles = [importance.name(term) for term in parts.shares if len(term) == 1]
    shown = {name: shares[name] for name in singles + pairs if name in shares}
    shown["Rest"] = max(0.0, 1 - sum(shown.values()))
    texts = {name: f"{100 * share:.0f}" for name, share in shown.items()}
    texts["R²"] = f"{parts.fit:z.2f}".replace("-", "−")
    data = {"trials": importance.trials, "r2": parts.fit, **shares, "higher_order": parts.higher_order}
    return _Row(column, label, texts, data)
