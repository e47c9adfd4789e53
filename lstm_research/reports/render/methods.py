"""A methods paragraph, from what the records say was done."""

import collections
from collections.abc import Callable, Iterator, Mapping
from pathlib import PurePath
from typing import Any

from lstm_research.config.study import Range, Study
from lstm_research.config.train import Train
from lstm_research.records.run import RunRecord
from lstm_research.records.selection import RULE
from lstm_research.records.study import StudyRecords
from lstm_research.reports.analysis.comparison import Verdicts, bound_in_words, tests_in_words
from lstm_research.reports.analysis.results import Results, arrange, criterion, described, diverged, in_words
from lstm_research.reports.render import numbers
from lstm_research.reports.render.numbers import counted, listed, setting

_OPTIMIZERS = {
    "adam": "Adam",
    "adamw": "AdamW",
    "muon": "Muon",
    "rmsprop": "RMSprop",
    "nesterov": "SGD with Nesterov momentum",
    "sgd": "SGD",
}
_ALWAYS_STATED = ("lr", "batch_size", "clip")
_STATED_APART = ("optimizer", "steps", "epochs", "patience", "stop_when_solved")
Runs = Mapping[str, list[RunRecord]]
"""The runs of each model, by its label."""


def methods(studies: Mapping[str, StudyRecords], results: Results, verdicts: Verdicts) -> list[str]:
    """The methods as paragraphs: one for a single study, or else one for each study and one for what they share."""
    parts = [" ".join(_experiment(stored.study, arrange({name: stored}))) for name, stored in studies.items()]
    parts = [*filter(None, parts), " ".join(filter(None, [*_analysis(results, verdicts), _resources(results)]))]
    return [" ".join(parts)] if len(studies) == 1 else parts


def _by_model(runs: Runs, value: Callable[[RunRecord], str]) -> str:
    """States a value once if all models share it, or else each value with the models that had it."""
    models = collections.defaultdict(list)
    for label, found in runs.items():
        distinct = list(dict.fromkeys(map(value, found)))
        models[" or ".join(distinct) if len(distinct) <= 3 else "varying"].append(label)
    if len(models) == 1:
        return next(iter(models))
    return listed(f"{text} ({', '.join(labels)})" for text, labels in models.items())


def _experiment(study: Study, results: Results) -> Iterator[str]:
    runs = {
        label: [run for column in results.columns for run in column.entries[label].records] for label in study.models
    }
    runs = {label: found for label, found in runs.items() if found}
    if not runs:
        return
    varied = {*study.grid, *(study.search.space if study.search else ())}
    models = listed((_model(study, label, found) for label, found in runs.items()), most=len(runs))
    yield f"We trained {models} on {_tasks(results, varied)}."
    for name, values in study.grid.items():
        if name != "task.name":
            yield f"We set {in_words(name)} to {listed((setting(value, 12) for value in values), len(values))} in turn."
    if study.params:
        yield f"Each model's width was chosen to come nearest to {study.params:,} parameters."
    yield from _training(runs, varied)
    yield from _search(study)
    for part in study.fewer_seeds:
        where = " at ".join(filter(None, [part.model or "Every model", described(part.column)]))
        yield f"{where} had only {counted(part.seeds, 'seed')}." if part.seeds else f"{where} was left out."


def _model(study: Study, label: str, runs: list[RunRecord]) -> str:
    configs = [run.config["model"] for run in runs]
    given = [name for name in study.model | study.models[label] if name not in ("name", "train", "hidden", "layers")]
    layers = numbers.span(config["layers"] for config in configs)
    noun = "layer" if layers == "1" else "layers"
    parts = [
        *dict.fromkeys(config["name"] for config in configs if config["name"] != label.lower()),
        *(
            f"{in_words(name)} {values.pop()}"
            for name in given
            if len(values := {setting(c.get(name), 12) for c in configs}) == 1
        ),
        f"{layers} {noun} of width {numbers.span(config['hidden'] for config in configs)}",
        f"{numbers.span(run.params for run in runs)} parameters",
    ]
    return f"{label} ({', '.join(parts)})"


def _tasks(results: Results, varied: set[str]) -> str:
    def stated(name: str, value: Any) -> str:
        return f"{in_words(name)} {PurePath(value).name if name.endswith('path') else setting(value, 12)}"

    tasks = {}
    for run in results.records:
        task = run.config["task"]
        if task["name"] not in tasks:
            fixed = {name: value for name, value in task.items() if name != "name" and f"task.{name}" not in varied}
            options = ", ".join(stated(name, value) for name, value in fixed.items() if value not in (None, "", []))
            tasks[task["name"]] = f"the {task['name']} task ({options})" if options else f"the {task['name']} task"
    return listed(tasks.values(), most=len(tasks))


