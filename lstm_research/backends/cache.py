"""Compiled code on disk, kept apart for each kind of machine, since a home folder may be shared by several."""

import functools
import hashlib
import os
from pathlib import Path

import jax
import platformdirs

from lstm_research.backends.cpu import machine

CACHE_VARIABLE = "LSTM_RESEARCH_CACHE"
_MAX_PROGRAM_BYTES = 2**30


@functools.cache
def cache_folder(name: str) -> Path | None:
    """This machine's folder for one kind of cached file. None if caching is off, or the folder cannot be written."""
    root = os.environ.get(CACHE_VARIABLE) or platformdirs.user_cache_dir("lstm-research")
    if root == "off":
        return None
    host = machine.host()
    folder = Path(root).expanduser() / f"{host.cpu}-{hashlib.sha256(repr(host).encode()).hexdigest()[:8]}" / name
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError:
        return None
    return folder if os.access(folder, os.W_OK) else None


def cache_programs() -> None:
    """Switches on JAX's compilation cache, unless the user has. For commands and workers, never the library."""
    # XLA splits its loops by the number of threads, and JAX's key leaves that out.
    folder = cache_folder(f"programs-{machine.threads()}")
    if folder and not jax.config.values["jax_compilation_cache_dir"]:
        jax.config.update("jax_compilation_cache_dir", str(folder))
        jax.config.update("jax_compilation_cache_max_size", _MAX_PROGRAM_BYTES)
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.02)
