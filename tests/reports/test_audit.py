"""Each flaw, planted alone in a study that is otherwise clean."""

import pytest

from lstm_research.config.study import Study
from lstm_research.records.run import Evaluation, Metric
from lstm_research.records.study import StudyRecords
from lstm_research.reports.analysis.audit import audit
from lstm_research.reports.analysis.comparison import judge
from tests.reports.synthetic import ACCURACY, LR, build, config, from_table, results_of, solving

FALLING = [Evaluation(step=step, train_loss=None, valid={"loss": 10 - step / 1000}) for step in range(0, 1001, 100)]


def study(in_b=(), best_rate=0.003, **options):
    def outcome(slot):
        distance = abs(slot.values.get("train.lr", best_rate) / best_rate - 1) * (slot.phase == "search")
        found = {"score": 8 + slot.seed % 10 / 100, "valid": 8 + distance / (1 + distance)}
        return found | dict(in_b) if slot.model == "B" else found

    return build(outcome, **{"search": {"trials": 30, "space": LR}} | options)


def findings(*studies):
    return {finding.flaw: finding.detail for finding in audit(results_of(*studies))}


def test_clean_studies_raise_nothing():
    assert findings(study()) == {}
    assert findings(study({"params": 10_400}, grid={"task.lag": [10, 20]})) == {}
    assert findings(study(search={"trials": 50, "space": LR, "protocol": "greff"})) == {}
    assert findings(from_table({"A": [solving(100, history=FALLING)] * 5, "B": [solving(None, 0.6)] * 5})) == {}


@pytest.mark.parametrize(
    ("planted", "flaw", "detail"),
    [
        ({"in_b": {"params": 12_000}}, "Unequal sizes", "B has 12,000 parameters and A has 10,000"),
        ({"in_b": {"budget": 2000}}, "Unequal budgets", "B has 64,000 training sequences"),
        ({"in_b": {"config": config(batch_size=8)}}, "Unequal budgets", "B has 8,000"),
        ({"in_b": {"config": config(patience=3)}}, "Unequal budgets", "patience 3 for B"),
        ({"best_rate": 1e-4}, "Optimum at the edge", "train.lr at the low end"),
        ({"best_rate": 0.1}, "Optimum at the edge", "train.lr at the high end"),
        ({"in_b": {"history": FALLING}}, "Still improving", "5 of 5 runs for B"),
        ({"in_b": {"skipped_updates": 11}}, "Skipped updates", "5 of 5 runs for B"),
        ({"in_b": {"best_step": 0}}, "Never improved", "5 of 5 runs for B"),
        ({"in_b": {"score": 10.9}}, "At chance", "for B"),
        ({"in_b": {"score": 9.0, "baselines": {"ridge": {"loss": 8.5}}}}, "Simple predictor wins", "ridge for B"),
        ({"seeds": 3}, "Too few seeds", "n = 3 for every model"),
        ({"in_b": {"status": "diverged"}}, "Diverged runs", "5 of 5 for B"),
        ({"in_b": {"score": None}}, "Scores not finite", "5 of 5 for B"),
        ({"in_b": {"versions": {"jax": "0.11.2"}}}, "Mixed code versions", "jax 0.10.2 (35 runs) and 0.11.2 (35 runs)"),
        ({"in_b": {"revisions": {"trainer": 2}}}, "Mixed code versions", "trainer revision 1 (35 runs) and 2"),
        ({"in_b": {"device": "NVIDIA H100"}}, "Mixed devices", "NVIDIA H100 (35 runs)"),
        ({"in_b": {"data_checksum": "other"}}, "Mixed data", "2 versions of the data"),
    ],
)
def test_a_planted_flaw_is_named(planted, flaw, detail):
    found = findings(study(**planted))
    assert list(found) == [flaw]
    assert detail in found[flaw]


@pytest.mark.parametrize(
    ("searched", "best", "end"),
    [
        ({"choice": [0.3, 0.1, 0.2]}, 0.1, "low"),
        ({"choice": [0.3, 0.1, 0.2]}, 0.2, None),
        ({"one_minus_log_uniform": [0.01, 1]}, 0.99, "high"),
        ({"one_minus_log_uniform": [0.01, 1]}, 0, None),
        ({"uniform": [0, 1]}, 0, None),
    ],
)
def test_an_edge_counts_only_where_the_range_could_be_widened(searched, best, end):
    search = {"trials": 50, "space": {"train.momentum": searched}}
    found = findings(build(lambda slot: 8 + abs(slot.values["train.momentum"] - best), search=search))
    assert found.get("Optimum at the edge") == (end and f"train.momentum at the {end} end for every model")


def tuned(name, searched, tried, best):
    """The audit of a search that drew exactly `tried`."""
    search = {"trials": len(tried), "space": {name: {"uniform": [1, 2]}}}
    whole = build(lambda slot: 8 + (slot.phase == "search" and tried[slot.trial] != best), "A", search=search)
    slots = [slot.model_copy(update={"values": {name: tried[slot.trial]}}) for slot in whole.slots]
    stated = Study.parse(whole.study.model_dump() | {"search": search | {"space": {name: searched}}})
    return findings(StudyRecords(stated, slots, whole.records)).get("Optimum at the edge")


