import jax
import numpy as np
import pytest
from flax import nnx

import lstm_research as lr
from lstm_research.config.model import MODELS
from lstm_research.network import sizing
from lstm_research.network.blueprint import Blueprint
from lstm_research.network.network import Network
from lstm_research.network.weights import flat_params, with_params, zero_padded
from tests.nn.support import assert_close, count, randomise

SIGNATURE = lr.Signature(10, 9, tokens=True, max_length=50)


def measure(model, signature):
    return sizing.measure(Blueprint(model, signature))


def fit_to_task(model, signature):
    return sizing.fit_to_task(Blueprint(model, signature))


def model(name, **options):
    return MODELS.parse({"name": name, **options})


@pytest.mark.parametrize(
    ("blocks", "size", "inputs", "outputs", "biased", "published"),
    [
        (2, 2, 2, 1, "all", 93),
        (2, 2, 8, 4, "all", 156),
        (3, 2, 8, 8, "all", 308),
        (4, 1, 7, 7, "gates", 264),
        (3, 2, 7, 7, "gates", 276),
        (2, 1, 54, 2, "none", 364),
    ],
)
def test_the_1997_networks_have_the_published_weights(blocks, size, inputs, outputs, biased, published):
    cell = model("lstm1997", hidden=blocks * size, block_size=size, biased=biased)
    assert measure(cell, lr.Signature(inputs, outputs))["params"] == published


def test_the_1997_two_sequence_network_has_102_weights():
    assert measure(model("lstm1997", hidden=3, biased="hidden"), lr.Signature(1, 1))["params"] == 102


@pytest.mark.parametrize(
    ("name", "options", "step"),
    [("gru", {}, 1), ("lstm1997", {"block_size": 3}, 3), ("slstm", {"heads": 3}, 3), ("transformer", {}, 1)],
)
def test_a_budget_gives_the_nearest_width_and_stays_solved(name, options, step):
    solved = fit_to_task(model(name, params=5000, **options), SIGNATURE)
    sizes = measure(solved, SIGNATURE)
    assert sizes["params"] == count(Network(solved, SIGNATURE, rngs=nnx.Rngs(0)))
    assert sizes["params_mismatch"] == pytest.approx(sizes["params"] / 5000 - 1)
    for other in (solved.hidden - step, solved.hidden + step):
        assert abs(measure(solved.replace(hidden=other), SIGNATURE)["params"] - 5000) >= abs(sizes["params"] - 5000)
    assert fit_to_task(MODELS.parse(solved.model_dump(mode="json")), SIGNATURE) == solved


def test_a_layer_on_its_own_meets_a_budget():
    assert lr.layer("lstm", 5, params=4 * 20 * (5 + 20 + 1), rngs=nnx.Rngs(0)).out_features == 20


def test_a_budget_out_of_reach_is_refused():
    with pytest.raises(lr.UsageError, match="params=10 cannot be met"):
        fit_to_task(model("lstm", params=10), SIGNATURE)


def test_state_and_flops_equal_their_formulas():
    assert measure(model("lstm", hidden=7), SIGNATURE) == {
        "params": 4 * 7 * 18 + 8 * 9,
        "state_size": 14,
        "flops_per_step": 2 * (4 * 7 * 17 + 7 * 9),
    }
    sizes = measure(fit_to_task(model("transformer", hidden=8), SIGNATURE), SIGNATURE)
    assert sizes["state_size"] == 2 * 49 * 8 + 1
    assert sizes["flops_per_step"] == 2 * (12 * 8 * 8 + 2 * 8 * 50 + 8 * 9)


@pytest.mark.parametrize("options", [{}, {"embedding": 3}])
def test_the_wider_twin_computes_the_same_with_an_embedding(options):
    narrow, signature = model("fgr", hidden=5, layers=2, backend="scan", **options), lr.Signature(200, 3, tokens=True)
    net, tokens = randomise(Network(narrow, signature, rngs=nnx.Rngs(0))), np.arange(12).reshape(2, 6)
    wide = Blueprint(narrow, signature).shared_form(pad=True)
    assert wide.model.hidden == 16
    structure, shapes = wide.abstract()
    true = flat_params(nnx.state(net))
    twin = with_params(
        structure, shapes, {name: zero_padded(true[name], p.shape) for name, p in flat_params(shapes).items()}
    )
    assert_close(*jax.jit(lambda: (twin(tokens)[0], net(tokens)[0]))())


@pytest.mark.parametrize(
    "options",
    [{"name": "slstm", "block": "bare"}, {"name": "gru", "block": "residual"}, {"name": "gru", "bidirectional": True}],
)
def test_widths_that_padding_would_change_are_kept(options):
    assert Blueprint(model(**options, hidden=12), SIGNATURE).shared_form(pad=True).model.hidden == 12
