"""Choices between checkpoints and between trials. They see validation scores and nothing else."""

import math
from collections.abc import Mapping

from lstm_research.records.run import Metric, RunRecord, Scores

RULE = (
    "runs that did not diverge first, then the earliest to solve, then by score, then by loss, then the earlier trial"
)


def score_rank(metric: Metric, valid: Scores) -> tuple[float, float]:
    """A sort key that puts the best scores first, and a missing score last. The loss breaks ties."""
    score, loss = valid.get(metric.name), valid.get("loss")
    signed = math.inf
    if score is not None:
        signed = -score if metric.higher_is_better else score
    return signed, math.inf if loss is None else loss


def ranked_trials(trials: Mapping[int, RunRecord]) -> list[int]:
    """The trials' numbers, ordered by `RULE` with the best first."""

    def rank(number: int) -> tuple[float, ...]:
        run = trials[number]
        solved_at = math.inf if run.solved_at is None else run.solved_at
        return run.status == "diverged", solved_at, *score_rank(run.metric, run.valid), number

    return sorted(trials, key=rank)


def best_tenth(trials: Mapping[int, RunRecord]) -> list[int]:
    """The numbers of the best tenth of the trials, as in Greff et al. Diverged trials count towards its size."""
    return ranked_trials(trials)[: math.ceil(len(trials) / 10)]
