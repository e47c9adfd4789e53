"""Starting values of parameters."""

import contextlib
import contextvars
import zlib
from collections.abc import Callable, Iterator

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import ArrayLike, Float, UInt32

Draw = Callable[[np.random.Generator], Float[np.ndarray, "..."] | float]


_drawing = contextvars.ContextVar("drawing", default=True)


@contextlib.contextmanager
def without_draws() -> Iterator[None]:
    """Makes parameters zero, for a module that is built inside a compiled program and then given its weights."""
    token = _drawing.set(False)
    try:
        yield
    finally:
        _drawing.reset(token)


class Initialiser:
    """Makes one module's parameters, each from a random stream of its own name.

    So a gate starts from the same weights in every variant that has it. The draws are NumPy's, since JAX would
    compile a program for each new shape, which takes longer than a short run.
    """

    def __init__(self, rngs: nnx.Rngs) -> None:
        self.draws = _drawing.get()
        self._key = jax.random.key_data(rngs.params())

    def param(self, name: str, shape: tuple[int, ...], draw: Draw) -> nnx.Param:
        return as_param(self.values(name, shape, draw))

    def values(self, name: str, shape: tuple[int, ...], draw: Draw) -> Float[ArrayLike, "..."]:
        def from_key(key: UInt32[ArrayLike, " words"]) -> Float[np.ndarray, "..."]:
            stream = np.random.default_rng([*np.asarray(key).tolist(), zlib.crc32(name.encode())])
            return np.broadcast_to(draw(stream), shape).astype(np.float32)

        if not self.draws:
            return jnp.zeros(shape, jnp.float32)
        if isinstance(self._key, jax.core.Tracer):
            result = jax.ShapeDtypeStruct(shape, np.float32)
            return jax.pure_callback(from_key, result, self._key, vmap_method="sequential")
        return from_key(self._key)


def as_param(values: Float[ArrayLike, "..."]) -> nnx.Param:
    return nnx.Param(jax.device_put(values))
