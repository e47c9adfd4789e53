"""One network on one example: what the figures, the tables and the explorer show."""

import functools
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np
from flax import nnx
from jaxtyping import Array, Bool, Float

from lstm_research.backends.compiling import jit
from lstm_research.config.model import Model
from lstm_research.inspection import examples
from lstm_research.inspection.equations import equations_of
from lstm_research.inspection.probes import Trace, measure_flow, measure_traces
from lstm_research.inspection.subjects import Subject
from lstm_research.network.network import Network
from lstm_research.tasks.task import Batch, Data, Split, Task

MAX_STEPS = 1200
"""Of an example, in the explorer and the figures of gates. With more, a step could be narrower than a pixel."""
FLOW_EXAMPLES = 16
CLOSED, OPEN = 0.1, 0.9
_USUAL_ORDER = ("r", "z", "i", "f", "f_plain", "o", "c", "n", "m", "h")


@dataclass(frozen=True)
class LayerView:
    name: str
    backwards: bool
    values: dict[str, Float[np.ndarray, "time units"]]
    meanings: dict[str, str]
    gates: list[str]
    formulas: dict[str, Any]
    time_scales: Float[np.ndarray, " units"] | None
    attention: Float[np.ndarray, "heads query key"] | None

    def saturation(self, gate: str) -> tuple[Float[np.ndarray, " units"], Float[np.ndarray, " units"]]:
        """The shares of steps at which each unit's gate is closed, and open."""
        return (self.values[gate] < CLOSED).mean(0), (self.values[gate] > OPEN).mean(0)

    def row(self, name: str) -> str:
        """What has one value of this name."""
        return "unit" if self.values[name].shape == self.values["h"].shape else "head"

    def title(self, name: str) -> str:
        return f"{name}: {self.meanings[name]}" if name in self.meanings else name


@dataclass(frozen=True)
class View:
    label: str
    task: str
    flow: Float[np.ndarray, " distance"]
    length: int
    """Of the whole example."""
    labels: examples.Labels
    losses: Float[np.ndarray, " time"]
    """The mean of a step's losses that count, and NaN if there are none."""
    scored: Bool[np.ndarray, " time"]
    layers: list[LayerView]


def view(label: str, subject: Subject, split: Split, example: int) -> View:
    network, task, data = subject
    batch = examples.take(task, data, split, example, FLOW_EXAMPLES)
    first = jax.tree.map(lambda values: values[:1], batch)
    length = int(first.lengths[0])
    steps = min(length, MAX_STEPS)
    directions = network.stack.directions
    # A layer that runs backwards has read all the later steps, shown or not.
    read = length if directions > 1 else steps
    layers = [
        _layer_view(network.model.at_depth(index // directions), *divmod(index, directions), trace, steps)
        for index, trace in enumerate(measure_traces(network, first.inputs[:, :read], None))
    ]
    losses, scored = _step_losses(network, task, data, first)
    shown = examples.Labels(*(texts[:steps] for texts in examples.labels(task, data, first)))
    flow = measure_flow(network, batch.inputs, batch.lengths)
    return View(label, task.name, flow, length, shown, losses[:steps], scored[:steps], layers)


def _step_losses(
    network: Network, task: Task, data: Data, example: Batch
) -> tuple[Float[np.ndarray, " time"], Bool[np.ndarray, " time"]]:
    """Each step's mean loss, and whether it has one."""
    losses = np.where(example.scored, _losses(task.shared_form(), *nnx.split(network), example), 0)
    totals, counts = (task.by_step(data, example, values).sum(1) for values in (losses, example.scored))
    return np.where(counts, totals / np.maximum(counts, 1), np.nan), counts > 0


@functools.partial(jit, static_argnums=(0, 1))
def _losses(task: Task, structure: nnx.GraphDef[Network], state: nnx.State, batch: Batch) -> Float[Array, "1 *time"]:
    return task.losses(nnx.merge(structure, state)(batch.inputs, lengths=batch.lengths)[0], batch)


def _layer_view(model: Model, depth: int, backwards: int, trace: Trace, steps: int) -> LayerView:
    # Values with names of the cell's own come first, so that the output is always last.
    names = [*sorted(set(trace) - {"attention", *_USUAL_ORDER}), *(name for name in _USUAL_ORDER if name in trace)]
    values, equations = {name: trace[name][0, :steps] for name in names}, equations_of(model)
    gates = {*model.gate_meanings, *equations.gates()}
    as_computed = {name: series[::-1] for name, series in values.items()} if backwards else values
    return LayerView(
        name=f"layer {depth + 1} backwards" if backwards else f"layer {depth + 1}",
        backwards=bool(backwards),
        values=values,
        meanings={**model.value_meanings, **model.gate_meanings},
        gates=[name for name in names if name in gates],
        formulas=equations.formulas(),
        time_scales=_time_scales(model.kept_shares(as_computed)),
        attention=trace["attention"][0, :, :steps, :steps] if "attention" in trace else None,
    )


def _time_scales(kept: Float[np.ndarray, "steps units"] | None) -> Float[np.ndarray, " units"] | None:
    """The steps in which a unit's memory falls to 1/e, on average over the example."""
    if kept is None or not len(kept):
        return None
    with np.errstate(divide="ignore"):
        return 1 / abs(np.minimum(np.log(kept.astype(np.float64)).mean(0), 0))
