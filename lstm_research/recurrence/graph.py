"""A cell's pointwise functions and their derivatives, traced to graphs of elementwise operations."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import Literal

from lstm_research.caching import per_command
from lstm_research.recurrence.description import Net, Recurrence, Stage, Values

COSTLY = frozenset({"exp", "expm1", "log", "log1p", "logistic", "tanh"})
"""The operations whose results are cheaper to store for the backward pass than to compute again."""
POINTWISE = COSTLY | {
    *("add", "add_any", "sub", "mul", "div", "neg", "abs", "sign", "max", "min", "clamp", "rem"),
    *("square", "one_minus_square", "sqrt", "rsqrt", "cbrt", "integer_pow", "pow", "exp2"),
    *("eq", "ne", "lt", "le", "gt", "ge", "is_finite", "and", "or", "not", "select_n", "to_float"),
    *("sin", "cos", "tan", "asin", "acos", "atan", "atan2", "sinh", "cosh", "asinh", "acosh", "atanh"),
    *("erf", "erfc", "erf_inv", "lgamma", "digamma", "floor", "ceil", "round"),
}
"""The operations that a graph may hold: JAX's elementwise primitives, and `to_float` for a boolean as 0 or 1.

A function that mixes rows or units uses a primitive that is not here. Each kernel says which of these it implements.
"""
_LOGICAL = {"and", "or", "not", "select_n"}
_CALLS = {"jit", "pjit", "closed_call", "custom_jvp_call", "custom_vjp_call", "remat2", "checkpoint"}
_IDENTITIES = {"copy", "stop_gradient", "pvary"}


class UnsupportedError(Exception):
    """A kernel cannot run this cell, although `scan` can. The message is the reason."""


class Node(NamedTuple):
    """An operation on earlier nodes, a `constant`, or a named leaf: `net`, `prev`, `unit`, `noise` or `cotangent`."""

    op: str
    args: tuple[int, ...] = ()
    label: Any = None


@dataclass(frozen=True)
class StageGraph:
    """One stage's pointwise function and its derivative, as nodes in order of evaluation."""

    nets: tuple[Net, ...]
    nodes: tuple[Node, ...]
    results: tuple[tuple[str, int], ...]
    """The results that outlive the stage, each with its node."""
    gradients: tuple[tuple[str, str, int], ...]
    """The kind and name of each differentiable leaf, with the node of its gradient."""
    saved: tuple[int, ...]
    """The nodes that the forward pass stores for the backward pass."""


@dataclass(frozen=True)
class CellGraph:
    """A recurrence as plain data: cells with the same equations give equal graphs, and so share kernels."""

    stages: tuple[StageGraph, ...]
    state: tuple[str, ...]
    inputs: tuple[str, ...]
    units: tuple[str, ...]
    noise: tuple[str, ...]
    heads: int
    headwise: tuple[str, ...]
    detached: tuple[str, ...]

    @property
    def nets(self) -> tuple[Net, ...]:
        return tuple(net for stage in self.stages for net in stage.nets)

    @property
    def values(self) -> tuple[str, ...]:
        """The state, and the results that one stage passes to another."""
        return tuple(name for stage in self.stages for name, _ in stage.results)


def reachable(nodes: Sequence[Node], roots: Iterable[int], stop_at: Iterable[int] = ()) -> list[int]:
    """The nodes that `roots` need, in order of evaluation, without looking behind `stop_at`."""
    needed = set(roots)
    stops = set(stop_at)
    for index in reversed(range(len(nodes))):
        if index in needed and index not in stops:
            needed.update(nodes[index].args)
    return sorted(needed)


@per_command(256)
def trace_cell(recurrence: Recurrence, shape: tuple[Any, ...]) -> CellGraph:
    """Traces a cell to a graph. Raises `UnsupportedError` if its step is not pointwise.

    `shape` is (batch, hidden), which a step may read from its arrays. Its sizes may be JAX's symbolic ones.
    """
    # Under the caller's mesh, JAX would add operations that place arrays, and the cell would not look pointwise.
    with jax.sharding.use_abstract_mesh(jax.sharding.AbstractMesh((), ())):
        return _trace_cell(recurrence, shape)


def _trace_cell(recurrence: Recurrence, shape: tuple[Any, ...]) -> CellGraph:
    array = jax.ShapeDtypeStruct(shape, jnp.float32)
    units = dict.fromkeys(recurrence.units, array)
    noise = dict.fromkeys(recurrence.noise, array)
    # For each stage, what it finds in `prev`.
    visible = [dict.fromkeys(recurrence.state, array)]
    stages: list[StageGraph] = []
    needed = set(recurrence.state)
    try:
        for stage in recurrence.stages[:-1]:
            nets = {net.name: array for net in stage.nets}
            results = jax.eval_shape(stage.pointwise, nets, visible[-1], units | noise)
            visible.append(visible[-1] | dict.fromkeys(results, array))
        # From the last stage back, since a stage keeps only the results that later stages read.
        kept = recurrence.state
        for index in reversed(range(len(recurrence.stages))):
            graph = _trace_stage(recurrence.stages[index], visible[index], units, noise, kept)
            stages.insert(0, graph)
            needed |= {name for kind, name, _ in graph.gradients if kind == "prev"}
            needed |= {source for net in graph.nets for source in net.sources}
            kept = tuple(name for name in visible[index] if name in needed and name not in visible[index - 1])
    except (TypeError, ValueError) as error:
        # One cause is a constant with a value for each unit. If the cell is simply wrong, `scan` will say so.
        raise UnsupportedError(f"its step is not pointwise ({error})") from error
    return CellGraph(
        tuple(stages),
        recurrence.state,
        recurrence.inputs,
        recurrence.units,
        recurrence.noise,
        recurrence.heads,
        recurrence.headwise,
        recurrence.detached,
    )


