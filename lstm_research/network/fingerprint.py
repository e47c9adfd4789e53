"""A model's part of a fingerprint: its starting weights, and its outputs and gradients with fixed weights."""

import contextlib
import functools
import hashlib
import math
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, Float

from lstm_research.backends.compiling import jit
from lstm_research.caching import cached
from lstm_research.config.model import Model, Signature
from lstm_research.network.network import MAX_ONE_HOT, Network
from lstm_research.network.sharing import options_in_equations, without_numbers
from lstm_research.network.weights import Params, flat_params, with_params
from lstm_research.nn.dropout import NO_DROPOUT, Dropout, rates_of
from lstm_research.records.fingerprint import Fingerprint, Part, fixed_values, part

PREDICTING = ("outputs", "width")
"""The parts that decide what trained weights predict."""

_WIDTH, _STEPS = 20, 40
# Each row has its own size and length. The last repeats one large step, which saturates gates and fills a memory.
_SIZES = np.array([1, 0.01, 4, 30], np.float32)
_LENGTHS = np.array([_STEPS, 7, 23, _STEPS], np.int32)
_TABLE = 1009


class Probe(NamedTuple):
    fingerprint: Fingerprint
    program: Callable[[], str]
    """Gives a digest of the traced code. Unlike the fingerprint it shows every edit, but it varies with JAX."""


@contextlib.contextmanager
def reference_arithmetic() -> Iterator[None]:
    """Float32 on the CPU, so that a fingerprint is the same on a machine with an accelerator."""
    platforms = jax.config.values["jax_platforms"] or "cpu"
    device = jax.local_devices(backend="cpu")[0] if "cpu" in platforms else None
    with jax.default_device(device), jax.default_matmul_precision("float32"), jax.enable_x64(False):
        yield


def quick_jit(function: Callable[..., Any]) -> Any:
    """For a program that runs once or twice, and so does not repay XLA's optimiser."""
    return jit(function, compiler_options={"xla_backend_optimization_level": 0})


def program_digest(compiled: Any, *arguments: Any) -> str:
    with reference_arithmetic():
        return hashlib.sha256(compiled.lower(*arguments).as_text().encode()).hexdigest()


def by_name(tree: Any) -> dict[str, Any]:
    return {jax.tree_util.keystr(path, simple=True, separator="/"): x for path, x in jax.tree.leaves_with_path(tree)}


def fixed_like(like: Any) -> Float[Array, "..."]:
    """Fixed values in the shape of an array, made inside a program and not stored in it."""
    return jnp.asarray(fixed_values("table", (_TABLE,)))[jnp.arange(math.prod(like.shape)) % _TABLE].reshape(like.shape)


def smallest_equivalent(model: Model) -> Model:
    """The model at one small width, if its equations are shown to be the same at every width."""
    if {"hidden", "params"} & options_in_equations(model):
        return model
    step, _ = model.width_step()
    try:
        small = model.replace(hidden=step * math.ceil(max(_WIDTH, model.narrowest()) / step), params=None)
        _starting_weights(small, Signature(3, 2))
    except (ValueError, TypeError, IndexError, AssertionError):  # its check or its starting weights need its own width
        return model
    return small


@cached("model", 4096)
def probe_model(model: Model, signature: Signature) -> Probe:
    """Probes the standard network. Of the task, only the kinds of its inputs and outputs matter."""
    inputs = MAX_ONE_HOT + 1 if signature.tokens and signature.inputs > MAX_ONE_HOT else 5
    padding = None if signature.padding_index is None else 0
    small = Signature(inputs, 3, signature.tokens, signature.per_step, padding_index=padding)
    model = smallest_equivalent(model)
    probe = _probe_equations(without_numbers(model), small)
    return probe._replace(fingerprint={**probe.fingerprint, **_starting_weights(model, small)})


@cached("model", 1024)
def _starting_weights(model: Model, signature: Signature) -> Fingerprint:
    return starting_weights(lambda rngs: Network(model, signature, rngs=rngs))


def starting_weights(build: Callable[[nnx.Rngs], nnx.Module]) -> Fingerprint:
    with reference_arithmetic():
        return {"starting_weights": part(flat_params(nnx.state(build(nnx.Rngs(0)))))}


def as_reference(model: Model) -> Model:
    """The model without the options that trade speed, memory and rounding."""
    return model.model_copy(update={"backend": "scan", "dtype": "float32", "remat": None})


@cached("model", 256)
def _probe_equations(model: Model, signature: Signature) -> Probe:
    inputs = fixed_values("inputs", (len(_SIZES), _STEPS, signature.inputs)).copy()
    inputs[-1] = inputs[-1, 0]

    def apply(network: Network, inputs: Array, dropout: Dropout) -> Array:
        y, _ = network.stack(network.embed(inputs) * _SIZES[:, None, None], lengths=_LENGTHS, dropout=dropout)
        return network.read_out(y, _LENGTHS)

    def build(rngs: nnx.Rngs) -> Network:
        return Network(as_reference(model), signature, rngs=rngs)

    return probe_network(model, build, apply, inputs.argmax(-1).astype(np.int32) if signature.tokens else inputs)


def probe_network(
    model: Model, build: Callable[[nnx.Rngs], nnx.Module], apply: Callable[[Any, Any, Dropout], Any], inputs: Any
) -> Probe:
    """The outputs of `apply(network, inputs, dropout)`, and in training mode also their gradients."""

    def observe(params: Params, inputs: Any) -> dict[str, Any]:
        def score(params: Params) -> tuple[Float[Array, ""], Any]:
            dropout = Dropout(jax.random.key(0), rates_of(model))
            outputs = apply(with_params(structure, shapes, params), inputs, dropout)
            return jnp.stack([(leaf * fixed_like(leaf)).sum() for leaf in jax.tree.leaves(outputs)]).sum(), outputs

        gradients, outputs = jax.grad(score, has_aux=True)(params)
        return {
            "outputs": apply(with_params(structure, shapes, params), inputs, NO_DROPOUT),
            "training_outputs": outputs,
            "gradients": gradients,
        }

    with reference_arithmetic():
        structure, shapes = nnx.split(nnx.eval_shape(lambda: build(nnx.Rngs(0))))
        params = fixed_weights(flat_params(shapes))
        nudged = {name: value * (1 + 3e-7 * fixed_values("nudge", value.shape)) for name, value in params.items()}
        compiled = quick_jit(observe)
        found, moved = jax.device_get([compiled(weights, inputs) for weights in (params, nudged)])
    parts = {name: part(by_name(found[name]), by_name(moved[name])) for name in found}
    return Probe(
        {**parts, "width": Part((model.hidden,))}, functools.cache(lambda: program_digest(compiled, params, inputs))
    )


def fixed_weights(shapes: Mapping[str, Any]) -> Params:
    """Not the starting weights, among which zeros would hide a change in the equations."""

    def size(shape: tuple[int, ...]) -> float:
        return 0.7 / math.sqrt(shape[-2]) if len(shape) > 1 and shape[-2] else 0.5

    return {name: fixed_values(name, like.shape) * np.float32(size(like.shape)) for name, like in shapes.items()}
