"""Errors that end a command with one line, and parts of their messages."""

import difflib
from collections.abc import Iterable, Mapping
from typing import Any


class UsageError(ValueError):
    """A flag, config, file or argument is wrong. Raise it from your own model or task to refuse bad options or data.

    The command line prints its message as one line, with no traceback. It is a `ValueError`.
    """


class StoppedError(Exception):
    """Training stopped on request, after a checkpoint."""


class IncompleteError(Exception):
    """Some runs of a study crashed each time that they were tried."""


def is_out_of_memory(error: BaseException) -> bool:
    """Whether memory ran out. JAX has one class for all errors at run time, so only the text can tell."""
    text = str(error).lower()
    from_jax = type(error).__module__.startswith("jax") or isinstance(error, ValueError)
    return isinstance(error, MemoryError) or (from_jax and ("resource_exhausted" in text or "out of memory" in text))


def suggestion(name: str, valid: Iterable[str]) -> str:
    """The end of a message about an unknown name: the nearest valid name, or else all of them."""
    names = sorted(valid)
    nearest = difflib.get_close_matches(name.lower(), names, n=1)
    return f"did you mean {nearest[0]}?" if nearest else f"choose from {', '.join(names)}"


def differences(there: Mapping[str, Any], here: Mapping[str, Any]) -> str:
    """Names what differs between a folder's settings and a command's. The text is empty if nothing does."""
    changed = [name for name in {**there, **here} if there.get(name) != here.get(name)]
    shown = [f"{name} is {there.get(name, 'unset')} there and {here.get(name, 'unset')} here" for name in changed[:4]]
    if len(changed) > len(shown):
        shown.append(f"{len(changed) - len(shown)} more")
    return "; ".join(shown)
