"""A recurrence under `lax.scan`: the reference, and the path on a GPU or TPU."""

import math
from collections.abc import Iterable, Mapping
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Bool, Float, Int, Shaped

from lstm_research.recurrence.description import Recurrence, Values, Weights
from lstm_research.recurrence.wiring import Matmul, plan_matmuls

Inputs = Mapping[str, Float[Array, "batch time _features"]]
"""A recurrence's inputs, each with a width of its own, and its noise, which is as wide as the state."""
Lengths = Int[Array, " batch"]
_Sources = Mapping[str, Shaped[Array, "*leading _features"]]
_PerUnit = Mapping[str, Float[Array, "*leading hidden"]]
_Active = Bool[Array, "*leading 1"]


def product_precision() -> jax.lax.Precision | None:
    """The precision of matmuls: full float32, which a GPU or TPU gives only if asked, unless the user has chosen."""
    return None if jax.default_matmul_precision.value else jax.lax.Precision.HIGHEST


class _Matmuls:
    """Some of a recurrence's matmuls. Those that share a source, as an input's do across stages, become one."""

    def __init__(self, matmuls: Iterable[Matmul], weights: Weights, detached: tuple[str, ...]) -> None:
        self._detached = detached
        self._fed: dict[str, list[str]] = {}
        for matmul in matmuls:
            self._fed.setdefault(matmul.source, []).extend(net for _, net in matmul.fed)
        self._matrices = {
            source: jnp.concatenate([weights.matrices[net][source] for net in fed], axis=-1)
            for source, fed in self._fed.items()
        }

    def add_to(self, totals: _PerUnit, sources: _Sources, dtype: jnp.dtype) -> _PerUnit:
        """Each net's total, plus what these matmuls give it. Sums are taken in `dtype`."""
        totals = dict(totals)
        for source, matrix in self._matrices.items():
            value = jax.lax.stop_gradient(sources[source]) if source in self._detached else sources[source]
            leading = value.shape[:-1]
            side_by_side = jnp.einsum(
                "...hi,hio->...ho" if matrix.ndim == 3 else "...i,io->...o",
                value.reshape(*leading, *matrix.shape[:-1]).astype(matrix.dtype),
                matrix,
                precision=product_precision(),
                preferred_element_type=dtype,
            )
            nets = self._fed[source]
            for net, term in zip(nets, jnp.split(side_by_side, len(nets), axis=-1), strict=True):
                term = term.reshape(*leading, math.prod(term.shape[len(leading) :]))
                totals[net] = totals[net] + term if net in totals else term
        return totals


def trace(
    recurrence: Recurrence, weights: Weights, inputs: Inputs, state: Values, lengths: Lengths | None
) -> tuple[Mapping[str, Shaped[Array, "batch time hidden"]], Values]:
    """Every value that the cell names, at every step (zero past a row's length), and the final state.

    Matmuls take their operands in the matrices' dtype, and everything else is computed in the state's.
    """
    shape = state["h"].shape
    dtype = state["h"].dtype
    inputs = {name: x.swapaxes(0, 1) for name, x in inputs.items()}
    steps = len(inputs[recurrence.inputs[0]])
    active = None if lengths is None else (jnp.arange(steps)[:, None] < lengths[None, :])[..., None]

    def where_active(active: _Active | None, value: ArrayLike, otherwise: ArrayLike) -> Any:
        return value if active is None else jnp.where(active, value, otherwise)

    # Padding may hold NaN, and NaN times a zero gradient would still reach the weights.
    inputs = {name: where_active(active, x, 0) for name, x in inputs.items()}
    plan = plan_matmuls(stage.nets for stage in recurrence.stages)
    # The inputs of all steps are projected in one large matmul, before the loop.
    projection = _Matmuls(
        [matmul for matmul in plan if matmul.source in recurrence.inputs], weights, recurrence.detached
    )
    projected = projection.add_to({}, inputs, dtype)
    recurrent = [matmul for matmul in plan if matmul.source not in recurrence.inputs]
    matmuls_by_stage = [
        _Matmuls([matmul for matmul in recurrent if matmul.stage == stage], weights, recurrence.detached)
        for stage in range(len(recurrence.stages))
    ]
    noise = {name: jax.lax.stop_gradient(inputs[name]).astype(dtype) for name in recurrence.noise}
    biases = {name: bias[None] for name, bias in weights.biases.items()}
    units = {name: jnp.broadcast_to(value, shape) for name, value in weights.units.items()}

    def step(state: Values, now: tuple[Values, Values, _Active | None]) -> tuple[Values, Mapping[str, Array]]:
        totals, noise, active = now
        results: Values = {}

        def without_gradient_on_padding(value: ArrayLike) -> ArrayLike:
            """A step may be 0/0 on padding, and the NaN in its gradient must not come back from there."""
            return where_active(active, value, jax.lax.stop_gradient(value)) if jnp.ndim(value) == 2 else value

        for stage, matmuls in zip(recurrence.stages, matmuls_by_stage, strict=True):
            prev = {**state, **results}
            # On padding an earlier stage may give NaN, which a matmul would pass to the gradient of its matrix.
            masked = {name: where_active(active, value, 0) for name, value in results.items()}
            totals = matmuls.add_to(totals, {**state, **masked}, dtype)
            nets = {net.name: totals[net.name] if net.sources else jnp.zeros(shape, dtype) for net in stage.nets}
            nets |= {net.name: nets[net.name] + biases[net.name] for net in stage.nets if net.bias}
            operands = jax.tree.map(without_gradient_on_padding, (nets, prev, {**units, **noise}))
            results = {**results, **stage.pointwise(*operands)}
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
