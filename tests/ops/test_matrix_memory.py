import jax
import numpy as np
import pytest

from lstm_research.ops.matrix_memory import Writes, chunkwise, stepwise
from tests.nn.support import assert_close, noise

BATCH, HEADS, UNITS, CHUNK = 2, 3, 5, 8


def writes(time, seed=0):
    q, k, v = noise(3, BATCH, time, HEADS, UNITS, seed=seed)
    log_i, f = 2 * noise(2, BATCH, time, HEADS, seed=seed)
    return Writes(q, k, v, log_i, -np.logaddexp(0, -f - 1))


STATE = {"c": noise(BATCH, HEADS, UNITS, UNITS), "n": noise(BATCH, HEADS, UNITS), "m": noise(BATCH, HEADS)}


def by_step(writes, state):
    values, state = stepwise(writes, state)
    return values["h"], state


def by_chunk(writes, state):
    return chunkwise(writes, state, CHUNK, "float32")


def results_and_gradients(run, *arguments):
    def score(*arguments):
        h, state = run(*arguments)
        # The memory itself, of which the stabiliser is no part.
        c = state["c"] * jax.numpy.exp(state["m"])[..., None, None]
        return (h * noise(*h.shape)).sum() + 0.01 * (c * noise(*c.shape, seed=1)).sum(), (h, state)

    return jax.jit(jax.grad(score, argnums=(0, 1), has_aux=True))(*arguments)


@pytest.mark.parametrize("time", [1, CHUNK - 1, CHUNK, CHUNK + 1, 3 * CHUNK + 5])
def test_chunks_and_steps_agree_from_a_state(time):
    got, expected = (results_and_gradients(run, writes(time), STATE) for run in (by_chunk, by_step))
    assert_close(got, expected, 2e-4)


def test_the_gradient_is_the_true_one_denominator_included():
    with jax.enable_x64():
        point, direction = (jax.tree.map(np.float64, (writes(11, seed), STATE)) for seed in (0, 1))
        score = jax.jit(lambda size: by_chunk(*jax.tree.map(lambda p, d: p + size * d, point, direction))[0].sum())
        assert float(jax.jit(jax.grad(score))(0.0)) == pytest.approx(float(score(1e-7) - score(-1e-7)) / 2e-7, rel=1e-6)
