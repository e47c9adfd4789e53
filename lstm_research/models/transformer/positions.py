"""The transformer's position codes."""

import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, Float, Int

from lstm_research.arithmetic import ceil_div
from lstm_research.nn.layer import LayerState
from lstm_research.nn.parameters import Initialiser
from lstm_research.ops.sequences import Sequences

POSITION = "position"
"""The state variable that counts the steps which a row has taken."""
_LONGEST_PERIOD = 10_000.0


def _angles(steps: Int[Array, "*steps"], pairs: int, width: int) -> Float[Array, "*steps pairs"]:
    rates = (_LONGEST_PERIOD ** (-2 * np.arange(pairs) / width)).astype(np.float32)
    return steps[..., None] * rates.reshape(*[1] * steps.ndim, pairs)


def rotate(x: Float[Array, "batch time heads units"], first: int) -> Float[Array, "batch time heads units"]:
    """Rotary positions from step `first` on. Unit j turns with unit j + units // 2; an odd one out stays."""
    half = x.shape[-1] // 2
    angles = _angles(first + jnp.arange(x.shape[1]), half, 2 * half)[None, :, None]
    cos, sin, a, b = jnp.cos(angles), jnp.sin(angles), x[..., :half], x[..., half : 2 * half]
    return jnp.concatenate([a * cos - b * sin, a * sin + b * cos, x[..., 2 * half :]], axis=-1)


class AbsolutePositions(nnx.Module):
    """Sinusoids, or a learned table that starts again after its last row."""

    def __init__(self, width: int, learned_rows: int | None, *, rngs: nnx.Rngs) -> None:
        self.width = width
        shape = (learned_rows or 0, width)
        self.embedding = (
            Initialiser(rngs).param("table", shape, lambda rng: rng.normal(size=shape)) if learned_rows else None
        )

    def __call__(self, x: Sequences, state: LayerState | None) -> Sequences:
        steps = jnp.arange(x.shape[1])[None] + (0 if state is None else state[POSITION][:, None])
        if self.embedding is not None:
            return x + jnp.asarray(self.embedding[...])[steps % self.embedding.shape[0]]
        angles = _angles(steps, ceil_div(self.width, 2), self.width)
        waves = jnp.stack([jnp.sin(angles), jnp.cos(angles)], axis=-1).reshape(*steps.shape, 2 * angles.shape[-1])
        return x + waves[..., : self.width]
