"""A network's parameters as a flat dict of arrays, and as a file."""

import io
import zipfile
from pathlib import Path
from typing import Any, TypeVar

import jax
import numpy as np
from flax import nnx

from lstm_research.network.network import Network
from lstm_research.records.files import write_atomically
from lstm_research.records.run import DamagedError

Module = TypeVar("Module", bound=nnx.Module)
Params = dict[str, Any]
"""Arrays by path, such as `stack/layers/0/matrices/f/h`."""


def flat_params(state: nnx.State) -> Params:
    return {"/".join(map(str, path)): variable.get_value() for path, variable in nnx.to_flat_state(state)}


def with_params(structure: nnx.GraphDef[Module], shapes: nnx.State, params: Params) -> Module:
    return nnx.merge(
        structure, jax.tree.unflatten(jax.tree.structure(shapes), [params[name] for name in flat_params(shapes)])
    )


def zero_padded(values: Any, shape: tuple[int, ...]) -> np.ndarray:
    """A parameter of a narrower model, as its wider twin holds it."""
    return np.pad(np.asarray(values), [(0, wide - true) for wide, true in zip(shape, values.shape, strict=True)])


def save_weights(path: Path, params: Params) -> None:
    content = io.BytesIO()
    np.savez(content, **params)
    write_atomically(path, content.getvalue())


def _read(path: Path) -> Params:
    try:
        # Opened here, since NumPy leaves a damaged file open.
        with path.open("rb") as file, np.load(file, allow_pickle=False) as arrays:
            return dict(arrays)
    except (ValueError, EOFError, NotImplementedError, zipfile.BadZipFile) as error:
        raise DamagedError(f"{path} is damaged ({error})") from None


def check_weights(path: Path) -> None:
    """Raises `DamagedError` unless the file is whole. Each array in it has a checksum."""
    _read(path)


def load_weights(path: Path, structure: nnx.GraphDef[Network], shapes: nnx.State) -> Network:
    try:
        params = _read(path)
    except DamagedError as error:
        raise DamagedError(f"{error}; the command that trained it repairs it") from None
    for name, expected in flat_params(shapes).items():
        if name not in params or params[name].shape != expected.shape:
            raise DamagedError(f"{path} does not fit its config: it should hold {name} with shape {expected.shape}")
    return with_params(structure, shapes, jax.device_put(params))
