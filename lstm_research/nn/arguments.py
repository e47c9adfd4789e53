"""Checks on what a user hands to a layer."""

from collections.abc import Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from lstm_research.errors import UsageError
from lstm_research.nn.layer import Layer, LayerState
from lstm_research.ops.sequences import Lengths


def as_array(value: Any, what: str) -> Array | np.ndarray:
    """A traced or device array as it is; anything else as NumPy, whose values can be checked under `jit` too."""
    if isinstance(value, jax.Array):
        return value
    try:
        traced = any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(value))
        array = jnp.asarray(value) if traced else np.asarray(value)
    except (TypeError, ValueError, RuntimeError) as error:
        raise UsageError(f"{what} should be an array of numbers: {error}") from None
    if not any(jnp.issubdtype(array.dtype, kind) for kind in (jnp.floating, jnp.integer, jnp.bool_)):
        raise UsageError(f"{what} should be an array of real numbers, not of {array.dtype}")
    return array


def as_floats(value: Any, what: str) -> Array:
    array = jnp.asarray(as_array(value, what))
    return array.astype(jnp.promote_types(array.dtype, jnp.float32))


def checked_lengths(lengths: Any, batch: int, time: int) -> Lengths | None:
    """Traced lengths cannot be refused, so they are clipped to the range."""
    if lengths is None:
        return None
    lengths = as_array(lengths, "lengths")
    if lengths.shape != (batch,) or not jnp.issubdtype(lengths.dtype, jnp.integer):
        raise UsageError(f"lengths should be {batch} integers, not {lengths.dtype} of shape {lengths.shape}")
    if isinstance(lengths, jax.core.Tracer):
        return jnp.clip(lengths.astype(jnp.int32), 0, time)
    known = np.asarray(lengths)
    if (wrong := known[(known < 0) | (known > time)]).size:
        raise UsageError(f"lengths should lie between 0 and the input's {time} steps, and one is {wrong[0]}")
    return jnp.asarray(lengths, jnp.int32)


def checked_state(state: Any, layers: Sequence[Layer], batch: int) -> tuple[LayerState, ...]:
    if (
        not isinstance(state, tuple | list)
        or len(state) != len(layers)
        or not all(isinstance(s, Mapping) for s in state)
    ):
        raise UsageError(
            f"the state should be a tuple with a dict for each layer and direction ({len(layers)} here), "
            "as a call or initial_state returns it"
        )
    return tuple(_checked_entry(f"state[{index}]", state[index], layers[index], batch) for index in range(len(layers)))


def _checked_entry(place: str, given: Mapping[str, Any], layer: Layer, batch: int) -> LayerState:
    shapes = layer.state_shapes()
    if set(given) != set(shapes):
        raise UsageError(f"{place} should hold {sorted(shapes)}, not {sorted(given)}")
    arrays, grown = {}, None
    for name, shape in shapes.items():
        what = f"{place}[{name!r}]"
        if layer.state_dtype(name) == jnp.int32:
            array = jnp.asarray(as_array(given[name], what), jnp.int32)
        else:
            array = as_floats(given[name], what)
        if None in shape and grown is None and array.ndim > 1:
            grown = array.shape[1]
        expected = (batch, *(grown if size is None else size for size in shape))
        if array.shape != expected:
            raise UsageError(f"{what} should have the shape {expected}, not {array.shape}")
        arrays[name] = array
    return arrays
