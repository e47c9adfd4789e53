"""Errors that end a command with one line, and parts of their messages."""

import difflib
from collections.abc import Iterable, Mapping
from typing import Any


class UsageError(ValueError):
    """A bad flag, config, file or argument. The command line prints its message as one line, with no traceback."""


class StoppedError(Exception):
    """Training stopped on request, after a checkpoint."""


class IncompleteError(Exception):
    """Some runs of a study crashed each time that they were tried."""


def is_out_of_memory(error: BaseException) -> bool:
    """JAX has one class for all errors at run time, and tells them apart by their text."""
    text = str(error).lower()
    from_jax = type(error).__module__.startswith("jax") or isinstance(error, ValueError)
    return isinstance(error, MemoryError) or (from_jax and ("resource_exhausted" in text or "out of memory" in text))


def suggestion(name: str, valid: Iterable[str]) -> str:
    """The end of a message about an unknown name: the nearest valid name, or else all of them."""
    names = sorted(valid)
    nearest = difflib.get_close_matches(name.lower(), names, n=1)
    return f"did you mean {nearest[0]}?" if nearest else f"choose from {', '.join(names)}"


def differences(there: Mapping[str, Any], here: Mapping[str, Any]) -> str:
    """Names what differs between a folder's settings and a command's. Empty if nothing does."""
    changed = [name for name in {**there, **here} if there.get(name) != here.get(name)]
    shown = [f"{name} is {there.get(name, 'unset')} there and {here.get(name, 'unset')} here" for name in changed[:4]]
    return "; ".join(shown) + (f"; {len(changed) - 4} more" if len(changed) > 4 else "")
