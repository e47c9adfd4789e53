import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import Ridge
from sklearn.metrics import mean_absolute_error, r2_score, root_mean_squared_error

from lstm_research.tasks.files.forecast_baselines import PENALTIES, ridge_path
from lstm_research.tasks.task import TASKS
from tests.own_files import load, refusal, rivers, write_table

RIVERS = {"target": "flow", "covariates": "rain", "series": "site", "window": 8}


def scores(rows):
    """Scikit-learn's, from rows of site, observed and forecast."""
    table = pd.DataFrame(rows, columns=["site", "observed", "forecast"]).dropna()
    return {
        "mae": mean_absolute_error(table["observed"], table["forecast"]),
        "rmse": root_mean_squared_error(table["observed"], table["forecast"]),
        "nse": np.mean([r2_score(site["observed"], site["forecast"]) for _, site in table.groupby("site")]),
    }


@given(st.sampled_from([0, 1, 9]), st.booleans(), st.sets(st.integers(1, 98), max_size=12))
def test_baselines_are_scored_in_original_units_on_known_values_only(tmp_path_factory, horizon, centre, gaps):
    frame = rivers()
    frame.loc[list(gaps), "flow"] = np.nan
    path = write_table(tmp_path_factory.mktemp("gaps") / "a.csv", frame.drop(list(gaps)[::2]))
    data = load("forecast", path, **RIVERS, horizon=horizon, centre=centre and horizon > 0)

    expected = {"naive": [], "seasonal naive": [], "mean": []}
    for site, rows in frame.groupby("site"):
        flow, latest = rows["flow"].to_numpy(), rows["flow"].ffill().to_numpy()
        for first in range(85, 100 - max(horizon, 1) + 1):
            for day in range(first, first + max(horizon, 1)):
                same_weekday = next(earlier for earlier in range(day, 0, -7) if earlier < first)
                guesses = latest[first - 1], latest[same_weekday], np.nanmean(flow[:70])
                for name, guess in zip(expected, guesses, strict=True):
                    expected[name].append((site, flow[day], guess))
    for name, rows in expected.items():
        found = data.trivial if name == "mean" else data.baselines[name]
        assert {key: found[key] for key in ("mae", "rmse", "nse")} == pytest.approx(scores(rows), rel=1e-4, abs=1e-5)


def test_ridge_equals_scikit_learns_with_its_penalty_chosen_on_validation(tmp_path):
    frame = rivers(200).query("site == 'Aare'")
    data = load("forecast", write_table(tmp_path / "a.csv", frame), target="flow", covariates="rain", window=5)
    values = frame[["flow", "rain"]].to_numpy()
    scaled = (values - values[:140].mean(0)) / values[:140].std(0)
    x, y = ([np.array([f(day) for day in days]) for days in (range(5, 140), range(140, 170), range(170, 200))]
            for f in (lambda day: scaled[day - 5 : day].ravel(), lambda day: values[day, 0]))  # fmt: skip
    best = max((Ridge(penalty).fit(x[0], y[0]) for penalty in PENALTIES), key=lambda fit: fit.score(x[1], y[1]))
    assert data.baselines["ridge"]["nse"] == pytest.approx(best.score(x[2], y[2]), rel=1e-4)


def test_ridge_leaves_out_each_outputs_missing_targets():
    rng = np.random.default_rng(0)
    x, known = rng.normal(1, 1, (200, 6)), rng.random((200, 3)) > 0.3
    y = x @ rng.normal(size=(6, 3)) + rng.normal(size=(200, 3))
    for penalty, (weights, bias) in zip(PENALTIES, ridge_path(x.copy(), np.where(known, y, 50), known), strict=True):
        for output, rows in enumerate(known.T):
            fit = Ridge(penalty).fit(x[rows], y[rows, output])
            np.testing.assert_allclose([*weights[:, output], bias[output]], [*fit.coef_, fit.intercept_], atol=2e-3)


def test_a_window_flags_what_is_missing_and_reads_nothing_later(tmp_path):
    frame = pd.DataFrame({"t": np.arange(40), "y": np.arange(40.0) ** 2}).drop(2)
    task = TASKS.parse(
        {
            "name": "forecast",
            "path": str(write_table(tmp_path / "a.csv", frame)),
            "window": 4,
            "horizon": 2,
            "centre": True,
        }
    )
    data = task.load()
    batch = task.training_batch(data.train, None, np.arange(data.examples), ())
    deviation = frame["y"].loc[:27].std(ddof=0)
    np.testing.assert_allclose(batch.inputs[0, :, 0] * deviation, [0 - 9, 1 - 9, 1 - 9, 0], atol=1e-3)
    np.testing.assert_array_equal(batch.inputs[0, :, 1], [0, 0, 1, 0])
    # The last training window predicts steps 26 and 27, and validation starts at 28.
    np.testing.assert_allclose(batch.targets["value"][-1, :, 0] * deviation, [26**2 - 25**2, 27**2 - 25**2], rtol=1e-5)


@pytest.mark.parametrize("options", [{"horizon": 0}, {"autoregressive": False}])
def test_flow_from_weather_alone_never_reads_the_flow(tmp_path, options):
    frames = rivers(), rivers().assign(flow=np.random.default_rng(1).normal(size=200))
    inputs = [load("forecast", write_table(tmp_path / "a.csv", f), **RIVERS, **options).train[0].inputs for f in frames]
    np.testing.assert_array_equal(*inputs)


def test_parts_can_start_at_given_dates(tmp_path):
    data = load(
        "forecast", write_table(tmp_path / "a.csv", rivers()), **RIVERS, valid_from="2021-03-01", test_from="2021-04-01"
    )
    assert [part["windows"] for part in data.preprocessing["parts"].values()] == [2 * (59 - 8), 2 * 31, 2 * 10]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"window": 70}, "the train split has 70 steps"),
        ({"horizon": 16}, "the valid split has 15 steps"),
        ({"test_from": "2030-01-01"}, "the test split has 0 steps"),
        ({"test_from": "March"}, "task.test_from=March"),
        ({"covariates": "flow", "horizon": 0}, "named twice"),
        ({"covariates": "", "horizon": 0}, "needs task.covariates"),
        ({"centre": True, "horizon": 0}, "task.centre"),
        ({"target": "", "covariates": ""}, "give --task.target"),
        ({"season": 365}, "task.season=365"),
        ({"test_share": 0.9}, "nothing to train on"),
    ],
)
def test_options_that_do_not_fit_are_refused(tmp_path, options, cause):
    assert cause in refusal(load, "forecast", write_table(tmp_path / "a.csv", rivers()), **RIVERS | options)


def test_with_no_file_there_are_noisy_sines_but_no_columns_to_name():
    baselines = load("forecast").baselines
    assert 0.1 < baselines["ridge"]["rmse"] < 0.12 < baselines["naive"]["rmse"]
    assert "give --task.path" in refusal(load, "forecast", target="flow")


def test_files_that_differ_only_in_how_they_are_read_share_a_program():
    forms = [
        TASKS.parse({"name": "forecast", **o}).shared_form() for o in ({}, {"path": "a", "target": "b"}, {"window": 3})
    ]
    assert forms[0] == forms[1] != forms[2] and hash(forms[0]) == hash(forms[1])
