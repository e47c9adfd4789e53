"""A cell's recurrence as the back ends take it."""

import dataclasses
from collections.abc import Mapping
from typing import Any, TypeVar

import jax.numpy as jnp

from lstm_research.caching import cached, per_command
from lstm_research.recurrence.cell import CellEquations
from lstm_research.recurrence.description import Recurrence, Stage, Values

MASK, DROPPED = "dropout_mask", "dropped_h"
"""The state variables that recurrent dropout adds."""

C = TypeVar("C", bound=CellEquations)


def option_unit(name: str) -> str:
    """The name under which a traced option reaches the back ends, as one more per-unit parameter."""
    return f"option {name}"


def in_mode(cell: C, training: bool, numbers: Mapping[str, Any]) -> C:
    """A copy of the cell that knows whether it is training, with other values for its traced options."""
    copy = cell.model_copy(update=numbers)
    copy._training = training
    return copy


def recurrence_of(cell: CellEquations, training: bool = False) -> Recurrence:
    """Its `units` include the cell's scalars and traced options, and it has noise only in training."""
    return _as_run(without_numbers(cell), training)


def without_numbers(cell: C) -> C:
    """The wiring cannot depend on a traced number, so any value will do for it, and all values share one kernel."""
    numbers = cell.own_numbers()
    return cell.model_copy(update=dict.fromkeys(numbers, 0.5)) if numbers else cell


@cached(1024)
def _as_run(cell: CellEquations, training: bool) -> Recurrence:
    """Cached, because JAX reuses a compiled program only for the very same functions."""
    written, numbers = cell.recurrence(), list(cell.own_numbers())
    means = {} if training else dict.fromkeys(written.uniform_noise, 0.5) | dict.fromkeys(written.normal_noise, 0.0)

    def stage(index: int) -> Stage:
        def pointwise(net: Values, prev: Values, unit: Values) -> Values:
            traced = in_mode(cell, training, {name: unit[option_unit(name)] for name in numbers})
            quiet = {name: jnp.full_like(prev["h"], mean) for name, mean in means.items()}
            return traced.recurrence().stages[index].pointwise(net, prev, {**unit, **quiet})

        return Stage(written.stages[index].nets, pointwise)

    return dataclasses.replace(
        written,
        stages=tuple(map(stage, range(len(written.stages)))),
        units=(*written.units, *written.scalars, *map(option_unit, numbers)),
        scalars=(),
        uniform_noise=written.uniform_noise if training else (),
        normal_noise=written.normal_noise if training else (),
    )


@per_command(1024)
def with_recurrent_dropout(recurrence: Recurrence) -> Recurrence:
    """Matmuls read h times a mask, which rides along as state. The cell's own use of h is untouched."""

    def last_step(net: Values, prev: Values, unit: Values) -> Values:
        results = recurrence.stages[-1].pointwise(net, prev, unit)
        return {**results, MASK: prev[MASK], DROPPED: results["h"] * prev[MASK]}

    def renamed(sources: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(DROPPED if source == "h" else source for source in sources)

    stages = [
        Stage(tuple(dataclasses.replace(net, sources=renamed(net.sources)) for net in stage.nets), stage.pointwise)
        for stage in recurrence.stages
    ]
    return dataclasses.replace(
        recurrence,
        stages=(*stages[:-1], Stage(stages[-1].nets, last_step)),
        state=(*recurrence.state, MASK, DROPPED),
        headwise=renamed(recurrence.headwise),
        detached=renamed(recurrence.detached),
    )
