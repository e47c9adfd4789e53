"""Predictions as files."""

from collections.abc import Mapping
from pathlib import Path

import pandas as pd

from lstm_research.errors import UsageError
from lstm_research.records.files import write_atomically
from lstm_research.reports.render.csv_files import csv_text


def as_csv(table: pd.DataFrame) -> bytes:
    return csv_text(table).encode()


def write_new(files: Mapping[Path, bytes], overwrite: bool) -> None:
    """Writes nothing if one of the files is there with other content."""
    for path, content in files.items():
        if path.is_dir():
            raise UsageError(f"{path} is a folder; give --output a file's name")
        if path.exists() and not overwrite and path.read_bytes() != content:
            raise UsageError(f"{path} already exists; give another --output, or --overwrite")
    for path, content in files.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(path, content)
