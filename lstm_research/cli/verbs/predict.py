"""Apply a finished run to a new file, or continue a prompt."""

from pathlib import Path
from typing import Any

from absl import flags as absl_flags
from absl.flags import FlagValues

from lstm_research.cli import options
from lstm_research.config.files import local_path
from lstm_research.data.readers.options import SeriesOptions
from lstm_research.errors import UsageError
from lstm_research.tasks.files.sequences import SequenceTask

_SAMPLING = ("prompt", "length", "temperature", "seed")
_SHOWN_ROWS = 10


def define(flags: FlagValues) -> None:
    absl_flags.DEFINE_string("workdir", None, "The folder of a finished run.", flag_values=flags)
    absl_flags.DEFINE_string(
        "output", None, "The file to write. Unset: WORKDIR/predictions/NAME.csv.", flag_values=flags
    )
    absl_flags.DEFINE_bool("overwrite", False, "Replace an output file that exists.", flag_values=flags)
    absl_flags.DEFINE_bool("backtest", False, "Forecast from every window, not only the last.", flag_values=flags)
    absl_flags.DEFINE_string("prompt", None, "For a run on text: the text to continue.", flag_values=flags)
    absl_flags.DEFINE_integer("length", 500, "Characters to add to the prompt.", flag_values=flags)
    absl_flags.DEFINE_float(
        "temperature", 1.0, "Temperature for sampling text; 0 takes the most probable character.", flag_values=flags
    )
    absl_flags.DEFINE_integer("seed", 0, "Seed for sampling text.", flag_values=flags)
    options.define_options(flags, SequenceTask, ("path", "inputs"))
    options.define_options(flags, SeriesOptions)


def run(flags: FlagValues) -> None:
    workdir = local_path(options.required(flags, "workdir"))
    read_options = {name.removeprefix("task."): value for name, value in options.given(flags).items()}

    from lstm_research.backends.cache import cache_programs

    cache_programs()
    if any(flags[name].present for name in _SAMPLING):
        if read_options or flags.backtest:
            raise UsageError("give --prompt to write text, or --task.path to predict on a file, not both")
        _continue_prompt(flags, workdir)
    elif read_options.get("path"):
        _predict_on_file(flags, workdir, local_path(read_options.pop("path")), read_options)
    else:
        raise UsageError("give --task.path, the file to predict on, or --prompt for a run on text")


def _continue_prompt(flags: FlagValues, workdir: Path) -> None:
    prompt = options.required(flags, "prompt")

    from lstm_research.prediction.api import load
    from lstm_research.prediction.output import write_new

    text = prompt + load(workdir).sample(prompt, flags.length, temperature=flags.temperature, seed=flags.seed)
    if flags.output:
        write_new({local_path(flags.output): text.encode()}, flags.overwrite)
    print(text)


def _predict_on_file(flags: FlagValues, workdir: Path, path: Path, read_options: dict[str, Any]) -> None:
    output = local_path(flags.output) if flags.output else workdir / "predictions" / f"{path.stem}.csv"
    if output.suffix.lower() != ".csv":
        raise UsageError(f"--output={output} should end in .csv")
    if output.exists() and path.exists() and output.samefile(path):
        raise UsageError(f"{output} is the file to predict on; give another --output")

    from lstm_research.prediction.api import load
    from lstm_research.prediction.output import as_csv, write_new
    from lstm_research.reports.render import style

    predictor = load(workdir)
    files = {}
    if predictor.task.prediction_kind == "forecasts":
        forecasts = predictor.forecast(path, backtest=flags.backtest, **read_options)
        table = forecasts.table
        with style.paper():
            files = {
                output.with_name(name): plot for name, plot in style.files(forecasts.figure(), output.stem).items()
            }
    else:
        table = predictor.predict(path, backtest=flags.backtest, **read_options)
    files = {output: as_csv(table), **files}
    write_new(files, flags.overwrite)
    print(table.to_string(index=False, max_rows=_SHOWN_ROWS, max_cols=8, max_colwidth=50))
    print(f"{len(table):,} rows in {', '.join(map(str, files))}")
