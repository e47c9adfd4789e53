"""What may change when a study is run again in its folder. The folder's study grows, and never shrinks."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import pydantic_core

from lstm_research.config.files import names_a_file, rival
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
    old_grid = {name: old.grid.get(name) or _values_so_far(stored, name) for name in given.grid}
    grid = {name: _union(old_grid[name], given.grid[name]) for name in _union(list(old.grid), list(given.grid))}
    models = {label: given.models.get(label) or old.models[label] for label in _union([*old.models], [*given.models])}
    trials = max((study.search.trials for study in (old, given) if study.search), default=0)
    outside = [figure for figure in old.published if not _holds(given, figure.model, figure.column)]
    whole = given.model_copy(
        update={
            "title": given.title or old.title,
            "models": models,
            "baseline": given.baseline or (old.baseline if len(models) > len(given.models) else None),
            "grid": grid,
            "search": given.search and given.search.replace(trials=trials),
            "seeds": max(old.seeds, given.seeds),
            "published": _union(old.published, given.published, kept=outside),
        }
    )
    _check_same_study(workdir, old, whole)
    return whole.replace(fewer_seeds=_fewer_seeds(whole, old, given)), given


def _holds(study: Study, label: str, column: Mapping[str, Any]) -> bool:
    return label in study.models and all(value in study.grid.get(name, [value]) for name, value in column.items())


def _union(old: list[Any], new: list[Any], kept: list[Published] | None = None) -> list[Any]:
    """In the new order if nothing is left out of it, and else in the old. Of `old`, only `kept` must stay."""
    missing = [item for item in (old if kept is None else kept) if item not in new]
    if not missing:
        return new
    return [item for item in old if item in missing or item in new] + [item for item in new if item not in old]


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


def _values_so_far(stored: StudyRecords, name: str) -> list[Any]:
    """A fixed option may become a column. The value that it had is then one of the columns."""
    kind, _, option = name.partition(".")
    if option in getattr(stored.study, kind):
        return [getattr(stored.study, kind)[option]]
    values = [stored.records[slot.id].config[kind].get(option) for slot in stored.slots if slot.id in stored.records]
    return values[:1] if values.count(values[0] if values else None) == len(values) else []


def _fewer_seeds(whole: Study, old: Study, given: Study) -> list[FewerSeeds]:
    """Limits that leave each row and column the seeds that either study gives it."""

    def seeds(label: str, column: dict[str, Any]) -> int:
        counts = [len(study.final_seeds(label, column)) for study in (old, given) if _holds(study, label, column)]
        if not _holds(given, label, column):
            counts.append(len(old.model_copy(update={"seeds": whole.seeds}).final_seeds(label, column)))
        return max(counts)

    cells = [(label, column, seeds(label, column)) for column in whole.columns for label in whole.models]
    for limits in (given.fewer_seeds, old.fewer_seeds):
        limited = whole.model_copy(update={"fewer_seeds": limits})
        if all(len(limited.final_seeds(label, column)) == count for label, column, count in cells):
            return limits
    return [
        FewerSeeds(seeds=count, model=label, column=column) for label, column, count in cells if count < whole.seeds
    ]


def _check_same_study(workdir: Path, stored: Study, whole: Study) -> None:
    """Compares what each stored row's runs are made from, so it does not matter where in a study an option stands."""
    for label in stored.models:
        if changed := differences(_settings(stored, label, whole.grid), _settings(whole, label, whole.grid)):
            raise UsageError(f"{workdir} holds another study (for {label}, {changed}); give this one another workdir")


def _settings(study: Study, label: str, varied: Mapping[str, Any]) -> dict[str, Any]:
    """Files are left out, since they count by their content in each run's identity."""
    config, dumped = study.run_config(label), study.model_dump(mode="json", include={"seed", "search"})
    settings = _dotted(pydantic_core.to_jsonable_python(config) | dumped)
    ignored = {"search.trials", *varied, *map(rival, varied), *_file_options(config)}
    return {name: value for name, value in settings.items() if name not in ignored}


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
