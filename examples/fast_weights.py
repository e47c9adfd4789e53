import jax
import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Float

import lstm_research as lr


class FastWeightLayer(lr.Layer):
    """A matrix memory that fades: S = f S' + (1 − f) k vᵀ and y = Sᵀ q, with a gate f for each row of S."""

    def __init__(self, inputs: int, keys: int, width: int, rngs: nnx.Rngs) -> None:
        self.shape = (keys, width)
        self.to_keys = lr.Linear(inputs, 3 * keys, rngs=rngs)
        self.to_values = lr.Linear(inputs, width, rngs=rngs)

    def state_shapes(self) -> dict:
        return {"memory": self.shape}

    def step(self, x: Float[Array, "batch inputs"], state: dict) -> tuple[Float[Array, "batch width"], dict]:
        q, k, gate = jnp.split(self.to_keys(x), 3, axis=-1)
        f = jax.nn.sigmoid(gate + 2)
        written = jnp.einsum("bk,bv->bkv", (1 - f) * jnp.tanh(k), self.to_values(x))
        memory = f[..., None] * state["memory"] + written
        return jnp.einsum("bk,bkv->bv", jnp.tanh(q), memory), {"memory": memory, "f": f}


@lr.register_model("fast_weights", "A gated linear attention")
class FastWeights(lr.Mixer):
    keys: int = lr.option(8, "Rows of the memory.", ge=1)

    def build(self, in_features: int, *, rngs: nnx.Rngs) -> nnx.Module:
        return FastWeightLayer(in_features, self.keys, self.hidden, rngs)
