"""What `inspect` shows of every model."""

import jax
import numpy as np
import pytest
from flax import nnx

import lstm_research as lr
from lstm_research.config.model import MODELS
from lstm_research.inspection import subjects, views
from lstm_research.ops.matrix_memory import Writes, stepwise

BUILT_IN = [name for name, entry in MODELS.entries().items() if entry.schema.__module__.startswith("lstm_research.")]
STEPS = 9
OPERATIONS = {"add": np.add, "sub": np.subtract, "mul": np.multiply, "div": np.divide, "tanh": np.tanh}


def shown(name, **options):
    task = {"name": "temporal_order", "length": 20, "eval_examples": 1}
    model = {"name": name, "hidden": 8, "weight_scale": 1, "backend": "scan"} | options
    return views.view(name, subjects.untrained({name: {"task": task, "model": model}})[name], "valid", 0)


def before(values):
    return np.concatenate([np.zeros_like(values[:1]), values[:-1]])


def evaluate(formula, values):
    """As the explorer's script does."""
    operation, *arguments = formula
    if operation == "constant":
        return float(arguments[0])
    if operation in ("value", "prev"):
        return values[arguments[0]] if operation == "value" else before(values[arguments[0]])
    return OPERATIONS[operation](*(evaluate(argument, values) for argument in arguments))


@pytest.mark.parametrize("name", BUILT_IN)
def test_every_models_values_obey_the_formulas_that_are_shown(name):
    view = shown(name)
    assert np.isfinite(view.flow).all() and view.flow[0] > 0 and view.losses[-1] > 0
    for depth, layer in enumerate(view.layers):
        values = layer.values
        assert list(values)[-1] == "h" and abs(values["h"]).max() > 0
        assert all(len(series) == view.length and np.isfinite(series).all() for series in values.values())
        assert all(0 <= values[gate].min() <= values[gate].max() <= 1 for gate in layer.gates)
        for derived, formula in layer.formulas.items():
            np.testing.assert_allclose(values[derived], evaluate(formula, values), atol=1e-5)
        if "c" in values:
            kept = values.get("f", 1) * before(values["c"])
            np.testing.assert_allclose(values["c"], kept + values["i"] * values["z"], atol=1e-5)
        own = MODELS.parse({"name": name}).at_depth(depth).name
        assert (layer.time_scales is None) == (own in ("rnn", "transformer"))
        assert layer.time_scales is None or (layer.time_scales > 0).all()
        assert ("stabiliser" in map(layer.meanings.get, values)) == (own in ("slstm", "mlstm"))


def test_the_mlstms_gates_are_the_factors_on_its_stored_memory():
    q, k, v, log_i, log_f = np.random.default_rng(0).normal(size=(5, 1, STEPS, 1, 1)).astype(np.float32)
    start = lr.layer("mlstm", 1, 1, heads=1, block="bare", rngs=nnx.Rngs(0)).initial_state(1)[0]
    trace, state = stepwise(Writes(q, k, v, 3 * log_i[..., 0], log_f[..., 0]), start)
    memory = 0
    for i, f, written in zip(np.ravel(trace["i"]), np.ravel(trace["f"]), np.ravel(k * v), strict=True):
        memory = f * memory + i * written
    assert memory == pytest.approx(state["c"].item(), rel=1e-5)
    np.testing.assert_allclose(trace["f_plain"], np.exp(log_f[..., 0]), rtol=1e-5)


def test_the_mlstms_time_scale_ignores_its_stabiliser():
    """With its input gates nearly closed, the stabiliser falls, and the stabilised forget gate stays at 1."""
    (layer,) = shown("mlstm", block="bare", init="chrono", t_max=1000, weight_scale=1e-5).layers
    assert (layer.values["f"] == 1).all()
    np.testing.assert_allclose(layer.time_scales, -1 / np.log(layer.values["f_plain"][0]), rtol=1e-2)


@pytest.mark.parametrize("activation", ["sigmoid", "exp"])
def test_the_slstms_time_scale_is_how_fast_its_first_input_fades_from_the_output(activation):
    options = {"block": "bare", "forget_activation": activation, "bidirectional": True}
    for layer in shown("slstm", **options).layers:
        i, f, n = (layer.values[name].astype(np.float64)[:: -1 if layer.backwards else 1] for name in "ifn")
        # c / n is a weighted mean of the block inputs, and at the first step the first has all of the weight.
        weight = i[0] * f[1:].prod(0) / n[-1]
        np.testing.assert_allclose(layer.time_scales, -(len(f) - 1) / np.log(weight), rtol=1e-2)


def test_a_backward_layer_has_read_the_steps_that_are_not_shown(monkeypatch):
    whole = shown("gru", bidirectional=True)
    monkeypatch.setattr(views, "MAX_STEPS", STEPS)
    cut = shown("gru", bidirectional=True)
    first_steps = [jax.tree.map(lambda values: values[:STEPS], layer.values) for layer in whole.layers]
    np.testing.assert_equal([layer.values for layer in cut.layers], first_steps)
    assert len(cut.losses) == len(cut.labels.inputs) == STEPS and not cut.scored.any()
