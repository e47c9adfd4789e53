import math

import numpy as np
import pytest
from scipy import stats

from lstm_research.records.run import Metric
from lstm_research.records.study import StudyRecords
from lstm_research.reports.analysis.audit import audit
from lstm_research.reports.analysis.comparison import judge
from lstm_research.reports.render.methods import methods
from lstm_research.reports.tables.detail_tables import detail_tables
from lstm_research.reports.tables.main_table import main_table
from lstm_research.tasks.task import TASKS, Task
from tests.reports.synthetic import LR, build, config, from_table, results_of, solving

NOISE = np.array([0.01, -0.02, 0.0, 0.02, -0.01])
SOLVABLE = {name: entry.schema for name, entry in TASKS.entries().items() if entry.schema.metric.solved_when}


def tables(*studies):
    results = results_of(*studies)
    verdicts = {column: judge(column) for column in results.columns}
    return {table.name: table for table in [main_table(results, verdicts), *detail_tables(results, verdicts, {})]}


def rows(table):
    return {row[0].text: [cell.text for cell in row[1:]] for section in table.sections for row in section.rows}


def bold(table):
    return {row[0].text for section in table.sections for row in section.rows if any(cell.bold for cell in row)}


def test_the_table_shows_means_intervals_sizes_and_simple_predictors():
    ridge = {"baselines": {"ridge": {"loss": 9.5}}, "params": 1234}
    table = tables(from_table({"A": [{"score": 8.5 + x, **ridge} for x in NOISE], "B": 9 + 2 * NOISE}))["table"]
    assert rows(table) == {
        "A": ["1,234", "8.500 ± 0.020"],
        "B": ["10,000", "9.000 ± 0.039"],
        "Trivial": ["", "11.000"],
        "Ridge": ["", "9.500"],
    }
    for phrase in ("n = 5 seeds", "95% t interval", "chosen on validation", "Holm"):
        assert phrase in table.caption


@pytest.mark.parametrize(("higher_is_better", "expected"), [(False, {"A", "B"}), (True, {"C"})])
def test_bold_marks_all_that_cannot_be_separated_from_the_best(higher_is_better, expected):
    metric = Metric(name="f1", higher_is_better=higher_is_better)
    found = {"A": 0.5 + NOISE, "B": 0.502 - NOISE, "C": 0.9 + 2 * NOISE}
    study = from_table({label: [{"score": x, "metric": metric} for x in xs] for label, xs in found.items()})
    assert bold(tables(study)["table"]) == expected


def test_a_tie_is_not_bold_and_shows_the_interval_of_its_difference():
    made = tables(from_table({"A": 8.5 + NOISE, "B": 8.51 - NOISE}))
    assert not bold(made["table"])
    assert "the data separate no models" in made["table"].caption
    assert rows(made["differences"]) == {"B": ["0.01 [−0.03, 0.05]", "5", "0.52", "unresolved"]}


def test_differences_are_paired_by_seed_and_not_by_position():
    luck = np.array([0.0, 1, 2, 3, 4])
    worse = luck + 0.2 + NOISE
    (found,) = tables(from_table({"A": luck, "B": [None, *worse[1:]]}))["differences"].data
    assert (found["n"], found["verdict"]) == (4, "worse")
    assert found["p"] == pytest.approx(stats.ttest_rel(worse[1:], luck[1:]).pvalue)


def test_one_seed_earns_no_interval_bold_or_verdict():
    scored = tables(from_table({"A": [1.0], "B": [9.0]}))
    solved = tables(from_table({"A": [solving(10)], "B": [solving(None)]}))
    assert rows(scored["table"])["A"] == ["10,000", "1.00"]
    assert rows(solved["table"])["A"] == ["10,000", "1/1", "10", "0.995"]
    for made in (scored, solved):
        assert not bold(made["table"])
        assert "95%" not in made["table"].caption
        assert made["differences"].data[0]["verdict"] == "untested"


@pytest.mark.parametrize(("single", "expected"), [(1.0, set()), (5.5, {"B"}), (9.0, {"B"})])
def test_bold_stops_at_a_row_with_one_run(single, expected):
    table = tables(from_table({"A": [single], "B": 5 + NOISE, "C": 6 - NOISE}))["table"]
    assert bold(table) == expected
    assert "stops at a row with one run" in table.caption
    assert "Nothing is bold, because" not in table.caption


