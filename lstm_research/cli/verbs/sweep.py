"""Run a study: models × grid × search × seeds. Finished runs are skipped, and it ends with the report."""

import sys
from typing import Any

from absl import flags as absl_flags
from absl.flags import FlagValues

from lstm_research.cli import options
from lstm_research.config.files import local_path, read_config
from lstm_research.config.resources import Resources
from lstm_research.config.study import Search, Study
from lstm_research.config.study_flags import with_flags
from lstm_research.errors import IncompleteError, UsageError
from lstm_research.records.study import holds_study, read_study


def define(flags: FlagValues) -> None:
    options.define_run_options(flags)
    absl_flags.DEFINE_string("workdir", None, "The folder for the study's files.", flag_values=flags)
    absl_flags.DEFINE_list("models", None, "The rows to run: labels in the study, or models' names.", flag_values=flags)
    absl_flags.DEFINE_bool("dry_run", False, "List the runs and estimate the time; write nothing.", flag_values=flags)
    options.define_options(flags, Study, ("title", "baseline", "params", "seeds", "seed"))
    options.define_options(flags, Search, ("trials", "sampler", "protocol"))
    options.define_options(flags, Resources)


def run(flags: FlagValues) -> None:
    changes = options.given(flags)
    resources = {name: changes.pop(name) for name in Resources.model_fields if name in changes}
    workdir = flags.workdir if flags.dry_run else options.required(flags, "workdir")
    config = _study_from(flags, changes)
    Resources.parse(resources)  # a mistake should not have to wait for JAX's import

    from lstm_research.backends.cache import cache_programs
    from lstm_research.cli.progress import progress_bar
    from lstm_research.studies.api import dry_run, sweep

    cache_programs()
    if flags.dry_run:
        print(dry_run(config, workdir, **resources))
        return
    try:
        with progress_bar("runs") as show:
            sweep(config, workdir, progress=show, **resources)
    except IncompleteError:
        if not flags.shard and read_study(local_path(workdir)).records:
            _print_report(workdir)
        raise
    if flags.shard:
        print(f"shard {flags.shard} has done all that it can until the other shards finish", file=sys.stderr)
    else:
        _print_report(workdir)


def _print_report(workdir: str) -> None:
    from lstm_research.reports.api import report

    print(report(local_path(workdir)))


def _study_from(flags: FlagValues, changes: dict[str, Any]) -> dict[str, Any]:
    """The config file, or else the study in the workdir, with the flags laid over it."""
    if "model.name" in changes:
        raise UsageError("a study has several models; name them with --models=A,B")
    config: dict[str, Any] = {}
    if flags.config:
        config = read_config(flags.config)
    elif flags.workdir and holds_study(local_path(flags.workdir)):
        config = read_study(local_path(flags.workdir)).study.model_dump(mode="json")
    elif not flags.models:
        raise UsageError("give --config, or --task and --models; `lstm-research list` shows the shipped studies")
    return with_flags(config, changes, flags.models or ()).model_dump()
