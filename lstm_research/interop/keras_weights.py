"""Layers from Keras's `LSTM`, `GRU` and `SimpleRNN`."""

import sys
import warnings
from typing import Any

import numpy as np
from flax import nnx

from lstm_research.errors import UsageError
from lstm_research.interop.gate_layout import Joined, cell_layers, running_options, write_joined
from lstm_research.network.api import layer
from lstm_research.nn.stack import Stack

_NAMES = {"LSTM": "lstm", "GRU": "gru", "SimpleRNN": "rnn"}
_GATE_ORDER = {"lstm": "ifzo", "gru": "zrn", "rnn": "h"}


def from_keras(source: Any, *, rngs: nnx.Rngs | None = None, **options: Any) -> Stack:
    """Converts Keras's recurrent layers to a layer of this package, with the same weights.

    Keras draws its dropout masks in other places, so its dropout rates are not carried over. Give them in `options`.

    Args:
        source: A built `LSTM`, `GRU` or `SimpleRNN`, a `Bidirectional` wrapper of one, or a list or a `Sequential` of
            such layers that all have the same settings.
        rngs: The random streams for dropout. Unset: `nnx.Rngs(0)`.
        **options: The options of `layer` that change only how the weights are run: `backend`, `dtype`, `remat`,
            `dropout`, `recurrent_dropout` and `spatial_dropout`.

    Returns:
        A layer that computes, in float32, what `source` computes at inference with `return_sequences=True`.
    """
    levels = [_directions(level) for level in _levels(source)]
    cells = [cell for level in levels for cell in level]
    settings: list[dict[str, Any]] = [
        _settings(cell) | {"bidirectional": len(level) == 2} for level in levels for cell in level
    ]
    for other in settings[1:]:
        if name := next((name for name in other if other[name] != settings[0].get(name)), None):
            raise UsageError(
                f"the layers of a stack must be alike, and {name} is {settings[0][name]} and {other[name]}"
            )
    if any(cell.dropout or cell.recurrent_dropout for cell in cells) and not any("dropout" in name for name in options):
        warnings.warn("Keras's dropout rates are not carried over; give from_keras its own to train", stacklevel=2)

    in_features = cells[0].cell.kernel.shape[0]
    stack = layer(
        in_features=in_features, layers=len(levels), rngs=rngs or nnx.Rngs(0), **settings[0], **running_options(options)
    )
    for index, (ours, theirs) in enumerate(zip(cell_layers(stack), cells, strict=True)):
        kernel, recurrent_kernel, *bias = theirs.cell.get_weights()
        if index >= stack.directions and len(kernel) != stack.out_features:
            raise UsageError(
                f"{theirs.name} reads {len(kernel)} features, and the layer below gives {stack.out_features}"
            )
        # A GRU that resets after the matmul has two rows of biases.
        biases = np.zeros((2, kernel.shape[1]))
        if bias:
            biases[: bias[0].ndim] = bias[0]
        write_joined(ours, _GATE_ORDER[stack.model.name], Joined(kernel, recurrent_kernel, *biases))
    return stack


def _kind(value: Any, *kinds: str) -> str | None:
    """The first of these names of Keras's layer classes of which `value` is an instance."""
    # Whoever holds a Keras layer has imported Keras.
    keras = sys.modules.get("keras")
    return next((kind for kind in kinds if keras and isinstance(value, getattr(keras.layers, kind))), None)


def _levels(source: Any) -> list[Any]:
    """The Keras layers of a stack, from the bottom up."""
    keras = sys.modules.get("keras")
    levels = source.layers if keras and isinstance(source, keras.Sequential) else source
    if not isinstance(levels, list | tuple):
        return [levels]
    if not levels:
        raise UsageError("from_keras needs at least one recurrent layer")
    return list(levels)


def _directions(level: Any) -> list[Any]:
    """The forward layer of one level, and then its backward layer if it has one."""
    directions = [level]
    if _kind(level, "Bidirectional"):
        if level.merge_mode != "concat":
            raise UsageError(f"merge_mode={level.merge_mode!r} cannot be expressed: the directions are concatenated")
        directions = [level.forward_layer, level.backward_layer]
    for backwards, cell in enumerate(directions):
        if not _kind(cell, *_NAMES):
            raise UsageError(
                f"from_keras takes LSTM, GRU, SimpleRNN and Bidirectional layers, not {type(cell).__name__}"
            )
        if cell.go_backwards != bool(backwards):
            raise UsageError("go_backwards=True cannot be expressed; reverse the input instead")
        if not cell.cell.built:
            raise UsageError(f"{cell.name} has no weights yet; build or call it first")
    return directions


def _settings(cell: Any) -> dict[str, Any]:
    """The arguments of `layer` that give the equations of this Keras layer."""
    name = _NAMES[_kind(cell, *_NAMES) or ""]
    allowed = {"activation": ("tanh", "relu") if name == "rnn" else ("tanh",), "recurrent_activation": ("sigmoid",)}
    config = cell.get_config()
    for option, functions in allowed.items():
        if option in config and config[option] not in functions:
            raise UsageError(f"{option}={config[option]!r:.60} cannot be expressed, only {' or '.join(functions)}")
    settings = {"name": name, "hidden": cell.units}
    if name == "gru":
        settings["reset"] = "after" if cell.reset_after else "before"
    if name == "rnn":
        settings["activation"] = config["activation"]
    return settings
