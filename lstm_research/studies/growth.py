"""What may change when a study is run again in its folder. The folder's study grows, and never shrinks."""

import contextlib
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import pydantic_core

from lstm_research.config.files import names_a_file, parse_yaml, rival
from lstm_research.config.model import MODELS
from lstm_research.config.study import FewerSeeds, Published, Study
from lstm_research.errors import UsageError, differences
from lstm_research.records.study import StudyRecords
from lstm_research.tasks.task import TASKS


def grown(workdir: Path, stored: StudyRecords, given: Study) -> tuple[Study, Study]:
    """The study that holds both the stored one and the given one, and the given one as a part of that.

    Allows other trial counts, seeds, rows, columns and presentation, and refuses any other change by name.
    """
    old = stored.study
    given = given.model_copy(update={"grid": given.grid | _fixed_columns(workdir, old, given)})
    grid = _joined_grid(workdir, stored, given)
    rows = old.models | given.models
    models = {label: rows[label] for label in _union(list(old.models), list(given.models))}
    trials = max((study.search.trials for study in (old, given) if study.search), default=0)
    whole = given.model_copy(
        update={
            "title": given.title or old.title,
            "models": models,
            "baseline": given.baseline or (old.baseline if len(models) > len(given.models) else None),
            "grid": grid,
            "search": given.search and given.search.replace(trials=trials),
            "seeds": max(old.seeds, given.seeds),
            "published": _joined_figures(old, given),
        }
    )
    _check_same_study(workdir, old, whole)
    return whole.replace(fewer_seeds=_fewer_seeds(whole, old, given)), given


def _holds(study: Study, label: str, column: Mapping[str, Any]) -> bool:
    """Whether a study has this row and column. An option that it does not vary fits any column."""
    return label in study.models and all(value in study.grid.get(name, [value]) for name, value in column.items())


def _union(old: list[Any], new: list[Any]) -> list[Any]:
    """The items of both lists: in the new order if that list has them all, and else the old ones first."""
    if all(item in new for item in old):
        return new
    return old + [item for item in new if item not in old]


def _joined_figures(old: Study, given: Study) -> list[Published]:
    """The given study decides the published figures of its own rows and columns, and the others stay."""
    kept = [
        figure
        for figure in old.published
        if figure in given.published or not _holds(given, figure.model, figure.column)
    ]
    return _union(kept, given.published)


def _joined_grid(workdir: Path, stored: StudyRecords, given: Study) -> dict[str, list[Any]]:
    grid = {}
    for name in _union(list(stored.study.grid), list(given.grid)):
        before = stored.study.grid.get(name) or _values_so_far(workdir, stored, name, given.grid[name])
        grid[name] = _union(before, given.grid[name])
    return grid


def _fixed_columns(workdir: Path, old: Study, given: Study) -> dict[str, list[Any]]:
    """An option that the stored study varies, and the given one fixes, picks one column."""
    columns = {}
    for name in old.grid:
        kind, _, option = name.partition(".")
        if name not in given.grid:
            if option not in getattr(given, kind):
                raise UsageError(f"{workdir} holds another study (it varies {name}); give this one another workdir")
            columns[name] = [getattr(given, kind)[option]]
    return columns


def _values_so_far(workdir: Path, stored: StudyRecords, name: str, given: list[Any]) -> list[Any]:
    """A fixed option may become a column. The value that it had is then one of the columns."""
    kind, _, option = name.partition(".")
    if option in getattr(stored.study, kind):
        configs = [stored.study.run_config(label) for label in stored.study.models]
    else:
        configs = [stored.records[slot.id].config for slot in stored.slots if slot.id in stored.records]
    values = []
    for config in configs:
        had = config[kind].get(option)
        value = next((each for each in given if _as_read(each) == _as_read(had)), had)
        if value not in values:
            values.append(value)
    if len(values) > 1 and any(value not in given for value in values):
        raise UsageError(
            f"{workdir} holds runs with {name} in {values}; put all of those in the grid, or use another workdir"
        )
    return values


def _fewer_seeds(whole: Study, old: Study, given: Study) -> list[FewerSeeds]:
    """Limits that leave each row and column the seeds that either study gives it."""

    def seeds(label: str, column: dict[str, Any]) -> int:
        if not _holds(given, label, column):
            # More seeds raise the whole table, within the stored limits.
            return len(old.model_copy(update={"seeds": whole.seeds}).final_seeds(label, column))
        return max(len(study.final_seeds(label, column)) for study in (old, given) if _holds(study, label, column))

    cells = [(label, column, seeds(label, column)) for column in whole.columns for label in whole.models]
    # Either study's own limits are easier to read than one for each row and column.
    for limits in (given.fewer_seeds, old.fewer_seeds):
        limited = whole.model_copy(update={"fewer_seeds": limits})
        if all(len(limited.final_seeds(label, column)) == count for label, column, count in cells):
            return limits
    return [
        FewerSeeds(seeds=count, model=label, column=column) for label, column, count in cells if count < whole.seeds
    ]


def _check_same_study(workdir: Path, stored: Study, whole: Study) -> None:
    """Compares what each stored row's runs are made from, so it does not matter where in a study an option stands."""
    # A new column of epochs cannot stand for runs that were given steps, so only old columns excuse their rivals.
    varied = {*whole.grid, *filter(None, map(rival, stored.grid))}
    for label in stored.models:
        if changed := differences(_settings(stored, label, varied), _settings(whole, label, varied)):
            raise UsageError(f"{workdir} holds another study (for {label}, {changed}); give this one another workdir")


def _settings(study: Study, label: str, varied: set[str]) -> dict[str, Any]:
    """A row's options by dotted name. Files are left out, since they count by their content in each run's identity."""
    config = study.run_config(label)
    protocol = study.model_dump(mode="json", include={"seed", "search"})
    settings = _dotted(pydantic_core.to_jsonable_python(config) | protocol)
    ignored = {"search.trials", *varied, *_file_options(config)}
    return {name: _as_read(value) for name, value in settings.items() if name not in ignored}


def _as_read(value: Any) -> Any:
    """A schema reads the text "400" as the number, and "true" as the Boolean."""
    if isinstance(value, str) and re.fullmatch(r"true|false|[-+]?[\d.][-+\d.e]*", value, re.IGNORECASE):
        with contextlib.suppress(UsageError):
            return parse_yaml(value, "a study")
    return value


def _file_options(config: Mapping[str, Any]) -> Iterator[str]:
    for kind, entries in (("task", TASKS.entries()), ("model", MODELS.entries())):
        entry = entries.get(config[kind].get("name"))
        for option in config[kind]:
            if names_a_file(option, entry.schema.model_fields.get(option) if entry else None):
                yield f"{kind}.{option}"


def _dotted(tree: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for name, value in tree.items():
        if isinstance(value, dict):
            flat |= _dotted(value, f"{prefix}{name}.")
        elif value is not None:
            flat[prefix + name] = value
    return flat
