"""The small modules that blocks are made of."""

import functools
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, Float

from lstm_research.errors import UsageError
from lstm_research.nn.layer import LayerState, Shapes
from lstm_research.nn.parameters import Draw, Initialiser
from lstm_research.ops.matmul import matmul
from lstm_research.ops.sequences import Lengths, Sequences, latest

_NORM_EPSILON = 1e-5

recomputed = jax.checkpoint
"""For elementwise work, which is quicker to do again for the gradient than to store and fetch."""


def per_feature(values: nnx.Param | Array, like: Array) -> Array:
    return jnp.broadcast_to(values[...], like.shape)


class Linear(nnx.Module):
    """An affine map of the last axis. Unlike Flax's, it keeps full float32 precision on every device.

    Args:
        inputs: The width of the input.
        outputs: The width of the output.
        rngs: The random streams for the starting weights.
        weight: A function from a NumPy generator to the starting matrix. The default is uniform within
            1/sqrt(inputs).
        bias: Whether there is a bias, which starts at zero, or a function from a NumPy generator to the starting bias.
        dtype: `float32`, or `bfloat16` to round the matmul's operands.

    Example:
        >>> lr.Linear(3, 5, rngs=nnx.Rngs(0))(jnp.ones((2, 7, 3))).shape
        (2, 7, 5)
    """

    def __init__(
        self,
        inputs: int,
        outputs: int,
        *,
        rngs: nnx.Rngs,
        weight: Draw | None = None,
        bias: Draw | bool = True,
        dtype: str = "float32",
    ) -> None:
        make = Initialiser(rngs)
        shape = (inputs, outputs)
        self.dtype = dtype
        self.weight = make.param("weight", shape, weight or (lambda rng: rng.uniform(-1, 1, shape) * inputs**-0.5))
        self.bias = make.param("bias", (outputs,), bias if callable(bias) else lambda rng: 0.0) if bias else None

    def __call__(self, x: Float[Array, "*batch inputs"]) -> Float[Array, "*batch outputs"]:
        y = matmul("ni,io->no", x.reshape(-1, x.shape[-1]), self.weight[...], self.dtype)
        y = y if self.bias is None else y + per_feature(self.bias, y)
        return y.reshape(*x.shape[:-1], y.shape[-1])


MakeLinear = Callable[..., Linear]
"""`Mixer.linear`, which makes a `Linear` that follows a model's options."""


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
    """Layer normalisation of the last axis, without a bias. The scale is 1 + `gain`, and `gain` starts at zero.

    Args:
        width: The number of features.
        heads: The number of equal groups of features, each of which is normalised on its own.

    Example:
        >>> lr.Norm(2)(jnp.array([10.0, 30.0])).round(3).tolist()
        [-1.0, 1.0]
    """

    def __init__(self, width: int, heads: int = 1) -> None:
        if width % heads:
            raise UsageError(f"a norm's width, {width}, should be a multiple of its {heads} heads")
        self.heads = heads
        self.gain = nnx.Param(jax.device_put(np.zeros(width, np.float32)))

    def __call__(self, x: Float[Array, "*batch width"]) -> Float[Array, "*batch width"]:
        normal, _ = _standardised(x.reshape(-1, x.shape[-1] // self.heads))
        return normal.reshape(x.shape) * per_feature(1 + self.gain[...], x)


@functools.partial(recomputed, static_argnums=(4, 5))
def _convolved(
    past: Float[Array, "batch past width"],
    x: Sequences,
    weight: Float[Array, "steps width"],
    bias: Float[Array, " width"],
    dilation: int,
    silu: bool,
) -> Sequences:
    joined = jnp.concatenate([past, x], axis=1)
    y = per_feature(bias, x)
    for tap in range(len(weight)):
        y += joined[:, tap * dilation : tap * dilation + x.shape[1]] * per_feature(weight[tap], x)
    return jax.nn.silu(y) if silu else y


@recomputed
def _gelu(x: Sequences, gated: Sequences | None) -> Sequences:
    # The exact GeLU, by erf: `jax.nn.gelu` takes erfc, which costs more on a CPU.
    active = 0.5 * x * (1 + jax.lax.erf(x * 0.5**0.5))
    return active if gated is None else active * gated


class CausalConv(nnx.Module):
    """A depthwise causal convolution: each feature has its own filter over the last few steps, and a bias.

    Args:
        width: The number of features.
        steps: The number of taps in each filter. With none, the convolution is the identity.
        rngs: The random streams for the starting weights.
        dilation: The distance in steps between two taps.
        silu: Whether a SiLU follows, as in the built-in blocks.

    Example:
        >>> lr.CausalConv(4, steps=3, dilation=2, rngs=nnx.Rngs(0))(jnp.ones((2, 7, 4))).shape
        (2, 7, 4)
    """

    def __init__(self, width: int, steps: int, *, rngs: nnx.Rngs, dilation: int = 1, silu: bool = False) -> None:
        if steps < 0 or dilation < 1:
            raise UsageError(f"a convolution cannot have {steps} steps and a dilation of {dilation}")
        self.width = width
        self.steps = steps
        self.dilation = dilation
        self.silu = silu
        if steps:
            make = Initialiser(rngs)
            bound = steps**-0.5
            self.weight = make.param("weight", (steps, width), lambda rng: rng.uniform(-bound, bound, (steps, width)))
            self.bias = make.param("bias", (width,), lambda rng: rng.uniform(-bound, bound, width))

    def __call__(self, x: Sequences) -> Sequences:
        """Returns the convolution of whole sequences, with zeros before their first step.

        Args:
            x: The inputs, of the shape (batch, time, width).
        """
        return self.continued(x, None, None)[0]

    def state_shapes(self, name: str = "conv") -> Shapes:
        """Returns the entry that a `Layer` adds to its own `state_shapes` for this convolution.

        Args:
            name: The name of the state variable.
        """
        return {name: ((self.steps - 1) * self.dilation, self.width)} if self.steps else {}

    def continued(
        self, x: Sequences, state: LayerState | None, lengths: Lengths | None, name: str = "conv"
    ) -> tuple[Sequences, LayerState]:
        """Returns the convolution of sequences that continue a state, and its entry in the new state.

        Args:
            x: The inputs, of the shape (batch, time, width).
            state: A layer's state, which holds the inputs before these, or None at the start.
            lengths: Each row's number of steps, or None if every row is whole.
            name: The name of the state variable.
        """
        if not self.steps:
            return x, {}
        reach = (self.steps - 1) * self.dilation
        past = jnp.zeros((len(x), reach, self.width), x.dtype) if state is None else state[name]
        y = _convolved(past, x, self.weight[...], self.bias[...], self.dilation, self.silu)
        return y, {name: latest(past, x, lengths, reach)}


class MLP(nnx.Module):
    """The second branch of a block: a norm, and then one hidden layer with a GeLU."""

    def __init__(self, width: int, inner: int, *, gated: bool, linear: MakeLinear, rngs: nnx.Rngs) -> None:
        self.norm = Norm(width)
        self.up = linear(width, inner, rngs=rngs)
        self.gated = linear(width, inner, rngs=rngs) if gated else None
        self.down = linear(inner, width, rngs=rngs, closing=True)

    def __call__(self, x: Sequences) -> Sequences:
        x = self.norm(x)
        return self.down(_gelu(self.up(x), None if self.gated is None else self.gated(x)))
