import json
import shutil

import pytest

import lstm_research as lr
from lstm_research.config.study import Study
from lstm_research.errors import UsageError
from lstm_research.records.files import exclusive
from lstm_research.records.study import PACKED_FILE, read_study, run_folder
from lstm_research.studies import populations
from lstm_research.studies.api import dry_run
from lstm_research.studies.plan import Plan
from lstm_research.training.run import prepare
from tests import tiny
from tests.tiny import HERE, STUDY, changed, trained_by


@pytest.fixture
def folder(finished, tmp_path):
    return shutil.copytree(finished[0], tmp_path / "study")


def test_finals_rerun_the_best_trial_and_keep_their_weights(finished):
    folder, study = finished
    for label in STUDY["models"]:
        trials, finals = ([s for s in study.slots if (s.model, s.phase) == (label, p)] for p in ("search", "final"))
        best = min(trials, key=lambda slot: study.records[slot.id].valid["loss"])
        assert [(slot.seed, slot.values) for slot in finals] == [(0, best.values), (1, best.values)]
    for slot in study.slots:
        assert (run_folder(folder, slot.id) / "weights.npz").exists() == (slot.phase == "final")
    assert not list(folder.rglob("checkpoints"))
    assert {record.threads for record in study.records.values()} == {1}


def test_selection_never_sees_test_scores_and_never_prefers_a_failure(folder):
    (folder / PACKED_FILE).unlink()
    study, plan = read_study(folder), Plan(Study.parse(STUDY))
    chosen = next(slot for slot in study.slots if slot.phase == "final")
    for slot in plan.trials:
        file = run_folder(folder, slot.id) / "result.json"
        content = json.loads(file.read_text())
        file.write_text(json.dumps(content | {"test": {"loss": 9.0 if slot.trial == chosen.trial else 0.0}}))
    assert plan.slots(read_study(folder).records) == study.slots

    def choice(*updates):
        records = {s.id: study.records[s.id].model_copy(update=updates[s.trial]) for s in reversed(plan.trials)}
        return {slot.trial for slot in plan.slots(records) if slot.phase == "final"}

    good, poor, missing = ({"valid": {"loss": loss}} for loss in (0.1, 0.2, None))
    assert choice(missing, poor, good | {"status": "diverged"}) == {1}
    assert choice(poor, good, good) == {1}
    assert choice(good | {"solved_at": 20}, good, poor | {"solved_at": 10}) == {2}


def test_a_study_grows_by_what_is_new(folder):
    assert trained_by(STUDY, folder)[1] == []
    more_seeds = changed(STUDY, seeds=3)
    assert [(slot.phase, slot.seed) for slot in trained_by(more_seeds, folder)[1]] == [("final", 2)] * 2
    more_models = changed(more_seeds, models=STUDY["models"] | {"Tiny": {"name": "gru", "hidden": 1}})
    assert [slot.model for slot in trained_by(more_models, folder)[1]] == ["Tiny"] * 6
    more_columns = changed(more_models, grid={"train.steps": [20, 10]})
    assert [slot.column for slot in trained_by(more_columns, folder)[1]] == [1] * 18


@pytest.mark.parametrize(
    "narrowing",
    [
        {"models": {"Wide": STUDY["models"]["Wide"]}},
        {"seeds": 1},
        {"search__trials": 2},
        {"fewer_seeds": [{"seeds": 0, "model": "Wide"}]},
    ],
)
def test_narrowing_never_shrinks_what_is_stored(folder, finished, narrowing):
    study, new = trained_by(changed(STUDY, **narrowing), folder)
    assert new == [] and study.study == finished[1].study
    assert read_study(folder / PACKED_FILE).slots == finished[1].slots