def _training(runs: Runs, varied: set[str]) -> Iterator[str]:
    every = [run for found in runs.values() for run in found]

    def values(name: str) -> str:
        return _by_model(runs, lambda run: "none" if (value := option(run, name)) is None else setting(value, 12))

    def option(run: RunRecord, name: str) -> Any:
        value = run.config["train"].get(name, Train.model_fields[name].default)
        return None if name == "clip" and not value else value

    def budget(run: RunRecord) -> str:
        return counted(epochs, "epoch") if (epochs := option(run, "epochs")) else counted(run.budget, "update")

    stated = [
        f"no {in_words(name)}" if values(name) == "none" else f"{in_words(name)} {values(name)}"
        for name, field in Train.model_fields.items()
        if name not in _STATED_APART and f"train.{name}" not in varied
        if name in _ALWAYS_STATED or any(option(run, name) != field.default for run in every)
    ]
    optimizer = _by_model(runs, lambda run: _OPTIMIZERS.get(option(run, "optimizer"), option(run, "optimizer")))
    if stated:
        yield f"Training used {optimizer}, with {listed(stated, len(stated))}."
    else:
        yield f"Training used {optimizer}."
    yield f"The budget was {_by_model(runs, budget)}."
    if any(option(run, "patience") for run in every):
        yield f"The patience, in validations without a better score, was {values('patience')}."
    if criteria := listed(criterion(run.metric) for run in every if run.metric.solved_when):
        stopping = ", and then stopped" if all(option(run, "stop_when_solved") for run in every) else ""
        yield f"A run counted as solved once it met the criterion ({criteria}){stopping}."


def _range(name: str, searched: Range) -> str:
    if searched.choice is not None:
        return f"{in_words(name)} from {{{', '.join(setting(value, 12) for value in searched.choice)}}}"
    low, high = (setting(bound, 12) for bound in getattr(searched, searched.kind))
    scale = "uniformly" if searched.uniform else "log-uniformly"
    drawn = f"1 − {in_words(name)}" if searched.one_minus_log_uniform else in_words(name)
    return f"{drawn} {scale} from [{low}, {high}]"


def _search(study: Study) -> Iterator[str]:
    if not (search := study.search):
        yield f"There was no hyperparameter search, and each setting was run with {counted(study.seeds, 'seed')}."
        return
    where = ""
    if search.at:
        where = f" at {described(search.at)}"
    elif study.grid:
        where = " and setting"
    kind = "quasi-random (Sobol)" if search.sampler == "sobol" else "random"
    ranges = listed((_range(name, searched) for name, searched in search.space.items()), len(search.space))
    yield f"For each model{where}, a {kind} search of {counted(search.trials, 'trial')} drew {ranges}."
    yield f"Trials were ranked on validation ({RULE})."
    if not study.reports_trials:
        everywhere = " in every setting" if search.at else ""
        yield f"The best was rerun with {counted(study.seeds, 'fresh seed')}{everywhere}."
    else:
        yield "Following Greff et al. (2017), we report the best tenth of the trials."


def _analysis(results: Results, verdicts: Verdicts) -> Iterator[str]:
    columns = [column for column in results.columns if any(len(entry.attempts) > 1 for entry in column.filled)]
    yield "Each run was tested once, at the checkpoint chosen on validation."
    if any(not column.solve_or_fail for column in columns):
        yield "We give mean scores with 95% t intervals."
    if any(column.best_tenth and not column.solve_or_fail for column in columns):
        yield "For a best tenth, the standard error comes from resampling all trials and selecting again."
    if any(column.solve_or_fail for column in columns):
        yield (
            "We give the number of runs that solved the task with a Clopper–Pearson 95% interval, and the Kaplan–Meier "
            "median of the updates to solve, with unsolved runs censored at their budget."
        )
    if tests := tests_in_words(verdicts):
        yield f"Models were compared by {tests}, two-sided at the 5% level, with Holm's correction."
    if bound := bound_in_words(verdicts):
        yield (
            "Where solving is counted, models were ranked by the share solved and then by score, and the correction "
            "covers the tests of both."
        )
        yield bound
    count = diverged(results.records)
    if count:
        runs = counted(len(results.records), "run")
        yield f"Of {runs}, {count:,} diverged; such a run keeps its best earlier checkpoint."
    else:
        yield "No run diverged."
    yield results.partial


def _resources(results: Results) -> str:
    runs = results.records
    seconds = sum(run.timings["total"] for run in runs)
    size, unit = next(
        (size, unit)
        for size, unit in [(3600, "hours"), (60, "minutes"), (1, "seconds")]
        if seconds >= 2 * size or size == 1
    )
    versions = listed(
        f"{name} {' or '.join(found)}"
        for name in ("lstm-research", "jax", "flax", "optax")
        if (found := sorted({run.versions[name] for run in runs if name in run.versions}))
    )
    devices = listed(sorted(run.device for run in runs))
    time = f"{numbers.number(seconds / size)} {unit}"
    return f"The {counted(len(runs), 'run')} took {time} in all on {devices}, with {versions}."
