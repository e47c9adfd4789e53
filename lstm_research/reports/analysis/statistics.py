"""Estimates and tests on plain numbers. What cannot be estimated is NaN."""

import functools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float
from scipy import stats

ALPHA = 0.05
_RESAMPLES = 2000
Sample = Float[np.ndarray, " runs"]


class Mean(NamedTuple):
    value: float
    error: float
    """The standard error."""
    n: int

    @property
    def half_width(self) -> float:
        """Half the width of the 95% t interval."""
        return critical_t(self.n - 1) * self.error


class Selection(NamedTuple):
    """The mean of a search's best trials."""

    mean: Mean
    resampled: Float[np.ndarray, " resamples"]
    """The same mean in each search that is resampled from this one."""


class Difference(NamedTuple):
    """An estimated difference, with its 95% interval."""

    value: float
    low: float = math.nan
    high: float = math.nan
    p: float = math.nan
    """The two-sided p-value, before any correction for multiple tests."""


@functools.lru_cache(maxsize=1024)
def critical_t(freedom: float) -> float:
    return float(stats.t.isf(ALPHA / 2, freedom))


def mean(sample: Sample) -> Mean:
    n = len(sample)
    if n < 2:
        return Mean(float(sample[0]) if n else math.nan, math.nan, n)
    # Equal values have no spread, though rounding in their mean would give them some.
    return Mean(float(sample.mean()), float((sample - sample[0]).std(ddof=1)) / math.sqrt(n), n)