def test_narrowing_selects_what_trains_now(tmp_path):
    published = [{"model": "Wide", "value": 0.1, "source": "Someone (2020)"}]
    whole = changed(STUDY, search=None, seeds=1, grid={"train.steps": [10, 20]}, baseline="Wide", published=published)
    trained_by(whole, tmp_path)
    part = changed(whole, models={"Narrow": STUDY["models"]["Narrow"]}, baseline=None, published=[], seeds=2)
    study, new = trained_by(changed(part, grid={"train.steps": [20]}), tmp_path)
    assert [(slot.model, slot.column, slot.seed) for slot in new] == [("Narrow", 1, 1)]
    assert study.study == Study.parse(changed(whole, seeds=2))
    assert len(trained_by(study.study.model_dump(), tmp_path)[1]) == 3


def test_a_fixed_option_that_becomes_a_column_keeps_its_runs(folder, finished):
    study, new = trained_by(changed(STUDY, grid={"train.steps": [10], "train.clip": [1.0]}), folder)
    assert study.study.grid == {"train.steps": [20, 10], "train.clip": [1.0]}
    assert {slot.id for slot in study.slots if slot not in new} == set(finished[1].records)


def test_a_number_given_as_text_is_the_same_study(folder):
    assert trained_by(changed(STUDY, train__steps="20"), folder)[1] == []
    study, new = trained_by(changed(STUDY, grid={"train.steps": [20]}), folder)
    assert new == [] and study.study.grid == {"train.steps": [20]}


def test_finals_that_wait_for_unselected_trials_are_reported(folder, caplog):
    trained_by(changed(STUDY, models={"Tiny": {"name": "gru", "hidden": 1}}, search__trials=1), folder)
    assert "Tiny has no final runs yet" in caplog.text


def test_a_row_whose_plugin_is_absent_keeps_its_runs(tmp_path, registries):
    lr.register_model("mine", "")(type(prepare(tiny.RUN).model))
    both = changed(STUDY, search=None, seeds=1, models={"A": STUDY["models"]["Wide"], "B": {"name": "mine"}})
    before = trained_by(both, tmp_path)[0]
    registries()
    after, new = trained_by(changed(both, models={"A": both["models"]["A"]}), tmp_path)
    assert new == [] and sorted(after.slots, key=repr) == sorted(before.slots, key=repr)


def test_cut_weights_are_trained_again(folder, finished):
    final = next(slot for slot in finished[1].slots if slot.phase == "final")
    file = run_folder(folder, final.id) / "weights.npz"
    file.write_bytes(file.read_bytes()[:500])
    assert trained_by(STUDY, folder)[1] == [final]
    assert tiny.loss_of_saved_network(file.parent) == pytest.approx(
        finished[1].records[final.id].test["loss"], rel=1e-4
    )


def test_raising_twenty_trials_to_thirty_runs_ten(tmp_path):
    greff = changed(STUDY, models={"A": STUDY["models"]["Narrow"]}, search__protocol="greff", search__trials=20)
    assert len(trained_by(greff, tmp_path)[1]) == 20
    study, new = trained_by(changed(greff, search__trials=30), tmp_path)
    assert [slot.trial for slot in new] == list(range(20, 30))
    assert {slot.phase for slot in study.slots} == {"search"}


def test_tuning_in_one_column_carries_over(tmp_path):
    study = lr.sweep(changed(STUDY, grid={"train.steps": [10, 20]}, search__at={"train.steps": 20}), tmp_path, **HERE)
    assert {slot.column for slot in study.slots if slot.phase == "search"} == {1}
    finals = [slot for slot in study.slots if slot.phase == "final" and slot.model == "Wide"]
    assert len(finals) == 4 and len({slot.values["train.lr"] for slot in finals}) == 1


def test_a_packed_study_extends_in_another_folder(finished, tmp_path):
    shutil.copy(finished[0] / PACKED_FILE, tmp_path)
    assert tiny.outcomes(read_study(tmp_path / PACKED_FILE)) == tiny.outcomes(finished[1])
    study, new = trained_by(changed(STUDY, seeds=3), tmp_path)
    assert len(new) == 2 and len(read_study(tmp_path / PACKED_FILE).records) == len(study.slots) == 12


