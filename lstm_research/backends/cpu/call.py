"""The two kernels as one differentiable JAX function."""

import functools
import sys
from typing import Any

import jax
import jax.numpy as jnp
from jax.custom_derivatives import SymbolicZero, custom_vjp_primal_tree_values
from jaxtyping import Array, Float

from lstm_research.backends.cpu import abi, backward, forward, machine, targets
from lstm_research.backends.cpu.layout import Key, Layout
from lstm_research.backends.llvm.vector_math import OPERATIONS
from lstm_research.backends.scan import Inputs, Lengths
from lstm_research.backends.varying import vary_together
from lstm_research.recurrence.description import Recurrence, Values, Weights
from lstm_research.recurrence.graph import CellGraph, UnsupportedError, trace_cell

Buffers = dict[Key, Array]

# Below these, waking another thread costs more than it saves.
_ROWS_PER_THREAD = 4
_MULTIPLICATIONS_PER_THREAD = 4_000_000
_READ_BY_BACKWARD = ("matrix", "per_unit", "lengths", "noise", "history", "saved")


def lower(recurrence: Recurrence, shape: tuple[int, ...]) -> CellGraph:
    """The cell at (batch, hidden), as the kernel takes it. Raises `UnsupportedError` with the reason if it cannot."""
    if abi.version() not in abi.KNOWN_VERSIONS:
        raise UnsupportedError(f"this jaxlib has an unknown version of XLA's FFI, {abi.version()}")
    if sys.platform == "win32":
        raise UnsupportedError("the kernel needs Linux or macOS")
    sources = {source for net in recurrence.nets for source in net.sources}
    if recurrence.heads > 1 and not sources <= {*recurrence.headwise, *recurrence.inputs}:
        raise UnsupportedError("it has heads, and a recurrent matrix that crosses them")
    if not all(stage.nets for stage in recurrence.stages) or not all(net.sources for net in recurrence.nets):
        raise UnsupportedError("it has a stage or a net without a matmul")
    if not sources >= set(recurrence.inputs):
        raise UnsupportedError("no net reads one of its inputs")
    cell = trace_cell(recurrence, shape)
    for stage in cell.stages:
        for node in stage.nodes:
            if node.args and node.op not in OPERATIONS:
                raise UnsupportedError(f"its step uses the primitive `{node.op}`")
    return cell


