"""Which models may train on one compiled program.

Starting weights, dropout rates and the exact width usually only set numbers that a program takes as arguments. But a
cell's equations can read any option, and then they must see its true value. So we watch what they read.
"""

import dataclasses
import functools
import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from lstm_research.backends.compiling import jit
from lstm_research.caching import cached
from lstm_research.config.model import DROPOUT_OPTIONS, Model, Signature
from lstm_research.config.schema import is_built_in
from lstm_research.models.cell import Cell
from lstm_research.nn.recurrent import recurrence_of
from lstm_research.recurrence.description import Recurrence, Values
from lstm_research.recurrence.graph import trace_cell

WIDTH_STEP = 16
"""The widest vector of any CPU. It is the same on every machine, because dropout's draws depend on it."""
_SPARE_STEPS = 1024


class _Equations(NamedTuple):
    reads: frozenset[str]
    """Options. A step that mixes units, or that reads the shape of its arrays, counts as reading `hidden`."""
    cell: Cell
    """Equal for all cells that differ only in options which they do not read."""


def options_in_equations(model: Model) -> frozenset[str]:
    """The options that a model's outputs may depend on other than through its weights and its dropout masks."""
    reads = frozenset[str]()
    for layer in {model.at_depth(depth) for depth in range(model.layers)}:
        if isinstance(layer, Cell):
            reads |= _equations(layer).reads
        else:
            reads |= {"hidden"} if is_built_in(type(layer)) else set(type(layer).model_fields)
    return reads


def usual_numbers(model: Model) -> dict[str, Any]:
    usual = {name: type(model).model_fields[name].default for name in model.init_options}
    return usual | {name: 0.5 for name in DROPOUT_OPTIONS if getattr(model, name)}


def without_numbers(model: Model) -> Model:
    """The model with the usual starting weights and dropout rates, as far as its equations cannot tell."""
    reads = options_in_equations(model)
    return model.model_copy(update={name: value for name, value in usual_numbers(model).items() if name not in reads})


def without_time_scale(signature: Signature) -> Signature:
    return dataclasses.replace(signature, time_scale=Signature.time_scale)


@cached("model", 4096)
def shared_form(model: Model) -> Model:
    """What the compiled program is built from. It computes the same as `model`, given its weights padded with zeros."""
    budget = model.params if "params" in options_in_equations(model) else None
    return without_numbers(model).model_copy(update={"hidden": shared_width(model), "params": budget})


def is_plain_cell(model: Model) -> bool:
    """Whether the model is a bare cell in one direction, whose units form no groups."""
    if not isinstance(model, Cell) or model.wrapping != "bare" or model.bidirectional:
        return False
    return max(model.width_step()[0], recurrence_of(model).heads, *model.sharing().values()) == 1


def shared_width(model: Model) -> int:
    """`hidden`, rounded up if spare units with zero weights are shown to change nothing."""
    if not isinstance(model, Cell) or model.hidden % WIDTH_STEP == 0 or not is_plain_cell(model):
        return model.hidden
    equations = _equations(model)
    if "hidden" in equations.reads or not _spare_units_stay_finite(equations.cell):
        return model.hidden
    return WIDTH_STEP * math.ceil(model.hidden / WIDTH_STEP)


@cached("model", 4096)
def _equations(cell: Cell) -> _Equations:
    usual = usual_numbers(cell) | {"hidden": WIDTH_STEP, "params": None}
    while True:
        plain = cell.model_copy(update=usual)
        reads = _reads(plain)
        if not reads & set(usual):
            return _Equations(reads | (set(usual_numbers(cell)) | {"hidden", "params"}) - set(usual), plain)
        # With its true value, an option may lead to a branch that reads another.
        usual = {name: value for name, value in usual.items() if name not in reads}


@cached("model", 1024)
def _reads(cell: Cell) -> frozenset[str]:
    options, touched = frozenset(type(cell).model_fields), set[str]()
    watched = _watched(type(cell), touched).model_construct(**{name: getattr(cell, name) for name in options})
    touched.discard("__dict__")
    try:
        watched.sharing()
        # With symbolic sizes, a step can be traced to pointwise operations only if it is the same at every size.
        trace_cell(watched.recurrence(), _any_shape())
    except Exception:
        # The trace may have stopped before the step had read all that it needs.
        return options
    # Code that copies, hashes or iterates over the cell goes through its dictionary.
    return options if "__dict__" in touched else options & touched


def _watched(schema: type[Cell], touched: set[str]) -> type[Cell]:
    def __getattribute__(self: Cell, name: str) -> Any:
        touched.add(name)
        return object.__getattribute__(self, name)

    members = {"__module__": schema.__module__, "__getattribute__": __getattribute__}
    return type(schema)(schema.__name__, (schema,), members)  # type: ignore[misc]


@functools.cache
def _any_shape() -> tuple[Any, ...]:
    return tuple(jax.export.symbolic_shape("batch, hidden"))


@cached("model", 256)
def _spare_units_stay_finite(cell: Cell) -> bool:
    """A spare unit reaches the others only through zero weights, but zero times an infinity or a NaN is NaN.

    Its pre-activations are always zero, so its values and gradients are one sequence, which we compute.
    """
    states, gradients = jax.device_get(jit(functools.partial(_spare_unit, recurrence_of(cell)))())
    sizes = np.abs(jax.tree.leaves(states)).reshape(-1, _SPARE_STEPS)
    finite = all(np.isfinite(values).all() for values in jax.tree.leaves((states, gradients)))
    # Growth that is faster than linear would overflow in a longer sequence.
    return finite and bool((sizes.max(1) <= 2.01 * sizes[:, : _SPARE_STEPS // 2].max(1)).all())


def _spare_unit(recurrence: Recurrence) -> tuple[Values, Any]:
    zero: Float[Array, "1 1"] = jnp.zeros((1, 1), jnp.float32)
    sources = {source for net in recurrence.nets for source in net.sources}
    nets, units = {net.name: zero for net in recurrence.nets}, dict.fromkeys(recurrence.units, zero)

    def kept(nets: Values, state: Values, units: Values) -> Values:
        results = recurrence.step(nets, state, units)
        return {name: value for name, value in results.items() if name in {*recurrence.state, *sources}}

    def step(state: Values, _: None) -> tuple[Values, tuple[Values, Any]]:
        values, pull_back = jax.vjp(kept, nets, state, units)
        gradients = pull_back(jax.tree.map(jnp.zeros_like, values))
        return {name: values[name] for name in recurrence.state}, (values, gradients)

    start: Values = dict.fromkeys(recurrence.state, zero)
    return jax.lax.scan(step, start, length=_SPARE_STEPS)[1]
