"""One layer called from Python. A shape is (batch, time, inputs, hidden); a step is forward, backward and an update.

Each peer gets the layout that suits it, time first, and torch flushes denormals as XLA does.
"""

import functools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import torch
from flax import nnx

import lstm_research as lr
from benchmarks import plain_scan
from benchmarks.timing import Contenders, Step

_TORCH = {"lstm": torch.nn.LSTM, "gru": torch.nn.GRU, "rnn": torch.nn.RNN}
_RATE = 1e-3


class Shape(NamedTuple):
    batch: int
    steps: int
    features: int
    hidden: int

    def __str__(self) -> str:
        return ", ".join(map(str, self))

    def inputs(self, time_first: bool) -> np.ndarray:
        x = np.random.default_rng(0).normal(size=self[:3]).astype(np.float32)
        return np.ascontiguousarray(x.swapaxes(0, 1)) if time_first else x


def jax_step(apply: Callable[[Any, jax.Array], jax.Array], params: Any, x: np.ndarray, training: bool) -> Step:
    leaves, structure = jax.tree.flatten(params)
    x = jax.device_put(x)

    def outputs(leaves: list[jax.Array], x: jax.Array) -> jax.Array:
        return apply(jax.tree.unflatten(structure, leaves), x)

    def updated(leaves: list[jax.Array], x: jax.Array) -> list[jax.Array]:
        gradients = jax.grad(lambda leaves: jnp.mean(outputs(leaves, x) ** 2))(leaves)
        return [leaf - _RATE * gradient for leaf, gradient in zip(leaves, gradients, strict=True)]

    compiled = jax.jit(updated if training else outputs)
    return lambda: jax.block_until_ready(compiled(leaves, x))


def ours(name: str, shape: Shape, training: bool = True) -> Step:
    structure, params = nnx.split(lr.layer(name, shape.features, shape.hidden, rngs=nnx.Rngs(0)))
    step = jax_step(lambda params, x: nnx.merge(structure, params)(x)[0], params, shape.inputs(False), training)
    if name == "lstm" and training:  # three matmuls with the recurrent matrix, and two with the input's
        step.flops = 2 * shape.batch * shape.steps * 4 * shape.hidden * (3 * shape.hidden + 2 * shape.features)
    return step


def flax_lstm(name: str, shape: Shape, training: bool) -> Step:
    cell = nnx.OptimizedLSTMCell(shape.features, shape.hidden, rngs=nnx.Rngs(0))
    structure, params = nnx.split(nnx.RNN(cell, time_major=True, rngs=False))
    start = (jnp.zeros((shape.batch, shape.hidden)),) * 2
    return jax_step(
        lambda params, x: nnx.merge(structure, params)(x, initial_carry=start), params, shape.inputs(True), training
    )


def hand_written_scan(name: str, shape: Shape, training: bool) -> Step:
    params = plain_scan.init(name, shape.features, shape.hidden, 0.5 * shape.hidden**-0.5, np.random.default_rng(0))
    return jax_step(functools.partial(plain_scan.apply, name), params, shape.inputs(True), training)


def torch_layer(name: str, shape: Shape, training: bool) -> Step:
    torch.set_flush_denormal(True)
    module = _TORCH[name](shape.features, shape.hidden)
    x = torch.from_numpy(shape.inputs(True))
    optimizer = torch.optim.SGD(module.parameters(), _RATE, foreach=True)

    def step() -> None:
        optimizer.zero_grad()
        module(x)[0].square().mean().backward()
        optimizer.step()

    return step if training else torch.inference_mode()(lambda: module(x))


def _cases(name: str, shapes: list[tuple[int, ...]], training: bool = True) -> Iterator[tuple[str, Contenders]]:
    builders = {"ours": ours} | ({"torch": torch_layer} if name in _TORCH else {})
    builders |= {"flax": flax_lstm} if name == "lstm" else {"scan": hand_written_scan}
    for shape in map(Shape._make, shapes):
        yield (
            f"{name} {shape}",
            {who: functools.partial(build, name, shape, training) for who, build in builders.items()},
        )


def reference_shapes() -> Iterator[tuple[str, Contenders]]:
    small = [(1, 60, 88, 96), (16, 64, 88, 64), (32, 120, 10, 32), (32, 120, 10, 64)]
    return _cases("lstm", [*small, (32, 520, 10, 128), (32, 100, 128, 256)])


def widths() -> Iterator[tuple[str, Contenders]]:
    """Widths from 16 to 256: round ones, odd ones, and shapes drawn at random."""
    rng = np.random.default_rng(2027)
    low, high = np.log([1, 10, 2, 16]), np.log([128, 400, 300, 256])
    drawn = [tuple(int(size) for size in np.exp(rng.uniform(low, high))) for _ in range(6)]
    return _cases(
        "lstm", [*((32, 100, width, width) for width in (16, 64, 256)), (7, 33, 13, 17), (128, 51, 3, 199), *drawn]
    )


def wide() -> Iterator[tuple[str, Contenders]]:
    return _cases("lstm", [(32, 50, 512, 512), (32, 50, 1024, 1024)])


def other_cells() -> Iterator[tuple[str, Contenders]]:
    for name in ("gru", "rnn", "peephole", "nig", "nfg", "nog", "niaf", "noaf", "cifg", "fgr"):
        yield from _cases(name, [(1, 60, 88, 100), (32, 100, 32, 128)])


def forward_only() -> Iterator[tuple[str, Contenders]]:
    return _cases("lstm", [(1, 200, 40, 64), (32, 100, 32, 128), (64, 100, 128, 256)], training=False)


def eager() -> Iterator[tuple[str, Contenders]]:
    """`layer(x)` as typed at a prompt: forward only, with no `jit` around it."""

    def plain_call(shape: Shape) -> Step:
        layer = lr.layer("lstm", shape.features, shape.hidden, rngs=nnx.Rngs(0))
        x = jnp.asarray(shape.inputs(False))
        return lambda: jax.block_until_ready(layer(x))

    for shape in (Shape(1, 200, 40, 64), Shape(32, 100, 32, 128)):
        peer = functools.partial(torch_layer, "lstm", shape, training=False)
        yield f"lstm {shape}", {"ours": functools.partial(plain_call, shape), "torch": peer}


def streaming() -> Iterator[tuple[str, Contenders]]:
    """One step at batch 1, from a NumPy input to a NumPy output, with the state carried."""

    def our_stream(x: np.ndarray, hidden: int) -> Step:
        return functools.partial(lr.Stream(lr.layer("lstm", x.shape[1], hidden, rngs=nnx.Rngs(0))), x)

    def torch_stream(x: np.ndarray, hidden: int) -> Step:
        cell = torch.nn.LSTMCell(x.shape[1], hidden).requires_grad_(False)
        state = None

        def step() -> np.ndarray:
            nonlocal state
            state = cell(torch.from_numpy(x), state)
            return state[0].numpy()

        return step

    for features, hidden in [(10, 32), (40, 128), (256, 256), (512, 512)]:
        x = np.ones((1, features), np.float32)
        builders = {"ours": our_stream, "torch": torch_stream}
        yield (
            f"{features} inputs, {hidden} units",
            {who: functools.partial(build, x, hidden) for who, build in builders.items()},
        )
