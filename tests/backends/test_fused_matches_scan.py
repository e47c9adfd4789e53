import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lstm_research.backends import dispatch
from lstm_research.backends.cpu import call, machine
from lstm_research.config.model import MODELS
from lstm_research.models.cell import Cell
from lstm_research.recurrence.description import Net, Recurrence, Stage
from tests.backends import cases

CELLS = [name for name, entry in MODELS.entries().items() if issubclass(entry.schema, Cell)]
LSTM = cases.recurrence("peephole")


def _first_of_two(net, prev, unit):
    return {"gate": jax.nn.sigmoid(net["a"]), "mixed": jnp.tanh(net["b"]) * prev["c"], "unused": net["a"]}


def _second_of_two(net, prev, unit):
    c = prev["gate"] * prev["c"] + jnp.tanh(net["d"] * unit["gain"])
    return {"c": c, "h": jnp.tanh(c + net["e"])}


HEADS_AND_STAGES = Recurrence(
    (
        Stage((Net("a", ("x", "h")), Net("b", ("side", "c"), bias=False)), _first_of_two),
        Stage((Net("d", ("x", "mixed", "side")), Net("e", ("h",))), _second_of_two),
    ),
    state=("c", "h"),
    units=("gain",),
    inputs=("x", "side"),
    heads=3,
    headwise=("h", "c", "mixed", "side"),
)


def lengths_for(batch, steps, seed):
    return np.random.default_rng(seed).integers(0, steps + 1, batch)


@pytest.mark.parametrize("seed, name", list(enumerate(CELLS)))
def test_every_cell(seed, name):
    rng = np.random.default_rng(seed)
    batch, steps, features, hidden = (
        rng.integers(2, 9),
        rng.integers(9, 20),
        4 * rng.integers(1, 6),
        4 * rng.integers(6, 12),
    )
    recurrence = cases.recurrence(name)
    arguments = cases.arguments(recurrence, batch, steps, features, hidden, seed)
    cases.assert_backends_agree(recurrence, *arguments, lengths_for(batch, steps, seed))


@settings(max_examples=12)
@given(
    recurrence=st.sampled_from(
        [
            LSTM,
            cases.recurrence("gru", reset="before"),
            cases.recurrence("rnn", activation="relu"),
            cases.recurrence("lstm1997", truncated=True),
            cases.recurrence("cifg", gate_recurrence=True, output_gate=False),
            HEADS_AND_STAGES,
        ]
    ),
    batch=st.integers(1, 15),
    steps=st.integers(1, 110),
    features=st.integers(1, 35),
    hidden=st.integers(1, 50),
    seed=st.integers(0, 1000),
)
def test_any_shape(recurrence, batch, steps, features, hidden, seed):
    arguments = cases.arguments(recurrence, batch, steps, features * recurrence.heads, hidden * recurrence.heads, seed)
    cases.assert_backends_agree(recurrence, *arguments, lengths_for(batch, steps, seed) if seed % 4 else None)


@pytest.mark.parametrize("batch, steps, hidden", [(2, 70, 57), (1, 2, 21)])
def test_heads_stages_and_two_inputs(batch, steps, hidden):
    cases.assert_backends_agree(HEADS_AND_STAGES, *cases.arguments(HEADS_AND_STAGES, batch, steps, 6, hidden))


@pytest.mark.parametrize("batch, steps", [(3, 40), (9, 25), (1, 1)])
def test_without_gradients(batch, steps):
    arguments = (*cases.arguments(LSTM, batch, steps, 5, 19), lengths_for(batch, steps, 4))
    cases.assert_close(dispatch.run(LSTM, *arguments, "fused"), dispatch.run(LSTM, *arguments, "scan"))


@pytest.mark.parametrize("batch", [9, 50])
def test_weights_too_large_for_the_cache(batch):
    assert call.plan(call.lower(LSTM, (batch, 210)), batch, 31, 210, (30,)).weights_overflow_cache
    cases.assert_backends_agree(LSTM, *cases.arguments(LSTM, batch, 31, 30, 210), lengths_for(batch, 31, 1))


def test_batch_split_unevenly_over_threads(monkeypatch):
    monkeypatch.setattr(machine, "threads", lambda: 3)
    assert call.plan(call.lower(LSTM, (14, 130)), 14, 20, 130, (7,)).parts == 3
    cases.assert_backends_agree(LSTM, *cases.arguments(LSTM, 14, 20, 7, 130), lengths_for(14, 20, 0))


@pytest.mark.parametrize("backend", ["scan", "fused"])
def test_nan_spreads_from_a_row_but_not_from_padding(backend):
    weights, inputs, state = cases.arguments(LSTM, 3, 6, 5, 7)
    lengths = np.array([6, 2, 0])
    clean = cases.results_and_gradients(LSTM, backend, weights, inputs, state, lengths)
    inputs["x"][1, 2:] = inputs["x"][2] = np.nan
    cases.assert_close(cases.results_and_gradients(LSTM, backend, weights, inputs, state, lengths), clean, 0)

    inputs["x"][0, 3, 1] = np.nan
    (d_weights, _, _), (y, _) = cases.results_and_gradients(LSTM, backend, weights, inputs, state, lengths)
    assert np.isnan(y).all(-1).tolist() == [[False] * 3 + [True] * 3, [False] * 6, [False] * 6]
    assert all(np.isnan(leaf).all() for leaf in jax.tree.leaves(d_weights))


def test_lengths_out_of_range_stay_inside_the_buffers():
    cases.assert_backends_agree(LSTM, *cases.arguments(LSTM, 3, 6, 5, 7), np.array([-4, 2**30, 3]))
