"""The layers that have loops or gradients of their own, outside the cells' back ends."""

import jax
import numpy as np
import pytest
from flax import nnx
from jax.sharding import PartitionSpec

from tests.nn.support import assert_close, noise, random_layer


@pytest.mark.parametrize(("name", "options"), [("mlstm", {"chunk": 16, "remat": 40}), ("transformer", {})])
def test_weight_gradients_add_up_over_shards(name, options):
    structure, params = nnx.split(random_layer(name, 5, 8, heads=2, block="bare", **options))
    x, lengths = noise(4, 70, 5), np.array([70, 3, 41, 66])
    mesh, rows = jax.sharding.Mesh(jax.devices()[:2], ("rows",)), PartitionSpec("rows")

    def outputs(params, x, lengths):
        return nnx.merge(structure, params)(x, lengths=lengths)[0]

    def gradient(function):
        return jax.jit(jax.grad(lambda params: (function(params, x, lengths) ** 2).mean()))(params)

    sharded = jax.shard_map(outputs, mesh=mesh, in_specs=(PartitionSpec(), rows, rows), out_specs=rows)
    assert_close(gradient(sharded), gradient(outputs))


def test_the_norm_has_true_first_and_second_derivatives():
    norm = random_layer("gru", 5, 6, block="residual").norm

    def plain(x):
        return jax.nn.standardize(x, epsilon=1e-5) * (1 + norm.gain[...])

    hessians = [jax.jit(jax.hessian(lambda x, f=f: (f(x) ** 3).sum()))(noise(6)) for f in (norm, plain)]
    assert_close(*hessians, 1e-4)


def test_a_large_input_gives_the_same_in_the_segments_that_a_cpu_picks():
    layer, x = random_layer("mlstm", 5, 16), noise(128, 70, 5)
    large, small = jax.jit(lambda x: (layer(x)[0][:2], layer(x[:2])[0]))(x)
    assert_close(large, small, 1e-4)


@pytest.mark.parametrize("name", ["xlstm", "transformer"])
def test_a_large_batch_gives_what_a_small_one_does(name):
    """XLA hands only large arrays to YNNPACK, which has given wrong products with a constant initial state."""
    layer, x = random_layer(name, 64, 64, backend="scan"), noise(256, 9, 64)

    def results(x):
        y, gradient = (
            jax.jit(lambda x: layer(x)[0])(x),
            jax.jit(jax.grad(lambda x: jax.numpy.sin(layer(x)[0]).sum()))(x),
        )
        return np.asarray(y)[:2], np.asarray(gradient)[:2]

    for large, small in zip(results(x), results(x[:2]), strict=True):
        assert np.abs(large - small).max() < 1e-3 * np.abs(small).max()
