"""Weights as other libraries store them: the gates' matrices side by side, and a bias for each of two matmuls."""

from collections.abc import Sequence
from typing import Any, NamedTuple, cast

import jax.numpy as jnp
import numpy as np
from jaxtyping import Float

from lstm_research.config.model import DROPOUT_OPTIONS
from lstm_research.errors import UsageError
from lstm_research.nn.recurrent import RecurrentLayer
from lstm_research.nn.stack import Stack

_RUNNING_OPTIONS = ("backend", "dtype", "remat", *DROPOUT_OPTIONS)


class Joined(NamedTuple):
    """The weights of one layer in one direction, with the columns of all its gates concatenated."""

    input_matrix: Float[np.ndarray, "features gates_by_hidden"]
    recurrent_matrix: Float[np.ndarray, "hidden gates_by_hidden"]
    input_bias: Float[np.ndarray, " gates_by_hidden"]
    recurrent_bias: Float[np.ndarray, " gates_by_hidden"]


def running_options(options: dict[str, Any]) -> dict[str, Any]:
    """Returns `options`, after refusing any that would change the imported weights' shapes or equations."""
    for name in options:
        if name not in _RUNNING_OPTIONS:
            raise UsageError(f"{name} cannot be set on imported weights; choose from {', '.join(_RUNNING_OPTIONS)}")
    return options


def cell_layers(stack: Stack) -> list[RecurrentLayer]:
    """The layers of a stack whose model is known to be a bare cell."""
    return cast(list[RecurrentLayer], list(stack.layers))


def _recurrent_half(layer: RecurrentLayer, net: str) -> tuple[str, str]:
    """The net and the source of a gate's recurrent matmul. The GRU has a separate net, `u`, for its candidate's."""
    net = "u" if net == "n" and "u" in layer.matrices else net
    return net, next(source for source in layer.matrices[net] if source != "x")


def write_joined(layer: RecurrentLayer, order: Sequence[str], joined: Joined) -> None:
    """Sets a bare cell's weights. `order` names the cell's nets in the order of the columns of `joined`."""
    pieces = (jnp.split(jnp.asarray(array, jnp.float32), len(order), axis=-1) for array in joined)
    for net, from_input, from_state, input_bias, recurrent_bias in zip(order, *pieces, strict=True):
        half, source = _recurrent_half(layer, net)
        layer.matrices[net]["x"].set_value(from_input)
        layer.matrices[half][source].set_value(from_state)
        layer.biases[half].set_value(recurrent_bias)
        layer.biases[net].set_value(input_bias + recurrent_bias if half == net else input_bias)


def read_joined(layer: RecurrentLayer, order: Sequence[str]) -> Joined:
    """A bare cell's weights, with the columns of its nets in the given order."""
    pieces = []
    for net in order:
        half, source = _recurrent_half(layer, net)
        bias = layer.biases[net][...]
        recurrent_bias = np.zeros_like(bias) if half == net else layer.biases[half][...]
        pieces.append((layer.matrices[net]["x"][...], layer.matrices[half][source][...], bias, recurrent_bias))
    return Joined(*(np.concatenate(arrays, axis=-1) for arrays in zip(*pieces, strict=True)))