@pytest.mark.parametrize("sign", [1, -1])
def test_an_erratic_row_is_not_bold_below_a_beaten_one(sign):
    metric = Metric(name="f1", higher_is_better=sign < 0)
    found = {
        "erratic": [1.1, 1.2, 90, 400, 30],
        "best": 1 + NOISE,
        "beaten": 2 - NOISE,
        "close": 1.005 - NOISE,
        "failed": [0.1, 0.1, 0.1, 0.1, None],
    }
    study = from_table(
        {label: [{"score": x and sign * x, "metric": metric} for x in xs] for label, xs in found.items()}
    )
    (column,) = results_of(study).columns
    assert judge(column).beaten == {"beaten"}
    table = tables(study)["table"]
    assert bold(table) == {row["model"] for row in table.data if row.get("bold")} == {"best", "close"}


def unsolved(*scores):
    return [solving(None, score) for score in scores]


@pytest.mark.parametrize("solved", [0, 2])
def test_scores_separate_models_that_the_share_solved_does_not(solved):
    best = [solving(100, 1.0)] * solved + unsolved(0.92, 0.96, 0.98, 0.985, 0.98)[: 5 - solved]
    middle, worst = unsolved(0.62, 0.66, 0.70, 0.73, 0.79), unsolved(0.25, 0.27, 0.28, 0.30, 0.30)
    made = tables(from_table({"middle": middle, "best": best, "worst": worst}))
    assert bold(made["table"]) == {"best"}
    assert "rank by the share solved and then by score" in made["table"].caption
    assert "separate no models" not in made["table"].caption
    assert [row[-1] for row in rows(made["differences"]).values()] == ["better in score", "worse in score"]
    found = made["differences"].data[1]
    assert (found["verdict"], found["difference"], found["holm_p"]) == ("worse", 0, 1)
    # Two comparisons make four tests, and five runs a side fall in opposite humps with probability 2 × 2⁻¹⁰.
    assert [found[f"score_{name}"] for name in ("difference", "p", "holm_p")] == pytest.approx([-0.42, 2**-9, 2**-7])


def test_a_lower_score_wins_on_a_solve_or_fail_task_with_a_loss():
    metric = Metric(name="loss", solved_when="MSE < 0.01")
    found = {"A": 0.16 + NOISE / 10, "B": 0.03 + NOISE / 10}
    made = tables(from_table({key: [solving(None, x, metric=metric) for x in xs] for key, xs in found.items()}))
    assert bold(made["table"]) == {"B"}
    assert made["differences"].data[0]["verdict"] == "better"


def test_the_share_solved_ranks_before_the_score():
    sometimes = [solving(100)] * 2 + unsolved(0.1, 0.1, 0.1)
    others = {"near": unsolved(*0.9 + NOISE), "beaten": unsolved(*0.7 + NOISE)}
    assert bold(tables(from_table({"sometimes": sometimes, **others}))["table"]) == {"sometimes", "near"}

    made = tables(from_table({"never": unsolved(*0.9 + NOISE), "always": [solving(100, 0.5 + x) for x in NOISE]}))
    assert bold(made["table"]) == {"always"}
    assert rows(made["differences"])["always"][-1] == "better"


@pytest.mark.parametrize(("steps", "warned"), [(100, True), (1000, False)])
def test_captions_warn_of_scores_from_runs_that_stopped_on_solving(steps, warned):
    made = tables(from_table({label: [solving(100, steps=steps)] * 2 for label in "AB"}))
    assert ["stopped on solving" in made[name].caption for name in ("table", "differences")] == [warned] * 2


def test_nothing_is_bold_if_the_first_row_is_beaten_in_score():
    once = [solving(100, 0.5), *unsolved(*0.5 + NOISE[1:])]
    table = tables(from_table({"once": once, "never": unsolved(*0.9 + NOISE)}))["table"]
    assert not bold(table)
    assert "the best row is beaten" in table.caption


@pytest.mark.parametrize("name", SOLVABLE)
def test_the_caption_and_methods_say_where_solving_is_judged(name):
    task = SOLVABLE[name]
    study = from_table({"A": [solving(100, metric=task.metric)] * 2})
    results = results_of(study)
    (paragraph,) = methods({"study": study}, results, {column: judge(column) for column in results.columns})
    on_the_stream = task.solved_in_training is not Task.solved_in_training
    for text in (tables(study)["table"].caption, paragraph):
        stated = (
            text.partition("met the criterion (")[2].partition(task.metric.solved_when)[0] + task.metric.solved_when
        )
        assert stated in text
        assert ("validation" in stated) != on_the_stream
        assert "training" in stated or not on_the_stream


