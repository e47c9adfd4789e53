"""Records arranged as a table is: an entry for each model in each column, from one study or several."""

import collections
import json
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from jaxtyping import Float

from lstm_research.config.study import Published, Study, within
from lstm_research.records.fingerprint import differ
from lstm_research.records.run import Metric, RunRecord
from lstm_research.records.selection import best_tenth, ranked_trials
from lstm_research.records.study import Slot, StudyRecords
from lstm_research.reports.render.numbers import setting

_NO_METRIC = Metric(name="", label="score")
_IN_WORDS = {
    "lr": "learning rate",
    "clip": "gradient norm limit",
    "hidden": "width",
    "eval_every": "validation interval",
    "eval_examples": "size of each held-out set",
}


@dataclass(frozen=True, eq=False)
class Trial:
    """A finished trial of a search, with the values that it was given."""

    record: RunRecord
    values: Mapping[str, Any]
    number: int


@dataclass(frozen=True, eq=False)
class TableEntry:
    """The runs of one model in one column of the table. No list holds a run twice."""

    model: str
    study: Study
    runs: list[RunRecord]
    """The runs whose test scores are reported: the final runs, or the best tenth of the trials."""
    seeds: list[int]
    """The seeds of the final runs."""
    trials: list[Trial]
    """The finished trials of this column's own search, best first."""
    chosen: Mapping[str, Any]
    """The searched options of the final runs, or else of the best trial."""
    planned: int
    finished: int
    published: list[Published]
    left_out: bool
    """Whether the study's `fewer_seeds` gives this model no runs here."""

    @property
    def best_tenth(self) -> bool:
        return self.study.reports_trials

    @property
    def attempts(self) -> list[RunRecord]:
        """The runs that count towards solved and diverged. A best tenth is selected for solving, so all trials do."""
        return [trial.record for trial in self.trials] if self.best_tenth else self.runs

    @property
    def trial_numbers(self) -> list[int]:
        return [trial.number for trial in self.trials]

    @property
    def solved(self) -> int:
        return sum(run.solved_at is not None for run in self.attempts)

    @property
    def records(self) -> list[RunRecord]:
        return list({run.id: run for run in [*self.runs, *(trial.record for trial in self.trials)]}.values())


@dataclass(frozen=True, eq=False)
class Column:
    """One task with one set of grid values, and each model's entry for it."""

    title: str
    study_name: str
    task: Mapping[str, Any]
    """The task's options, as the study gives them."""
    values: Mapping[str, Any]
    """The values that the study's grid has in this column."""
    baseline: str
    entries: Mapping[str, TableEntry]

    @property
    def task_name(self) -> str:
        return str(self.task.get("name", "task"))

    @property
    def coordinates(self) -> dict[str, Any]:
        """The task's options and the grid's values, by dotted name."""
        return {f"task.{name}": value for name, value in self.task.items()} | dict(self.values)

    @property
    def filled(self) -> list[TableEntry]:
        """The entries that have runs to report."""
        return [entry for entry in self.entries.values() if entry.runs]

    @property
    def records(self) -> list[RunRecord]:
        return [run for entry in self.entries.values() for run in entry.records]

    @property
    def metric(self) -> Metric:
        return next((entry.records[0].metric for entry in self.entries.values() if entry.records), _NO_METRIC)

    @property
    def metric_label(self) -> str:
        return self.metric.label or self.metric.name

    @property
    def solve_or_fail(self) -> bool:
        return self.metric.solved_when is not None

    @property
    def best_tenth(self) -> bool:
        return next(iter(self.entries.values())).best_tenth

    @property
    def simple_scores(self) -> dict[str, list[float]]:
        """The test scores of the trivial predictor and the task's other simple ones: one each, unless runs differ."""
        found = collections.defaultdict(set)
        for run in [run for entry in self.filled for run in entry.runs] or self.records:
            for name, scores in [("trivial", run.trivial), *run.baselines.items()]:
                if (score := scores.get(run.metric.name)) is not None:
                    found[name].add(score)
        return {name: sorted(scores) for name, scores in found.items()}


@dataclass(frozen=True, eq=False)
class Results:
    """Everything that a report is about: the models, which are its rows, and its columns."""

    title: str
    models: list[str]
    columns: list[Column]

    @property
    def entries(self) -> Iterator[tuple[Column, TableEntry]]:
        return ((column, entry) for column in self.columns for entry in column.entries.values())

    @property
    def task_names(self) -> list[str]:
        return list(dict.fromkeys(column.task_name for column in self.columns))

    @property
    def records(self) -> list[RunRecord]:
        return list({run.id: run for column in self.columns for run in column.records}.values())

    @property
    def planned(self) -> int:
        return sum(entry.planned for _, entry in self.entries)

    @property
    def finished(self) -> int:
        return sum(entry.finished for _, entry in self.entries)

    @property
    def partial(self) -> str:
        """The warning that opens every caption of an unfinished study."""
        if self.finished >= self.planned:
            return ""
        return f"PARTIAL: {self.finished:,} of {self.planned:,} runs have finished."

    def label_of(self, column: Column) -> str:
        """A column's title for a heading or a panel. The only column of a report needs none."""
        return column.title if len(self.columns) > 1 else ""


def scores(runs: Sequence[RunRecord], split: str = "test") -> Float[np.ndarray, " runs"]:
    """Each run's score by the task's metric. One that is not finite is NaN, so that no mean silently omits it."""
    return np.array([getattr(run, split).get(run.metric.name) for run in runs], float)


def diverged(runs: Sequence[RunRecord]) -> int:
    return sum(run.status == "diverged" for run in runs)


