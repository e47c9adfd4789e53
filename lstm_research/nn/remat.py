"""Rematerialisation: a layer's gradient from its inputs and a few states, in place of all its activations."""

import jax
import jax.numpy as jnp
from jaxtyping import Array

from lstm_research.backends.varying import vary_together
from lstm_research.config.model import Model
from lstm_research.nn.dropout import Dropout
from lstm_research.nn.layer import Layer, LayerState
from lstm_research.ops.sequences import Lengths, Sequences, from_segments, in_segments

# Numbers in one activation of a segment that stays in a CPU's cache.
_CACHED_NUMBERS = 2**16
_FEWEST_STEPS = 32
# Beyond this width the products take longer than the memory does.
_WIDEST = 128


def segment_steps_on_cpu(model: Model, batch: int, time: int) -> int | None:
    """The `remat` that makes one call of a narrow block on a CPU faster, if there is one.

    XLA takes a large scratch buffer fresh from the system at every call, and touching its pages costs more than
    computing the block twice. A compiled loop of many updates pays that once, and does not need this.
    """
    if jax.default_backend() != "cpu" or not model.faster_in_segments:
        return None
    steps = max(_FEWEST_STEPS, _CACHED_NUMBERS // max(1, batch * model.hidden))
    return steps if model.hidden <= _WIDEST and time > 2 * steps else None


def run_rematerialised(
    layer: Layer, steps: int, x: Sequences, state: LayerState | None, lengths: Lengths | None, dropout: Dropout
) -> tuple[Sequences, LayerState]:
    batch, time, _ = x.shape
    if time <= steps or not layer.runs_in_segments:
        return jax.checkpoint(lambda x, state: layer(x, state, lengths, dropout))(x, state)
    ends = jnp.full(batch, time) if lengths is None else lengths

    def segment(state: LayerState, part: tuple[Array, Sequences]) -> tuple[LayerState, Sequences]:
        index, x = part
        y, state = layer(x, state, jnp.clip(ends - index * steps, 0, steps), dropout._replace(segment=index))
        return dict(state), y

    start, segments = vary_together((dict(state or layer.initial_state(batch)), in_segments(x, steps)))
    final, y = jax.lax.scan(jax.checkpoint(segment, prevent_cse=False), start, (jnp.arange(len(segments)), segments))
    return from_segments(y, time), final