def test_a_corrected_cell_never_takes_old_results(folder, finished, monkeypatch):
    monkeypatch.setattr(type(prepare(tiny.RUN).model), "revision", 99)
    study, new = trained_by(STUDY, folder)
    assert new == study.slots and not {slot.id for slot in new} & set(finished[1].records)


def test_changed_data_never_takes_old_results(tmp_path):
    config = {"task": {"name": "jsb", "path": tiny.write_rolls(tmp_path / "rolls.json")}, "models": ["rnn"]}
    config |= {"train": {"steps": 1}, "seeds": 1}
    (first,) = trained_by(config, tmp_path / "study")[1]
    tiny.write_rolls(tmp_path / "rolls.json", seed=0)
    assert trained_by(config, tmp_path / "study")[1] == []
    (tmp_path / "rolls.json").write_text((tmp_path / "rolls.json").read_text().replace("55", "56"))
    (second,) = trained_by(config, tmp_path / "study")[1]
    assert first.id != second.id


@pytest.mark.parametrize(
    "changes, message",
    [
        ({"train__steps": 30}, "train.steps is 20 there and 30 here"),
        ({"models": {"Wide": {"name": "gru", "hidden": 8}}}, "for Wide, model.hidden is 9 there and 8 here"),
        ({"models": ["rnn"], "task__lag": 7}, "for Narrow, task.lag is 6 there and 7 here"),
        ({"train": {"batch_size": 4, "eval_every": 5}, "grid": {"train.epochs": [1]}}, "train.steps is 20 there"),
        ({"models": {"Narrow": "gru", "Wide": "gru"}, "grid": {"model.hidden": [3]}}, "put all of those in the grid"),
        ({"search__sampler": "sobol"}, "search.sampler is random there and sobol here"),
    ],
)
def test_a_folder_that_holds_another_study_is_refused(folder, changes, message):
    before = {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}
    with pytest.raises(UsageError, match=message):
        lr.sweep(changed(STUDY, **changes), folder)
    assert {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()} == before


def test_two_commands_do_not_share_a_folder(folder):
    with exclusive(folder), pytest.raises(UsageError, match="another command is working"):
        lr.sweep(STUDY, folder)


def test_a_truncated_record_is_run_again(folder, finished):
    (folder / PACKED_FILE).unlink()
    damaged = finished[1].slots[1]
    (run_folder(folder, damaged.id) / "result.json").write_text('{"format": 1, "id"')
    study, new = trained_by(STUDY, folder)
    assert new == [damaged] and study.slots == finished[1].slots


def test_shards_give_the_same_bits(finished, tmp_path):
    counts = [len(lr.sweep(STUDY, tmp_path, shard=f"{share}/2", workers=1).records) for share in (0, 1, 0)]
    assert counts == [3, 8, 10]
    assert tiny.outcomes(read_study(tmp_path)) == tiny.outcomes(finished[1])


def test_populations_give_the_same_study(finished, tmp_path):
    study = lr.sweep(STUDY, tmp_path, executor="population", devices=2)
    assert study.slots == finished[1].slots
    for run_id, record in study.records.items():
        assert record.test["loss"] == pytest.approx(finished[1].records[run_id].test["loss"], rel=1e-4)


def test_populations_are_sized_to_memory(monkeypatch):
    def size(memory):
        monkeypatch.setattr(populations, "device_memory", lambda: memory)
        return populations.population_size(prepare(tiny.RUN), 5000, devices=1)

    assert size(1) == 1 < size(10**6) < size(10**7) < size(10**12) == populations.MAX_POPULATION


def test_a_dry_run_lists_and_estimates_and_writes_nothing(tmp_path):
    lines = dry_run(STUDY, tmp_path / "study", workers=2).splitlines()
    assert lines[0].startswith("Narrow  search  trial 0  hidden 3, 61 parameters, 20 steps  train.lr=")
    assert len(lines) == 6 + 2 + 1 and lines[-1].startswith("10 runs, 10 to do: about 0:00:")
    assert not list(tmp_path.iterdir())
