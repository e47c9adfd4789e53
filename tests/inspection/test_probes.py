"""Gradient flow and traces, against theory and against JAX's own Jacobian."""

import jax
import numpy as np
import pytest
from flax import nnx

import lstm_research as lr
from lstm_research.config.model import MODELS
from lstm_research.inspection import subjects
from lstm_research.inspection.equations import equations_of
from lstm_research.inspection.views import view


def noise(*shape):
    return np.random.default_rng(0).normal(size=shape).astype(np.float32)


def layer(name, hidden=4, **options):
    return lr.layer(name, 3, hidden, rngs=nnx.Rngs(0), **options)


@pytest.mark.parametrize(("backend", "truncated"), [("scan", True), ("auto", True), ("scan", False)])
def test_the_carousel_keeps_the_error_constant_over_1000_steps(backend, truncated):
    cell, x = layer("lstm1997", truncated=truncated, backend=backend, block_size=2), noise(1, 1000, 3)

    def final_c(c):
        return cell(x, (cell.initial_state(1)[0] | {"c": c[None]},))[1][0]["c"][0]

    jacobian = jax.jit(jax.jacrev(final_c))(noise(4))
    if truncated:
        np.testing.assert_array_equal(jacobian, np.eye(4))
    else:
        assert abs(jacobian - np.eye(4)).max() > 0.01


def test_flow_is_the_jacobians_norm_counted_back_from_each_rows_end():
    cell, x = layer("gru", hidden=1), noise(2, 7, 3)
    jacobian = jax.jit(jax.jacrev(lambda x: cell(x)[0][np.arange(2), [6, 3]].sum()))(x)
    long, short = np.square(jacobian).sum(-1)
    squares = np.append((long[::-1][:4] + short[3::-1]) / 2, long[::-1][4:])
    x[1, 4:] = np.nan
    np.testing.assert_allclose(lr.gradient_flow(cell, x, [7, 4]), np.sqrt(squares), rtol=1e-4)


def test_flow_over_many_rows_approaches_the_frobenius_norm():
    cell, x = layer("rnn"), noise(1, 5, 3)
    norms = np.sqrt(np.square(jax.jit(jax.jacrev(lambda x: cell(x)[0][0, -1]))(x)).sum((0, 1, 3)))
    np.testing.assert_allclose(lr.gradient_flow(cell, x.repeat(2000, 0)), norms[::-1], rtol=0.05)


@pytest.mark.parametrize("bias", [0, 1, 2])
def test_with_tiny_weights_flow_falls_by_the_forget_gate_at_each_step(bias):
    flow = lr.gradient_flow(layer("lstm", forget_bias=bias, weight_scale=1e-4), noise(2, 81, 3))
    assert flow[80] / flow[0] == pytest.approx((1 + np.exp(-bias)) ** -80, rel=0.05, abs=0)


def test_the_rnn_vanishes_where_the_carousel_and_chrono_do_not():
    x = noise(8, 120, 3)
    options = {"rnn": {}, "lstm1997": {"truncated": True}, "lstm": {"init": "chrono"}}
    flows = {name: lr.gradient_flow(layer(name, 16, **options[name]), x) for name in options}
    kept = {name: flow[100] / flow[10] for name, flow in flows.items()}
    assert kept["rnn"] < 1e-10 and 0.5 < kept["lstm1997"] < 2 and kept["lstm"] > 0.03


def test_traces_of_a_run_obey_the_cells_equations(copy_run):
    (trace,) = lr.traces(copy_run)
    z, i, f, o, c, h = (trace[name][0] for name in "zifoch")
    assert h.shape == (13, 5) and isinstance(h, np.ndarray)
    np.testing.assert_allclose(c[1:], z[1:] * i[1:] + f[1:] * c[:-1], atol=1e-6)
    np.testing.assert_allclose(h, o * np.tanh(c), atol=1e-6)
    assert lr.traces(copy_run, [[1, 2, 0]])[0]["h"].shape == (1, 3, 5)
    assert lr.gradient_flow(copy_run).shape == (13,)


def test_attention_maps_are_causal_shares():
    (trace,) = lr.traces(layer("transformer", 8, heads=2), noise(1, 5, 3))
    np.testing.assert_allclose(np.tril(trace["attention"]).sum(-1), np.ones((1, 2, 5)), rtol=1e-5)


def test_bad_arguments_are_refused(copy_run):
    for arguments, message in [
        ((layer("rnn"),), "give inputs"),
        ((layer("rnn"), noise(4, 3)), r"shape \(batch, time, 3\)"),
        ((3,), "not a int"),
        ((copy_run, [[0, 10]]), "tokens from 0 to 9"),
        ((copy_run / "nothing",), "not a finished run"),
        ((layer("transformer", 8), noise(1, 10_000, 3)), "trace fewer or shorter"),
    ]:
        with pytest.raises(lr.UsageError, match=message):
            lr.traces(*arguments)


@pytest.mark.parametrize(
    ("model", "time_scale", "saturated"),
    [
        ({"name": "lstm", "forget_bias": 3}, 1 / np.log1p(np.exp(-3)), {"i": (0, 0), "f": (0, 1), "o": (0, 0)}),
        ({"name": "gru", "forget_bias": -3}, 1 / np.log1p(np.exp(3)), {"r": (0, 0), "z": (1, 0)}),
        ({"name": "lstm1997"}, np.inf, {"i": (1, 0), "o": (0, 0)}),
    ],
)
def test_time_scales_and_saturation_follow_the_biases(model, time_scale, saturated):
    task = {"name": "adding", "lag": 9, "eval_examples": 2}
    subject = subjects.untrained({"m": {"task": task, "model": model | {"hidden": 3, "weight_scale": 1e-4}}})["m"]
    (shown,) = view("m", subject, "valid", 0).layers
    np.testing.assert_allclose(shown.time_scales, [time_scale] * 3, rtol=1e-3)
    assert {gate: tuple(np.mean(shown.saturation(gate), 1)) for gate in shown.gates} == saturated


@pytest.mark.parametrize(
    ("name", "derived"),
    [("peephole", "ch"), ("cifg", "fch"), ("gru", "h"), ("slstm", "cnh"), ("rnn", ""), ("mlstm", "")],
)
def test_formulas_cover_what_follows_from_the_gates(name, derived):
    assert "".join(equations_of(MODELS.parse({"name": name})).formulas()) == derived
