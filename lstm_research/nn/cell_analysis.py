"""What a cell's equations depend on, found by watching them while they are traced.

Starting weights, dropout rates and the exact width usually only set numbers that a program takes as arguments. But a
cell's step can read any option, and then it must see its true value.
"""

import dataclasses
import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from lstm_research.backends.compiling import jit
from lstm_research.caching import cached
from lstm_research.config.model import DROPOUT_OPTIONS
from lstm_research.nn.cell_step import recurrence_of, without_numbers
from lstm_research.recurrence.cell import CellEquations
from lstm_research.recurrence.description import Recurrence, Values
from lstm_research.recurrence.graph import trace_cell

_TRAINING = "training"
_SPARE_STEPS = 1024


def options_read(cell: CellEquations) -> frozenset[str]:
    """A step that mixes units, or that reads the shape of its arrays, counts as reading `hidden`."""
    return _analysed(without_numbers(cell))[0] - {_TRAINING, *cell.own_numbers()}


def reads_training(cell: CellEquations) -> bool:
    return _TRAINING in _analysed(without_numbers(cell))[0]


def spare_units_are_inert(cell: CellEquations) -> bool:
    """Whether units with zero weights, added to a cell whose units form no groups, would change nothing."""
    reads, representative = _analysed(without_numbers(cell))
    recurrence = representative.recurrence()
    # These would reach the spare units too, with values that we cannot foresee.
    if recurrence.noise or recurrence.scalars or cell.own_numbers():
        return False
    return (
        "hidden" not in reads
        and _stay_finite(representative, False)
        and (_TRAINING not in reads or _stay_finite(representative, True))
    )


@cached(4096)
def _analysed(cell: CellEquations) -> tuple[frozenset[str], CellEquations]:
    """What the step reads, and a cell that is equal for all that differ only in what it does not read."""
    fields = type(cell).model_fields
    unread: dict[str, Any] = {
        name: fields[name].default for name, role in cell.roles().items() if role in ("init", "host")
    }
    unread |= dict.fromkeys(DROPOUT_OPTIONS, 0.0) | {"hidden": 16}
    found = frozenset[str]()
    while True:
        representative = cell.model_copy(update=unread)
        found |= _reads(representative)
        if found.isdisjoint(unread):
            return found, representative
        # With its true value, an option may lead to a branch that reads another.
        unread = {name: value for name, value in unread.items() if name not in found}


@cached(1024)
def _reads(cell: CellEquations) -> frozenset[str]:
    everything = frozenset([*type(cell).model_fields, _TRAINING])
    touched: set[str] = set()
    schema = _watching(type(cell), touched)
    for training in (False, True):
        went_through_dictionary = "__dict__" in touched
        watched = schema.model_construct(**cell.option_values())
        watched._training = training
        if not went_through_dictionary:
            touched.discard("__dict__")
        try:
            watched.sharing()
            if not _same_at_every_size(watched.recurrence(), cell.hidden):
                touched.add("hidden")
        except Exception:
            # The trace stopped before the step had read all that it needs.
            return everything
        if _TRAINING not in touched:
            break
    # Code that copies, hashes or iterates over the cell goes through its dictionary.
    return everything if "__dict__" in touched else everything & touched


def _watching(schema: type[CellEquations], touched: set[str]) -> type[CellEquations]:
    def __getattribute__(self: CellEquations, name: str) -> Any:
        touched.add(name)
        return object.__getattribute__(self, name)

    members = {"__module__": schema.__module__, "__getattribute__": __getattribute__}
    return type(schema)(schema.__name__, (schema,), members)  # type: ignore[misc]


def _same_at_every_size(recurrence: Recurrence, hidden: int) -> bool:
    """With symbolic sizes, a step traces to pointwise operations only if it is the same at every size."""
    units = (*recurrence.units, *recurrence.scalars, *recurrence.noise)
    recurrence = dataclasses.replace(recurrence, units=units, scalars=(), uniform_noise=(), normal_noise=())
    try:
        trace_cell(recurrence, _any_shape())
    except Exception:
        jax.eval_shape(lambda: _idle_step(recurrence, dict.fromkeys(recurrence.state, jnp.zeros((2, hidden)))))
        return False
    return True


@functools.cache
def _any_shape() -> tuple[Any, ...]:
    return tuple(jax.export.symbolic_shape("batch, hidden"))


@cached(256)
def _stay_finite(cell: CellEquations, training: bool) -> bool:
    """A spare unit reaches the others only through zero weights, but zero times an infinity or a NaN is NaN.

    Its pre-activations are always zero, so its values and gradients are one sequence, which we compute.
    """
    recurrence = recurrence_of(cell, training)

    def spare_unit() -> Any:
        start: Values = dict.fromkeys(recurrence.state, jnp.zeros((1, 1), jnp.float32))
        return jax.lax.scan(lambda state, _: _idle_step(recurrence, state), start, length=_SPARE_STEPS)[1]

    values, gradients = jax.device_get(jit(spare_unit)())
    sizes = np.abs(jax.tree.leaves(values)).reshape(-1, _SPARE_STEPS)
    finite = all(np.isfinite(leaf).all() for leaf in jax.tree.leaves((values, gradients)))
    # Growth that is faster than linear would overflow in a longer sequence.
    return finite and bool((sizes.max(1) <= 2.01 * sizes[:, : _SPARE_STEPS // 2].max(1)).all())


def _idle_step(recurrence: Recurrence, state: Values) -> tuple[Values, tuple[Values, Any]]:
    """A step with zero pre-activations: the new state, all that a matmul or a later step reads, and the gradients."""
    zero: Float[Array, "batch hidden"] = jnp.zeros_like(state["h"])
    kept = {*recurrence.state, *(source for net in recurrence.nets for source in net.sources)}

    def step(*arguments: Values) -> Values:
        return {name: value for name, value in recurrence.step(*arguments).items() if name in kept}

    values, pull_back = jax.vjp(
        step, {net.name: zero for net in recurrence.nets}, state, dict.fromkeys(recurrence.units, zero)
    )
    gradients = pull_back(jax.tree.map(jnp.zeros_like, values))
    return {name: values[name] for name in recurrence.state}, (values, gradients)
