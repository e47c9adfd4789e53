"""The models in `examples/`, as a reader of the manual would use them."""

import re
from pathlib import Path

import jax
import numpy as np
import pytest
from flax import nnx

import lstm_research as lr
from tests import tiny
from tests.nn.support import assert_close, noise, random_layer

ROOT = Path(__file__).parents[2]
EXAMPLES = {
    "mgu": ("minimal_gated_unit", "custom-cells", "the back ends agree"),
    "zoneout": ("zoneout_lstm", "custom-cells", "the back ends agree"),
    "tcn": ("temporal_convolution", "custom-models", "no step sees the future"),
    "fast_weights": ("fast_weights", "custom-models", "a cut sequence continues"),
}


@pytest.fixture(autouse=True)
def loaded(registries):
    for file, *_ in EXAMPLES.values():
        lr.load_plugin(ROOT / f"examples/{file}.py")


@pytest.mark.parametrize("name", EXAMPLES)
def test_an_example_is_short_public_shown_in_the_manual_and_conforms(name):
    file, page, check = EXAMPLES[name]
    text = (ROOT / f"examples/{file}.py").read_text("utf-8")
    assert len(text.splitlines()) < 40 and not re.search(r"lstm_research\.", text)
    assert text in (ROOT / f"docs/{page}.md").read_text("utf-8")
    assert check in lr.check_model(name)


def test_the_examples_meet_a_budget_and_train_as_populations(tmp_path):
    config = tiny.changed(tiny.STUDY, models=["zoneout", "tcn", "fast_weights"], search=None, params=600)
    study = lr.sweep(config, tmp_path, executor="population", devices=1)
    assert len(study.records) == 6
    for slot in study.slots:
        record = study.records[slot.id]
        assert record.params == pytest.approx(600, rel=0.15) and record.best_step > 0
        assert record.backend == ("fused" if slot.model == "zoneout" else "scan")
        if slot.seed:
            saved = tiny.loss_of_saved_network(lr.run_folder(tmp_path, slot.id))
            assert saved == pytest.approx(record.test["loss"], rel=1e-4)


def test_zoneout_keeps_units_at_its_rate_in_training_and_takes_the_mean_outside():
    layer, x = random_layer("zoneout", 3, 40, zone_h=0.3), noise(8, 50, 3)
    first, second = np.asarray(layer(x)[0]), np.asarray(layer(x)[0])
    assert (first[:, 1:] == first[:, :-1]).mean() == pytest.approx(0.3, abs=0.02)
    assert not np.allclose(first, second)

    layer.eval()
    plain = lr.layer("lstm", 3, 40, rngs=nnx.Rngs(0))
    nnx.update(plain, nnx.state(layer, nnx.Param))
    assert_close(layer(x)[0][:, 0], 0.7 * plain(x)[0][:, 0])
    assert_close(lr.Stream(layer)(x[:1, 0]), layer(x)[0][:1, 0])


def test_a_users_layer_streams_and_traces():
    layer, x = random_layer("fast_weights", 3, 5, keys=2), noise(1, 4, 3)
    stream, (y, _) = lr.Stream(layer), layer(x)
    assert_close(np.stack([stream(x[:, step]) for step in range(4)], 1), y)
    (trace,) = layer.trace(x)
    assert jax.tree.map(np.shape, trace) == {"h": (1, 4, 5), "f": (1, 4, 2), "memory": (1, 4, 10)}
    assert_close(trace["h"], y)