def _trace_stage(
    stage: Stage, prev: Mapping[str, Any], units: Mapping[str, Any], noise: Mapping[str, Any], kept: tuple[str, ...]
) -> StageGraph:
    """Traces the results named in `kept`, and their gradients."""
    array = prev["h"]

    def kept_results(leaves: Mapping[str, Values]) -> Values:
        results = stage.pointwise(leaves["net"], leaves["prev"], {**leaves["unit"], **leaves["noise"]})
        for name in kept:
            if (jnp.shape(results[name]), jnp.result_type(results[name])) != (array.shape, array.dtype):
                raise UnsupportedError(f"its value {name} is not one float32 for each unit")
        return {name: results[name] for name in kept}

    def both_passes(leaves: Mapping[str, Values]) -> tuple[Values, Mapping[str, Values]]:
        differentiable = {kind: leaves[kind] for kind in ("net", "prev", "unit")}
        results, pullback = jax.vjp(lambda given: kept_results({**given, "noise": leaves["noise"]}), differentiable)
        return results, pullback(leaves["cotangent"])[0]

    leaves = {
        "net": {net.name: array for net in stage.nets},
        "prev": dict(prev),
        "unit": dict(units),
        "noise": dict(noise),
        "cotangent": dict.fromkeys(kept, array),
    }
    jaxpr, shapes = jax.make_jaxpr(both_passes, return_shape=True)(leaves)
    builder = GraphBuilder(array.shape)
    arguments = [builder.add(Node(kind, label=name)) for kind in sorted(leaves) for name in sorted(leaves[kind])]
    results, gradients = jax.tree.unflatten(jax.tree.structure(shapes), builder.inline(jaxpr, arguments))

    nodes = tuple(builder.nodes)
    forward = reachable(nodes, results.values())
    read = {(nodes[index].op, nodes[index].label) for index in forward}
    wanted = tuple(
        (kind, name, node)
        for kind in gradients
        for name, node in gradients[kind].items()
        if kind == "net" or (kind, name) in read
    )
    # A net would take a matmul to compute again. Everything that is not stored is recomputed.
    storable = [index for index in forward if nodes[index].op in COSTLY or nodes[index].op == "net"]
    backward = reachable(nodes, (node for _, _, node in wanted), stop_at=storable)
    saved = tuple(index for index in storable if index in backward)
    return StageGraph(stage.nets, nodes, tuple((name, results[name]) for name in kept), wanted, saved)


class GraphBuilder:
    """Flattens nested jaxprs, and keeps each distinct operation once."""

    def __init__(self, shape: tuple[Any, ...]) -> None:
        """`shape` is that of a value with one number for each row and unit."""
        self._shape = shape
        self.nodes: dict[Node, int] = {}

    def add(self, node: Node) -> int:
        """The node's index, which is that of an equal node if there is one already."""
        return self.nodes.setdefault(node, len(self.nodes))

    def inline(self, closed: Any, arguments: Sequence[int]) -> list[int]:
        """Adds a jaxpr's operations, given the nodes of its arguments, and returns the nodes of its results."""
        jaxpr = getattr(closed, "jaxpr", closed)
        known = dict(zip(jaxpr.invars, arguments, strict=True))
        known |= zip(jaxpr.constvars, map(self._constant, getattr(closed, "consts", ())), strict=True)

        def node(variable: Any) -> int:
            return self._constant(variable.val) if isinstance(variable, Literal) else known[variable]

        for equation in jaxpr.eqns:
            known |= zip(equation.outvars, self._apply(equation, tuple(map(node, equation.invars))), strict=True)
        return list(map(node, jaxpr.outvars))

    def _constant(self, value: Any) -> int:
        if isinstance(value, jax.core.Tracer) or np.ndim(value):
            raise UnsupportedError("its step uses an array from outside")
        value = np.asarray(value)
        # The label is text, so that 1.0 and True, or 0.0 and -0.0, stay different nodes.
        return self.add(Node("constant", label=repr(bool(value) if value.dtype == bool else float(value))))

    def _apply(self, equation: Any, args: tuple[int, ...]) -> list[int]:
        name = equation.primitive.name
        parameters = equation.params
        if name in _CALLS:
            return self.inline(parameters.get("jaxpr") or parameters["call_jaxpr"], args)
        result = equation.outvars[0].aval if equation.outvars else None
        if result is None or result.shape not in ((), self._shape) or result.dtype not in (np.float32, np.bool_):
            raise UnsupportedError(f"its step uses `{name}` on something other than one float32 for each unit")
        if name in _IDENTITIES or (name == "broadcast_in_dim" and equation.invars[0].aval.shape == ()):
            return [args[0]]
        if name == "convert_element_type" and result.dtype == np.float32:
            return [self.add(Node("to_float", args)) if equation.invars[0].aval.dtype == bool else args[0]]
        if name not in POINTWISE:
            raise UnsupportedError(f"its step uses the primitive `{name}`")
        if name not in _LOGICAL and any(operand.aval.dtype == bool for operand in equation.invars):
            if name not in ("max", "min", "add", "mul"):
                raise UnsupportedError(f"its step uses `{name}` on booleans")
            name = "or" if name in ("max", "add") else "and"
        # The label holds the exponent of `integer_pow`, or the method of `round`.
        return [self.add(Node(name, args, parameters.get("y", parameters.get("rounding_method"))))]
