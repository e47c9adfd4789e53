"""Orbax checkpoints of an unfinished run."""

import contextlib
import errno
import logging
import os
import shutil
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jax
import numpy as np

from lstm_research.errors import UsageError
from lstm_research.records.run import FORMAT, DamagedError, check_format

FOLDER = "checkpoints"
_CHECKPOINTS_KEPT = 2  # so that a damaged checkpoint loses only the steps since the one before
_FIRST_FORMAT = {"state:skipped": 2, "state:skipped_in_a_row": 2}
"""Arrays that earlier formats lack. They keep their starting values."""


@contextlib.contextmanager
def _manager(workdir: Path) -> Iterator[tuple[Any, Any]]:
    # Imported here: it takes a second, and a run that ends before its first checkpoint never needs it.
    import orbax.checkpoint as ocp

    options = ocp.CheckpointManagerOptions(
        max_to_keep=_CHECKPOINTS_KEPT, enable_async_checkpointing=False, cleanup_tmp_directories=True
    )
    with ocp.CheckpointManager((workdir / FOLDER).resolve(), options=options) as manager:
        yield manager, ocp.args


@contextlib.contextmanager
def _without_orbax_log() -> Iterator[None]:
    """Orbax logs a traceback for each array that fails, and then raises the error, which is reported in one line."""
    before = logging.root.manager.disable
    logging.disable(logging.ERROR)
    try:
        yield
    finally:
        logging.disable(before)


def _by_path(tree: Any) -> dict[str, np.ndarray]:
    leaves = jax.tree.leaves_with_path(tree)
    return {
        jax.tree_util.keystr(path, simple=True, separator=":").replace("/", ":"): np.asarray(x) for path, x in leaves
    }


def _checksum(arrays: dict[str, np.ndarray]) -> int:
    return sum(zlib.crc32(np.ascontiguousarray(array).tobytes()) for array in arrays.values())


def save(workdir: Path, step: int, tree: Any, progress: dict[str, Any]) -> None:
    """Stores the arrays from the host, so that a run can resume in another folder or on other devices."""
    # Orbax refuses an array with no elements.
    arrays = {name: array for name, array in _by_path(tree).items() if array.size}
    notes = {"format": FORMAT, "checksum": _checksum(arrays), "progress": progress}
    try:
        with _without_orbax_log(), _manager(workdir) as (manager, args):
            manager.save(step, args=args.Composite(arrays=args.StandardSave(arrays), notes=args.JsonSave(notes)))
    except ValueError as error:
        if "RESOURCE_EXHAUSTED" not in str(error):  # how TensorStore reports a full disk
            raise
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), str(workdir)) from error


def restore(workdir: Path, like: Any) -> tuple[Any, dict[str, Any]] | None:
    """The newest whole checkpoint, if there is one. A run is a function of its config, so an older one will do."""
    steps = sorted((int(path.name) for path in (workdir / FOLDER).glob("*") if path.name.isdigit()), reverse=True)
    template = _by_path(like)
    for step in steps:
        try:
            notes, arrays = _read(workdir / FOLDER / str(step), template)
        except DamagedError as error:
            logging.getLogger(__name__).warning("%s; going back to an earlier step", error)
            shutil.rmtree(workdir / FOLDER / str(step))
        else:
            return jax.tree.unflatten(jax.tree.structure(like), [*(template | arrays).values()]), notes["progress"]
    return None


def _read(folder: Path, template: dict[str, np.ndarray]) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    # Not through the manager, which fails on all checkpoints if the metadata of one is damaged.
    import orbax.checkpoint as ocp

    try:
        notes = ocp.Checkpointer(ocp.JsonCheckpointHandler()).restore(folder.resolve() / "notes")
        check_format(notes, folder)
        stored = {
            name: array
            for name, array in template.items()
            if array.size and _FIRST_FORMAT.get(name, 1) <= notes["format"]
        }
        with ocp.StandardCheckpointer() as checkpointer:
            arrays = checkpointer.restore(folder.resolve() / "arrays", stored)
    except (UsageError, PermissionError, MemoryError):
        raise
    except Exception as error:  # Orbax and TensorStore raise many kinds of error on a damaged file
        raise DamagedError(f"the checkpoint {folder} is damaged ({type(error).__name__})") from error
    if _checksum(arrays) != notes["checksum"] or any(arrays[name].shape != stored[name].shape for name in stored):
        raise DamagedError(f"the checkpoint {folder} is damaged (wrong checksum)")
    return notes, arrays


def remove(workdir: Path) -> None:
    shutil.rmtree(workdir / FOLDER, ignore_errors=True)