@pytest.mark.parametrize(("test_lengths", "stated"), [([65, 256], True), ([41, 64], False)])
def test_the_caption_says_when_validation_and_test_lengths_differ(test_lengths, stated):
    options = config() | {"task": {"name": "parity", "valid_lengths": [41, 64], "test_lengths": test_lengths}}
    caption = tables(from_table({"A": [solving(100, config=options)] * 2}))["table"].caption
    assert ("Lengths are 41–64 in validation and 65–256 in the test." in caption) == stated
    assert ("Lengths" in caption) == stated


def test_a_copied_run_does_not_raise_n():
    study = from_table({"A": [1.0, 2.0, 3.0]})
    copied = [slot.model_copy(update={"id": study.slots[0].id}) for slot in study.slots]
    assert tables(StudyRecords(study.study, copied, study.records))["table"].data[0]["n"] == 1
    assert tables(study, study)["table"].data == tables(study)["table"].data

    search = {"trials": 40, "protocol": "greff", "space": {"train.lr": {"choice": [0.1, 0.2]}}}
    assert tables(build(lambda slot: slot.values["train.lr"], search=search))["table"].data[0]["n"] == 1


def test_unsolved_and_diverged_runs_are_censored_at_the_budget():
    early = solving(None, status="diverged", steps=5)
    study = from_table(
        {
            "most": [solving(100), solving(200), solving(900), solving(None), early],
            "few": [solving(100), solving(200), early, early, solving(None, steps=50)],
            "late": [solving(300, status="diverged"), *[solving(400)] * 4],
        }
    )
    made = tables(study)
    assert [row[1:3] for row in rows(made["table"]).values()][:3] == [
        ["3/5 [15, 95] (1†)", "900"],
        ["2/5 [5, 85] (2†)", "> 1,000"],
        ["5/5 [48, 100] (1†)", "400"],
    ]
    assert [row["median_sequences"] for row in made["table"].data[:3]] == [900 * 32, None, 400 * 32]
    assert "> 32,000" in rows(made["details"])["few"]


def test_a_failed_run_never_leaves_a_mean():
    table = tables(
        from_table({"A": [1.0, 2.0, {"score": 60.0, "status": "diverged"}], "B": [0.1, 0.2, {"score": None}]})
    )["table"]
    assert table.data[0]["mean"] == 21
    assert rows(table)["A"][1].endswith(" (1†)")
    assert math.isnan(table.data[1]["mean"])
    assert rows(table)["B"][1] == "not finite"


def test_search_trials_stay_out_of_the_final_scores():
    study = build(lambda slot: 1.0 if slot.phase == "search" else 5.0 + slot.seed, search={"trials": 4, "space": LR})
    table = tables(study)["table"]
    assert (table.data[0]["n"], table.data[0]["mean"]) == (5, 7)
    assert "the best of 4 trials on validation" in table.caption


def test_greffs_test_compares_the_test_scores_of_the_tenth_chosen_on_validation():
    test = dict(zip("ABC", np.random.default_rng(0).normal([[0], [4], [0]], 1, (3, 40)), strict=True))
    search = {"trials": 40, "protocol": "greff", "space": LR}
    made = tables(
        build(lambda slot: {"score": test[slot.model][slot.trial], "valid": -slot.trial}, "ABC", search=search)
    )
    assert made["table"].data[0]["mean"] == pytest.approx(test["A"][-4:].mean())
    welch = stats.ttest_ind(test["B"][-4:], test["A"][-4:], equal_var=False)
    assert made["differences"].data[0]["greff_p"] == pytest.approx(2 * welch.pvalue)


