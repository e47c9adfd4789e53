"""Whether the runs had the same data, code and devices."""

import collections
from collections.abc import Iterable
from typing import Any

from lstm_research.records.run import RunRecord
from lstm_research.reports.analysis.results import Column
from lstm_research.reports.render.numbers import counted, listed


def mixed_data(column: Column) -> str:
    searched = {name for entry in column.filled if entry.study.search for name in entry.study.search.space}
    if options := sorted(name for name in searched if name.startswith("task.")):
        return f"{listed(options)} is searched, so models may be scored on different tests"
    count = len({run.data_checksum for run in column.records})
    return f"the runs read {count} versions of the data" if count > 1 else ""


def _variety(values: Iterable[Any]) -> str:
    """Each value with its count, if there is more than one."""
    counts = collections.Counter(map(str, values))
    parts = [f"{value} ({counted(counts[value], 'run')})" for value in sorted(counts)]
    return listed(parts) if len(parts) > 1 else ""


def mixed_code(runs: list[RunRecord]) -> str:
    found = collections.defaultdict(list)
    for run in runs:
        for package, version in run.versions.items():
            found[package].append(version)
        for part, revision in run.revisions.items():
            found[f"{run.config.get(part, {}).get('name', part)} revision"].append(revision)
    return "; ".join(f"{name} {variety}" for name in sorted(found) if (variety := _variety(found[name])))


def mixed_devices(runs: list[RunRecord]) -> str:
    variety = _variety(f"{run.device}, {run.threads} threads" if run.threads > 1 else run.device for run in runs)
    return f"{variety}; times are not comparable" if variety else ""
