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
from lstm_research.data.readers.options import READ_OPTIONS
from lstm_research.errors import UsageError
from lstm_research.prediction import forecasts, labels, language
from lstm_research.records.study import holds_study
from lstm_research.training.trained import Trained, read_trained


class Predictor(Trained):
    """A finished run at its chosen checkpoint, with its `task`, `network`, `preprocessing` and `record`."""

    def predict(self, data: Any, *, backtest: bool = False, **read_options: Any) -> pd.DataFrame:
        """Applies a run on `forecast`, `classify`, `ctc` or `text` to new data.

        Args:
            data: A file's path or, except for `text`, a DataFrame. `classify` and `ctc` also take a list of texts, or
                of arrays of the shape (time, features).
            backtest: Whether to forecast from every window, and not only from the last.
            **read_options: Options such as `date_format`, for a file in another format than the training file.

        Returns:
            A table with a row for each forecast value, sequence, frame or line of text.
        """
        kind = self.task.prediction_kind
        if kind == "forecasts":
            return self.forecast(data, backtest=backtest, **read_options).table
        if backtest:
            raise UsageError(f"backtest applies to forecasts, and this run's task is {self.task.name}")
        if kind == "labels" and not isinstance(data, str | os.PathLike | pd.DataFrame):
            return labels.predict(self, self._file_task, labels.in_memory(data, self._file_task))
        with self._as_file(data, read_options) as (task, path):
            if kind == "text":
                return language.score_lines(self, task, path)
            return labels.predict(self, task, labels.read_unlabelled(self, task, path))

    def forecast(self, data: Any, *, backtest: bool = False, **read_options: Any) -> forecasts.Forecasts:
        """Forecasts as `predict` does, and also offers a plot.

        Args:
            data: A file's path or a DataFrame, with the columns of the training file.
            backtest: Whether to forecast from every window, and not only from the last.
            **read_options: Options such as `date_format`, for a file in another format than the training file.

        Returns:
            An object whose `table` is what `predict` returns, and whose `figure()` draws it with Matplotlib.
        """
        if self.task.prediction_kind != "forecasts":
            raise UsageError(f"this run's task is {self.task.name}, which makes no forecasts")
        with self._as_file(data, read_options) as (task, path):
            return forecasts.predict(self, task, path, backtest)

    def sample(self, prompt: str = "\n", length: int = 500, *, temperature: float = 1.0, seed: int = 0) -> str:
        """Continues a prompt with a run on `text`.

        Args:
            prompt: The text to continue. All of its characters must occur in the training text.
            length: The number of characters to add.
            temperature: The logits are divided by this. At 0, each character is the most probable one.
            seed: Seed for sampling text.

        Returns:
            The new characters, without the prompt.
        """
        if self.task.prediction_kind != "text":
            raise UsageError(f"only a run on text continues a prompt, and this run's task is {self.task.name}")
        return language.sample(self, self._file_task, prompt, length, temperature, seed)

    @property
    def _file_task(self) -> Any:
        """The task, if it can predict. Its `prediction_kind` says which module knows its other methods."""
        if self.task.prediction_kind is None:
            raise UsageError(
                "predict applies runs on forecast, classify, text and ctc data, and this run's task is "
                f"{self.task.name}; to call its network on arrays, use lstm_research.load(workdir).network"
            )
        return self.task

    @contextlib.contextmanager
    def _as_file(self, data: Any, read_options: dict[str, Any]) -> Iterator[tuple[Any, Path]]:
        """Yields the task with the options that read the data, and the file to read. A DataFrame is saved as CSV."""
        task = self._file_task
        for name in read_options:
            if name not in READ_OPTIONS:
                raise UsageError(f"task.{name} cannot change after training; these can: {', '.join(READ_OPTIONS)}")
        if isinstance(data, str | os.PathLike):
            # The lines to skip belong to the training file: in another file they might be data.
            defaults = {"skip_rows": None} if "skip_rows" in type(task).model_fields else {}
            yield task.replace(**defaults | read_options), sources.existing_file(Path(data), task.max_bytes)
            return
        if not isinstance(data, pd.DataFrame) or task.prediction_kind == "text":
            raise UsageError(f"{task.name} predicts from a file's path, not from a {type(data).__name__}")
        is_series = task.prediction_kind == "forecasts"
        as_written = {"encoding": "utf-8", "separator": ",", "quoted": True, "skip_rows": 0, "header": True}
        if is_series:
            as_written["decimal"] = "point"
            if isinstance(data.index, pd.DatetimeIndex) or len(data.select_dtypes(["datetime", "datetimetz"]).columns):
                as_written["date_format"] = None
        with tempfile.TemporaryDirectory() as scratch:
            path = Path(scratch, "DataFrame")
            keep_index = isinstance(data.index, pd.DatetimeIndex | pd.PeriodIndex) or any(data.index.names)
            data.to_csv(path, index=keep_index, na_rep="NA" if is_series else "")
            try:
                yield task.replace(**as_written | read_options), path
            except UsageError as error:
                raise UsageError(str(error).replace(str(path), "the DataFrame")) from None


def load(workdir: str | Path) -> Predictor:
    """Loads a finished run from its folder alone. It runs no stored code and unpickles nothing.

    Args:
        workdir: A folder with `run.json`, `result.json` and `weights.npz`, from `train` or from a study's final run.

    Returns:
        The run. Its `predict`, `forecast` and `sample` apply it to new data, and its `network` is the NNX module.
    """
    if holds_study(local_path(workdir)):
        raise UsageError(f"{workdir} holds a study; name the folder of one of its final runs, which has weights.npz")
    return Predictor(*read_trained(workdir))
