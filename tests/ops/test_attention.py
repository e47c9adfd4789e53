import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lstm_research.ops.attention import Band, attend
from tests.nn.support import assert_close, noise, random_layer, stepped_and_whole


@settings(max_examples=6)
@given(st.integers(5, 19), st.integers(0, 9), st.integers(1, 30), st.integers(0, 9))
def test_tiles_match_jax_s_attention_under_a_mask(time, past, window, empty):
    q, (k, v) = noise(2, time, 3), noise(2, 2, past + time, 3)
    first = np.array([0, min(empty, past)])
    age = past + np.arange(time)[:, None] - np.arange(past + time)
    mask = (age >= 0) & (age < window) & (np.arange(past + time) >= first[:, None, None])

    def ours(q, k, v):
        return attend(q, k, v, first, Band(past, window, "float32"), 4)

    def theirs(*qkv):
        return jax.nn.dot_product_attention(*(x[:, :, None] for x in qkv), mask=mask[:, None], scale=1.0)[:, :, 0]

    def both_passes(function):
        y, pull_back = jax.vjp(function, q, k, v)
        return y, pull_back(noise(*y.shape, seed=1))

    assert_close(*jax.jit(lambda: (both_passes(ours), both_passes(theirs)))())


@pytest.mark.parametrize("positions", ["rotary", "learned", "none"])
def test_stepping_in_a_scan_slides_the_window(positions):
    layer, x = random_layer("transformer", 5, 10, heads=2, window=4, positions=positions), noise(3, 11, 5)
    assert_close(*stepped_and_whole(layer, x))


def test_a_stream_is_as_exact_after_a_billion_steps():
    layer, x = random_layer("transformer", 5, 10, heads=2, window=4), noise(3, 6, 5)
    run = jax.jit(layer)
    (state,) = run(x, layer.initial_state(3))[1]
    assert_close(run(x, ({**state, "position": state["position"] + 10**9},))[0], run(x, (state,))[0], 0)


@pytest.mark.parametrize(("positions", "sees_order"), [("none", False), ("rotary", True), ("sinusoidal", True)])
def test_only_positions_tell_the_order_of_the_past(positions, sees_order):
    layer, x = random_layer("transformer", 5, 10, heads=2, positions=positions), noise(1, 4, 5)
    y = jax.jit(lambda x: layer(x)[0][:, -1])(np.concatenate([x, x[:, [2, 0, 1, 3]]]))
    assert (np.abs(y[0] - y[1]).max() > 1e-4) == sees_order


def test_a_cache_that_is_not_used_costs_nothing():
    layer = random_layer("transformer", 5, 8, window=100_000)
    compiled = jax.jit(lambda x: layer(x)[0]).lower(jnp.zeros((3, 6, 5))).compile()
    assert compiled.memory_analysis().temp_size_in_bytes < 100_000
