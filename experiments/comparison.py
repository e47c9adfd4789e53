"""What the applications' programs share: their flags, the sweep and its report."""

import sys
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd
from absl import app, flags, logging

import lstm_research as lr
from lstm_research.cli import options
from lstm_research.config.files import local_path, overridden
from lstm_research.config.study_flags import with_flags
from lstm_research.config.train import Train

Study = dict[str, Any]
Illustrate = Callable[[Mapping[str, Path], Path], None]
"""Takes the folders of the first cell's runs on the first seed, by column, and the folder to write to."""


def compare(study: Study, task: type[lr.Task], illustrate: Illustrate, arguments: Sequence[str]) -> str:
    """Runs `study` as the flags in `arguments` change it, and writes its report. Returns the table."""
    given = _flags(study, task)
    if {"--help", "-h"}.intersection(arguments):
        print(f"{study['title']}\n\n{given.get_help(include_special_flags=False)}")
        sys.exit(0)
    if unknown := given(["", *arguments])[1:]:
        raise lr.UsageError(f"{unknown[0]} is not a flag; see --help")
    workdir = local_path(given.workdir)
    resources = {"executor": "population", "population": 1} if given.workers == 0 else {"workers": given.workers}
    done = lr.sweep(_as_flagged(study, given), workdir, **resources)
    report = lr.report(workdir)
    (workdir / "scores.csv").write_text(scores_csv(done), "utf-8", newline="\n")
    finished = [slot for slot in done.slots if slot.id in done.records]
    first = [slot for slot in finished if (slot.model, slot.seed) == (done.study.baseline_label, done.study.seed)]
    illustrate({_column_name(slot): lr.run_folder(workdir, slot.id) for slot in first}, workdir)
    return report.text()


def run(main: Callable[[Sequence[str]], str]) -> None:
    """Prints the table, or one line that says what was wrong."""

    def printing(arguments: list[str]) -> None:
        logging.set_verbosity(logging.WARNING)
        try:
            print(main(arguments[1:]))
        except (lr.UsageError, flags.Error, OSError) as error:
            sys.exit(" ".join(str(error).split()))

    # absl's own flags keep their defaults: the program's are local, so that one process can import several programs.
    app.run(printing, flags_parser=lambda arguments: flags.FLAGS(arguments[:1]) + arguments[1:])


def _flags(study: Study, task: type[lr.Task]) -> flags.FlagValues:
    given = flags.FlagValues()
    flags.DEFINE_string("workdir", f"runs/{study['task']['name']}", "Where runs and reports go.", flag_values=given)
    flags.DEFINE_list("cells", None, f"Models to compare. Unset: {'; '.join(study['models'])}.", flag_values=given)
    flags.DEFINE_integer("seeds", study["seeds"], "Seeds for each model and column.", flag_values=given)
    flags.DEFINE_integer("workers", None, "Runs at a time; 0 is this process. Unset: one a core.", flag_values=given)
    for name, field in task.model_fields.items():
        if name != "name":
            values = study["grid"].get(f"task.{name}", [field.default])
            default = "" if values == [None] else f" Unset: {' and '.join(map(str, values))}."
            options.define_option(given, f"task.{name}", field, f"{field.description}{default}")
    for schema in (lr.Model, Train):
        for name, value in study[schema.section].items():
            help_line = f"As for `lstm-research train`. Unset: {value}."
            options.define_option(given, f"{schema.section}.{name}", schema.model_fields[name], help_line)
    return given


def _as_flagged(study: Study, given: flags.FlagValues) -> Study:
    changes = options.given(given)
    # These change only what the rows share, so that a control row which takes one update stays untrained.
    shared = {name: changes.pop(name) for name in list(changes) if not name.startswith("task.")}
    return with_flags(overridden(study, shared), changes | {"seeds": given.seeds}, given.cells or ()).model_dump()


def _column_name(slot: Any) -> str:
    return ", ".join(f"{name.removeprefix('task.')}={value}" for name, value in slot.values.items())


def scores_csv(done: Any) -> str:
    """Every test score of every model and simple predictor, where the report's table has the task's one metric."""
    rows = []
    for slot in done.slots:
        if (record := done.records.get(slot.id)) is None:
            continue
        for model, scores in {slot.model: record.test, "trivial": record.trivial, **record.baselines}.items():
            rows.append({"column": _column_name(slot), "model": model, **scores})
    entries = pd.DataFrame(rows).groupby(["column", "model"], sort=False)
    return entries.agg(lambda scores: scores.to_numpy(float).mean()).to_csv(float_format="%.4f", lineterminator="\n")
