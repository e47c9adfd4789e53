"""The two measurements: how far back a gradient reaches, and every named value at every step."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, Float, Int, Shaped

from lstm_research.backends.compiling import jit
from lstm_research.errors import UsageError
from lstm_research.network.network import Network
from lstm_research.nn.arguments import as_array, as_floats, checked_lengths
from lstm_research.nn.dropout import NO_DROPOUT
from lstm_research.nn.stack import Stack

Module = Network | Stack
Inputs = Shaped[Array | np.ndarray, "batch time *features"]
Lengths = Int[Array | np.ndarray, " batch"]
Trace = dict[str, Float[np.ndarray, "batch *heads time units"]]

MAX_ATTENTION_VALUES = 2**28


def _stack(module: Module) -> Stack:
    return module.stack if isinstance(module, Network) else module


def _stack_inputs(
    module: Module, inputs: Inputs, lengths: Lengths | None
) -> tuple[Float[Array, "batch time in"], Lengths]:
    """The checked features that the first layer reads, with tokens embedded, and each row's length."""
    if isinstance(module, Network) and module.signature.tokens:
        tokens = np.asarray(as_array(inputs, "the input"))
        symbols = module.signature.inputs
        if tokens.ndim != 2 or ((tokens < 0) | (tokens >= symbols)).any():
            raise UsageError(f"the input should be tokens from 0 to {symbols - 1}, with the shape (batch, time)")
        inputs = module.embed(tokens)
    x = as_floats(inputs, "the input")
    features = _stack(module).in_features
    if x.ndim != 3 or x.shape[-1] != features or not x.size:
        raise UsageError(f"the input should have the shape (batch, time, {features}) and not be empty, not {x.shape}")
    ends = checked_lengths(lengths, *x.shape[:2])
    return x, np.full(len(x), x.shape[1], np.int32) if ends is None else np.asarray(ends)


def measure_flow(module: Module, inputs: Inputs, lengths: Lengths | None) -> Float[np.ndarray, " distance"]:
    x, ends = _stack_inputs(module, inputs, lengths)
    gradient = np.asarray(_input_gradient(*nnx.split(module), x, ends), np.float64)  # squares would underflow float32
    rows, steps = np.nonzero(np.arange(x.shape[1]) < ends[:, None])
    distances = ends[rows] - 1 - steps
    return np.sqrt(np.bincount(distances, (gradient**2).sum(-1)[rows, steps]) / np.bincount(distances))


@functools.partial(jit, static_argnums=0)
def _input_gradient(
    structure: nnx.GraphDef[Module], state: nnx.State, x: Float[Array, "batch time in"], ends: Lengths
) -> Float[Array, "batch time in"]:
    def last_outputs(x: Float[Array, "batch time in"]) -> Float[Array, ""]:
        module = nnx.merge(structure, state)
        y, _ = _stack(module)(x, lengths=ends, dropout=NO_DROPOUT)
        y = module.read_out(y, jnp.asarray(ends)) if isinstance(module, Network) else y
        last = y[jnp.arange(len(y)), ends - 1] if y.ndim == 3 else y
        # With random signs, the mean square of this gradient is the squared Frobenius norm of the Jacobian.
        return (last * jax.random.rademacher(jax.random.key(0), last.shape, last.dtype)).sum()

    return jax.grad(last_outputs)(x)


def is_attention_map(name: str, values: Shaped[Array | np.ndarray, "batch *shape"]) -> bool:
    """A user's layer may also give this name to an ordinary value, which has fewer axes."""
    return name == "attention" and values.ndim == 4


def attention_values(module: Module, inputs: Inputs, lengths: Lengths | None) -> int:
    """How many attention weights the traces of these inputs would hold. It computes only their shapes."""
    shapes = _trace.eval_shape(*nnx.split(_stack(module)), *_stack_inputs(module, inputs, lengths))
    return sum(values.size for trace in shapes for name, values in trace.items() if is_attention_map(name, values))


def measure_traces(module: Module, inputs: Inputs, lengths: Lengths | None) -> list[Trace]:
    maps = attention_values(module, inputs, lengths)
    if maps > MAX_ATTENTION_VALUES:
        raise UsageError(
            f"the attention maps would hold {maps:,} values, and the limit is {MAX_ATTENTION_VALUES:,}; "
            "trace fewer or shorter sequences"
        )
    return jax.device_get(_trace(*nnx.split(_stack(module)), *_stack_inputs(module, inputs, lengths)))


@functools.partial(jit, static_argnums=0)
def _trace(structure: nnx.GraphDef[Stack], state: nnx.State, x: Float[Array, "batch time in"], ends: Lengths) -> list:
    return nnx.merge(structure, state).trace(x, ends)
