"""Padded sequences: arrays of the shape (batch, time, ...), with a length for each row."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from lstm_research.arithmetic import ceil_div

Sequences = Float[Array, "batch time _features"]
Lengths = Int[Array, " batch"]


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


def even_steps(time: int, most: int) -> int:
    """The length of the fewest equal segments of at most `most` steps, so that little of the last one is padding."""
    return ceil_div(time, ceil_div(time, most))


def in_segments(x: Array, steps: int, value: float = 0) -> Array:
    """(batch, time, ...) as (segment, batch, steps, ...), the last segment filled up with `value`."""
    segments = ceil_div(x.shape[1], steps)
    padded = pad_time(x, 0, segments * steps - x.shape[1], value)
    return padded.reshape(len(x), segments, steps, *x.shape[2:]).swapaxes(0, 1)


def from_segments(x: Array, time: int) -> Array:
    segments, batch, steps, *features = x.shape
    return x.swapaxes(0, 1).reshape(batch, segments * steps, *features)[:, :time]
