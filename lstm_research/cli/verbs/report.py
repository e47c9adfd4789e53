"""Make tables, figures and an audit from the records of a study, finished or not."""

import shutil
import sys

from absl import flags as absl_flags
from absl.flags import FlagValues

from lstm_research.cli import options
from lstm_research.errors import UsageError


def define(flags: FlagValues) -> None:
    absl_flags.DEFINE_multi_string(
        "workdir", None, "A study's folder or packed file. Repeat it to join studies in one table.", flag_values=flags
    )
    absl_flags.DEFINE_string(
        "out", None, "The folder to write to. Unset: `report` in the study's folder.", flag_values=flags
    )
    absl_flags.DEFINE_bool("figures", True, "Draw the figures; `--nofigures` is faster.", flag_values=flags)


def run(flags: FlagValues) -> None:
    workdirs = options.required(flags, "workdir")
    if flags.out == "":
        raise UsageError("--out needs a value")
    if "" in workdirs:
        raise UsageError("--workdir needs a value")

    from lstm_research.reports.api import report

    made = report(workdirs, flags.out, flags.figures)
    print(made.text(shutil.get_terminal_size().columns) if sys.stdout.isatty() else made)
    print(f"\nThe report is in {made.folder}; open index.html to see all of it.")
