"""A model fitted to a task: its width under a budget, and its size."""

import functools
import math
from collections.abc import Callable
from typing import Any

import jax
import jax.extend
from flax import nnx

from lstm_research.arithmetic import ceil_div
from lstm_research.caching import cached
from lstm_research.config.model import MAX_WIDTH, Model
from lstm_research.errors import UsageError
from lstm_research.network.blueprint import Blueprint
from lstm_research.network.weights import Module, count_params, trainable
from lstm_research.nn.adapter import Adapter
from lstm_research.nn.layer import Layer
from lstm_research.nn.parts import CausalConv
from lstm_research.nn.stack import Stack

# A model that misses its budget by more than this factor is no longer being compared at that budget.
_WORST_FIT = 1.5


def fit_to_task(blueprint: Blueprint) -> Model:
    """Fills in the options that depend on the task, and refuses those that do not suit it. Idempotent."""
    model, signature = blueprint.model, blueprint.signature
    if model.bidirectional and signature.causal:
        raise UsageError("model.bidirectional would let the model see its targets on this task")
    if signature.causal and not all(layer.causal for layer in model.layer_models()):
        raise UsageError(f"{model.name} is not causal, so it would see its targets on this task")
    if model.embedding is not None and not signature.tokens:
        raise UsageError("model.embedding does not apply: this task's inputs are features, not tokens")
    if model.readout is not None and signature.per_step:
        raise UsageError("model.readout does not apply: this task reads an output at every step")
    model = model.fitted(signature)
    if model.params is None:
        return model
    # Neither traced numbers nor starting weights change a count, so runs that differ in them solve it once.
    key = ("budget", model.shared_form(keep=["params"]), signature, blueprint.builder)
    return model.replace(hidden=_width_on_task(Blueprint(model, signature, blueprint.builder, key)))


@cached(1024)
def _width_on_task(blueprint: Blueprint) -> int:
    return solve_width(blueprint.model, lambda model: count_params(blueprint.with_model(model).abstract()[1]))


def solve_width(model: Model, count: Callable[[Model], int]) -> int:
    """The allowed width whose `count` is nearest to `model.params`; the narrower of two that are equally near."""
    budget = model.params
    step, _ = model.width_step()
    assert budget is not None

    @functools.cache
    def size(steps: int) -> int:
        return count(model.model_copy(update={"hidden": steps * step, "params": None}))

    low = ceil_div(model.narrowest(), step)
    most = MAX_WIDTH // step
    high = min(max(low, round(budget**0.5 / 2 / step)), most)
    while size(high) < budget and high < most:
        low, high = high, min(2 * high, most)
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (middle, high) if size(middle) < budget else (low, middle)
    best = min(low, high, key=lambda steps: abs(size(steps) - budget))
    if not 1 / _WORST_FIT <= size(best) / budget <= _WORST_FIT:
        raise UsageError(
            f"model.params={budget} cannot be met: the nearest {model.name}, of width {best * step}, "
            f"has {size(best):,} parameters"
        )
    return best * step


def measure(blueprint: Blueprint) -> dict[str, float]:
    """The sizes that a run's record holds.

    `state_size` counts the numbers carried for one sequence. `flops_per_step` is two for each multiplication in the
    matmuls and convolutions of one forward step, with attention's window full. `params_mismatch`, under a budget, is
    params / budget − 1.
    """
    sizes, budget = dict[str, float](_sizes(blueprint.shared_form())), blueprint.model.params
    return sizes if budget is None else sizes | {"params_mismatch": sizes["params"] / budget - 1}


@cached(4096)
def _sizes(blueprint: Blueprint) -> dict[str, int]:
    structure, shapes = blueprint.abstract()
    network, length = nnx.merge(structure, shapes), blueprint.signature.length
    layers = [layer for stack in _modules(network, Stack) for layer in stack.layers]
    multiplications = _matrix_weights(network) + sum(layer.memory_products(length) for layer in layers)
    # Our own modules multiply by each matrix once a step. A user's may do anything, so there we count.
    for number, adapter in enumerate(_modules(network, Adapter)):
        x = jax.ShapeDtypeStruct((1, length, adapter.in_features), "float32")
        program = jax.make_jaxpr(functools.partial(_call_adapter, structure, number))(shapes, x)
        multiplications += round(_multiplications(program.jaxpr) / length) - _matrix_weights(adapter)
        multiplications += sum(conv.steps * conv.width for conv in _modules(adapter, CausalConv))
    return {
        "params": count_params(shapes),
        "state_size": sum(_state_size(layer, length) for layer in layers),
        "flops_per_step": 2 * multiplications,
    }


def _matrix_weights(module: nnx.Module) -> int:
    """Without tables, which are looked up and not multiplied."""
    params = trainable(nnx.state(module))
    return sum(value.size for name, value in params.items() if value.ndim > 1 and not name.endswith("embedding"))


def _state_size(layer: Layer, length: int) -> int:
    """A cache that grows is counted as it is before the last step of the longest sequence."""
    shapes = layer.state_shapes().values()
    return sum(math.prod(length - 1 if size is None else size for size in shape) for shape in shapes)


def _modules(root: nnx.Module, kind: type[Module]) -> list[Module]:
    return [module for _, module in nnx.iter_modules(root) if isinstance(module, kind)]


def _call_adapter(structure: nnx.GraphDef[Any], number: int, arrays: nnx.State, x: jax.Array) -> Any:
    return _modules(nnx.merge(structure, arrays), Adapter)[number](x, None)


def _multiplications(jaxpr: Any) -> int:
    total = 0
    for equation in jaxpr.eqns:
        name, parameters = equation.primitive.name, equation.params
        if name == "dot_general":
            (summed, _), _ = parameters["dimension_numbers"]
            total += equation.outvars[0].aval.size * math.prod(equation.invars[0].aval.shape[axis] for axis in summed)
        elif name == "conv_general_dilated":
            filters = equation.invars[1].aval
            outputs = filters.shape[parameters["dimension_numbers"].rhs_spec[0]]
            total += equation.outvars[0].aval.size * filters.size // outputs
        else:
            inner = map(_multiplications, jax.extend.core.jaxprs_in_params(parameters))
            total += max(inner, default=0) * (parameters["length"] if name == "scan" else 1)
    return total