def select(ranked: Sample, numbers: Sequence[int], kept: int) -> Selection:
    """The mean of the first `kept` of a search's trials, with the error of repeating the whole search.

    The kept trials are not independent draws: where the cut falls varies from search to search, which their own spread
    does not show. So the error comes from resampling all the trials and selecting again.
    """
    plain = mean(ranked[:kept])
    if math.isnan(plain.error):
        return Selection(plain, np.full(_RESAMPLES, math.nan))
    scored = np.isfinite(ranked)
    # In the order of the trials' numbers, so that every model resamples the same trials. One with no score ranks last.
    ranks = (np.where(scored, scored.cumsum(), scored.sum()) - 1)[np.argsort(numbers)]
    random = np.random.default_rng(0)
    draws = (random.choice(ranks, (100, len(ranks))) for _ in range(_RESAMPLES // 100))
    means = np.concatenate([ranked[scored][np.partition(drawn, kept - 1)[:, :kept]].mean(1) for drawn in draws])
    return Selection(plain._replace(error=max(plain.error, float(means.std(ddof=1)))), means)


def paired_selections(one: Selection, other: Selection) -> Difference:
    """A t-test of `one - other` for searches over the same trials, whose luck in the draw then cancels."""
    error = float((one.resampled - other.resampled).std(ddof=1))
    kept = one.mean.n
    return _t_test(one.mean.value - other.mean.value, error, kept - 1, kept)


def paired(one: Sample, other: Sample) -> Difference:
    """Student's t-test of `one - other`."""
    difference = mean(one - other)
    return _t_test(difference.value, difference.error, difference.n - 1, difference.n)


def welch(one: Mean, other: Mean) -> Difference:
    """Welch's t-test of `one - other`."""
    error = math.hypot(one.error, other.error)
    n = min(one.n, other.n)
    freedom = 1 / sum((side.error / error) ** 4 / (side.n - 1) for side in (one, other)) if error > 0 else n - 1
    return _t_test(one.value - other.value, error, freedom, n)


def allowing_for_humps(difference: Difference, n: int, other_n: int) -> Difference:
    """A t-test made safe for scores that fall in two humps, where its interval does not cover and is dropped.

    Equal models can put all their runs in opposite humps, which a t-test takes for certainty. So p is never less than
    the greatest probability of that.
    """
    if math.isnan(difference.p) or not difference.value:
        return Difference(difference.value, p=difference.p)
    share = n / (n + other_n)
    opposite_humps = 2 * share**n * (1 - share) ** other_n
    has_spread = not math.isnan(difference.low)
    return Difference(difference.value, p=max(difference.p, opposite_humps) if has_spread else opposite_humps)


def _t_test(value: float, error: float, freedom: float, n: int) -> Difference:
    if not math.isfinite(value + error):
        return Difference(value)
    if error <= 1e-12 * abs(value):
        # Coarse scores can differ by the same amount every time. That is the evidence of n equal signs, and no more.
        return Difference(value, p=2.0 ** (1 - n) if value else 1.0)
    half_width = critical_t(freedom) * error
    return Difference(value, value - half_width, value + half_width, float(2 * stats.t.sf(abs(value) / error, freedom)))


@functools.lru_cache(maxsize=1024)
def solved_interval(solved: int, n: int) -> tuple[float, float]:
    """Clopper and Pearson's exact interval."""
    if n < 2:
        return math.nan, math.nan
    low, high = stats.binomtest(solved, n).proportion_ci(1 - ALPHA, method="exact")
    return float(low), float(high)


def _wilson_margins(solved: int, n: int) -> tuple[float, float]:
    """How far Wilson's interval reaches below the share solved, and above it."""
    low, high = stats.binomtest(solved, n).proportion_ci(1 - ALPHA, method="wilson")
    return solved / n - low, high - solved / n


@functools.lru_cache(maxsize=4096)
def solved_difference(solved: int, n: int, other_solved: int, other_n: int) -> Difference:
    """Boschloo's exact test, which is never weaker than Fisher's, with Newcombe's interval."""
    value = solved / n - other_solved / other_n
    if min(n, other_n) < 2:
        return Difference(value)
    if value < 0:
        mirrored = solved_difference(other_solved, other_n, solved, n)
        return Difference(value, -mirrored.high, -mirrored.low, mirrored.p)
    below, above = _wilson_margins(solved, n)
    other_below, other_above = _wilson_margins(other_solved, other_n)
    low = value - math.hypot(below, other_above)
    high = value + math.hypot(above, other_below)
    table = [[solved, other_solved], [n - solved, other_n - other_solved]]
    # Boschloo's cost grows with the product of the counts, and his advantage fades.
    test = stats.boschloo_exact if max(n, other_n) <= 12 else stats.fisher_exact
    one_sided = test(table, alternative="greater").pvalue if value else 1.0
    return Difference(value, low, high, min(1.0, 2 * float(one_sided)))


def holm(p_values: Sequence[float]) -> list[float]:
    """Applies Holm's correction to p-values. A test that could not be made stays NaN, and is not counted."""
    corrected = np.array(p_values, float)
    rising = np.argsort(corrected)[: np.count_nonzero(~np.isnan(corrected))]
    corrected[rising] = np.minimum(1, np.maximum.accumulate(corrected[rising] * np.arange(len(rising), 0, -1)))
    return corrected.tolist()


def censored_median(times: Sample, observed: Bool[np.ndarray, " runs"]) -> float:
    """Kaplan and Meier's median: the first time by which half have succeeded, or infinity if there is none."""
    survival = stats.ecdf(stats.CensoredData.right_censored(times, ~observed)).sf
    reached = survival.quantiles[survival.probabilities <= 0.5 + 1e-9]
    return float(reached[0]) if len(reached) else math.inf


def expected_best(ranked: Sample, draws: Sequence[int]) -> Float[np.ndarray, " draws"]:
    """The mean, over all subsets of each size, of the score of the subset's first-ranked trial."""
    n = len(ranked)
    ranks = np.arange(n - 1)
    expected = []
    for size in draws:
        # The probability that each rank is the best one drawn follows from that of the rank before it.
        probabilities = size / n * np.cumprod([1, *np.maximum(0, n - ranks - size) / (n - ranks - 1)])
        expected.append(probabilities[: n - size + 1] @ ranked[: n - size + 1])
    return np.array(expected)
