"""Simulated studies, judged by the rules that make the tables: how often intervals cover, and false wins appear.

A false win is any model beaten by an equal one. Nothing is bold without one, so this bounds the rate of false bold.
"""

import itertools
import math
import string
from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from lstm_research.reports.analysis.comparison import deciding, judge
from lstm_research.reports.analysis.results import Trial
from lstm_research.reports.tables import entries
from tests.reports.synthetic import LR, build, from_table, results_of, solving


def slack(repeats):
    """Two and a half standard errors of a simulated 5%."""
    return 2.5 * math.sqrt(0.05 * 0.95 / repeats)


def with_runs(column, runs):
    return replace(column, entries={label: replace(entry, runs=runs[label]) for label, entry in column.entries.items()})


def scored(run, score):
    return run.model_copy(update={"test": {"loss": score}})


def any_difference(verdict):
    return any(deciding(against.contrasts) for against in verdict.against_baseline.values())


@pytest.mark.parametrize(("seeds", "models"), [(3, 2), (3, 5), (5, 5)])
def test_intervals_over_seeds_cover_and_equal_models_seldom_win(seeds, models):
    random, labels, repeats = np.random.default_rng(0), "ABCDE"[:models], 1500
    (column,) = results_of(from_table({label: [0.0] * seeds for label in labels})).columns
    run, outcomes = column.records[0], []
    for _ in range(repeats):
        # A seed's luck is partly shared, and the models are not equally steady.
        draws = random.normal(size=seeds) + random.normal(size=(models, seeds)) * np.arange(1, models + 1)[:, None]
        study = with_runs(
            column, {label: [scored(run, x) for x in row] for label, row in zip(labels, draws, strict=True)}
        )
        verdict = judge(study)
        row = entries.facts(study, verdict, study.entries["A"])
        difference = verdict.against_baseline["B"].contrasts[0].difference
        covered = row["low"] <= 0 <= row["high"], difference.low <= 0 <= difference.high
        outcomes.append((*covered, bool(verdict.beaten), any_difference(verdict)))
    rates = np.mean(outcomes, 0)
    print(f"normal, {seeds=}, {models=}: covered {rates[0]:.1%} and {rates[1]:.1%}, false win {rates[2]:.1%}")
    assert rates[:2] == pytest.approx(0.95, abs=slack(repeats))
    assert max(rates[2:]) <= 0.05 + slack(repeats)


@pytest.mark.parametrize(("seeds", "models"), [(3, 2), (3, 4), (5, 2), (5, 4)])
def test_two_humped_scores_get_exact_intervals_and_seldom_a_false_win(seeds, models):
    """Every possible outcome is judged, and weighted by its probability, so there is no simulation error."""
    labels = "ABCD"[:models]
    (column,) = results_of(
        from_table({label: [solving(100)] + [solving(None)] * (seeds - 1) for label in labels})
    ).columns
    solved, failed = column.records[:2]
    counts, outcomes = list(itertools.product(range(seeds + 1), repeat=models)), []
    for outcome in counts:
        runs = {label: [solved] * k + [failed] * (seeds - k) for label, k in zip(labels, outcome, strict=True)}
        verdict = judge(with_runs(column, runs))
        outcomes.append((bool(verdict.beaten), any_difference(verdict)))
    rows = []
    for k in range(seeds + 1):
        study = with_runs(column, {label: [solved] * k + [failed] * (seeds - k) for label in labels})
        rows.append(entries.facts(study, judge(study), study.entries["A"]))
    assert all(math.isnan(row["low"]) for row in rows), "a t interval does not cover two humps"

    coverage, false_wins = [], []
    for chance in np.linspace(0.05, 0.95, 19):
        weights = stats.binom.pmf(range(seeds + 1), seeds, chance)
        coverage.append(weights @ [row["solved_low"] <= chance <= row["solved_high"] for row in rows])
        false_wins.append(weights[np.array(counts)].prod(1) @ np.array(outcomes))
    print(f"solving, {seeds=}, {models=}: covered {min(coverage):.1%}, false win {np.max(false_wins, 0)[0]:.1%}")
    assert min(coverage) >= 0.95
    assert np.max(false_wins) <= 0.05


def humps(random, shape, centres, weights=None):
    return random.choice(centres, shape, p=weights) + 0.001 * random.normal(size=shape)