def criterion(metric: Metric) -> str:
    """When a run counts as solved, and on which data. A criterion that reads training sequences says so itself."""
    words = str(metric.solved_when)
    if re.search(r"\b(training|validation)\b", words, re.IGNORECASE):
        return words
    return f"judged on validation: {words}"


def batch_size(run: RunRecord) -> int:
    return run.config["train"]["batch_size"]


def short_name(option: str) -> str:
    """An option's name without its section, as in `lr` for `train.lr`."""
    if option in ("task.name", "model.name"):
        return option.removesuffix(".name")
    return option.split(".", 1)[-1]


def in_words(option: str) -> str:
    return _IN_WORDS.get(short_name(option), short_name(option).replace("_", " "))


def described(options: Mapping[str, Any]) -> str:
    """Options and their values as text, such as `lag 100, hidden 32`."""
    return ", ".join(f"{short_name(name)} {setting(value, digits=12)}" for name, value in options.items())


def arrange(studies: Mapping[str, StudyRecords]) -> Results:
    """Joins studies, by name. Two share a column if it is the same experiment, and no label means two things."""
    columns: list[Column] = []
    for name, study in studies.items():
        earlier = {_experiment(column): place for place, column in enumerate(columns)}
        for column in _columns(name, study):
            place = earlier.get(_experiment(column))
            if place is not None and _agree(columns[place], column):
                first = columns[place].entries
                added = {label: entry for label, entry in column.entries.items() if label not in first}
                columns[place] = replace(columns[place], entries={**first, **added})
            else:
                columns.append(column)
    titles = dict.fromkeys(study.study.title for study in studies.values() if study.study.title)
    models = dict.fromkeys(label for study in studies.values() for label in study.study.models)
    return Results("; ".join(titles), list(models), _titled(columns))


def _columns(name: str, stored: StudyRecords) -> Iterator[Column]:
    study = stored.study
    slots = collections.defaultdict(list)
    for slot in stored.slots:
        if slot.id in stored.records:
            slots[slot.model, slot.column].append(slot)
    for index, values in enumerate(study.columns):
        entries = {label: _entry(stored, label, values, slots[label, index]) for label in study.models}
        task = study.task | {
            key.removeprefix("task."): value for key, value in values.items() if key.startswith("task.")
        }
        yield Column("", name, task, values, study.baseline_label, entries)


def _entry(stored: StudyRecords, label: str, values: dict[str, Any], done: list[Slot]) -> TableEntry:
    study, records = stored.study, stored.records
    space = study.search.space if study.search else {}
    seeds = study.final_seeds(label, values)
    searched = {slot.trial or 0: slot for slot in done if slot.phase == "search"}
    final = {slot.seed: slot for slot in done if slot.phase == "final"}
    trials = {number: records[slot.id] for number, slot in _distinct(searched).items()}
    by_seed = {seed: records[slot.id] for seed, slot in _distinct(final).items()}
    ranked = [Trial(trials[number], searched[number].values, number) for number in ranked_trials(trials)]
    best: list[Slot | Trial] = [*final.values(), *ranked]
    return TableEntry(
        model=label,
        study=study,
        runs=[trials[number] for number in best_tenth(trials)] if study.reports_trials else list(by_seed.values()),
        seeds=list(by_seed),
        trials=ranked,
        chosen={name: best[0].values[name] for name in space} if best else {},
        planned=study.trials(label, values) + len(seeds),
        finished=len(searched) + len(final),
        published=[item for item in study.published if item.model == label and within(values, item.column)],
        left_out=not (seeds or study.reports_trials),
    )


def _distinct(slots: Mapping[int, Slot]) -> dict[int, Slot]:
    """The slots in the order of their numbers, without those that repeat an earlier slot's run."""
    first: dict[str, int] = {}
    for number in sorted(slots):
        first.setdefault(slots[number].id, number)
    return {number: slots[number] for number in first.values()}


def _experiment(column: Column) -> str:
    """A key that is equal for columns with the same task, grid values, data, metric and protocol."""
    data = sorted({run.data_checksum for run in column.records})
    return json.dumps([column.coordinates, data, column.metric.name, column.best_tenth], sort_keys=True, default=str)


def _agree(one: Column, other: Column) -> bool:
    """Whether the task scored both alike, and each label that they share stands for the same runs of the same code."""
    first, second = ({run.id: run.fingerprint for run in column.records} for column in (one, other))
    scoring = [next(({"scores": f["scores"]} for f in prints.values() if f), {}) for prints in (first, second)]
    shared = [(entry, other.entries[label]) for label, entry in one.entries.items() if label in other.entries]
    return (
        not differ(*scoring)
        and all({run.id for run in a.records} == {run.id for run in b.records} for a, b in shared)
        and not any(differ(first[run_id], second[run_id]) for run_id in first.keys() & second.keys())
    )


def _titled(columns: list[Column]) -> list[Column]:
    """Names each column by its grid values, and by as much of its task and study as tells it from the others."""
    several_tasks = len({column.task_name for column in columns}) > 1
    titles = []
    for column in columns:
        siblings = [other.task for other in columns if other.task_name == column.task_name]
        differing = {
            f"task.{key}": value
            for key, value in column.task.items()
            if any(task.get(key) != value for task in siblings)
        }
        shown = {key: value for key, value in {**differing, **column.values}.items() if key != "task.name"}
        if not shown:
            titles.append(column.task_name)
        elif several_tasks:
            titles.append(f"{column.task_name}, {described(shown)}")
        else:
            titles.append(described(shown))
    counts = collections.Counter(titles)
    return [
        replace(column, title=title if counts[title] == 1 else f"{title} ({column.study_name})")
        for column, title in zip(columns, titles, strict=True)
    ]
