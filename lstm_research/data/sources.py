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
    """Describes a published data file, for `fetch`.

    Args:
        name: The file's path within the data folder, which `LSTM_RESEARCH_DATA` names.
        url: Where to download it. None means that it has no fixed address, and must be in the data folder.
        sha256: Its checksum. None is for an archive that can be packed in many ways, whose reader checks the contents.
        home: Where a user can get a file that has no address. It is quoted in the error message.

    Example:
        >>> lr.PublicFile("lakes/thun.csv", url=None, sha256=None, home="it from the survey's authors").name
        'lakes/thun.csv'
    """

    name: str
    url: str | None
    sha256: str | None
    home: str = ""


def github_url(repository: str, commit: str, path: str) -> str:
    """Builds the address of a file on GitHub.

    Args:
        repository: The repository, as `owner/name`.
        commit: The hash of a commit. A branch's name would let the file change.
        path: The file's path within the repository.

    Returns:
        The address of the file's raw content.

    Example:
        >>> lr.github_url("owner/name", "6f9487a", "data/input.txt")
        'https://raw.githubusercontent.com/owner/name/6f9487a/data/input.txt'
    """
    return f"https://raw.githubusercontent.com/{repository}/{commit}/{path}"


def checksum(path: Path) -> str:
    """Computes a file's checksum, for `Data.checksum` or `PublicFile.sha256`.

    Args:
        path: The file.

    Returns:
        The SHA-256 digest of its content, in hexadecimal.

    Example:
        >>> from pathlib import Path
        >>> Path("empty.txt").touch()
        >>> lr.checksum(Path("empty.txt"))[:8]
        'e3b0c442'
    """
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
    """Finds a published file in the folder that `LSTM_RESEARCH_DATA` names, or else downloads it once into a cache.

    Args:
        public: The file's name, address and checksum.

    Returns:
        The path of the local file.

    Raises:
        UsageError: If the file cannot be found or downloaded, or its checksum is wrong.
    """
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
