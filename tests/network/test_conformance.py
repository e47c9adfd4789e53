"""The public check, on every registered model, and on cells that are broken on purpose."""

import jax.numpy as jnp
import pytest

import lstm_research as lr
from lstm_research.config.model import MODELS
from lstm_research.network.conformance import ConformanceError

BUILT_IN = [name for name, entry in MODELS.entries().items() if entry.schema.__module__.startswith("lstm_research.")]
WITHOUT_CELL = ("mlstm", "transformer", "hybrid")


@pytest.mark.parametrize("name", BUILT_IN)
def test_every_model_conforms(name):
    # A chunk and a window shorter than the check's sequences, so that their edges are crossed.
    options = {"mlstm": {"chunk": 4}, "transformer": {"window": 9}}.get(name, {})
    passed = lr.check_model(name, **options)
    assert "a cut sequence continues" in passed
    assert ("the back ends agree" in passed) == (name not in WITHOUT_CELL)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("gru", {"bidirectional": True, "layers": 2, "block": "residual"}),
        ("xlstm", {"block": "bare", "forget_activation": "exp"}),
        ("transformer", {"positions": "sinusoidal"}),
    ],
)
def test_options_conform(name, options):
    assert "padding does not leak" in lr.check_model(name, **options)


FAULTS = {
    "every weight gets a gradient": lambda net: jnp.tanh(net["a"]),
    "extreme gates stay finite": lambda net: jnp.exp(net["a"]) / (jnp.exp(net["a"]) + jnp.exp(net["b"])),
    "padding does not leak": lambda net: jnp.tanh(net["a"] + net["b"].mean(0, keepdims=True)),
}


@pytest.mark.parametrize("check", FAULTS)
def test_a_faulty_cell_fails_the_right_check(check, monkeypatch):
    class Faulty(lr.Cell):
        def recurrence(self):
            return lr.Recurrence((lr.Stage((lr.Net("a"), lr.Net("b")), lambda net, *_: {"h": FAULTS[check](net)}),))

    monkeypatch.setattr(MODELS, "_entries", dict(MODELS.entries()))
    lr.register_model("faulty", "")(Faulty)
    with pytest.raises(ConformanceError, match=f"faulty fails the check '{check}'"):
        lr.check_model("faulty", backend="scan")
