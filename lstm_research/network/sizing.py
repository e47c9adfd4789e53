"""A model fitted to a task: its width and its size."""

import functools
from collections.abc import Callable

import jax
from flax import nnx

from lstm_research.backends import dispatch
from lstm_research.caching import cached
from lstm_research.config.model import MAX_WIDTH, Model, Signature
from lstm_research.errors import UsageError
from lstm_research.models.cell import Cell, Forgetting
from lstm_research.models.transformer.transformer import Transformer
from lstm_research.network.network import Network
from lstm_research.network.sharing import without_numbers, without_time_scale
from lstm_research.network.weights import flat_params
from lstm_research.nn.recurrent import recurrence_of

# For a task that does not know its longest sequence.
USUAL_LENGTH = 1024
# A model that misses its budget by more than this factor is no longer being compared at that budget.
_WORST_FIT = 1.5


def fit_to_task(model: Model, signature: Signature) -> Model:
    """Fills in the options that depend on the task, and refuses those that do not suit it. Idempotent."""
    if model.bidirectional and signature.causal:
        raise UsageError("model.bidirectional would let the model see its targets on this task")
    if model.embedding is not None and not signature.tokens:
        raise UsageError("model.embedding does not apply: this task's inputs are features, not tokens")
    if model.readout is not None and signature.per_step:
        raise UsageError("model.readout does not apply: this task reads an output at every step")
    if isinstance(model, Forgetting) and model.init == "chrono" and model.t_max is None:
        model = model.replace(t_max=max(2, signature.time_scale))
    if isinstance(model, Transformer) and model.window is None:
        length = signature.max_length or USUAL_LENGTH
        if not signature.open_ended:
            model = model.replace(window=length)
        elif model.positions == "learned":
            model = model.replace(learned_positions=model.learned_positions or length)
    if model.params is None:
        return model
    return model.replace(hidden=_width_on_task(without_numbers(model), without_time_scale(signature)))


@cached("model", 1024)
def _width_on_task(model: Model, signature: Signature) -> int:
    return solve_width(model, lambda candidate: _sizes(candidate, signature)["params"])


def solve_width(model: Model, count: Callable[[Model], int]) -> int:
    """The allowed width whose `count` is nearest to `model.params`; the narrower of two that are equally near."""
    budget, (step, _) = model.params, model.width_step()
    assert budget is not None

    @functools.cache
    def size(steps: int) -> int:
        return count(model.model_copy(update={"hidden": steps * step, "params": None}))

    low, most = -(-model.narrowest() // step), MAX_WIDTH // step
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


def backend_of(model: Model, platform: str) -> str:
    """The back end that the model's cells take on `platform`. A model that has no cell is plain JAX: `scan`."""
    layers = (model.at_depth(depth) for depth in range(model.layers))
    cell = next((layer for layer in layers if isinstance(layer, Cell)), None)
    return (
        "scan"
        if cell is None
        else dispatch.resolve(recurrence_of(cell), (1, cell.hidden), model.backend, model.dtype, platform)
    )


@cached("model", 1024)
def abstract_network(model: Model, signature: Signature) -> tuple[nnx.GraphDef[Network], nnx.State]:
    """The network's structure and the shapes of its parameters, without allocating them."""
    return nnx.split(nnx.eval_shape(lambda: Network(model, signature, rngs=nnx.Rngs(0))))


@cached("model", 4096)
def measure(model: Model, signature: Signature) -> dict[str, float]:
    """The sizes that a run's record holds.

    `state_size` counts the numbers carried for one sequence. `flops_per_step` is two for each multiplication in the
    matrix products of one forward step, attention's window being full. `params_mismatch`, under a budget, is
    params / budget − 1.
    """
    sizes = _sizes(without_numbers(model).model_copy(update={"params": None}), without_time_scale(signature))
    return {**sizes} if model.params is None else {**sizes, "params_mismatch": sizes["params"] / model.params - 1}


@cached("model", 4096)
def _sizes(model: Model, signature: Signature) -> dict[str, int]:
    if isinstance(model, Transformer) and model.window is None:
        model = model.model_copy(update={"window": signature.max_length or USUAL_LENGTH})
    structure, shapes = abstract_network(model, signature)
    layers, params = nnx.merge(structure, shapes).stack.layers, flat_params(shapes)
    # A table is looked up, not multiplied.
    weights = sum(value.size for name, value in params.items() if value.ndim > 1 and not name.endswith("embedding"))
    states = jax.eval_shape(lambda: [layer.initial_state(1) for layer in layers])
    return {
        "params": sum(value.size for value in params.values()),
        "state_size": sum(leaf.size for leaf in jax.tree.leaves(states)),
        "flops_per_step": 2 * (weights + sum(layer.memory_products() for layer in layers)),
    }
