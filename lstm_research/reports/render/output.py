"""Replaces the last report in a folder, and nothing else in it."""

import hashlib
import json
import logging
from collections.abc import Mapping
from pathlib import Path

from lstm_research.errors import UsageError
from lstm_research.records.files import exclusive, write_atomically
from lstm_research.records.run import FORMAT, DamagedError, read_json

LIST_FILE = "report-files.json"
"""It holds the digests of what the last report wrote, by name, so that those files can be told from the user's."""


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]


def write_report(folder: Path, files: Mapping[str, bytes | str]) -> None:
    """Writes `files` and removes the last report's others. A file that has been edited is kept under another name."""
    contents = {name: content.encode() if isinstance(content, str) else content for name, content in files.items()}
    new = {name: [_digest(content)] for name, content in sorted(contents.items())}
    with exclusive(folder, ".report", wait_seconds=60):
        old = _read_list(folder)
        known = {name: old.get(name, []) + new.get(name, []) for name in old | new}
        present = [path for path in sorted(folder.iterdir()) if path.name in known]
        changed = [path for path in present if not path.is_file() or _digest(path.read_bytes()) not in known[path.name]]
        for path in changed:
            if path.name not in old or not path.is_file():
                raise UsageError(f"{path} was not written by a report; move it, or choose another folder with --out")
        for path in changed:
            kept = path.rename(path.with_stem(f"{path.stem}.edited-{_digest(path.read_bytes())[:8]}"))
            logging.getLogger(__name__).warning("%s was edited; that version is now %s", path, kept.name)
        # The list is written first, so that after an interruption the files of both reports are still recognised.
        _write_list(folder, known)
        for path in present:
            path.unlink(missing_ok=True)
        for name, content in contents.items():
            write_atomically(folder / name, content)
        _write_list(folder, new)


def _read_list(folder: Path) -> dict[str, list[str]]:
    if not (folder / LIST_FILE).exists():
        return {}
    files = read_json(folder / LIST_FILE).get("files")
    if not isinstance(files, dict) or not all(isinstance(digests, list) for digests in files.values()):
        raise DamagedError(f"{folder / LIST_FILE} is damaged; move {folder} away")
    return files


def _write_list(folder: Path, files: Mapping[str, list[str]]) -> None:
    write_atomically(folder / LIST_FILE, json.dumps({"format": FORMAT, "files": files}, indent=1) + "\n")
