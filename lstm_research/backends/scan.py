"""A recurrence under `lax.scan`: the reference, and the path on a GPU or TPU."""

import math
from collections.abc import Mapping, Sequence

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from lstm_research.recurrence.description import Net, Recurrence, Values, Weights

Inputs = Mapping[str, Float[Array, "batch time _features"]]
"""A recurrence's inputs, each with a width of its own, and its noise, which is as wide as the state."""
Lengths = Int[Array, " batch"]


def product_precision() -> jax.lax.Precision | None:
    """Full float32 precision, which is not the default on a GPU or TPU, unless the user has chosen another."""
    return None if jax.default_matmul_precision.value else jax.lax.Precision.HIGHEST


class _Products:
    """The matrix products of some nets: one product for each source, with the nets' matrices side by side."""

    def __init__(self, recurrence: Recurrence, weights: Weights, nets: Sequence[Net], from_inputs: bool) -> None:
        self._detached = recurrence.detached
        self._fed: dict[str, list[str]] = {}
        for net in nets:
            for source in net.sources:
                if (source in recurrence.inputs) == from_inputs:
                    self._fed.setdefault(source, []).append(net.name)
        self._matrices = {
            source: jnp.concatenate([weights.matrices[net][source] for net in fed], axis=-1)
            for source, fed in self._fed.items()
        }

    def add_to(self, totals: Values, sources: Values, dtype: jnp.dtype) -> Values:
        totals = dict(totals)
        for source, matrix in self._matrices.items():
            value = jax.lax.stop_gradient(sources[source]) if source in self._detached else sources[source]
            leading = value.shape[:-1]
            product = jnp.einsum(
                "...hi,hio->...ho" if matrix.ndim == 3 else "...i,io->...o",
                value.reshape(*leading, *matrix.shape[:-1]).astype(matrix.dtype),
                matrix,
                precision=product_precision(),
                preferred_element_type=dtype,
            )
            for net, part in zip(self._fed[source], jnp.split(product, len(self._fed[source]), axis=-1), strict=True):
                part = part.reshape(*leading, math.prod(part.shape[len(leading) :]))
                totals[net] = totals[net] + part if net in totals else part
        return totals


def trace(
    recurrence: Recurrence, weights: Weights, inputs: Inputs, state: Values, lengths: Lengths | None
) -> tuple[Mapping[str, Float[Array, "batch time hidden"]], Values]:
    """Every value that the cell names, at every step (zero past a row's length), and the final state.

    Products take their operands in the matrices' dtype; all else is in the state's.
    """
    shape, dtype = state["h"].shape, state["h"].dtype
    inputs = {name: x.swapaxes(0, 1) for name, x in inputs.items()}
    steps = len(inputs[recurrence.inputs[0]])
    active = None if lengths is None else (jnp.arange(steps)[:, None] < lengths[None, :])[..., None]

    def where_active(active: Array | None, value: Array, otherwise: Array | float) -> Array:
        return value if active is None else jnp.where(active, value, otherwise)

    # Padding may hold NaN, and NaN times a zero gradient would still reach the weights.
    inputs = {name: where_active(active, x, 0) for name, x in inputs.items()}
    projected = _Products(recurrence, weights, recurrence.nets, from_inputs=True).add_to({}, inputs, dtype)
    products = [_Products(recurrence, weights, stage.nets, from_inputs=False) for stage in recurrence.stages]
    noise = {name: jax.lax.stop_gradient(inputs[name]).astype(dtype) for name in recurrence.noise}
    biases = {name: bias[None] for name, bias in weights.biases.items()}
    units = {name: jnp.broadcast_to(value, shape) for name, value in weights.units.items()}

    def step(state: Values, now: tuple[Values, Values, Array | None]) -> tuple[Values, Values]:
        totals, noise, active = now
        results: Values = {}

        def fenced(value: Array) -> Array:
            """A step may be 0/0 on padding, and the NaN in its gradient must not come back from there."""
            return where_active(active, value, jax.lax.stop_gradient(value)) if jnp.ndim(value) == 2 else value

        for stage, product in zip(recurrence.stages, products, strict=True):
            prev = {**state, **results}
            # On padding an earlier stage may give NaN, which a matmul would pass to the gradient of its matrix.
            masked = {name: where_active(active, value, 0) for name, value in results.items()}
            totals = product.add_to(totals, {**state, **masked}, dtype)
            nets = {net.name: totals[net.name] if net.sources else jnp.zeros(shape, dtype) for net in stage.nets}
            nets |= {net.name: nets[net.name] + biases[net.name] for net in stage.nets if net.bias}
            results = {**results, **stage.pointwise(*jax.tree.map(fenced, (nets, prev, {**units, **noise})))}
        state = {name: where_active(active, results[name], value) for name, value in state.items()}
        by_row = {name: value if jnp.ndim(value) else jnp.full(shape, value) for name, value in results.items()}
        return state, {name: where_active(active, value, 0) for name, value in by_row.items()}

    start: Values = dict(state)
    state, values = jax.lax.scan(step, start, (projected, noise, active), length=steps)
    return {name: value.swapaxes(0, 1) for name, value in values.items()}, state


def run(
    recurrence: Recurrence, weights: Weights, inputs: Inputs, state: Values, lengths: Lengths | None
) -> tuple[Float[Array, "batch time hidden"], Values]:
    """The outputs, which are zero past each row's length, and each row's state at its length."""
    values, state = trace(recurrence, weights, inputs, state, lengths)
    return values["h"], state
