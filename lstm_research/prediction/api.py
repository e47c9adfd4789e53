"""What `lstm_research.load` returns."""

import contextlib
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd

from lstm_research.config.files import local_path
from lstm_research.data import sources
from lstm_research.data.readers.options import READING_OPTIONS, TableSpelling
from lstm_research.errors import UsageError
from lstm_research.prediction import forecasts, labels, language
from lstm_research.records.study import holds_study
from lstm_research.tasks.files.forecast import Forecast
from lstm_research.tasks.files.sequences import SequenceTask
from lstm_research.tasks.files.text import Text
from lstm_research.training.trained import Trained, read_trained


class Predictor(Trained):
    """A run's `task`, `network`, `preprocessing` and `record`, at the checkpoint that validation chose."""

    def predict(self, data: Any, *, backtest: bool = False, **reading: Any) -> pd.DataFrame:
        """Predictions for a file or a DataFrame; for `classify` and `ctc`, also for a list of arrays or of texts.

        `reading` are options such as `date_format`, for a file that is spelt otherwise than the training file.
        """
        if isinstance(self.task, Forecast):
            return self.forecast(data, backtest=backtest, **reading).table
        if backtest:
            raise UsageError(f"backtest applies to forecasts, and this run's task is {self.task.name}")
        if isinstance(self.task, SequenceTask) and not isinstance(data, str | os.PathLike | pd.DataFrame):
            return labels.predict(self, self.task, labels.in_memory(data, self.task))
        with self._as_file(data, reading) as (task, path):
            if isinstance(task, Text):
                return language.score_lines(self, task, path)
            return labels.predict(self, task, labels.read_unlabelled(self, task, path))

    def forecast(self, data: Any, *, backtest: bool = False, **reading: Any) -> forecasts.Forecasts:
        """The `table` that `predict` gives for a forecast, together with its `figure()`."""
        if not isinstance(self.task, Forecast):
            raise UsageError(f"this run's task is {self.task.name}, which makes no forecasts")
        with self._as_file(data, reading) as (task, path):
            return forecasts.predict(self, task, path, backtest)

    def sample(self, prompt: str = "\n", length: int = 500, *, temperature: float = 1.0, seed: int = 0) -> str:
        """`length` characters that continue `prompt`. At temperature 0 each is the likeliest."""
        if not isinstance(self.task, Text):
            raise UsageError(f"only a run on text continues a prompt, and this run's task is {self.task.name}")
        return language.sample(self, self.task, prompt, length, temperature, seed)

    @contextlib.contextmanager
    def _as_file(self, data: Any, reading: dict[str, Any]) -> Iterator[tuple[Any, Path]]:
        """The file to read, and the task with the options that read it."""
        task = self.task
        if not isinstance(task, Forecast | SequenceTask | Text):
            raise UsageError(
                f"predict applies runs on forecast, classify, text and ctc data, and this run's task is {task.name}; "
                "to call its network on arrays, use lstm_research.load(workdir).network"
            )
        for name in reading:
            if name not in READING_OPTIONS:
                raise UsageError(f"task.{name} cannot change after training; these can: {', '.join(READING_OPTIONS)}")
        # Lines to skip belong to one file: in another they might be data.
        defaults = {"skip_rows": None} if isinstance(task, TableSpelling) else {}
        if isinstance(data, str | os.PathLike):
            yield task.replace(**defaults | reading), sources.existing_file(Path(data), task.max_bytes)
            return
        if not isinstance(data, pd.DataFrame) or isinstance(task, Text):
            raise UsageError(f"{task.name} predicts from a file's path, not from a {type(data).__name__}")
        as_written = {"encoding": "utf-8", "separator": ",", "quoted": True, "skip_rows": 0, "header": True}
        if isinstance(task, Forecast):
            as_written["decimal"] = "point"
            if isinstance(data.index, pd.DatetimeIndex) or len(data.select_dtypes(["datetime", "datetimetz"]).columns):
                as_written["date_format"] = None
        with tempfile.TemporaryDirectory() as scratch:
            path = Path(scratch, "DataFrame")
            keep_index = isinstance(data.index, pd.DatetimeIndex | pd.PeriodIndex) or any(data.index.names)
            data.to_csv(path, index=keep_index, na_rep="NA" if isinstance(task, Forecast) else "")
            try:
                yield task.replace(**as_written | reading), path
            except UsageError as error:
                raise UsageError(str(error).replace(str(path), "the DataFrame")) from None


def load(workdir: str | Path) -> Predictor:
    """A finished run, from its folder alone. Loading runs no stored code and unpickles nothing."""
    if holds_study(local_path(workdir)):
        raise UsageError(f"{workdir} holds a study; name the folder of one of its final runs, which has weights.npz")
    return Predictor(*read_trained(workdir))