def test_a_steady_gap_between_searches_is_resolved_unless_their_trials_differ():
    random, search = np.random.default_rng(0), {"trials": 100, "protocol": "greff", "space": LR}
    settings = random.normal(size=100)

    def outcome(slot):
        return settings[slot.trial] + 0.2 * (slot.model == "B") + 0.05 * random.normal()

    (paired,) = tables(build(outcome, search=search))["differences"].data
    assert (paired["test"], paired["verdict"]) == ("t paired by trial", "worse")
    assert paired["low"] < 0.2 < paired["high"]
    partial = build(lambda slot: None if (slot.model, slot.trial) == ("B", 0) else outcome(slot), search=search)
    (unpaired,) = tables(partial)["differences"].data
    assert (unpaired["test"], unpaired["verdict"]) == ("Welch", "unresolved")


def test_a_best_tenth_does_not_flatter_the_share_solved():
    search = {"trials": 20, "protocol": "greff", "space": LR}
    table = tables(build(lambda slot: solving(100 if slot.trial < 2 else None), search=search))["table"]
    assert rows(table)["A"][1].startswith("2/20 ")


def test_a_partial_study_counts_the_final_runs_that_are_not_listed_yet():
    study = build(lambda slot: None if (slot.model, slot.trial) == ("B", 0) else 1.0, search={"trials": 4, "space": LR})
    made = tables(study)
    assert all(table.caption.startswith("PARTIAL: 12 of 18 runs") for table in made.values())
    assert rows(made["table"])["B"] == ["–", "–"]


def test_tuning_at_one_column_is_not_a_partial_study():
    study = build(lambda slot: 1.0, grid={"task.lag": [1, 2]}, search={"space": LR, "at": {"task.lag": 2}})
    caption = tables(study)["table"].caption
    assert "PARTIAL" not in caption
    assert "Tuning was at lag 2 only" in caption


def test_a_part_left_out_is_named_and_does_not_make_a_study_partial():
    fewer = [{"seeds": 3, "column": {"task.lag": 2}}, {"seeds": 0, "column": {"task.lag": 2}, "model": "B"}]
    study = build(lambda slot: 8 + NOISE[slot.seed], grid={"task.lag": [1, 2]}, fewer_seeds=fewer)
    table = tables(study)["table"]
    assert rows(table)["A"][-1].endswith("(n = 3)") and rows(table)["B"][-1] == "–"
    assert "PARTIAL" not in table.caption and "–: not run." in table.caption
    assert "Left out: at lag 2: no runs for B." in map(str, audit(results_of(study)))


def test_each_column_has_its_own_metric_and_its_own_published_figures():
    def outcome(slot):
        return solving(100) if slot.values["task.name"] == "copy" else 8.0 + slot.seed

    published = [{"model": "B", "value": 8.38, "source": "Greff", "column": {"task.name": "jsb"}}]
    table = tables(build(outcome, grid={"task.name": ["jsb", "copy"]}, published=published))["table"]
    assert [tuple(heading) for heading in table.headings[2:]] == [
        *[(name, "jsb") for name in ("NLL", "Published")],
        *[(name, "copy") for name in ("Solved", "Steps", "Accuracy")],
    ]
    assert (rows(table)["A"][2], rows(table)["B"][2]) == ("–", "8.38 [1]")
    assert "[1] Greff" in table.caption


def test_joined_studies_share_a_column_only_if_it_is_one_experiment():
    def titles(*studies):
        return [column.title for column in results_of(*studies).columns]

    first = from_table({"A": 8 + NOISE})
    more_models = from_table({"B": 9 - NOISE}, seed=100)
    assert titles(first, more_models) == ["jsb"]
    assert tables(first, more_models)["differences"].data[0]["test"] == "Welch"
    assert titles(first, from_table({"A": NOISE}, task={"name": "nottingham"})) == ["jsb", "nottingham"]
    same_label = from_table({"A": [{"score": 1.0, "config": config(lr=1)}]}, salt="other")
    other_data = from_table({"B": [{"score": 1.0, "data_checksum": "other"}]})
    assert titles(first, same_label) == titles(first, other_data) == ["jsb (study1)", "jsb (study2)"]


def test_a_large_table_is_cut_into_parts_that_lose_nothing():
    table = tables(build(lambda slot: slot.column + slot.seed, "ABCDE", grid={"task.lag": list(range(12))}))["table"]
    panels = list(table.panels(60))
    assert all(panel.width <= 60 for panel in panels)
    assert [text for panel in panels for text in rows(panel)["C"]] == rows(table)["C"]
    assert [list(rows(page)) for page in table.pages(3)] == [["A", "B", "C"], ["D", "E"], ["Trivial"]]
