"""The probe of Radford et al. (2017), "Learning to Generate Reviews and Discovering Sentiment"."""

from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float, Int
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import l1_min_c

Examples = tuple[Float[np.ndarray, "sentences units"], Int[np.ndarray, " sentences"]]

# The inverse penalties C to try, as multiples of the smallest one that leaves any weight at all.
_LOOSENINGS = 2.0 ** np.arange(1, 8)


class Probe(NamedTuple):
    sparse: Pipeline
    """L1-penalised logistic regression on all units, each of which is standardised."""
    unit: int
    """The unit with the largest weight."""
    alone: Pipeline
    """Logistic regression on that unit."""

    def scores(self, states: Float[np.ndarray, "sentences units"], labels: Int[np.ndarray, " sentences"]) -> Any:
        return {
            "probe_accuracy": 100 * self.sparse.score(states, labels),
            "unit_accuracy": 100 * self.alone.score(states[:, [self.unit]], labels),
            "units_used": np.count_nonzero(self.sparse[-1].coef_),
        }

    def unit_probabilities(self, states: Float[np.ndarray, "steps units"]) -> Float[np.ndarray, " steps"]:
        """Returns the probability of label 1, from the chosen unit alone."""
        return self.alone.predict_proba(states[:, [self.unit]])[:, 1]


def fit_probe(train: Examples, valid: Examples) -> Probe:
    """Fits the probe with the penalty that does best on validation. A tie goes to the strongest penalty."""
    states, labels = train
    tightest = l1_min_c(StandardScaler().fit_transform(states), labels, loss="log")
    candidates = [
        make_pipeline(StandardScaler(), _sparse_regression(tightest * loosening)).fit(states, labels)
        for loosening in _LOOSENINGS
    ]
    sparse = max(candidates, key=lambda candidate: candidate.score(*valid))
    unit = int(np.abs(sparse[-1].coef_[0]).argmax())
    return Probe(sparse, unit, make_pipeline(StandardScaler(), LogisticRegression()).fit(states[:, [unit]], labels))


def _sparse_regression(inverse_penalty: float) -> LogisticRegression:
    return LogisticRegression(C=inverse_penalty, l1_ratio=1, solver="liblinear", tol=1e-3, random_state=0)
