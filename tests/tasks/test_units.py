"""A file's units and offset change its scores by that scale, and change nothing else."""

import jax
import numpy as np
import pandas as pd
import pytest

import lstm_research as lr
from lstm_research.tasks.task import TASKS
from tests.own_files import features, load, refusal, rivers, train, write_arrays, write_table

RIVERS = {"target": "flow", "covariates": "rain", "series": "site", "window": 8, "horizon": 2}


def forecast_run(folder, scale, offset):
    """Every predictor's test scores, and the network's backtest."""
    frame = rivers()
    frame[["flow", "rain"]] = frame[["flow", "rain"]] * scale + offset
    path = write_table(folder / "a.csv", frame)
    record, data = train("forecast", path, folder / "run", **RIVERS), load("forecast", path, **RIVERS)
    forecasts = lr.load(folder / "run").predict(path, backtest=True)
    return {"network": record.test, "mean": data.trivial, **data.baselines}, forecasts["forecast"].to_numpy()


@pytest.fixture(scope="module")
def in_plain_units(tmp_path_factory):
    return forecast_run(tmp_path_factory.mktemp("plain"), 1, 0)


@pytest.mark.parametrize(("scale", "offset"), [(1e-19, 0), (1e-40, 0), (1e-200, 0), (1e19, 0), (1e27, 0), (1, 1e9)])
def test_forecasts_and_their_scores_follow_the_files_units(tmp_path, in_plain_units, scale, offset):
    (scores, forecasts), (plain_scores, plain_forecasts) = forecast_run(tmp_path, scale, offset), in_plain_units
    assert set(scores) == {"network", "mean", "naive", "seasonal naive", "ridge"}
    for predictor, plain in plain_scores.items():
        expected = plain | {"mae": plain["mae"] * scale, "rmse": plain["rmse"] * scale}
        assert scores[predictor] == pytest.approx(expected, rel=1e-4, abs=0)
    np.testing.assert_allclose((forecasts - offset) / scale, plain_forecasts, rtol=1e-4)


@pytest.mark.parametrize("layout", ["series", "targets"])
@pytest.mark.parametrize("scales", [(1e25, 1e-25), (1.0, 1e-5), (0.0, 1e-30)])
def test_series_of_unlike_scales_all_count(tmp_path, layout, scales):
    """The first series is forecast without error in the test part, so the small one's errors are all that count."""
    values = np.random.default_rng(0).normal(size=(100, 2)) * scales
    values[80:, 0] = values[80, 0]
    frame = pd.DataFrame(values, columns=["a", "b"]).assign(date=pd.date_range("2021-01-01", periods=100))
    options = {"target": "a,b"}
    if layout == "series":
        frame, options = frame.melt("date"), {"target": "value", "series": "variable"}
    task = TASKS.parse(
        {"name": "forecast", "path": str(write_table(tmp_path / "a.csv", frame)), "centre": True} | options
    )
    data = task.load()
    (batch,) = task.evaluation_batches(data, "test")
    # With `centre`, outputs of zero are the naive forecast.
    sums = jax.jit(task.shared_form().sums)(np.zeros((len(batch.lengths), data.signature.outputs), np.float32), batch)
    errors = np.diff(values, axis=0)[-15:]
    for scores in task.metrics(jax.tree.map(np.float64, sums), data), data.baselines["naive"]:
        np.testing.assert_allclose(scores["rmse"], np.sqrt(np.mean(errors**2)), rtol=1e-5)
        np.testing.assert_allclose(scores["mae"], np.mean(abs(errors)), rtol=1e-5)


def test_a_large_constant_reads_as_zero(tmp_path):
    data = load("forecast", write_table(tmp_path / "a.csv", rivers().assign(rain=1.1e23)), **RIVERS)
    assert not data.train[0].inputs[:, 1].any()


def encoded(folder, x, form="npz"):
    """The features that the network trains on, and the logistic baseline's loss."""
    y = features()["y"]
    if form == "npz":
        path = write_arrays(folder / "a.npz", x=x, y=y)
    else:
        rows = (":".join(",".join(map(repr, channel)) for channel in steps.T.tolist()) for steps in x)
        path = folder / "a.ts"
        path.write_text("@classLabel true 0 1 2\n@data\n" + "\n".join(map("{}:{}".format, rows, y)))
    data = load("classify", path)
    return data.train[0]["values"], data.baselines["logistic"]["loss"]


@pytest.mark.parametrize("form", ["npz", "ts"])
@pytest.mark.parametrize(
    ("scale", "offset"),
    [(1e-43, 0), (1e-200, 0), (1e30, 0), (5e37, 0), (1, 1e9), ([1e-43, 1, 1e30, 1], [0, 1e9, 0, 0])],
)
def test_features_are_standardised_alike_in_any_units(tmp_path, form, scale, offset):
    x = features()["x"].astype(np.float64)
    (values, loss), (plain_values, plain_loss) = encoded(tmp_path, x * scale + offset, form), encoded(tmp_path, x)
    assert values.dtype == np.float32
    np.testing.assert_allclose(values, plain_values, atol=1e-5)
    assert loss == pytest.approx(plain_loss, rel=1e-2)


def test_ordinary_features_are_the_same_to_the_bit_in_either_type(tmp_path):
    x = np.random.default_rng(0).normal(3, 2, size=(60, 9, 4))
    x[..., 3] = x[..., 0] + (0.3 - x[..., 0])  # a constant, but for rounding
    np.testing.assert_array_equal(encoded(tmp_path, x)[0], encoded(tmp_path, x.astype(np.float32))[0])


def test_a_repeat_that_was_saved_in_another_type_is_still_left_out(tmp_path):
    x, y = np.random.default_rng(0).normal(size=(60, 9, 4)), np.arange(60) % 3
    arrays = {"x_train": x[:40].astype(np.float32), "y_train": y[:40], "x_test": x[30:], "y_test": y[30:]}
    assert load("classify", write_arrays(tmp_path / "a.npz", **arrays)).preprocessing["parts"]["test"] == 20


def test_a_held_out_value_that_overflows_once_scaled_is_refused(tmp_path):
    arrays = features() | {"split": np.resize(["train", "train", "valid", "test"], 60)}
    arrays["x"] *= 1e-30
    arrays["x"][3, 1, 0] = 1e30
    message = refusal(load, "classify", write_arrays(tmp_path / "a.npz", **arrays))
    assert "sequence 4, step 2 has a value that is too far" in message
