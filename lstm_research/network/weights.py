"""A network's parameters as a flat dict of arrays, and as a file."""

import io
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import jax
import numpy as np
from flax import nnx

from lstm_research.records.files import write_atomically
from lstm_research.records.run import DamagedError

Module = TypeVar("Module", bound=nnx.Module)
Params = dict[str, Any]
"""Arrays by path, such as `stack/layers/0/matrices/f/h`."""


def _name(path: tuple[Any, ...]) -> str:
    return "/".join(map(str, path))


def flat_params(state: nnx.State) -> Params:
    """Every array of a module, trained or fixed, but those of its random streams, which each call seeds anew."""
    return {
        _name(path): leaf.get_value() if isinstance(leaf, nnx.Variable) else leaf
        for path, leaf in nnx.to_flat_state(state)
        if not isinstance(leaf, nnx.RngState)
    }


def trainable(state: nnx.State) -> Params:
    """The parameters alone. A module's other arrays, such as a reservoir's matrix, are stored and never changed."""
    return flat_params(nnx.filter_state(state, nnx.Param))


def count_params(state: nnx.State) -> int:
    return sum(value.size for value in trainable(state).values())


def with_params(structure: nnx.GraphDef[Module], shapes: nnx.State, params: Params) -> Module:
    def value(path: tuple[Any, ...], leaf: Any) -> Any:
        if isinstance(leaf, nnx.RngKey):
            return jax.random.split(jax.random.key(0), leaf.get_value().shape)
        return np.zeros(leaf.get_value().shape, np.uint32) if isinstance(leaf, nnx.RngState) else params[_name(path)]

    values = [value(path, leaf) for path, leaf in nnx.to_flat_state(shapes)]
    return nnx.merge(structure, jax.tree.unflatten(jax.tree.structure(shapes), values))


def abstract_module(build: Callable[[], Module]) -> tuple[nnx.GraphDef[Module], nnx.State]:
    """A module's structure and the shapes of its arrays, without allocating them."""
    structures = []

    def arrays() -> nnx.State:
        structure, state = nnx.split(_with_traced_arrays(build()))
        structures.append(structure)
        return state

    shapes = jax.eval_shape(arrays)
    return structures[0], shapes


def _with_traced_arrays(module: Module) -> Module:
    """NNX counts an attribute that is an array among a module's state, but not if the array is being traced."""
    for _, part in list(nnx.iter_modules(module)):
        for name, value in list(vars(part).items()):
            if isinstance(value, jax.core.Tracer):
                setattr(part, name, nnx.data(value))
    return module


def set_params(module: nnx.Module, params: Params) -> None:
    """Replaces those of a module's arrays that `params` has."""
    paths = [path for path, _ in nnx.to_flat_state(nnx.state(_with_traced_arrays(module)))]
    nnx.update(module, nnx.from_flat_state([(path, params[_name(path)]) for path in paths if _name(path) in params]))


def zero_padded(values: Any, shape: tuple[int, ...]) -> np.ndarray:
    """A parameter of a narrower model, as its wider twin holds it."""
    return (
        np.asarray(values)
        if values.shape == shape
        else np.pad(np.asarray(values), [(0, wide - true) for wide, true in zip(shape, values.shape, strict=True)])
    )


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


def load_weights(path: Path, structure: nnx.GraphDef[Module], shapes: nnx.State) -> Module:
    try:
        params = _read(path)
    except DamagedError as error:
        raise DamagedError(f"{error}; the command that trained it repairs it") from None
    for name, expected in flat_params(shapes).items():
        if name not in params or params[name].shape != expected.shape:
            raise DamagedError(f"{path} does not fit its config: it should hold {name} with shape {expected.shape}")
    return with_params(structure, shapes, jax.device_put(params))