@pytest.mark.parametrize(
    ("name", "searched", "tried", "best", "extreme"),
    [
        ("train.lr", LR["train.lr"], [1e-3, 3e-3, 1e-2], 1e-2, "highest"),
        ("train.lr", LR["train.lr"], [1e-3, 3e-3, 1e-2], 1e-3, "lowest"),
        ("train.lr", LR["train.lr"], [1e-3, 3e-3, 1e-2], 3e-3, None),
        ("train.lr", {"choice": [0.1, 0.2]}, [0.1, 0.2], 0.2, "highest"),
        ("train.lr", {"choice": [0.1, 0.2, 0.3, 0.4]}, [0.1, 0.2, 0.3], 0.3, "highest"),
        ("train.lr", {"uniform": [0, 1]}, [0.2, 0.4, 0.6], 0.2, "lowest"),
        ("model.dropout", {"uniform": [0, 1]}, [0.2, 0.4, 0.6], 0.6, "highest"),
        ("model.dropout", {"uniform": [0, 1]}, [0.2, 0.4, 0.6], 0.2, None),
        ("model.layers", {"choice": [1, 2]}, [1, 2], 2, None),
        ("model.init", {"choice": ["a", "b", "c"]}, ["a", "b", "c"], "c", None),
    ],
)
def test_a_choice_with_nothing_tried_beyond_it_is_named(name, searched, tried, best, extreme):
    assert tuned(name, searched, tried, best) == (extreme and f"{name} at the {extreme} value tried for A")


def test_trials_that_never_improved_count_only_where_trials_are_reported():
    def outcome(slot):
        stuck = slot.phase == "search" and slot.trial < 3
        return {"score": 11.0, "best_step": 0} if stuck else 8.0

    search = {"trials": 50, "space": LR}
    assert "Never improved" not in findings(build(outcome, search=search))
    found = findings(build(outcome, search=search | {"protocol": "greff"}))
    assert found["Never improved"].startswith("3 of 50 trials for every model")


MSE = Metric(name="loss", solved_when="MSE < 0.01")


@pytest.mark.parametrize(
    ("metric", "trivial", "curve", "named"),
    [
        (ACCURACY, 0.125, [0.1, 1.0, 0.2], True),
        (ACCURACY, 0.125, [0.1, 1.0, None], True),
        (ACCURACY, None, [0.1, 1.0, 0.2], True),
        (ACCURACY, 0.125, [0.1, 1.0, 0.97], False),
        (ACCURACY, 0.125, [0.1, 1.0, 0.2, 1.0], False),
        (MSE, 0.167, [1.0, 0.005, 0.15], True),
        (MSE, 0.167, [1.0, 0.005, 0.012], False),
    ],
)
def test_a_run_that_solves_and_then_collapses_is_named(metric, trivial, curve, named):
    history = [Evaluation(step=100 * at, train_loss=None, valid={metric.name: x}) for at, x in enumerate(curve)]
    shared = {"metric": metric, "trivial": {metric.name: trivial}}
    runs = [solving(100, curve[1], history=history, **shared)] + [solving(100, curve[1], history=[], **shared)] * 4
    found = findings(from_table({"A": runs}))
    assert {flaw: detail.partition(" (")[0] for flaw, detail in found.items()} == (
        {"Solved, then collapsed": "1 of 5 runs for A"} if named else {}
    )


def test_a_run_that_solves_and_then_diverges_has_collapsed():
    runs = [solving(100, status="diverged"), solving(None, status="diverged"), *[solving(100)] * 3]
    assert findings(from_table({"A": runs}))["Solved, then collapsed"].startswith("1 of 5 runs for A")


def test_a_run_that_solves_validation_and_fails_the_test_is_named():
    runs = [solving(100, score, valid=1.0) for score in (0.5, 0.6, 0.95, 1.0)] + [solving(None, 0.2, valid=0.9)]
    found = findings(from_table({"A": runs}))
    assert list(found) == ["Solved, but failed the test"]
    assert found["Solved, but failed the test"].startswith("2 of 5 runs for A")


def test_missing_runs_are_named_with_their_column():
    whole = study(grid={"task.lag": [10, 20]})
    records = {key: run for key, run in whole.records.items() if key != whole.slots[0].id}
    assert findings(StudyRecords(whole.study, whole.slots, records)) == {"Missing runs": "at lag 10: 1 of 35 for A"}


def test_joined_studies_with_unequal_searches_are_named():
    found = findings(study(models="A"), study(models="B", search=None))
    assert found == {"Unequal budgets": "30 trials for A; no search for B"}


def test_rows_that_are_the_same_runs_are_named():
    whole = study(search=None)
    slots = whole.slots[:5] + [slot.model_copy(update={"model": "B"}) for slot in whole.slots[:5]]
    assert findings(StudyRecords(whole.study, slots, whole.records)) == {"Repeated runs": "A and B are the same runs"}


def test_many_models_need_more_seeds_on_a_solve_or_fail_task():
    found = findings(from_table({label: [solving(100)] * 5 for label in "ABCDEFGH"}))
    assert "it takes 6" in found["Too few seeds"]


@pytest.mark.parametrize(("models", "seeds"), [(5, 5), (6, 5), (6, 6), (10, 6), (11, 6), (11, 7)])
def test_seeds_are_too_few_exactly_when_always_and_never_solving_are_not_separated(models, seeds):
    outcomes = {f"never {number}": [solving(None)] * seeds for number in range(1, models)}
    study = from_table({"always": [solving(100)] * seeds, **outcomes})
    (column,) = results_of(study).columns
    assert ("Too few seeds" in findings(study)) == (not judge(column).bold)
