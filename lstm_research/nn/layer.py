"""What a stack asks of a layer, and the handling of padded sequences that layers share."""

from collections.abc import Mapping

import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Float, Shaped

from lstm_research.nn.dropout import NO_DROPOUT, Dropout
from lstm_research.ops.sequences import Lengths, Sequences

LayerState = Mapping[str, Shaped[Array, "batch *shape"]]
Trace = dict[str, Float[Array, "batch *shape"]]
Shapes = Mapping[str, tuple[int | None, ...]]
"""Without the batch axis. None marks an axis that starts empty and grows."""

POSITION = "position"
"""The one state variable that is an integer: the steps that a row has taken."""


class Layer(nnx.Module):
    """Runs forwards in time. Inputs past a row's length are finite and ignored; outputs there are unspecified."""

    def state_shapes(self) -> Shapes:
        raise NotImplementedError

    def __call__(
        self, x: Sequences, state: LayerState | None, lengths: Lengths | None = None, dropout: Dropout = NO_DROPOUT
    ) -> tuple[Sequences, LayerState]:
        """The outputs, and each row's state at its length. No state means the initial one."""
        raise NotImplementedError

    def trace(self, x: Sequences, lengths: Lengths | None = None) -> Trace:
        """Every value that the cell names, at every step from the initial state, and zero past a row's length."""
        raise NotImplementedError

    def memory_products(self) -> int:
        """Multiplications a step in products of activations with the state, which no weight accounts for."""
        return 0

    def initial_state(self, batch: int) -> LayerState:
        return {
            name: jnp.zeros((batch, *(size or 0 for size in shape)), jnp.int32 if name == POSITION else jnp.float32)
            for name, shape in self.state_shapes().items()
        }
