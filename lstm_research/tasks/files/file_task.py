"""The base of tasks on a user's own file."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import ClassVar

from lstm_research.config.schema import option
from lstm_research.data import catalogue, sources
from lstm_research.data.readers.options import TextOptions
from lstm_research.errors import UsageError
from lstm_research.tasks.task import Task


class FileTask(TextOptions, Task):
    """Registered under a public data set's name, a subclass reads that set unless it is given a path."""

    max_bytes: ClassVar[int] = 2_000_000_000

    # The name only chooses a file and presets, so a public data set shares its program with a user's file.
    name: str = option("", "The task's name.", role="host")
    path: str | None = option(None, "The data file.", role="host")
    valid_share: float = option(0.15, "The share of the data to validate on.", role="host", gt=0, lt=1)
    test_share: float = option(0.15, "The share of the data to test on.", role="host", gt=0, lt=1)

    def check(self) -> None:
        super().check()
        if self.valid_share + self.test_share >= 1:
            raise UsageError("task.valid_share and task.test_share leave nothing to train on")

    def cuts(self, size: int) -> tuple[int, int]:
        """Returns where the validation and test splits start, among `size` items in order."""
        test = size - round(size * self.test_share)
        return test - round(size * self.valid_share), test

    @contextlib.contextmanager
    def files(self) -> Iterator[list[Path]]:
        """Yields the data file and, for a public data set that has one, its test file."""
        if self.path is not None:
            yield [sources.existing_file(self.path, self.max_bytes)]
        elif self.name in catalogue.DATA_SETS:
            with catalogue.files(self.name) as paths:
                yield paths
        else:
            raise UsageError(f"{self.name} needs a file; give --task.path")
