"""Cells that read noise for each row, step and unit."""

import numpy as np
import pytest
from scipy.special import expit

from lstm_research.backends import dispatch, scan
from lstm_research.backends.cpu import call, machine
from lstm_research.errors import UsageError
from tests.backends import cases
from tests.backends.cases import NOISY_HEADS_AND_STAGES, ZONEOUT


def test_scan_gives_each_step_its_own_noise():
    weights, inputs, state = cases.arguments(ZONEOUT, 3, 6, 4, 5)
    traced, _ = scan.trace(ZONEOUT, weights, inputs, state, None)
    h, c = state["h"], state["c"]
    for step in range(6):
        x = inputs["x"][:, step]
        net = {name: x @ w["x"] + h @ w["h"] + weights.biases[name] for name, w in weights.matrices.items()}
        new_c = expit(net["f"]) * c + expit(net["i"]) * np.tanh(net["z"])
        h = np.where(inputs["keep_h"][:, step] < 0.2, h, expit(net["o"]) * np.tanh(new_c))
        c = np.where(inputs["keep_c"][:, step] < 0.5, c, new_c)
        cases.assert_close({name: value[:, step] for name, value in traced.items()}, {"h": h, "c": c})


@pytest.mark.parametrize(
    "recurrence, batch, steps, hidden, parts",
    [(ZONEOUT, 14, 24, 130, 3), (ZONEOUT, 2, 60, 16, 1), (NOISY_HEADS_AND_STAGES, 5, 23, 57, 1)],
    ids=["three threads", "one whole vector", "heads and stages"],
)
def test_the_back_ends_agree_whatever_the_padding_holds(recurrence, batch, steps, hidden, parts, monkeypatch):
    monkeypatch.setattr(machine, "threads", lambda: parts)
    assert call.plan(call.lower(recurrence, (batch, hidden)), batch, steps, hidden, (7,)).parts == parts
    weights, inputs, state = cases.arguments(recurrence, batch, steps, 7, hidden)
    lengths = np.linspace(steps, 3, batch).astype(int)
    for name in recurrence.noise:
        inputs[name][np.arange(steps) >= lengths[:, None]] = np.nan

    (_, d_inputs, _), _ = cases.assert_backends_agree(recurrence, weights, inputs, state, lengths)
    assert np.any(d_inputs["x"])
    assert not any(np.any(d_inputs[name]) for name in recurrence.noise)


def test_without_gradients():
    arguments = (*cases.arguments(NOISY_HEADS_AND_STAGES, 7, 30, 4, 15), None)
    cases.assert_close(*(dispatch.run(NOISY_HEADS_AND_STAGES, *arguments, backend) for backend in ("fused", "scan")))


def test_missing_or_misshapen_noise_is_refused():
    weights, inputs, state = cases.arguments(ZONEOUT, 2, 3, 4, 5)
    noise = inputs.pop("keep_h")
    with pytest.raises(UsageError, match=r"should hold .*keep_h"):
        dispatch.run(ZONEOUT, weights, inputs, state, None, "fused")
    for wrong in (noise[:1], noise[:, :1], noise[..., :1], noise[:, 0]):
        with pytest.raises(UsageError, match=r"keep_h in the inputs should have the shape \(2, 3, 5\)"):
            dispatch.run(ZONEOUT, weights, inputs | {"keep_h": wrong}, state, None, "fused")
