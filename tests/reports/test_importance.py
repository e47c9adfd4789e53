import itertools

import numpy as np
import pytest
from sklearn.tree import DecisionTreeRegressor

from lstm_research.reports.analysis import fanova
from lstm_research.reports.analysis.importance import of_searches
from tests.reports.synthetic import GREFF_SPACE, build, results_of


def test_ishigamis_known_shares_are_recovered():
    points = np.random.default_rng(0).random((4000, 3))
    x = np.pi * (2 * points.T - 1)
    parts = fanova.decompose(points, np.sin(x[0]) + 7 * np.sin(x[1]) ** 2 + 0.1 * x[2] ** 4 * np.sin(x[0]))
    known = {(0,): 0.3139, (1,): 0.4424, (2,): 0, (0, 1): 0, (0, 2): 0.2437, (1, 2): 0}
    assert parts.shares == pytest.approx(known, abs=0.05)
    assert parts.marginals[:, 1].mean(0) == pytest.approx(7 * np.sin(np.pi * (2 * fanova.GRID - 1)) ** 2, abs=1.0)


def test_a_trees_effects_equal_averages_of_its_predictions():
    # Trials on a lattice put every split between two of its points, so that averages over it are exact.
    random, lattice = np.random.default_rng(0), (np.arange(4) + 0.5) / 4
    points = np.array(list(itertools.product(lattice, repeat=3)))
    fitted = DecisionTreeRegressor(max_leaf_nodes=30, random_state=0).fit(points, random.normal(size=64))
    cube = fitted.predict(points).reshape(4, 4, 4)
    pair = cube.mean(1) - cube.mean((1, 2))[:, None] - cube.mean((0, 1)) + cube.mean()
    tree = fanova._Tree(fitted.tree_, 3)
    assert tree.mean + tree.effect((1,))[7::15] == pytest.approx(cube.mean((0, 2)))
    assert tree.effect((0, 2))[7::15, 7::15] == pytest.approx(pair, abs=1e-9)


def importance_of(outcome, trials=200):
    search = {"trials": trials, "protocol": "greff", "space": GREFF_SPACE}
    return next((found["A"] for found in of_searches(results_of(build(outcome, "A", search=search))).values()), None)


def test_a_study_of_greffs_size_recovers_shares_on_the_searched_scales():
    def outcome(slot):
        # Both terms are uniform on their own scales, with variances in the ratio 4 to 1. Test scores say otherwise.
        valid = np.log10(slot.values["train.lr"]) / 2 + np.log10(slot.values["model.hidden"])
        return {"valid": 1e-9 * valid, "score": slot.values["train.input_noise"]}

    found = importance_of(outcome)
    shares = {found.name(term): share for term, share in found.parts.shares.items()}
    assert [shares[name] for name in ("lr", "hidden", "momentum", "input_noise")] == pytest.approx(
        [0.8, 0.2, 0, 0], abs=0.05
    )
    assert found.parts.fit > 0.9
    assert importance_of(outcome).parts.shares == found.parts.shares


def test_trials_without_a_score_count_as_the_worst():
    def outcome(slot):
        return {"score": None if slot.values["train.lr"] > 1e-4 else float(slot.trial % 20 == 0)}

    found = importance_of(outcome)
    assert found.name(max(found.parts.shares, key=found.parts.shares.get)) == "lr"


def test_noise_fits_badly_and_too_little_data_is_not_analysed():
    random = np.random.default_rng(0)
    assert importance_of(lambda slot: random.normal()).parts.fit < 0.1
    assert importance_of(lambda slot: random.normal(), trials=8) is None
    assert importance_of(lambda slot: 1.0) is None
