"""Text files, whatever their line ends."""

import codecs
import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import TextIO

from lstm_research.errors import UsageError


@contextlib.contextmanager
def open_text(path: Path, encoding: str) -> Iterator[TextIO]:
    """Opens a text file so that every kind of line end reads as a newline, and a byte-order mark is skipped."""
    try:
        with path.open(encoding="utf-8-sig" if codecs.lookup(encoding).name == "utf-8" else encoding) as file:
            yield file
    except UnicodeError:
        raise UsageError(
            f"{path} is not {encoding} text; save it as UTF-8, or give --task.encoding (such as cp1252 or utf-16)"
        ) from None
