"""Layers with random weights, and comparisons."""

import jax
import numpy as np
from flax import nnx

import lstm_research as lr


def noise(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).normal(size=shape).astype(np.float32)


def randomise(module, scale=0.3):
    """Zero and constant starting values would hide errors."""
    for index, (_, param) in enumerate(nnx.to_flat_state(nnx.state(module, nnx.Param))):
        param.set_value(jax.device_put(scale * noise(*param.shape, seed=index + 1)))
    return module


def random_layer(name, in_features, hidden, **options):
    return randomise(lr.layer(name, in_features, hidden, rngs=nnx.Rngs(0), **options))


def count(module):
    return sum(leaf.size for leaf in jax.tree.leaves(nnx.state(module, nnx.Param)))


def stepped_and_whole(module, inputs):
    """The outputs from one step at a time, and from the whole sequence at once."""

    @jax.jit
    def both(inputs):
        start = module.initial_state(len(inputs))
        _, y = jax.lax.scan(lambda state, x: module.step(x, state)[::-1], start, inputs.swapaxes(0, 1))
        return y.swapaxes(0, 1), module(inputs)[0]

    return both(inputs)


def output_and_input_gradient(function, x):
    """The gradient is of the output's product with `noise(*output.shape, seed=99)`."""

    @jax.jit
    def both(x):
        y, pull_back = jax.vjp(function, x)
        return y, pull_back(noise(*y.shape, seed=99))[0]

    return both(x)


def torch_output_and_input_gradient(function, x):
    import torch

    x = torch.tensor(x, requires_grad=True)
    y = function(x)
    return y.detach().numpy(), torch.autograd.grad(y, x, torch.tensor(noise(*y.shape, seed=99)))[0].numpy()


def assert_close(got, expected, tolerance=1e-5):
    """Absolute for values up to 1, and relative beyond."""
    for a, b in zip(jax.tree.leaves(got), jax.tree.leaves(expected), strict=True):
        assert np.shape(a) == np.shape(b)
        np.testing.assert_allclose(a, b, atol=tolerance, rtol=tolerance, equal_nan=False)
