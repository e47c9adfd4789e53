"""What a stack asks of a layer, and the handling of padded sequences that layers share."""

from collections.abc import Mapping

import jax
import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Float, Shaped

from lstm_research.backends.scan import Lengths
from lstm_research.nn.dropout import NO_DROPOUT, Dropout

Sequences = Float[Array, "batch time features"]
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


def fill_padding(
    x: Float[Array, "batch time *features"], lengths: Lengths | None, value: float = 0
) -> Float[Array, "batch time *features"]:
    if lengths is None:
        return x
    active = jnp.arange(x.shape[1])[None] < lengths[:, None]
    return jnp.where(active.reshape(*active.shape, *[1] * (x.ndim - 2)), x, value)


def pad_time(x: Array, before: int, after: int, value: float = 0) -> Array:
    return jnp.pad(x, [(0, 0), (before, after), *[(0, 0)] * (x.ndim - 2)], constant_values=value)


def latest(
    past: Float[Array, "batch past *features"],
    x: Float[Array, "batch time *features"],
    lengths: Lengths | None,
    keep: int,
) -> Float[Array, "batch keep *features"]:
    """The last `keep` steps of `past` followed by each row of `x` up to its length, with zeros in front if too few."""
    joined = pad_time(jnp.concatenate([past, x], axis=1), keep - past.shape[1], 0)
    if lengths is None:
        return joined[:, x.shape[1] :]
    return jax.vmap(lambda row, length: jax.lax.dynamic_slice_in_dim(row, length, keep))(joined, lengths)


def reverse(x: Float[Array, "batch time *features"], lengths: Lengths | None) -> Float[Array, "batch time *features"]:
    """Reverses each row within its length, and leaves its padding where it is."""
    if lengths is None:
        return x[:, ::-1]
    steps, ends = jnp.arange(x.shape[1])[None], lengths[:, None]
    order = jnp.where(steps < ends, ends - 1 - steps, steps)
    return jnp.take_along_axis(x, order.reshape(*order.shape, *[1] * (x.ndim - 2)), axis=1)


def in_segments(x: Array, steps: int, value: float = 0) -> Array:
    """(batch, time, ...) as (segment, batch, steps, ...), the last segment filled up with `value`."""
    segments = -(-x.shape[1] // steps)
    padded = pad_time(x, 0, segments * steps - x.shape[1], value)
    return padded.reshape(len(x), segments, steps, *x.shape[2:]).swapaxes(0, 1)


def from_segments(x: Array, time: int) -> Array:
    segments, batch, steps, *features = x.shape
    return x.swapaxes(0, 1).reshape(batch, segments * steps, *features)[:, :time]
