"""A trained layer, run one step at a time on live data."""

import copy
from typing import Any

import jax
import numpy as np
from flax import nnx
from jaxtyping import ArrayLike, Float

from lstm_research.backends.compiling import jit
from lstm_research.errors import UsageError
from lstm_research.nn.dropout import NO_DROPOUT
from lstm_research.nn.stack import Stack, State

# Above this, XLA's threads and packed weights are worth its dispatch.
_MOST_DIRECT_ROWS = 6


class Stream:
    """`y = stream(x)` takes and gives NumPy arrays of shape (batch, features), and carries the state itself.

    It copies the weights and the starting state when it is made, so the caller may change or donate both. It has no
    dropout and no gradient, and belongs to one thread.

    Args:
        layer: What `layer` returns. Its model must carry state, and run in one direction.
        batch: The number of rows that each step has.
        state: The state to start from. By default it is the initial one.

    Example:
        >>> stream = lr.Stream(lr.layer("rnn", 3, 4, rngs=nnx.Rngs(0)))
        >>> stream(np.ones((1, 3))).shape
        (1, 4)
    """

    def __init__(self, layer: Stack, batch: int = 1, state: State | None = None) -> None:
        if not isinstance(layer, Stack) or batch < 1:
            raise UsageError("a stream needs what lstm_research.layer returns, and a batch of at least 1")
        self._shape = (batch, layer.in_features)
        self._state = layer.initial_state(batch) if state is None else copy.deepcopy(state)
        structure, variables = nnx.split(layer)
        leaves, tree = jax.tree.flatten(variables)
        self._leaves = copy.deepcopy(leaves)

        def step(leaves: list[jax.Array], x: jax.Array, state: State) -> tuple[jax.Array, State]:
            return nnx.merge(structure, jax.tree.unflatten(tree, leaves)).step(x, state, dropout=NO_DROPOUT)

        self._step = jit(step)
        self._step.eval_shape(self._leaves, np.zeros(self._shape, np.float32), self._state)  # checks every shape
        self._steppers: list[Any] = []
        if batch <= _MOST_DIRECT_ROWS:
            widths = [layer.in_features] + [layer.out_features] * (len(layer.layers) - 1)
            steppers = [one.stepper(*start) for one, *start in zip(layer.layers, self._state, widths, strict=True)]
            self._steppers = steppers if all(steppers) else []

    def __call__(self, x: Float[ArrayLike, "batch features"]) -> Float[np.ndarray, "batch out_features"]:
        """Takes one step, and returns its output.

        Args:
            x: The step's input, of the shape (batch, features).
        """
        y = np.asarray(x, np.float32)
        if y.shape != self._shape:
            raise UsageError(f"a step's input should have the shape {self._shape}, not {y.shape}")
        if not self._steppers:
            outputs, self._state = self._step(self._leaves, y, self._state)
            return np.array(outputs)
        for stepper in self._steppers:
            y = stepper(y)
        return y

    @property
    def state(self) -> State:
        """A copy of the state, as the layer's own calls take it."""
        return tuple(stepper.state for stepper in self._steppers) or copy.deepcopy(self._state)
