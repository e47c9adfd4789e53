"""Inspection of layers that are not cells, whose traces may hold anything."""

import dataclasses
import json
import re
from pathlib import Path

import numpy as np
import pytest

import lstm_research as lr
from lstm_research.inspection import explorer, probes, subjects, views
from lstm_research.inspection.output import write_inspection

STEPS = 6
EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture(scope="module")
def subject():
    task = {"name": "adding", "lag": STEPS, "eval_examples": 1}
    return subjects.untrained({"m": {"task": task, "model": {"name": "transformer", "hidden": 8, "heads": 2}}})["m"]


@pytest.fixture
def tracing(monkeypatch):
    """Replaces what the layer traces."""
    return lambda trace: monkeypatch.setattr(views, "measure_traces", lambda *_: [trace])


def ones(*units):
    return np.ones((1, STEPS, *units), np.float32)


def rows_in_explorer(view):
    (data,) = re.findall(r'id="data"[^>]*>(.*?)</script>', explorer.page([view]), re.DOTALL)
    (layer,) = json.loads(data)[0]["layers"]
    return {series["name"]: (len(series["rows"]), series["share"]) for series in layer["series"]}


def test_each_layer_of_a_hybrid_is_shown_as_its_own_model(registries):
    for name in ("temporal_convolution.py", "fast_weights.py"):
        lr.load_plugin(EXAMPLES / name)
    blocks = [{"name": "tcn", "levels": 1}, {"name": "fast_weights", "keys": 3}, {"name": "gru", "backend": "scan"}]
    config = {
        "task": {"name": "adding", "lag": STEPS, "eval_examples": 1},
        "model": {"name": "hybrid", "hidden": 4, "blocks": blocks},
    }
    view = views.view("m", subjects.untrained({"m": config})["m"], "valid", 0)
    plain, stateful, cell = view.layers
    assert (list(plain.values), plain.gates, plain.time_scales, plain.formulas) == (["h"], [], None, {})
    assert {name: values.shape[1] for name, values in stateful.values.items()} == {"memory": 12, "f": 3, "h": 4}
    np.testing.assert_allclose(stateful.time_scales, -1 / np.log(stateful.values["f"]).mean(0), rtol=1e-4)
    assert (cell.gates, cell.title("z"), list(cell.formulas)) == (["r", "z"], "z: update gate", ["h"])
    assert np.isfinite(view.flow).all() and view.flow.min() > 0


def test_values_of_any_name_width_rank_and_type_are_drawn(subject, tracing, tmp_path):
    tracing({"$x^": ones(11), "count": ones().astype(int), "attention": ones(3), "memory": ones(2, 5), "f": -ones(4)})
    (view,) = write_inspection(tmp_path, {"m": subject}, "valid", 0)
    assert {path.stem for path in tmp_path.glob("*.png")} == {"gradient_flow", "gates"}
    widths = {"$x^": 11, "attention": 3, "count": 1, "memory": 10, "f": 4}
    assert rows_in_explorer(view) == {name: (width, 1) for name, width in widths.items()}
    (layer,) = view.layers
    assert (layer.gates, layer.time_scales, layer.attention, layer.title("f")) == ([], None, None, "f")


def test_only_a_value_with_a_column_for_each_head_is_shared_by_its_units(subject, tracing):
    tracing({"h": ones(8), "by_head": ones(2), "bottleneck": ones(4)})
    view = views.view("m", subject, "valid", 0)
    assert rows_in_explorer(view) == {"bottleneck": (4, 1), "by_head": (2, 4), "h": (8, 1)}


@pytest.mark.parametrize(("trace", "message"), [({}, "nothing to show"), ({"total": np.ones(1)}, "traces total with")])
def test_a_trace_without_steps_is_refused(subject, tracing, trace, message):
    tracing(trace)
    with pytest.raises(lr.UsageError, match=message):
        views.view("m", subject, "valid", 0)


@pytest.mark.parametrize(("causal", "limit", "read"), [(True, 1000, 2), (False, 1000, STEPS), (False, 10, 2)])
def test_a_model_that_may_look_ahead_reads_the_steps_that_are_not_shown(subject, monkeypatch, causal, limit, read):
    network, task, data = subject
    monkeypatch.setattr(network, "signature", dataclasses.replace(network.signature, causal=causal))
    monkeypatch.setattr(probes, "MAX_ATTENTION_VALUES", limit)
    assert views._steps_to_read(network, views.examples.take(task, data, "valid", 0), shown=2) == read
