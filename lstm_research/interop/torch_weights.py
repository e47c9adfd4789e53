"""Layers from and to torch's `nn.LSTM`, `nn.GRU` and `nn.RNN`."""

import sys
from typing import Any

import numpy as np
from flax import nnx

from lstm_research.config.model import MODELS, Model
from lstm_research.errors import UsageError
from lstm_research.interop.gate_layout import Joined, read_joined, running_options, write_joined
from lstm_research.network.api import layer
from lstm_research.nn.stack import Stack

_GATE_ORDER = {"lstm": "ifzo", "gru": "rzn", "rnn": "h"}
_PARAMETERS = ("weight_ih", "weight_hh", "bias_ih", "bias_hh")


def _keys(stack: Stack, index: int) -> list[str]:
    depth, backwards = divmod(index, stack.directions)
    return [f"{name}_l{depth}{'_reverse' if backwards else ''}" for name in _PARAMETERS]


def from_torch(module: Any, *, rngs: nnx.Rngs | None = None, **options: Any) -> Stack:
    """The same function as `module`, batch first and in float32, in the module's training or evaluation mode.

    torch's two biases are added into one, and a module without biases gets zero ones. `rngs` seeds dropout, and
    `options` are those of `layer` that leave the weights' shapes alone, such as `backend`.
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
    for index, cell in enumerate(stack.layers):
        tensors = (getattr(module, key, None) for key in _keys(stack, index))
        arrays = (zeros if tensor is None else tensor.detach().cpu().float().numpy().T.copy() for tensor in tensors)
        write_joined(cell, _GATE_ORDER[name], Joined(*arrays))
    stack.deterministic = not module.training
    return stack


def to_torch(stack: Stack) -> dict[str, Any]:
    """A state dict for the `nn.LSTM`, `nn.GRU` or `nn.RNN` of the same sizes, direction and nonlinearity."""
    if not isinstance(stack, Stack):
        raise UsageError(f"to_torch takes a layer, such as a network's `stack`, not {type(stack).__name__}")
    order = _GATE_ORDER[_torch_equivalent(stack.model)]
    try:
        import torch
    except ImportError:
        raise UsageError("to_torch needs torch, which is not installed") from None
    return {
        key: torch.tensor(np.ascontiguousarray(array.T))
        for index, cell in enumerate(stack.layers)
        for key, array in zip(_keys(stack, index), read_joined(cell, order), strict=True)
    }


def _torch_equivalent(model: Model) -> str:
    name = next((name for name in _GATE_ORDER if type(model) is MODELS.entry(name).schema), None)
    if name is None:
        raise UsageError(f"torch has no module for {model.name}; it has lstm, gru and rnn")
    if model.wrapping != "bare":
        raise UsageError(f"torch's nn.{name.upper()} cannot express block={model.block}")
    for option, field in type(model).model_fields.items():
        in_equations = option not in (*Model.model_fields, *model.init_options, "activation")
        if in_equations and getattr(model, option) != field.default:
            raise UsageError(f"torch's nn.{name.upper()} cannot express {option}={getattr(model, option)}")
    return name
