"""A cell's step as a graph, so that the explorer's sliders run the cell's own equations."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from lstm_research.config.model import Model
from lstm_research.recurrence.description import Values
from lstm_research.recurrence.graph import GraphBuilder, Node, UnsupportedError, reachable

_PROBE = jax.ShapeDtypeStruct((3, 5), jnp.float32)


class Equations(NamedTuple):
    nodes: tuple[Node, ...] = ()
    named: dict[str, int] = {}  # noqa: RUF012
    """The node of each value that the cell names, in order of evaluation."""

    def gates(self) -> set[str]:
        return {name for name, node in self.named.items() if self.nodes[node].op == "logistic"}

    def formulas(self) -> dict[str, Any]:
        """As nested lists, the values that follow from other named values and the previous state alone."""
        names = {node: name for name, node in self.named.items()}

        def expression(index: int, root: int) -> list[Any]:
            node = self.nodes[index]
            if node.op in ("constant", "prev"):
                return [node.op, node.label]
            if index != root and index in names:
                return ["value", names[index]]
            power = [["constant", str(node.label)]] if node.op == "integer_pow" else []
            return [node.op, *(expression(argument, root) for argument in node.args), *power]

        def follows(root: int) -> bool:
            others = set(names) - {root}
            needed = set(reachable(self.nodes, [root], stop_at=others)) - others
            return not any(self.nodes[index].op in ("net", "unit") for index in needed)

        return {name: expression(node, node) for name, node in self.named.items() if follows(node)}


def equations_of(model: Model) -> Equations:
    """Empty for a model that is not a pointwise cell, such as the mLSTM or the transformer."""
    if (recurrence := model.step_recurrence()) is None:
        return Equations()

    def step(leaves: dict[str, Values]) -> Values:
        return recurrence.step(leaves["net"], leaves["prev"], leaves["unit"])

    names = {"net": [net.name for net in recurrence.nets], "prev": recurrence.state, "unit": recurrence.units}
    builder = GraphBuilder(_PROBE.shape)
    arguments = [builder.add(Node(kind, label=name)) for kind in sorted(names) for name in sorted(names[kind])]
    try:
        leaves = {kind: dict.fromkeys(names[kind], _PROBE) for kind in names}
        jaxpr, shapes = jax.make_jaxpr(step, return_shape=True)(leaves)
        named = dict(zip(sorted(shapes), builder.inline(jaxpr, arguments), strict=True))
    except (UnsupportedError, TypeError, ValueError):
        return Equations()
    return Equations(tuple(builder.nodes), dict(sorted(named.items(), key=lambda item: item[1])))
