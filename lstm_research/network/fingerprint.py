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

from lstm_research.arithmetic import ceil_div
from lstm_research.backends.compiling import jit
from lstm_research.caching import cached
from lstm_research.config.model import Model
from lstm_research.config.signature import Signature
from lstm_research.network.blueprint import Blueprint
from lstm_research.network.network import MAX_ONE_HOT, Network
from lstm_research.network.weights import Params, flat_params, trainable
from lstm_research.nn.dropout import NO_DROPOUT, Dropout, rates_of
from lstm_research.records.fingerprint import Fingerprint, Part, fixed_values, part

PREDICTING = ("outputs", "width")
"""The parts that decide what trained weights predict."""

_WIDTH, _STEPS = 20, 40
# Each row has its own size and length. The last repeats one large step, which saturates gates and fills a memory.
_SIZES = np.array([1, 0.01, 4, 30], np.float32)
_LENGTHS = np.array([_STEPS, 7, 23, _STEPS], np.int32)
_TABLE = 1009


Apply = Callable[[Any, Any, Dropout], Any]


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
    reads = model.options_in_equations()
    if reads is None or {"hidden", "params"} & reads:
        return model
    step, _ = model.width_step()
    width = step * ceil_div(max(_WIDTH, model.narrowest()), step)
    small = model.model_copy(update={"hidden": width, "params": None})
    return small if _can_be_built(small) else model


@cached(1024)
def _can_be_built(model: Model) -> bool:
    """A cell's check or its starting weights may need the width that the user gave."""
    try:
        model.check()
        starting_arrays(Blueprint(model, Signature(5, 3)))
    except (ValueError, TypeError, IndexError, AssertionError):
        return False
    return True


@cached(4096)
def probe_model(model: Model, signature: Signature) -> Probe:
    """Probes the standard network. Of the task, only the kinds of its inputs and outputs matter."""
    symbols = MAX_ONE_HOT + 1 if signature.tokens and signature.inputs > MAX_ONE_HOT else 5
    padding = None if signature.padding_index is None else 0
    small = Signature(symbols, 3, signature.tokens, signature.per_step, padding_index=padding)
    return _probe_standard(Blueprint(smallest_equivalent(model), small))


@cached(1024)
def _probe_standard(blueprint: Blueprint) -> Probe:
    inputs = fixed_values("inputs", (len(_SIZES), _STEPS, blueprint.signature.inputs)).copy()
    inputs[-1] = inputs[-1, 0]
    return probe_network(
        blueprint, _apply, inputs.argmax(-1).astype(np.int32) if blueprint.signature.tokens else inputs
    )


def _apply(network: Network, inputs: Array, dropout: Dropout) -> Array:
    y, _ = network.stack(network.embed(inputs) * _SIZES[:, None, None], lengths=_LENGTHS, dropout=dropout)
    return network.read_out(y, _LENGTHS)


def starting_arrays(blueprint: Blueprint) -> Params:
    with reference_arithmetic():
        return jax.device_get(flat_params(nnx.state(blueprint.build(nnx.Rngs(0)))))


def as_reference(model: Model) -> Model:
    """The model without the options that trade speed, memory and rounding."""
    plain = {"backend": "scan", "dtype": "float32"}
    return model.model_copy(update={"remat": None}).with_each_layer(lambda layer: layer.model_copy(update=plain))


def probe_network(blueprint: Blueprint, apply: Apply, inputs: Any) -> Probe:
    """The starting weights; the outputs of `apply(network, inputs, dropout)`; and in training also their gradients."""
    model, starting = blueprint.model, starting_arrays(blueprint)
    reference = blueprint.with_model(as_reference(model)).shared_form()
    compiled = _observer(reference, apply)
    params = fixed_weights(trainable(reference.abstract()[1]))
    nudged = {name: value * (1 + 3e-7 * fixed_values("nudge", value.shape)) for name, value in params.items()}
    untrained = {name: value for name, value in starting.items() if name not in params}
    arguments = (untrained, *jax.tree.map(np.float32, (model.own_numbers(), rates_of(model))), inputs)
    with reference_arithmetic():
        found, moved = jax.device_get([compiled(weights, *arguments) for weights in (params, nudged)])
    parts = {name: part(by_name(found[name]), by_name(moved[name])) for name in found}
    parts |= {"width": Part((model.hidden,)), "starting_weights": part(starting)}
    # Only the shapes are kept, since a probe is cached and the inputs may be a whole data set.
    shapes = jax.eval_shape(lambda *given: given, params, *arguments)
    return Probe(parts, functools.cache(lambda: program_digest(compiled, *shapes)))


@cached(256)
def _observer(blueprint: Blueprint, apply: Apply) -> Any:
    def observe(params: Params, untrained: Params, numbers: dict, rates: dict, inputs: Any) -> dict[str, Any]:
        def score(params: Params) -> tuple[Float[Array, ""], Any]:
            outputs = apply(
                blueprint.with_weights(params | untrained, numbers), inputs, Dropout(jax.random.key(0), rates)
            )
            return jnp.stack([(leaf * fixed_like(leaf)).sum() for leaf in jax.tree.leaves(outputs)]).sum(), outputs

        gradients, outputs = jax.grad(score, has_aux=True)(params)
        return {
            "outputs": apply(blueprint.with_weights(params | untrained, numbers), inputs, NO_DROPOUT),
            "training_outputs": outputs,
            "gradients": gradients,
        }

    return quick_jit(observe)


def fixed_weights(shapes: Mapping[str, Any]) -> Params:
    """Not the starting weights, among which zeros would hide a change in the equations."""

    def size(shape: tuple[int, ...]) -> float:
        return 0.7 / math.sqrt(shape[-2]) if len(shape) > 1 and shape[-2] else 0.5

    return {
        name: np.asarray(fixed_values(name, like.shape) * size(like.shape), like.dtype) for name, like in shapes.items()
    }