def plan(cell: CellGraph, batch: int, steps: int, hidden: int, input_widths: tuple[int, ...]) -> Layout:
    work = batch * steps * len(cell.nets) * hidden * (hidden // cell.heads + sum(input_widths))
    parts = max(1, min(machine.threads(), batch // _ROWS_PER_THREAD, work // _MULTIPLICATIONS_PER_THREAD))
    return Layout(cell, machine.host(), parts, -(-batch // parts), hidden, input_widths, packed=batch * steps > 6)


def run(
    recurrence: Recurrence, weights: Weights, inputs: Inputs, state: Values, lengths: Lengths | None
) -> tuple[Float[Array, "batch time hidden"], Values]:
    """As `scan.run`. The kernels trust the shapes, which `dispatch` has checked."""
    cell = lower(recurrence, state["h"].shape)
    batch, hidden = state["h"].shape
    steps = inputs[cell.inputs[0]].shape[1]
    layout = plan(cell, batch, steps, hidden, tuple(inputs[name].shape[-1] for name in cell.inputs))
    y, final = _recur(layout, vary_together(kernel_arguments(layout, weights, inputs, state, lengths)))
    return y.reshape(-1, steps, hidden)[:batch], {name: x[:batch] for name, x in state_by_name(layout, final).items()}


def kernel_arguments(
    layout: Layout, weights: Weights, inputs: Inputs, state: Values, lengths: Lengths | None
) -> Buffers:
    cell = layout.cell
    batch, steps, _ = inputs[cell.inputs[0]].shape

    def in_parts(x: Array) -> Array:
        spare_rows = [(0, layout.parts * layout.rows - batch)] + [(0, 0)] * (x.ndim - 1)
        return jnp.pad(x, spare_rows).reshape(layout.parts, layout.rows, *x.shape[1:])

    def padded(x: Array) -> Array:
        heads = x.reshape(-1, layout.head_width)
        spare_lanes = layout.padded_hidden // cell.heads - layout.head_width
        return jnp.pad(heads, [(0, 0), (0, spare_lanes)]).reshape(*x.shape[:-1], layout.padded_hidden)

    per_unit = [(weights.biases if kind == "net" else weights.units)[name] for kind, name in layout.per_unit]
    return {
        **{("input", name): in_parts(inputs[name]) for name in cell.inputs},
        **{("noise", name): in_parts(inputs[name]) for name in cell.noise},
        **{key: weights.matrices[str(key[1])][str(key[2])].ravel() for key in layout.matrices()},
        ("per_unit",): padded(jnp.stack(per_unit or [jnp.zeros(layout.hidden, jnp.float32)])),
        ("state",): padded(jnp.stack([in_parts(state[name]) for name in cell.state], axis=1)),
        ("lengths",): in_parts(jnp.full(batch, steps, jnp.int32) if lengths is None else lengths.astype(jnp.int32)),
    }


def state_by_name(layout: Layout, table: Float[Any, "parts variables rows padded_hidden"]) -> Values:
    table = table.reshape(*table.shape[:-1], layout.cell.heads, -1)[..., : layout.head_width]
    return {name: table[:, index].reshape(-1, layout.hidden) for index, name in enumerate(layout.cell.state)}


def _forward(layout: Layout, arguments: Buffers, recording: bool) -> Buffers:
    steps = arguments["input", layout.cell.inputs[0]].shape[2]
    return targets.call(layout, arguments, forward.result_shapes(layout, steps, recording))


@functools.partial(jax.custom_vjp, nondiff_argnums=(0,))
def _recur(layout: Layout, arguments: Buffers) -> tuple[Array, Array]:
    results = _forward(layout, arguments, recording=False)
    return results["y",], results["final_state",]


def _recur_and_record(layout: Layout, primals: dict[Key, Any]) -> tuple[tuple[Array, Array], tuple[Buffers, dict]]:
    arguments = custom_vjp_primal_tree_values(primals)
    results = _forward(layout, arguments, recording=True)
    kept = {key: value for key, value in (arguments | results).items() if key[0] in _READ_BY_BACKWARD}
    # Only the keys matter: the gradient of an input is a product as large as the projection, and often not wanted.
    wanted_inputs = dict.fromkeys(name for name in layout.cell.inputs if primals["input", name].perturbed)
    return (results["y",], results["final_state",]), (kept, wanted_inputs)


def _pull_back(layout: Layout, residuals: tuple[Buffers, dict], cotangents: tuple[Any, Any]) -> tuple[dict[Key, Any]]:
    kept, wanted_inputs = residuals
    d_y, d_final = (jnp.zeros(c.shape, c.dtype) if isinstance(c, SymbolicZero) else c for c in cotangents)
    arguments = vary_together({("d_y",): d_y, ("d_final_state",): d_final, **kept})
    results = targets.call(layout, arguments, backward.result_shapes(layout, d_y.shape[2], tuple(wanted_inputs)))
    gradients: dict[Key, Any] = {
        **{("input", name): results.get(("d_input", name)) for name in layout.cell.inputs},
        **{("noise", name): None for name in layout.cell.noise},
        **{key: _sum_of_parts(results["d_matrix", *key[1:]]) for key in layout.matrices()},
        ("per_unit",): _sum_of_parts(results["d_per_unit",]),
        ("state",): results["d_state",],
        ("lengths",): None,
    }
    return (gradients,)


def _sum_of_parts(parts: Float[Array, "parts *shape"]) -> Float[Array, "*shape"]:
    """As additions, which XLA fuses into the optimiser's pass. A reduction would be a slow pass of its own."""
    return functools.reduce(jnp.add, jnp.unstack(parts))


_recur.defvjp(_recur_and_record, _pull_back, symbolic_zeros=True)
