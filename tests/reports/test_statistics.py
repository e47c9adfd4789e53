"""Each estimate against another implementation, a published value or its definition."""

import itertools
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from lstm_research.reports.analysis import statistics

samples = st.builds(lambda seed, n: np.random.default_rng(seed).normal(size=(2, n)), st.integers(0), st.integers(2, 30))


def assert_matches(difference, result):
    assert difference[1:] == pytest.approx((*result.confidence_interval(), result.pvalue))


@given(samples)
def test_t_intervals_and_tests_match_scipy(sample):
    one, other = sample[0], 3 * sample[1] + 1
    mean, longer = statistics.mean(one), np.append(other, [0.5, 4])
    assert mean.value + mean.half_width == pytest.approx(stats.ttest_1samp(one, 0).confidence_interval().high)
    assert_matches(statistics.paired(one, other), stats.ttest_rel(one, other))
    assert_matches(statistics.welch(mean, statistics.mean(longer)), stats.ttest_ind(one, longer, equal_var=False))


def test_a_constant_difference_is_not_certainty():
    assert statistics.paired(np.array([0.3, 0.5, 0.7]), np.array([0.2, 0.4, 0.6])).p == 0.25
    assert statistics.paired(np.full(3, 0.1), np.full(3, 0.1)).p == 1
    assert statistics.welch(statistics.mean(np.full(3, 0.1)), statistics.mean(np.full(3, 0.7))).p == 0.25


@pytest.mark.parametrize(
    ("solved", "n", "interval"),
    [(81, 263, (0.2527, 0.3676)), (15, 148, (0.0578, 0.1617)), (0, 20, (0, 0.1684)), (1, 29, (0.0009, 0.1776))],
)
def test_the_solved_interval_gives_published_values(solved, n, interval):
    """The exact intervals of Newcombe's (1998) examples for a single proportion."""
    assert statistics.solved_interval(solved, n) == pytest.approx(interval, abs=1e-4)


@pytest.mark.parametrize(
    ("counts", "interval"),
    [
        ((9, 10, 3, 10), (0.1705, 0.8090)),
        ((6, 7, 2, 7), (0.0582, 0.8062)),
        ((5, 56, 0, 29), (-0.0381, 0.1926)),
        ((0, 10, 0, 20), (-0.1611, 0.2775)),
        ((10, 10, 0, 20), (0.6791, 1)),
    ],
)
def test_the_interval_of_a_difference_in_shares_gives_published_values(counts, interval):
    """Newcombe's (1998) examples for two proportions, by his method 10."""
    assert statistics.solved_difference(*counts)[1:3] == pytest.approx(interval, abs=1e-4)


def test_the_solved_test_gives_known_values_in_either_order():
    # Both outcomes are likeliest when half of all runs solve: 2 × 2⁻¹⁰.
    assert statistics.solved_difference(5, 5, 0, 5).p == pytest.approx(2 / 1024)
    assert statistics.solved_difference(4, 20, 15, 20).p == pytest.approx(stats.fisher_exact([[4, 16], [15, 5]]).pvalue)
    # Newcombe's (1998) example, 56/70 against 48/80.
    assert statistics.solved_difference(56, 70, 48, 80)[:3] == pytest.approx((0.2, 0.0524, 0.3339), abs=1e-4)
    assert statistics.solved_difference(48, 80, 56, 70)[:3] == pytest.approx((-0.2, -0.3339, -0.0524), abs=1e-4)


def test_a_bounded_test_is_never_surer_than_opposite_humps_allow():
    def bounded(one, other):
        found = statistics.welch(statistics.mean(np.array(one)), statistics.mean(np.array(other)))
        return statistics.allowing_for_humps(found, len(one), len(other))

    assert bounded([0.99, 0.991, 0.992], [0.1, 0.11, 0.12]).p == pytest.approx(2 / 2**6)
    assert bounded([1.0] * 3, [0.5] * 6).p == pytest.approx(statistics.solved_difference(3, 3, 0, 6).p, rel=1e-3)
    assert bounded([1.0] * 3, [1.0] * 3).p == 1
    assert math.isnan(bounded([1.0], [0.1, 0.2]).p)
    one, other = [0.9, 0.2, 0.7], [0.1, 0.5, 0.2]
    expected = (1 / 3, math.nan, math.nan, stats.ttest_ind(one, other, equal_var=False).pvalue)
    assert bounded(one, other) == pytest.approx(expected, nan_ok=True)


def test_holm_multiplies_by_the_tests_left_and_never_falls():
    assert statistics.holm([0.2]) == [0.2]
    assert statistics.holm([0.3, 0.01, 0.3, 0.011, 0.9, 0.0]) == pytest.approx([0.9, 0.05, 0.9, 0.05, 0.9, 0])
    assert statistics.holm([0.6, 0.7]) == [1, 1]


def test_holm_counts_only_the_tests_that_were_made():
    assert statistics.holm([0.04, math.nan, 0.01, 0.03]) == pytest.approx([0.06, math.nan, 0.03, 0.06], nan_ok=True)


def test_the_censored_median_gives_a_published_value():
    """The treated arm of Freireich et al. (1963), whose median remission is 23 weeks."""
    relapsed = [6, 6, 6, 7, 10, 13, 16, 22, 23]
    censored = [6, 9, 10, 11, 17, 19, 20, 25, 32, 32, 34, 35]
    assert statistics.censored_median(np.array(relapsed + censored, float), np.arange(21) < len(relapsed)) == 23


@given(st.integers(0))
def test_the_censored_median_follows_the_product_limit(seed):
    times = np.random.default_rng(seed).random(21)
    observed = np.arange(21) % 4 > 0
    order = np.argsort(times)
    survival = np.cumprod(1 - observed[order] / np.arange(21, 0, -1))
    assert statistics.censored_median(times, observed) == times[order][survival <= 0.5 + 1e-9][0]


@given(st.lists(st.floats(-10, 10), min_size=2, max_size=7))
def test_the_expected_best_is_the_mean_over_all_subsets(ranked):
    sizes = range(1, len(ranked) + 1)
    direct = [np.mean([subset[0] for subset in itertools.combinations(ranked, size)]) for size in sizes]
    assert statistics.expected_best(np.array(ranked), sizes) == pytest.approx(direct, abs=1e-9)
