"""Alahi et al. (2016), "Social LSTM: Human Trajectory Prediction in Crowded Spaces".

Each person has a copy of one cell. At each step it reads the person's own move, and the neighbours' previous outputs
summed in the squares of a grid around them. It gives a bivariate Gaussian for the next position.

Departures: the cell reads moves, not coordinates, which mean nothing in another scene; and over the predicted steps
it reads its own means, in training as in testing, so the network is never given a future position.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Bool, Float, Int

import lstm_research as lr

# People who stand quite still would otherwise drive the likelihood to infinity.
_MIN_STD = 0.25
_MAX_CORRELATION = 0.99
_NO_DROPOUT = lr.Dropout(None, {})


class Crowd(NamedTuple):
    paths: Float[Array, "batch people observed 2"]
    present: Bool[Array, "batch people observed"]
    group: Int[Array, "batch people"]
    """Only people of one group can be neighbours."""


class Gaussians(NamedTuple):
    mean: Float[Array, "*batch 2"]
    std: Float[Array, "*batch 2"]
    correlation: Float[Array, "*batch"]

    def log_density(self, points: Float[Array, "*batch 2"]) -> Float[Array, "*batch"]:
        x, y = jnp.moveaxis((points - self.mean) / self.std, -1, 0)
        unexplained = 1 - self.correlation**2
        distance = (x**2 + y**2 - 2 * self.correlation * x * y) / unexplained
        return -jnp.log(2 * jnp.pi) - jnp.log(self.std).sum(-1) - (jnp.log(unexplained) + distance) / 2


@dataclass(frozen=True)
class Design:
    predicted: int
    pooling: bool
    squares: int
    """The number of squares along one side of the grid."""
    square_size: float

    def __call__(self, model: lr.Model, signature: lr.Signature, *, rngs: nnx.Rngs) -> "SocialLSTM":
        return SocialLSTM(model, self, rngs)


def pool(
    outputs: Float[Array, "batch people hidden"],
    positions: Float[Array, "batch people 2"],
    group: Int[Array, "batch people"],
    design: Design,
) -> Float[Array, "batch people squares*squares hidden"]:
    """The paper's social tensor: for each person, the sum of the others' outputs in each square around them."""
    offsets = positions[:, None] - positions[:, :, None]
    column, row = jnp.moveaxis(jnp.floor(offsets / design.square_size + design.squares / 2), -1, 0)
    inside = (jnp.minimum(column, row) >= 0) & (jnp.maximum(column, row) < design.squares)
    near = inside & (group[:, None] == group[:, :, None]) & ~jnp.eye(group.shape[1], dtype=bool)[None]
    occupied = jax.nn.one_hot(jnp.where(near, column * design.squares + row, -1).astype(int), design.squares**2, axis=2)
    return jnp.einsum("bisj,bjh->bish", occupied, outputs)


class SocialLSTM(nnx.Module):
    def __init__(self, model: lr.Model, design: Design, rngs: nnx.Rngs) -> None:
        self.design = design
        width = model.embedding or model.hidden
        self.move_embedding = nnx.Linear(2, width, rngs=rngs)
        self.readout = nnx.Linear(model.hidden, 5, kernel_init=nnx.initializers.zeros, rngs=rngs)
        self.cell = lr.Stack(model, 2 * width if design.pooling else width, rngs=rngs, keep_rngs=False)
        pooled = design.squares**2 * model.hidden
        self.social_embedding = nnx.Linear(pooled, width, rngs=rngs) if design.pooling else None

    def __call__(
        self, crowd: Crowd, state: None = None, *, lengths: Any = None, dropout: lr.Dropout = _NO_DROPOUT
    ) -> tuple[Gaussians, None]:
        """Returns a Gaussian for each person and predicted step, in the shape (batch, people, predicted)."""
        batch, people, observed = crowd.present.shape
        predicted = self.design.predicted
        paths = jnp.moveaxis(crowd.paths, 2, 0)
        present = jnp.moveaxis(crowd.present, 2, 0)
        known = (present[1:] & present[:-1])[..., None]
        moves = jnp.concatenate([jnp.zeros_like(paths[:1]), jnp.where(known, paths[1:] - paths[:-1], 0)])

        def step(carry: Any, time: Int[Array, ""]) -> Any:
            state, outputs, position, move = carry
            last = jnp.minimum(time, observed - 1)
            position, move = jnp.where(
                time < observed, jnp.stack([paths[last], moves[last]]), jnp.stack([position, move])
            )
            here = present[last]
            inputs = [self.move_embedding(move)]
            if self.social_embedding is not None:
                pooled = pool(outputs * here[..., None], position, crowd.group, self.design)
                inputs.append(self.social_embedding(pooled.reshape(batch, people, -1)))
            x = jax.nn.relu(jnp.concatenate(inputs, -1)).reshape(batch * people, 1, -1)
            # A length of zero leaves the state of someone out of view as it was.
            own = dropout._replace(segment=time)
            y, state = self.cell(own.apply("dropout", x), state, lengths=here.ravel().astype(int), dropout=own)
            outputs = y.reshape(batch, people, -1)
            move, log_std, correlation = jnp.split(self.readout(outputs), [2, 4], -1)
            guess = Gaussians(
                position + move, _MIN_STD + jnp.exp(log_std), _MAX_CORRELATION * jnp.tanh(correlation[..., 0])
            )
            return (state, outputs, guess.mean, move), guess

        silent = jnp.zeros((batch, people, self.cell.out_features))
        start = self.cell.initial_state(batch * people), silent, paths[0], moves[0]
        _, guesses = jax.lax.scan(step, start, jnp.arange(observed + predicted - 1))
        return jax.tree.map(lambda values: jnp.moveaxis(values[-predicted:], 0, 2), guesses), None
