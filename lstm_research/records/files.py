"""Files that are whole or absent, never half written."""

import contextlib
import os
import uuid
from collections.abc import Iterator
from pathlib import Path

import filelock

from lstm_research.errors import UsageError

PARTIAL_SUFFIX = ".partial"


def write_atomically(path: Path, content: bytes | str) -> None:
    """Writes to a temporary file and renames it, so that neither a reader nor a crash ever sees half of the content."""
    partial = path.with_name(f".{path.name}.{uuid.uuid4().hex}{PARTIAL_SUFFIX}")
    try:
        with partial.open("wb") as file:
            file.write(content.encode() if isinstance(content, str) else content)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


@contextlib.contextmanager
def exclusive(folder: Path, name: str = "", wait_seconds: float = 2) -> Iterator[None]:
    """Locks a folder against other commands. The system frees the lock when its process ends, however it ends."""
    if folder.exists() and not folder.is_dir():
        raise UsageError(f"{folder} is a file, not a folder")
    folder.mkdir(parents=True, exist_ok=True)
    lock = filelock.FileLock(folder / f"{name}.lock", timeout=wait_seconds)
    try:
        lock.acquire()
    except filelock.Timeout:
        raise UsageError(f"another command is working in {folder}") from None
    try:
        yield
    finally:
        lock.release()
