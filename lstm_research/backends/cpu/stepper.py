"""One step of the forward kernel, called from Python directly: at batch 1, XLA's dispatch costs more than the step."""

import math
from collections.abc import Mapping
from typing import Any

import jax.numpy as jnp
import numpy as np
from jaxtyping import Float

from lstm_research.backends.cpu import abi, call, forward, machine, targets
from lstm_research.backends.cpu.layout import Layout
from lstm_research.recurrence.description import Recurrence, Values, Weights

_CACHE_LINE = 64


def _aligned_zeros(shape: tuple[int, ...], dtype: np.dtype | type = np.float32) -> np.ndarray:
    """NumPy aligns to 16 bytes, and a vector that straddles two cache lines takes two loads."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    memory = np.zeros(size + _CACHE_LINE, np.uint8)
    return memory[-memory.ctypes.data % _CACHE_LINE :][:size].view(dtype).reshape(shape)


class Stepper:
    """Holds a copy of a cell's weights, and its state. The caller has checked the shapes."""

    def __init__(self, recurrence: Recurrence, weights: Weights, state: Values, features: int) -> None:
        batch, hidden = state["h"].shape
        cell = call.lower(recurrence, (batch, hidden))
        layout = Layout(
            cell, machine.host(), parts=1, rows=batch, hidden=hidden, input_widths=(features,), packed=False
        )
        self._layout = layout
        given = call.kernel_arguments(layout, weights, {"x": jnp.zeros((batch, 1, features), jnp.float32)}, state, None)
        arguments = {key: _aligned_zeros(value.shape, value.dtype) for key, value in given.items()}
        for key, value in given.items():
            arguments[key][...] = value
        shapes = forward.result_shapes(layout, steps=1, recording=False)
        results = {key: _aligned_zeros(shape) for key, shape in shapes.items()}
        # The kernel has read all of the state before it writes any.
        self._state = results["final_state",] = arguments["state",]
        self._x = arguments["input", "x"][0, :, 0]
        self._y = results["y",][0, :, 0]
        self._frame = abi.HostFrame(list(arguments.values()), list(results.values()))
        self._handler = targets.handler(targets.Target(layout, "forward", tuple(arguments), tuple(results)))

    def __call__(self, x: Float[np.ndarray, "batch features"]) -> Float[np.ndarray, "batch hidden"]:
        self._x[...] = x
        self._handler(self._frame.address)
        return self._y.copy()

    @property
    def state(self) -> Mapping[str, Float[Any, "batch hidden"]]:
        """A copy of the state, as NumPy arrays."""
        return call.state_by_name(self._layout, self._state.copy())
