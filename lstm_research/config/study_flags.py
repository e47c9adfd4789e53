"""Flags laid over a study. A flag reaches every run, or is refused."""

from collections.abc import Mapping, Sequence
from typing import Any

from lstm_research.config.files import overridden, rival, section
from lstm_research.config.study import Study
from lstm_research.errors import UsageError


def with_flags(config: Mapping[str, Any], changes: Mapping[str, Any], labels: Sequence[str] = ()) -> Study:
    """The study with `changes`, by dotted name, in every row. `labels` pick its rows, or name models as new rows."""
    whole = Study.parse(config) if config.get("models") else None
    config = dict(config)
    rows = dict(whole.models) if whole else {}
    if labels:
        rows = {label: rows.get(label, {"name": label}) for label in labels}
        config["baseline"] = config.get("baseline") if config.get("baseline") in rows else None
    if whole:
        config |= _parts_within(whole, rows, changes)

    grid = dict(config.get("grid") or {})
    narrowed = {name: [value] for name, value in changes.items() if name in grid}
    fixed = {name: value for name, value in changes.items() if name not in grid}
    # The study's budget is a third way to give the width.
    widths = [name for name in ("params", "model.params", "model.hidden") if changes.get(name) is not None]
    if len(widths) > 1:
        raise UsageError(f"--{widths[0]} and --{widths[1]} both set the width; give one")
    everywhere = fixed | ({"model.params": changes["params"]} if widths == ["params"] else {})
    if widths == ["params"]:
        config["model"] = _without(section(config.get("model"), "model"), "model", everywhere)
    elif widths:
        config["params"] = None

    rows = {label: _row_without(row, everywhere) for label, row in rows.items()}
    study = Study.parse(overridden(config | {"models": rows, "grid": grid | narrowed}, fixed))
    searched = study.search.space if study.search else {}
    for name, value in everywhere.items():
        for option in (name, rival(name) if value is not None else None):
            if option in searched or option in study.grid:
                how = "searches over" if option in searched else "has a column for each"
                raise UsageError(f"--{name} has no effect, since the study {how} {'it' if option == name else option}")
    return study


def _parts_within(study: Study, rows: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """The published figures and limits on seeds, without those of rows and columns that the flags remove."""
    return {
        name: [
            part.model_dump()
            for part in getattr(study, name)
            if part.model in (None, *rows)
            and all(changes.get(key, value) == value for key, value in part.column.items())
        ]
        for name in ("published", "fewer_seeds")
    }


def _row_without(row: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """A flag also beats a row's own setting."""
    kept = _without(row, "model", changes)
    if "train" in row:
        kept["train"] = _without(section(row["train"], "train"), "train", changes)
    return kept


def _without(options: Mapping[str, Any], kind: str, changes: Mapping[str, Any]) -> dict[str, Any]:
    replaced = {*changes, *(rival(name) for name, value in changes.items() if value is not None)}
    return {name: value for name, value in options.items() if f"{kind}.{name}" not in replaced}
