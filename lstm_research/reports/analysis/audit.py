"""Reasons to doubt that a comparison is fair."""

import collections
from collections.abc import Callable
from typing import NamedTuple

from lstm_research.records.run import RunRecord
from lstm_research.reports.analysis.checks import design, outcomes, provenance, search
from lstm_research.reports.analysis.results import Column, Results
from lstm_research.reports.render import numbers
from lstm_research.reports.render.numbers import listed

CLEAN = "no flaw found."
_MOST_FINDINGS_OF_A_FLAW = 6
_COLUMN_CHECKS: dict[str, Callable[[Column], str]] = {
    "Missing runs": design.missing_runs,
    "Left out": design.left_out,
    "Too few seeds": design.too_few_seeds,
    "Unequal sizes": design.unequal_sizes,
    "Unequal budgets": design.unequal_budgets,
    "Optimum at the edge": search.optimum_at_edge,
    "Still improving": outcomes.still_improving,
    "Never improved": outcomes.never_improved,
    "Solved, then collapsed": outcomes.collapsed,
    "Solved, but failed the test": outcomes.failed_the_test,
    "At chance": outcomes.at_chance,
    "Simple predictor wins": outcomes.simple_predictor_wins,
    "Diverged runs": outcomes.diverged_runs,
    "Skipped updates": outcomes.skipped_updates,
    "Scores not finite": outcomes.not_finite,
    "Repeated runs": design.repeated_runs,
    "Mixed data": provenance.mixed_data,
}
_STUDY_CHECKS: dict[str, Callable[[list[RunRecord]], str]] = {
    "Mixed code versions": provenance.mixed_code,
    "Mixed devices": provenance.mixed_devices,
}


class Finding(NamedTuple):
    """One reason for doubt: the name of a kind of flaw, and where it was found."""

    flaw: str
    detail: str

    def __str__(self) -> str:
        return f"{self.flaw}: {self.detail}."


def audit(results: Results) -> list[Finding]:
    """Runs every check. Columns in which a check finds the same thing share one finding."""
    findings = []
    for flaw, check in _COLUMN_CHECKS.items():
        places = collections.defaultdict(list)
        for column in results.columns:
            if detail := check(column):
                places[detail].append(column.title)
        details = [
            detail if len(titles) == len(results.columns) else f"at {listed(titles)}: {detail}"
            for detail, titles in places.items()
        ]
        findings += [Finding(flaw, detail) for detail in details[:_MOST_FINDINGS_OF_A_FLAW]]
        if len(details) > _MOST_FINDINGS_OF_A_FLAW:
            others = sum(map(len, list(places.values())[_MOST_FINDINGS_OF_A_FLAW:]))
            findings.append(Finding(flaw, f"likewise in {numbers.counted(others, 'more column')}"))
    runs = results.records
    return findings + [Finding(flaw, detail) for flaw, check in _STUDY_CHECKS.items() if (detail := check(runs))]
