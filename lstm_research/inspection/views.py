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
from lstm_research.errors import UsageError
from lstm_research.inspection import examples, probes
from lstm_research.inspection.equations import equations_of
from lstm_research.inspection.probes import Trace, is_attention_map, measure_flow, measure_traces
from lstm_research.inspection.subjects import Subject
from lstm_research.network.network import Network
from lstm_research.tasks.task import Batch, Data, Split, Task

MAX_STEPS = 1200
"""The most steps that the explorer and the figures of gates show. With more, a step could be narrower than a pixel."""
FLOW_EXAMPLES = 16
CLOSED, OPEN = 0.1, 0.9
_USUAL_ORDER = ("r", "z", "i", "f", "f_plain", "o", "c", "n", "m", "h")


@dataclass(frozen=True)
class LayerView:
    """What one layer computed in one direction. Its values may have any names and any widths."""

    name: str
    backwards: bool
    values: dict[str, Float[np.ndarray, "time units"]]
    meanings: dict[str, str]
    """A title for some of the values, by name."""
    gates: list[str]
    """The names of the values that are gates."""
    formulas: dict[str, Any]
    """The equations that the explorer's sliders run. Only a cell has them."""
    time_scales: Float[np.ndarray, " units"] | None
    attention: Float[np.ndarray, "heads query key"] | None
    heads: int | None
    """The model's `heads`, if it has that option."""

    def saturation(self, gate: str) -> tuple[Float[np.ndarray, " units"], Float[np.ndarray, " units"]]:
        """The share of steps at which each unit's gate is closed, and the share at which it is open."""
        return (self.values[gate] < CLOSED).mean(0), (self.values[gate] > OPEN).mean(0)

    def units_per_column(self, name: str) -> int:
        """How many units of the output share one column of a value: a whole head's, or else just one."""
        columns = self.values[name].shape[1]
        if columns != self.heads or "h" not in self.values:
            return 1
        units, remainder = divmod(self.values["h"].shape[1], columns)
        return 1 if remainder else units

    def column_kind(self, name: str) -> str:
        """What one column of a value belongs to, as a word for an axis."""
        return "head" if self.units_per_column(name) > 1 else "unit"

    def title(self, name: str) -> str:
        return f"{name}: {self.meanings[name]}" if name in self.meanings else name


@dataclass(frozen=True)
class View:
    """What one network computed on one example."""

    label: str
    task: str
    flow: Float[np.ndarray, " distance"]
    length: int
    """The length of the whole example, which may be more than is shown."""
    labels: examples.Labels
    losses: Float[np.ndarray, " time"]
    """The mean of each step's scored losses, or NaN for a step that has none."""
    scored: Bool[np.ndarray, " time"]
    layers: list[LayerView]


def view(label: str, subject: Subject, split: Split, example: int) -> View:
    network, task, data = subject
    batch = examples.take(task, data, split, example, FLOW_EXAMPLES)
    first = jax.tree.map(lambda values: values[:1], batch)
    length = int(first.lengths[0])
    steps = min(length, MAX_STEPS)
    directions = network.stack.directions
    read = _steps_to_read(network, first, steps)
    layers = [
        _layer_view(network.model.at_depth(index // directions), *divmod(index, directions), trace, steps)
        for index, trace in enumerate(measure_traces(network, first.inputs[:, :read], None))
    ]
    losses, scored = _step_losses(network, task, data, first)
    shown = examples.Labels(*(texts[:steps] for texts in examples.labels(task, data, first)))
    flow = measure_flow(network, batch.inputs, batch.lengths)
    return View(label, task.name, flow, length, shown, losses[:steps], scored[:steps], layers)


def _steps_to_read(network: Network, example: Batch, shown: int) -> int:
    """A layer that runs backwards, or a plain module that looks ahead, also depends on the steps that are not shown."""
    length = int(example.lengths[0])
    if length == shown or network.stack.directions > 1:
        return length
    if network.signature.causal:
        return shown  # such a task refuses every model that looks ahead
    # Attention looks only backwards, and its maps grow with the square of the length.
    maps = probes.attention_values(network, example.inputs[:, :length], None)
    return length if maps <= probes.MAX_ATTENTION_VALUES else shown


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
    values = _values_by_step(model, trace, steps)
    equations = equations_of(model)
    # Every model inherits the gates' usual names, and a user's layer may mean something else by `f` or `o`.
    never_negative = {name for name, series in values.items() if not (series < 0).any()}
    gate_meanings = {name: meaning for name, meaning in model.gate_meanings.items() if name in never_negative}
    gates = {*gate_meanings, *equations.gates()}
    as_computed = {name: series[::-1] for name, series in values.items()} if backwards else values
    maps = [series[0, :, :steps, :steps] for name, series in trace.items() if is_attention_map(name, series)]
    return LayerView(
        name=f"layer {depth + 1} backwards" if backwards else f"layer {depth + 1}",
        backwards=bool(backwards),
        values=values,
        meanings={**model.value_meanings, **gate_meanings},
        gates=[name for name in values if name in gates],
        formulas=equations.formulas(),
        time_scales=_time_scales(model.kept_shares(as_computed)),
        attention=maps[0] if maps else None,
        heads=getattr(model, "heads", None),
    )


def _values_by_step(model: Model, trace: Trace, steps: int) -> dict[str, Float[np.ndarray, "time units"]]:
    """The first example's values, with any axes after time flattened into one."""
    # Names of the layer's own come first, so that the output `h` is always last.
    names = [*sorted(set(trace) - set(_USUAL_ORDER)), *(name for name in _USUAL_ORDER if name in trace)]
    values = {}
    for name in names:
        series = trace[name]
        if is_attention_map(name, series):
            continue
        if series.ndim < 2 or series.shape[1] < steps or not series.size:
            raise UsageError(f"{model.name} traces {name} with the shape {series.shape}, and not (batch, time, units)")
        values[name] = series[0, :steps].reshape(steps, -1).astype(np.float32)
    if not values:
        raise UsageError(f"{model.name} traces no value of the shape (batch, time, units), so there is nothing to show")
    return values


def _time_scales(kept: Float[np.ndarray, "steps units"] | None) -> Float[np.ndarray, " units"] | None:
    """The steps in which a unit's memory falls to 1/e, on average over the example."""
    if kept is None or not len(kept) or (kept < 0).any():
        return None
    with np.errstate(divide="ignore"):
        return 1 / abs(np.minimum(np.log(kept.astype(np.float64)).mean(0), 0))
