"""A sequence model that carries its state from call to call."""

from collections.abc import Callable, Mapping
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Float, Shaped

from lstm_research.backends.varying import vary_together
from lstm_research.errors import UsageError
from lstm_research.nn.dropout import NO_DROPOUT, Dropout
from lstm_research.ops.sequences import Lengths, Sequences, fill_padding

LayerState = Mapping[str, Shaped[Any, "batch ..."]]
Trace = dict[str, Float[Array, "batch ..."]]
Shapes = Mapping[str, tuple[int | None, ...]]
"""Without the batch axis. None marks an axis that starts empty and grows."""


class Layer(nnx.Module):
    """A module that carries state, and so gets streaming, truncated backpropagation and traces.

    A subclass writes `state_shapes`, and either `step`, for one step, or `__call__`, for a whole sequence at once.

    Example:
        >>> class RunningSum(lr.Layer):
        ...     def state_shapes(self):
        ...         return {"total": (1,)}
        ...
        ...     def step(self, x, state):
        ...         return state["total"] + x, {"total": state["total"] + x}
        >>> y, state = RunningSum()(jnp.ones((2, 3, 1)), None, jnp.array([3, 2]))
        >>> state["total"].tolist()
        [[3.0], [2.0]]
    """

    integer_state: ClassVar[tuple[str, ...]] = ()
    """The state variables that are int32, such as a count of steps. The others are float32."""

    def state_shapes(self) -> Shapes:
        """Returns the shape of each state variable, without the batch axis."""
        raise UsageError(f"{type(self).__name__} is a Layer, so it should define state_shapes")

    def initial_state(self, batch: int) -> LayerState:
        """Returns the state before the first step, which is zeros unless this is overridden.

        Args:
            batch: The number of rows.
        """
        return {
            name: jnp.zeros((batch, *(size or 0 for size in shape)), self.state_dtype(name))
            for name, shape in self.state_shapes().items()
        }

    def step(
        self, x: Float[Array, "batch features"], state: LayerState
    ) -> tuple[Float[Array, "batch hidden"], LayerState]:
        """Returns one step's output and the new state. Any other value in that dict, such as a gate, goes to traces.

        Args:
            x: One step's input.
            state: The state before the step.
        """
        raise UsageError(f"{type(self).__name__} is a Layer, so it should define step or __call__")

    def __call__(
        self, x: Sequences, state: LayerState | None, lengths: Lengths | None = None, dropout: Dropout = NO_DROPOUT
    ) -> tuple[Sequences, LayerState]:
        """Returns the outputs, and each row's state at its length. Outputs past a row's length are ignored.

        An override is always given a state. It may leave out the `dropout` argument.

        Args:
            x: The inputs, of the shape (batch, time, features). They are finite past a row's length.
            state: The state before the first step.
            lengths: Each row's number of steps, or None if every row is whole.
            dropout: The source of noise. Its `training` says whether this is a training step.
        """
        y, _, state = self._scan(x, state, lengths)
        return y, state

    def trace(self, x: Sequences, lengths: Lengths | None = None) -> Trace:
        """Returns the values to inspect, each of the shape (batch, time, units), and zero past a row's length.

        By default they are the output `h`, and all that `step` returns.

        Args:
            x: The inputs, which are read from the initial state.
            lengths: Each row's number of steps, or None if every row is whole.
        """
        if type(self).step is Layer.step:
            return {"h": fill_padding(self(x, self.initial_state(len(x)), lengths)[0], lengths)}
        y, values, _ = self._scan(x, None, lengths)
        flat = {name: value.reshape(*x.shape[:2], -1).astype(y.dtype) for name, value in values.items()}
        return {name: fill_padding(value, lengths) for name, value in (flat | {"h": y}).items()}

    def memory_products(self, length: int) -> int:
        """Returns the multiplications in a step that the FLOP count would miss. It finds a user's matmuls itself.

        Args:
            length: The task's longest sequence.
        """
        return 0

    def _scan(self, x: Sequences, state: LayerState | None, lengths: Lengths | None) -> tuple[Sequences, Any, Any]:
        def advance(state: dict[str, Array], now: tuple[Array, Array]) -> tuple[dict[str, Array], Any]:
            def if_active(new: Array, old: Array) -> Array:
                return jnp.where(now[1].reshape(-1, *[1] * (old.ndim - 1)), new, old)

            y, values = self.step(now[0], state)
            return {name: if_active(values[name], old) for name, old in state.items()}, (y, dict(values))

        batch, time, _ = x.shape
        active = jnp.arange(time)[:, None] < (jnp.full(batch, time) if lengths is None else lengths)[None]
        start = dict(state or self.initial_state(batch))
        final, by_step = jax.lax.scan(advance, *vary_together((start, (x.swapaxes(0, 1), active))))
        y, values = jax.tree.map(lambda value: value.swapaxes(0, 1), by_step)
        return y, values, final

    # The rest is what a stack asks of its layers.

    carries_state = True
    runs_in_segments = True
    """Whether `remat` may cut a sequence into segments, and keep a state for each."""
    skips_padding = False
    """Whether the layer never reads its input's padding, and gives zeros there."""
    needs_key = False
    """Whether a call in training differs from one outside it even without a dropout rate."""

    def state_dtype(self, name: str) -> Any:
        return jnp.int32 if name in self.integer_state else jnp.float32

    def stepper(self, state: LayerState, in_features: int) -> Callable[[Any], Any] | None:
        """A faster way to take single steps on NumPy arrays, with its own `state`, if the layer has one."""
        return None