EQUAL_SCORES = {
    "solved or at chance": lambda random, shape: humps(random, shape, [0.125, 0.995]),
    "mostly solved": lambda random, shape: humps(random, shape, [0.125, 0.995], [0.2, 0.8]),
    "two unsolved humps": lambda random, shape: humps(random, shape, [0.1, 0.9]),
    "three humps": lambda random, shape: humps(random, shape, [0.1, 0.5, 0.995]),
    "one unsolved hump": lambda random, shape: random.normal(0.5, 0.05, shape),
    "skewed across the criterion": lambda random, shape: 1 - random.lognormal(-4.6, 1, shape),
}


def accurate(run, accuracy):
    return run.model_copy(update={"test": {"accuracy": accuracy}, "solved_at": 100 if accuracy >= 0.99 else None})


@pytest.mark.parametrize("kind", EQUAL_SCORES)
@pytest.mark.parametrize(("seeds", "models"), [(4, 2), (5, 2), (5, 4), (6, 8), (10, 2), (10, 4), (20, 2)])
def test_testing_both_the_share_solved_and_the_score_seldom_gives_a_false_win(seeds, models, kind):
    random, labels, repeats = np.random.default_rng(0), string.ascii_uppercase[:models], 1000
    (column,) = results_of(from_table({label: [solving(None)] * seeds for label in labels})).columns
    run, outcomes = column.records[0], []
    for draws in EQUAL_SCORES[kind](random, (repeats, models, seeds)):
        runs = {label: [accurate(run, x) for x in row] for label, row in zip(labels, draws, strict=True)}
        verdict = judge(with_runs(column, runs))
        outcomes.append((bool(verdict.beaten), any_difference(verdict)))
    rates = np.mean(outcomes, 0)
    print(f"{kind}, {seeds=}, {models=}: false win {rates[0]:.1%}, against the baseline {rates[1]:.1%}")
    assert max(rates) <= 0.05


@pytest.mark.parametrize("solving_share", [0.05, 0.3])
def test_a_best_tenth_of_two_humped_scores_seldom_gives_a_false_win(solving_share):
    random, trials, repeats = np.random.default_rng(0), 50, 500
    search = {"trials": trials, "protocol": "greff", "space": LR}
    (column,) = results_of(build(lambda slot: solving(None), search=search)).columns
    run = column.records[0]

    def searched(entry):
        valid = humps(random, trials, [0.125, 0.995], [1 - solving_share, solving_share])
        test = valid + 0.001 * random.normal(size=trials)
        ranked = [Trial(accurate(run, test[number]), {}, number) for number in np.argsort(-valid)]
        return replace(entry, runs=[trial.record for trial in ranked[:5]], trials=ranked)

    studies = (
        replace(column, entries={key: searched(one) for key, one in column.entries.items()}) for _ in range(repeats)
    )
    rate = np.mean([bool(judge(study).beaten) for study in studies])
    print(f"best tenth of two humps, {solving_share=}: false win {rate:.1%}")
    assert rate <= 0.05


@pytest.mark.parametrize("shared", [0, 0.9])
def test_a_best_tenth_is_judged_as_a_selection_from_shared_trials(shared):
    """`shared` is the part of the variance that a trial's settings give to every model alike."""
    random, trials, repeats = np.random.default_rng(0), 100, 500
    (column,) = results_of(build(lambda slot: 1.0, search={"trials": trials, "protocol": "greff", "space": LR})).columns
    run, outcomes = column.records[0], []

    def searched(entry, settings):
        valid = shared**0.5 * settings + (1 - shared) ** 0.5 * random.normal(size=trials)
        test = valid + 0.1 * random.normal(size=trials)
        ranked = [Trial(scored(run, test[number]), {}, number) for number in np.argsort(valid)]
        return replace(entry, runs=[trial.record for trial in ranked[:10]], trials=ranked)

    truth = np.sort(random.normal(size=(20_000, trials)))[:, :10].mean()
    for _ in range(repeats):
        settings = random.normal(size=trials)
        verdict = judge(replace(column, entries={key: searched(one, settings) for key, one in column.entries.items()}))
        mean, against = verdict.means["A"], verdict.against_baseline["B"]
        outcomes.append((abs(mean.value - truth) <= mean.half_width, bool(verdict.beaten), against.greff_p < 0.05))
    covered, false_bold, false_greff = np.mean(outcomes, 0)
    print(f"best tenth, {shared=}: covered {covered:.1%}, false win {false_bold:.1%}, by Greff's {false_greff:.1%}")
    assert covered == pytest.approx(0.95, abs=slack(repeats))
    assert false_bold == pytest.approx(0.05, abs=slack(repeats))
    assert false_greff > 0.1 if not shared else false_greff < 0.02, "Greff's test errs either way"
