"""Layers from and to torch's `nn.LSTM`, `nn.GRU` and `nn.RNN`."""

import sys
from typing import Any

import numpy as np
from flax import nnx

from lstm_research.config.model import Model
from lstm_research.errors import UsageError
from lstm_research.interop.gate_layout import Joined, cell_layers, read_joined, running_options, write_joined
from lstm_research.models.cell import ForgettingCell
from lstm_research.network.api import layer
from lstm_research.nn.stack import Stack

_GATE_ORDER = {"lstm": "ifzo", "gru": "rzn", "rnn": "h"}
_PARAMETERS = ("weight_ih", "weight_hh", "bias_ih", "bias_hh")
# These leave a bare cell's equations alone, or are arguments of torch's modules too. Any other must have its default.
_EXPRESSIBLE_OPTIONS = (*ForgettingCell.model_fields, "activation")


def _keys(stack: Stack, index: int) -> list[str]:
    """The names in torch's state dict of the parameters of `stack.layers[index]`."""
    depth, backwards = divmod(index, stack.directions)
    return [f"{name}_l{depth}{'_reverse' if backwards else ''}" for name in _PARAMETERS]


def from_torch(module: Any, *, rngs: nnx.Rngs | None = None, **options: Any) -> Stack:
    """Converts a recurrent module of torch to a layer of this package, with the same weights.

    torch's two biases are added into one, and a module without biases gets biases of zero.

    Args:
        module: A `torch.nn.LSTM`, `GRU` or `RNN`, without `proj_size`.
        rngs: The random streams for dropout. Unset: `nnx.Rngs(0)`.
        **options: The options of `layer` that change only how the weights are run: `backend`, `dtype`, `remat`,
            `dropout`, `recurrent_dropout` and `spatial_dropout`.

    Returns:
        A layer that computes the same function, batch first and in float32. It takes the module's dropout rate and its
        training or evaluation mode.
    """
    # Whoever holds a torch module has imported torch.
    torch = sys.modules.get("torch")
    name = next((name for name in _GATE_ORDER if torch and isinstance(module, getattr(torch.nn, name.upper()))), None)
    if name is None:
        raise UsageError(f"from_torch takes an nn.LSTM, nn.GRU or nn.RNN, not {type(module).__name__}")
    if module.proj_size:
        raise UsageError(f"proj_size={module.proj_size} cannot be expressed: no cell here projects its output")
    shape = {"layers": module.num_layers, "bidirectional": module.bidirectional}
    if name == "rnn":
        shape["activation"] = module.nonlinearity
    options = {"dropout": module.dropout, **running_options(options)}
    stack = layer(name, module.input_size, module.hidden_size, rngs=rngs or nnx.Rngs(0), **shape, **options)
    zeros = np.zeros(len(_GATE_ORDER[name]) * module.hidden_size)
    for index, cell in enumerate(cell_layers(stack)):
        tensors = (getattr(module, key, None) for key in _keys(stack, index))
        arrays = (zeros if tensor is None else tensor.detach().cpu().float().numpy().T.copy() for tensor in tensors)
        write_joined(cell, _GATE_ORDER[name], Joined(*arrays))
    stack.deterministic = not module.training
    return stack


def to_torch(stack: Stack) -> dict[str, Any]:
    """Converts a layer's weights for torch. It refuses any option that torch's modules cannot express.

    Args:
        stack: A bare `lstm`, `gru` or `rnn`, from `layer` or from a trained network's `stack`.

    Returns:
        A state dict for the `torch.nn.LSTM`, `GRU` or `RNN` with the same sizes, directions and nonlinearity.
    """
    if not isinstance(stack, Stack):
        raise UsageError(f"to_torch takes a layer, such as a network's `stack`, not {type(stack).__name__}")
    order = _GATE_ORDER[_torch_equivalent(stack.model)]
    try:
        import torch
    except ImportError:
        raise UsageError("to_torch needs torch, which is not installed") from None
    return {
        key: torch.tensor(np.ascontiguousarray(array.T))
        for index, cell in enumerate(cell_layers(stack))
        for key, array in zip(_keys(stack, index), read_joined(cell, order), strict=True)
    }


def _torch_equivalent(model: Model) -> str:
    """The name of the torch module that has this model's equations, in lower case."""
    name = model.standard_name() if hasattr(model, "standard_name") else None  # only cells have the method
    if name is None:
        raise UsageError(f"torch has no module for {model.name}; it has lstm, gru and rnn")
    if model.wrapping != "bare":
        raise UsageError(f"torch's nn.{name.upper()} cannot express block={model.block}")
    for option, field in type(model).model_fields.items():
        if option not in _EXPRESSIBLE_OPTIONS and getattr(model, option) != field.default:
            raise UsageError(f"torch's nn.{name.upper()} cannot express {option}={getattr(model, option)}")
    return name
