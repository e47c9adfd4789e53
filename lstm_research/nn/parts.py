"""The small modules that blocks are made of."""

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, Float

from lstm_research.backends.scan import Lengths
from lstm_research.config.model import Model
from lstm_research.models.cell import draw_block_matrix
from lstm_research.nn.layer import LayerState, Shapes
from lstm_research.nn.parameters import Draw, Initialiser
from lstm_research.ops.matmul import matmul
from lstm_research.ops.sequences import Sequences, latest

_NORM_EPSILON = 1e-5

recomputed = jax.checkpoint
"""For elementwise work, which is quicker to do again for the gradient than to store and fetch."""


def per_feature(values: nnx.Param | Array, like: Array) -> Array:
    return jnp.broadcast_to(values[...], like.shape)


class Linear(nnx.Module):
    def __init__(
        self,
        model: Model,
        inputs: int,
        outputs: int,
        *,
        rngs: nnx.Rngs,
        closing: bool = False,
        weight: Draw | None = None,
        bias: Draw | None = None,
    ) -> None:
        """Weights start as in a block unless `weight` is given. Without `bias` there is none."""
        make, shape = Initialiser(rngs), (inputs, outputs)
        self.dtype = model.dtype
        self.weight = make.param(
            "weight", shape, weight or (lambda rng: draw_block_matrix(model, rng, shape, closing=closing))
        )
        self.bias = None if bias is None else make.param("bias", (outputs,), bias)

    def __call__(self, x: Float[Array, "*batch inputs"]) -> Float[Array, "*batch outputs"]:
        y = matmul("ni,io->no", x.reshape(-1, x.shape[-1]), self.weight[...], self.dtype)
        y = y if self.bias is None else y + per_feature(self.bias, y)
        return y.reshape(*x.shape[:-1], y.shape[-1])


@jax.custom_jvp
def _standardised(x: Float[Array, "rows units"]) -> tuple[Float[Array, "rows units"], Float[Array, "rows 1"]]:
    """Each row with mean 0 and variance 1, and the factor that made it so."""
    centred = x - x.mean(-1, keepdims=True)
    factor = jax.lax.rsqrt(jnp.square(centred).mean(-1, keepdims=True) + _NORM_EPSILON)
    return centred * factor, factor


@_standardised.defjvp
def _standardised_jvp(primals: tuple[Array], tangents: tuple[Array]) -> tuple[tuple[Array, Array], tuple[Array, Array]]:
    # In terms of the result alone, which takes fewer passes over memory than the chain rule does.
    (normal, factor), (d_x,) = _standardised(*primals), tangents
    along = (normal * d_x).mean(-1, keepdims=True)
    return (normal, factor), (factor * (d_x - d_x.mean(-1, keepdims=True) - normal * along), -factor * factor * along)


class Norm(nnx.Module):
    """Layer normalisation of each head, without a bias. The scale is 1 + `gain`."""

    def __init__(self, width: int, heads: int = 1) -> None:
        self.heads = heads
        self.gain = nnx.Param(jax.device_put(np.zeros(width, np.float32)))

    def __call__(self, x: Float[Array, "*batch width"]) -> Float[Array, "*batch width"]:
        normal, _ = _standardised(x.reshape(-1, x.shape[-1] // self.heads))
        return normal.reshape(x.shape) * per_feature(1 + self.gain[...], x)


@recomputed
def _convolved(
    past: Sequences, x: Sequences, weight: Float[Array, "steps width"], bias: Float[Array, " width"]
) -> Sequences:
    joined, y = jnp.concatenate([past, x], axis=1), per_feature(bias, x)
    for tap in range(len(weight)):
        y += joined[:, tap : tap + x.shape[1]] * per_feature(weight[tap], x)
    return jax.nn.silu(y)


@recomputed
def _gelu(x: Sequences, gated: Sequences | None) -> Sequences:
    # The exact GeLU, by erf: `jax.nn.gelu` takes erfc, which costs more on a CPU.
    active = 0.5 * x * (1 + jax.lax.erf(x * 0.5**0.5))
    return active if gated is None else active * gated


class CausalConv(nnx.Module):
    """Each feature's own filter over the last `steps` steps, then SiLU. With no steps, the identity."""

    def __init__(self, width: int, steps: int, *, rngs: nnx.Rngs) -> None:
        self.width, self.steps = width, steps
        if steps:
            make, bound = Initialiser(rngs), steps**-0.5
            self.weight = make.param("weight", (steps, width), lambda rng: rng.uniform(-bound, bound, (steps, width)))
            self.bias = make.param("bias", (width,), lambda rng: rng.uniform(-bound, bound, width))

    def state_shapes(self) -> Shapes:
        return {"conv": (self.steps - 1, self.width)} if self.steps else {}

    def __call__(self, x: Sequences, state: LayerState, lengths: Lengths | None) -> tuple[Sequences, LayerState]:
        if not self.steps:
            return x, {}
        y = _convolved(state["conv"], x, self.weight[...], self.bias[...])
        return y, {"conv": latest(state["conv"], x, lengths, self.steps - 1)}


class MLP(nnx.Module):
    def __init__(self, model: Model, width: int, *, gated: bool, rngs: nnx.Rngs) -> None:
        self.norm = Norm(model.hidden)
        self.up = Linear(model, model.hidden, width, rngs=rngs)
        self.gated = Linear(model, model.hidden, width, rngs=rngs) if gated else None
        self.down = Linear(model, width, model.hidden, rngs=rngs, closing=True)

    def __call__(self, x: Sequences) -> Sequences:
        x = self.norm(x)
        return self.down(_gelu(self.up(x), None if self.gated is None else self.gated(x)))
