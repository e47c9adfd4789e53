"""Functional ANOVA of a random forest (Hutter, Hoos and Leyton-Brown, 2014), over the unit cube.

A tree is constant on boxes, so its marginals are finite sums. Unlike the paper, this decomposes the forest's mean and
not each tree: a single tree's errors look like interactions, and averaging its shares would keep them.
"""

import itertools
from dataclasses import dataclass
from typing import Any

import numpy as np
from jaxtyping import Float
from scipy.stats import qmc

GRID = (np.arange(60) + 0.5) / 60
"""The points along each dimension at which marginals are given."""
_TREES = 32
_MOST_LEAVES = 1024
_SOBOL_POINTS = 4096
Term = tuple[int, ...]
"""One dimension, or a pair."""


@dataclass(frozen=True)
class Decomposition:
    shares: dict[Term, float]
    """Each term's share of the variance. A pair's is that of its interaction alone."""
    marginals: Float[np.ndarray, "trees dimensions grid"]
    """The prediction at a value of one dimension, averaged over all the others."""
    interactions: dict[Term, Float[np.ndarray, "grid grid"]]
    """A pair's marginal, less the mean and both main effects."""
    fit: float
    """The out-of-bag R²: each trial is predicted by the trees that did not see it."""

    @property
    def higher_order(self) -> float:
        return max(0.0, 1 - sum(self.shares.values()))


def decompose(points: Float[np.ndarray, "trials dimensions"], values: Float[np.ndarray, " trials"]) -> Decomposition:
    """Splits the variance of a forest fitted to `values`, which must not all be equal, among dimensions and pairs."""
    from sklearn.ensemble import RandomForestRegressor  # slow to import, and most studies have no use for it

    # Standardised, because scikit-learn does not split a node whose variance is below machine precision.
    centre, scale = values.mean(), values.std()
    forest = RandomForestRegressor(_TREES, max_leaf_nodes=_MOST_LEAVES, oob_score=True, random_state=0)
    forest.fit(points, (values - centre) / scale)
    trees = [_Tree(estimator.tree_, points.shape[1]) for estimator in forest.estimators_]

    singles = [(dimension,) for dimension in range(points.shape[1])]
    pairs = list(itertools.combinations(range(points.shape[1]), 2))
    main = np.array([[tree.effect(term) for term in singles] for tree in trees])
    interactions = {pair: np.mean([tree.effect(pair) for tree in trees], 0) for pair in pairs}
    effects = dict(zip(singles, main.mean(0), strict=True)) | interactions
    variances = {term: float(np.mean(effect**2)) for term, effect in effects.items()}
    everywhere = qmc.Sobol(points.shape[1], rng=0).random(_SOBOL_POINTS)
    total = max(float(forest.predict(everywhere).var()), sum(variances.values())) or 1
    return Decomposition(
        shares={term: variance / total for term, variance in variances.items()},
        marginals=centre + scale * (np.array([tree.mean for tree in trees])[:, None, None] + main),
        interactions={pair: scale * effect for pair, effect in interactions.items()},
        fit=float(forest.oob_score_),
    )


class _Tree:
    """A fitted tree as boxes, which give its effects exactly."""

    def __init__(self, tree: Any, dimensions: int) -> None:
        low, high = np.zeros((tree.node_count, dimensions)), np.ones((tree.node_count, dimensions))
        splits = tree.children_left >= 0
        level = np.array([0])
        while len(level := level[splits[level]]):
            left, right, feature = tree.children_left[level], tree.children_right[level], tree.feature[level]
            low[left], low[right], high[left], high[right] = low[level], low[level], high[level], high[level]
            high[left, feature] = low[right, feature] = tree.threshold[level]
            level = np.concatenate([left, right])
        low, high = low[~splits], high[~splits]
        values = tree.value[~splits, 0, 0]
        volumes = (high - low).prod(1)
        self.mean = volumes @ values
        self._mass = volumes * (values - self.mean)
        # For each dimension, leaves by grid: the density of a leaf spread evenly along it.
        self._density = [
            ((low[:, [axis]] < GRID) & (high[:, [axis]] >= GRID)) / (high - low)[:, [axis]]
            for axis in range(dimensions)
        ]
        self._main = [self._mass @ density for density in self._density]

    def effect(self, term: Term) -> Float[np.ndarray, "*grid"]:
        """One dimension's main effect, or the interaction of a pair, on `GRID`."""
        if len(term) == 1:
            return self._main[term[0]]
        one, other = term
        both = (self._density[one].T * self._mass) @ self._density[other]
        return both - self._main[one][:, None] - self._main[other]
