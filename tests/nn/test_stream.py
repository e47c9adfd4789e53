import jax
import numpy as np
import pytest
from flax import nnx

import lstm_research as lr


@pytest.mark.parametrize(
    "name, batch, options",
    [
        ("peephole", 1, {"layers": 2, "dropout": 0.5}),
        ("gru", 3, {"reset": "before"}),
        ("slstm", 2, {"block": "bare"}),
        ("lstm", 9, {}),
        ("transformer", 1, {"window": 8}),
    ],
)
def test_a_stream_continues_a_sequence(name, batch, options):
    layer = lr.layer(name, 5, 24, rngs=nnx.Rngs(0), **options)
    x = np.random.default_rng(0).normal(size=(batch, 7, 5))
    reference = nnx.clone(layer)
    reference.eval()
    run = jax.jit(lambda x: reference(x))
    expected, final = run(x)

    stream = lr.Stream(layer, batch, state=run(x[:, :3])[1])
    outputs = [stream(x[:, step]) for step in range(3, 7)]
    np.testing.assert_allclose(np.stack(outputs, 1), expected[:, 3:], atol=1e-5)
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, atol=1e-5), stream.state, final)


def test_wrong_shapes_are_refused():
    layer = lr.layer("lstm", 5, 4, rngs=nnx.Rngs(0))
    with pytest.raises(lr.UsageError, match=r"shape \(1, 5\), not \(5,\)"):
        lr.Stream(layer)(np.zeros(5))
    with pytest.raises(lr.UsageError, match=r"should have the shape \(1, 4\)"):
        lr.Stream(layer, state=layer.initial_state(2))
    with pytest.raises(lr.UsageError, match="bidirectional"):
        lr.Stream(lr.layer("lstm", 5, 4, rngs=nnx.Rngs(0), bidirectional=True))


def spoil(tree):
    """Does what donating an array to a compiled function does, or overwrites it if it is NumPy's."""
    for leaf in jax.tree.leaves(tree):
        if isinstance(leaf, jax.Array):
            leaf.delete()
        else:
            leaf[...] = 99


@pytest.mark.parametrize("array", [np.array, jax.numpy.array])
@pytest.mark.parametrize(
    "name, batch, options", [("gru", 2, {}), ("gru", 8, {"dropout": 0.5, "layers": 2}), ("mlstm", 1, {})]
)
def test_a_stream_shares_no_array_with_its_caller(name, batch, options, array):
    layer = lr.layer(name, 3, 8, rngs=nnx.Rngs(0), **options)
    layer.eval()
    x = np.random.default_rng(0).normal(size=(batch, 5, 3))
    expected, start = jax.jit(lambda x: (layer(x)[0], layer(x[:, :2])[1]))(x)
    nnx.update(layer, jax.tree.map(array, nnx.state(layer, nnx.Param)))
    start = jax.tree.map(array, start)

    stream = lr.Stream(layer, batch, state=start)
    spoil((nnx.state(layer, nnx.Param), start))
    start[0].clear()
    for step in range(2, 5):
        handed_out = stream.state
        spoil(handed_out)
        handed_out[0].clear()
        np.testing.assert_allclose(stream(x[:, step]), expected[:, step], atol=1e-5)
