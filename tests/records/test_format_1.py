"""Results of format 1 have no fingerprint. They stand wherever their numbers would not change, and only there."""

import shutil
from pathlib import Path

import pytest

import lstm_research as lr
from lstm_research.records.run import read_record
from lstm_research.records.study import read_study
from tests import tiny


@pytest.fixture(autouse=True)
def sample(tmp_path, monkeypatch, registries):
    monkeypatch.chdir(shutil.copytree(Path(__file__).with_name("samples") / "format-1/own", tmp_path / "own"))
    lr.load_plugin(shutil.copy("plugin.txt", "plugin.py"))


def run_again(name, **changes):
    before = read_study(Path(name))
    after, new = tiny.trained_by(tiny.changed(before.study.model_dump(), **changes), Path(name))
    assert before.records.items() <= after.records.items()
    return before, after, new


def test_only_padded_cells_and_clipped_runs_that_diverged_train_again():
    assert [slot.model for slot in run_again("cells")[2]] == ["Scaled", "Clipped"]
    assert run_again("cells")[2] == []


def test_a_study_keeps_its_draws_and_its_one_hot_inputs_as_it_grows():
    before, after, new = run_again("text", seeds=2)
    assert len({slot.values["train.lr"] for slot in before.slots}) < 4
    assert after.slots == [*before.slots, *new] and len(new) == 1
    assert len({record.params for record in after.records.values()}) == 1
    assert run_again("text")[2] == []


def test_a_transformer_trains_again_only_if_its_window_hid_something():
    assert [slot.values["task.path"] for slot in run_again("window")[2]] == ["longer.npz"]


@pytest.mark.parametrize("name", ["one_hot", "exact"])
def test_a_run_stands(name):
    record = read_record(Path(name))
    assert lr.train(record.config, name) == record == lr.load(name).record


def test_a_run_with_no_embedding_still_reads_one_hot():
    assert lr.read_trained("one_hot").network.embedding is None


def test_a_run_that_was_padded_trains_again_and_its_files_are_kept():
    old = read_record(Path("scaled"))
    new = lr.train(old.config, "scaled")
    assert new.test["loss"] == pytest.approx(tiny.loss_of_saved_network("scaled"), rel=1e-4)
    assert new.test != old.test and read_record(Path("scaled/outdated-1")) == old
    assert lr.train(old.config, "scaled") == new
