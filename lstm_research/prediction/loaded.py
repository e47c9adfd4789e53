"""A finished run in memory."""

import functools
from dataclasses import dataclass
from typing import Any

from flax import nnx
from jaxtyping import Array, ArrayLike, Float, Int, Shaped

from lstm_research.backends.compiling import jit
from lstm_research.network.network import Network
from lstm_research.records.run import DamagedError, RunRecord
from lstm_research.tasks.task import Task


@dataclass(frozen=True, eq=False, repr=False)
class Loaded:
    task: Task
    network: Network
    preprocessing: dict[str, Any]
    record: RunRecord

    def __repr__(self) -> str:
        return f"<{self.network.model.name} trained on {self.task.name}>"

    def fitted(self, name: str) -> Any:
        """One part of `preprocessing`."""
        if name not in self.preprocessing:
            raise DamagedError(f"the run's preprocessing is damaged: it has no {name}")
        return self.preprocessing[name]

    @functools.cached_property
    def parts(self) -> tuple[nnx.GraphDef[Network], nnx.State]:
        """The network as JAX's transforms take it."""
        return nnx.split(self.network)

    def apply(
        self, inputs: Shaped[ArrayLike, "batch time *features"], lengths: Int[ArrayLike, " batch"], state: Any = None
    ) -> tuple[Float[Array, "batch *time outputs"], Any]:
        """The network, compiled, on inputs that are already preprocessed."""
        return _apply(*self.parts, inputs, lengths, state)


@functools.partial(jit, static_argnums=0)
def _apply(structure: nnx.GraphDef[Network], params: nnx.State, inputs: Any, lengths: Any, state: Any) -> Any:
    return nnx.merge(structure, params)(inputs, state, lengths=lengths)
