"""Recurrences with random weights, and a comparison of the two back ends on them."""

import jax
import jax.numpy as jnp
import numpy as np

from lstm_research.backends import dispatch
from lstm_research.config.model import MODELS
from lstm_research.recurrence.description import Net, Recurrence, Stage, Weights


def recurrence(name, **options):
    return MODELS.parse({"name": name, **options}).recurrence()


def _zoneout_step(net, prev, unit):
    c = jax.nn.sigmoid(net["f"]) * prev["c"] + jax.nn.sigmoid(net["i"]) * jnp.tanh(net["z"])
    h = jax.nn.sigmoid(net["o"]) * jnp.tanh(c)
    return {"c": jnp.where(unit["keep_c"] < 0.5, prev["c"], c), "h": jnp.where(unit["keep_h"] < 0.2, prev["h"], h)}


ZONEOUT = Recurrence(
    (Stage(tuple(map(Net, "zifo")), _zoneout_step),), state=("h", "c"), uniform_noise=("keep_c", "keep_h")
)


def _noisy_gate(net, prev, unit):
    # The logarithm is infinite wherever a back end puts zeros in the place of noise.
    return {"mixed": jnp.tanh(net["a"]) * jnp.log(unit["u"]) * unit["gain"]}


def _noisy_output(net, prev, unit):
    return {"h": jnp.tanh(net["b"] + unit["e"] * prev["h"]) * unit["u"]}


NOISY_HEADS_AND_STAGES = Recurrence(
    (Stage((Net("a"),), _noisy_gate), Stage((Net("b", ("x", "mixed")),), _noisy_output)),
    units=("gain",),
    heads=3,
    headwise=("h", "mixed"),
    uniform_noise=("u",),
    normal_noise=("e",),
)


def arguments(recurrence, batch, steps, features, hidden, seed=0):
    """Weights, inputs and a state that is positive, as a normaliser must be."""
    rng = np.random.default_rng(seed)

    def draw(*shape, scale=1.0):
        return (scale * rng.normal(size=shape)).astype(np.float32)

    def matrix(source):
        width = features if source in recurrence.inputs else hidden
        return draw(*recurrence.matrix_shape(source, width, hidden), scale=0.6 / np.sqrt(width))

    weights = Weights(
        {net.name: {source: matrix(source) for source in net.sources} for net in recurrence.nets},
        {net.name: draw(hidden, scale=0.5) for net in recurrence.nets if net.bias},
        {name: draw(hidden, scale=0.3) for name in recurrence.units},
    )
    inputs = {name: draw(batch, steps, features) for name in recurrence.inputs}
    inputs |= {name: rng.random((batch, steps, hidden), np.float32) for name in recurrence.uniform_noise}
    inputs |= {name: draw(batch, steps, hidden) for name in recurrence.normal_noise}
    return weights, inputs, {name: 0.5 + abs(draw(batch, hidden, scale=0.3)) for name in recurrence.state}


def objective(recurrence, backend):
    def loss(weights, inputs, state, lengths=None):
        results = dispatch.run(recurrence, weights, inputs, state, lengths, backend)
        return sum(jnp.sin(leaf + 1).sum() for leaf in jax.tree.leaves(results)), results

    return loss


def results_and_gradients(recurrence, backend, *arguments):
    return jax.jit(jax.grad(objective(recurrence, backend), (0, 1, 2), has_aux=True))(*arguments)


def assert_close(actual, expected, tolerance=2e-5):
    assert jax.tree.structure(actual) == jax.tree.structure(expected)
    for (path, want), got in zip(jax.tree.leaves_with_path(expected), jax.tree.leaves(actual), strict=True):
        want = np.asarray(want)
        scale = max(1, np.abs(want[np.isfinite(want)]).max(initial=0))
        np.testing.assert_allclose(got, want, rtol=0, atol=tolerance * scale, err_msg=jax.tree_util.keystr(path))


def assert_backends_agree(recurrence, *arguments):
    """Returns the kernel's gradients and results."""
    expected = results_and_gradients(recurrence, "scan", *arguments)
    assert all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(expected))
    actual = results_and_gradients(recurrence, "fused", *arguments)
    assert_close(actual, expected)
    return actual
