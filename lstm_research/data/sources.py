"""Where data files come from: the user's path, the folder that `LSTM_RESEARCH_DATA` names, or a checked download."""

import hashlib
import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from lstm_research.config.files import local_path
from lstm_research.errors import UsageError

DATA_VARIABLE = "LSTM_RESEARCH_DATA"


@dataclass(frozen=True)
class PublicFile:
    name: str
    """Its path within the data folder."""
    url: str | None
    """None for a file that has no fixed address, and must be in the data folder."""
    sha256: str | None
    """None for an archive that can be packed in many ways, whose reader checks what it holds."""
    home: str = ""
    """Where to get a file that has no address."""


def github_url(repository: str, commit: str, path: str) -> str:
    return f"https://raw.githubusercontent.com/{repository}/{commit}/{path}"


def checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def joint_checksum(paths: Iterable[Path]) -> str:
    return hashlib.sha256(" ".join(map(checksum, paths)).encode()).hexdigest()


def existing_file(path: str | Path, max_bytes: int, origin: str = "task.path") -> Path:
    file = local_path(path)
    if not file.is_file():
        raise UsageError(f"{origin}: {path} is not a file")
    if file.stat().st_size > max_bytes:
        raise UsageError(f"{path} has {file.stat().st_size:,} bytes, and the limit is {max_bytes:,}")
    return file


def fetch(public: PublicFile) -> Path:
    folder = os.environ.get(DATA_VARIABLE)
    if folder and (local := Path(folder).expanduser() / public.name).is_file():
        if public.sha256 and checksum(local) != public.sha256:
            raise UsageError(f"{local} differs from the public file; to use a changed copy, give it as task.path")
        return local
    remedy = f"give task.path, or set {DATA_VARIABLE} to a folder that holds {public.name}"
    if public.url is None:
        raise UsageError(f"{public.name} is not downloaded for you: get {public.home}, and {remedy}")

    import pooch

    try:
        cache = pooch.os_cache("lstm-research") / "data" / public.name
        return Path(pooch.retrieve(public.url, f"sha256:{public.sha256}", cache.name, cache.parent))
    except (OSError, ValueError) as error:
        cause = "its checksum is wrong" if isinstance(error, ValueError) else type(error).__name__
        raise UsageError(f"could not download {public.url} ({cause}); {remedy}") from None
