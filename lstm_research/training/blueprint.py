"""What a run's network is built from: the standard `Network`, or one that the task brings."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any, Self

import jax
from flax import nnx

from lstm_research.caching import cached
from lstm_research.config.model import Model, Signature
from lstm_research.network import sharing, sizing
from lstm_research.network.network import Network


@dataclasses.dataclass(frozen=True)
class Blueprint:
    model: Model
    signature: Signature
    own_network: Callable[..., Any] | None = None

    def build(self, rngs: nnx.Rngs) -> Network:
        return (self.own_network or Network)(self.model, self.signature, rngs=rngs)

    def abstract(self) -> tuple[nnx.GraphDef[Network], nnx.State]:
        """The network's structure and the shapes of its parameters."""
        return _abstract(self) if self.own_network else sizing.abstract_network(self.model, self.signature)

    def shared_form(self) -> Self:
        """Without what only sets numbers. We cannot see what a task's own network reads, so that shares nothing."""
        if self.own_network:
            return self
        signature = sharing.without_time_scale(self.signature)
        return dataclasses.replace(self, model=sharing.shared_form(self.model), signature=signature)

    def sizes(self) -> Mapping[str, float]:
        if self.own_network:
            return {"params": sum(leaf.size for leaf in jax.tree.leaves(self.abstract()[1]))}
        return sizing.measure(self.model, self.signature)


@cached("task", 64)
def _abstract(blueprint: Blueprint) -> tuple[nnx.GraphDef[Network], nnx.State]:
    return nnx.split(nnx.eval_shape(lambda: blueprint.build(nnx.Rngs(0))))
