"""Blocks against their peers: one forward and backward pass in float32, for the weights and the input.

Each side has the same parameters and the stack's closing norm. The xlstm package runs its CPU back end; the torch
transformer is the same pre-norm block with rotary positions, on `scaled_dot_product_attention`.
"""

import functools
from collections.abc import Callable, Iterator
from typing import Any

import jax
import numpy as np
from flax import nnx

import lstm_research as lr

Pass = Callable[[], None]
Shape = tuple[int, int, int]

HEADS = 4
XLSTM_SHAPES = ((32, 40, 64), (16, 256, 64), (8, 1024, 64))
TRANSFORMER_SHAPES = ((32, 64, 64), (16, 256, 64), (8, 1024, 64), (4, 2048, 64))


def cases() -> Iterator[tuple[str, dict[str, Callable[[], Pass]]]]:
    """Each case's name, with a factory of the timed pass for each side. Shapes are (batch, time, width)."""
    # The package rounds the sLSTM block's MLP up to a multiple of 64, which is twice this width.
    for name, options in [("slstm", {"mlp_factor": 2}), ("mlstm", {})]:
        for shape in XLSTM_SHAPES:
            sides = {
                "ours": functools.partial(_ours, name, shape, **options),
                "xlstm": functools.partial(_xlstm, name, shape),
            }
            yield f"{name} block {shape}", sides
    for shape in TRANSFORMER_SHAPES:
        sides = {
            "ours": functools.partial(_ours, "transformer", shape),
            "torch": functools.partial(_torch_transformer, shape),
        }
        yield f"transformer block {shape}", sides


def _data(shape: Shape) -> np.ndarray:
    """An input, and the gradient that arrives at the output."""
    return np.random.default_rng(0).normal(size=(2, *shape)).astype(np.float32)


def _ours(name: str, shape: Shape, **options: Any) -> Pass:
    structure, params = nnx.split(lr.layer(name, shape[-1], shape[-1], heads=HEADS, rngs=nnx.Rngs(0), **options))
    weights, tree = jax.tree.flatten(params)
    x, arriving = map(jax.device_put, _data(shape))

    @jax.jit
    def both_passes(weights: list[jax.Array], x: jax.Array, arriving: jax.Array) -> Any:
        y, pull_back = jax.vjp(lambda weights, x: nnx.merge(structure, tree.unflatten(weights))(x)[0], weights, x)
        return y, pull_back(arriving)

    def run() -> None:
        jax.block_until_ready(both_passes(weights, x, arriving))

    return run


def _torch_pass(forward: Callable[[Any], Any], module: Any, shape: Shape) -> Pass:
    import torch

    x, arriving = map(torch.tensor, _data(shape))
    leaves = [x.requires_grad_(), *module.parameters()]

    def run() -> None:
        torch.autograd.grad(forward(x), leaves, arriving)

    return run


def _xlstm(name: str, shape: Shape) -> Pass:
    import xlstm

    if name == "slstm":
        cell = xlstm.sLSTMLayerConfig(backend="vanilla", num_heads=HEADS, dtype="float32")
        block = {"slstm_block": xlstm.sLSTMBlockConfig(slstm=cell)}
    else:
        block = {"mlstm_block": xlstm.mLSTMBlockConfig(mlstm=xlstm.mLSTMLayerConfig(num_heads=HEADS))}
    stack = xlstm.xLSTMBlockStack(xlstm.xLSTMBlockStackConfig(**block, context_length=shape[1], embedding_dim=shape[2]))
    stack.reset_parameters()
    return _torch_pass(stack, stack, shape)


def torch_transformer(width: int, heads: int, time: int) -> tuple[Callable[[Any], Any], Any]:
    """One block and the closing norm: the forward function, and the modules that hold its weights."""
    import torch
    from torch import nn
    from torch.nn import functional

    maps = {"qkv": (width, 3 * width), "out": (width, width), "up": (width, 4 * width), "down": (4 * width, width)}
    modules = nn.ModuleDict({name: nn.Linear(*sizes, bias=False) for name, sizes in maps.items()})
    modules.update({name: nn.LayerNorm(width, bias=False) for name in ("first", "second", "last")})
    half = width // heads // 2
    angles = torch.outer(torch.arange(time), 10_000.0 ** (-torch.arange(half) / half))
    cos, sin = angles.cos(), angles.sin()

    def rotated(x: Any) -> Any:
        a, b = x.chunk(2, dim=-1)
        return torch.cat([a * cos - b * sin, a * sin + b * cos], dim=-1)

    def forward(x: Any) -> Any:
        q, k, v = modules.qkv(modules.first(x)).unflatten(-1, (3, heads, -1)).permute(2, 0, 3, 1, 4)
        read = functional.scaled_dot_product_attention(rotated(q), rotated(k), v, is_causal=True)
        x = x + modules.out(read.transpose(1, 2).flatten(2))
        return modules.last(x + modules.down(functional.gelu(modules.up(modules.second(x)))))

    return forward, modules


def _torch_transformer(shape: Shape) -> Pass:
    return _torch_pass(*torch_transformer(shape[2], HEADS, shape[1]), shape)
