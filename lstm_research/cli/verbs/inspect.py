"""Look inside trained runs, or untrained models side by side: gradient flow, gates, and a page to explore."""

import os
from pathlib import Path
from typing import Any

from absl import flags as absl_flags
from absl.flags import FlagValues

from lstm_research.cli import options
from lstm_research.config.files import local_path, overridden, read_config
from lstm_research.config.model import MODELS
from lstm_research.config.study import Study
from lstm_research.errors import UsageError
from lstm_research.tasks.task import TASKS

_DEFAULT_STUDY = "gradient_flow"


def define(flags: FlagValues) -> None:
    absl_flags.DEFINE_multi_string("workdir", [], "A finished run. Repeat it to compare runs.", flag_values=flags)
    absl_flags.DEFINE_string(
        "out", None, "The folder to write to. For a single run, it defaults to WORKDIR/inspect.", flag_values=flags
    )
    absl_flags.DEFINE_integer(
        "example", 0, "The number of the example to show, counted from 0.", lower_bound=0, flag_values=flags
    )
    absl_flags.DEFINE_enum(
        "split", "valid", ["valid", "test"], "The split that the example is from.", flag_values=flags
    )
    absl_flags.DEFINE_string(
        "config", None, f"A study whose models are shown untrained. Unset: {_DEFAULT_STUDY}.", flag_values=flags
    )
    absl_flags.DEFINE_list(
        "models", None, "The untrained models to show, by their labels in the study or by name.", flag_values=flags
    )
    absl_flags.DEFINE_integer("seed", 0, "Seed for the untrained models' weights.", flag_values=flags)
    options.define_named(flags, "task", TASKS)
    options.define_named(flags, "model", MODELS)


def run(flags: FlagValues) -> None:
    untrained = [*options.given(flags), *(name for name in ("config", "models", "seed") if flags[name].present)]
    if flags.workdir and untrained:
        flag = untrained[0].removesuffix(".name")
        raise UsageError(f"--{flag} is for untrained models, and --workdir for a finished run; to write, give --out")
    beside_run = len(flags.workdir) == 1 and not flags.out
    out = local_path(flags.workdir[0]) / "inspect" if beside_run else local_path(options.required(flags, "out"))
    configs = {} if flags.workdir else _untrained_configs(flags)

    from lstm_research.inspection import subjects
    from lstm_research.inspection.output import write_inspection

    runs = {label: subjects.trained(folder) for label, folder in _labelled(flags.workdir).items()}
    shown = runs | subjects.untrained(configs)
    views = write_inspection(out, shown, flags.split, flags.example)
    rows = {}
    for view in views:
        last = len(view.flow) - 1
        rows[view.label] = ", ".join(f"{view.flow[back]:.1e} at {back}" for back in sorted({0, last // 2, last}))
    print(f"Norm of the gradient, by steps back\n{options.aligned(rows)}")
    print(f"Figures and tables are in {out}; open {out / 'explorer.html'}")


def _labelled(workdirs: list[str]) -> dict[str, Path]:
    """Labels each run by the end of its path that tells it from the others. A shared figure should show no more."""
    folders = [local_path(workdir).resolve() for workdir in workdirs]
    common = os.path.commonpath([folder.parent for folder in folders]) if folders else ""
    return {str(folder.relative_to(common)): folder for folder in folders}


def _untrained_configs(flags: FlagValues) -> dict[str, dict[str, Any]]:
    """A run's config for each label. A grid gives its first column, and flags override the study and its rows."""
    config = read_config(flags.config or _DEFAULT_STUDY)
    changes = options.given(flags)
    study = Study.parse({"models": {"model": {}}} | config)
    named = list(flags.models or ())
    if "model.name" in changes:
        named.append(changes.pop("model.name"))
    if changes.get("task.name") not in (None, study.task.get("name")):
        grid = {name: values for name, values in study.grid.items() if not name.startswith("task.")}
        study = study.model_copy(update={"task": {}, "grid": grid})
    rows = {label: study.models.get(label, {"name": label}) for label in named} or study.models
    study = study.model_copy(update={"models": rows})

    def config_of(label: str) -> dict[str, Any]:
        both = overridden(overridden(study.run_config(label), study.columns[0]), changes)
        return {"task": both["task"], "model": both["model"], "seed": flags.seed}

    return {label: config_of(label) for label in rows}
