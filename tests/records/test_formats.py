"""Files that earlier releases wrote. The samples never change: a new format adds a folder."""

import gzip
import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import lstm_research as lr
from lstm_research.records.run import FORMAT, read_record
from lstm_research.records.study import read_study
from lstm_research.training import checkpoints
from lstm_research.training.program import Program
from lstm_research.training.run import prepare
from tests import tiny
from tests.training.test_resume import resume

SAMPLES = Path(__file__).with_name("samples")


@pytest.fixture(params=range(1, FORMAT + 1))
def sample(request, tmp_path):
    return shutil.copytree(SAMPLES / f"format-{request.param}", tmp_path / "sample")


def assert_whole(record, stored):
    opened = record.model_dump(mode="json")
    assert {name: opened[name] for name in stored if name != "format"} == {
        name: value for name, value in stored.items() if name != "format"
    }


def test_a_record_and_its_weights(sample):
    trained = lr.read_trained(sample / "finished")
    assert_whole(trained.record, json.loads((sample / "finished/result.json").read_text()))
    (batch,) = trained.task.evaluation_batches(trained.task.load(), "test")
    outputs, _ = trained.network(batch.inputs, lengths=batch.lengths)
    assert np.mean((outputs[:, 0] - batch.targets) ** 2) == pytest.approx(trained.record.test["loss"], rel=1e-5)


def test_a_checkpoint(sample):
    run = prepare(json.loads((sample / "stopped/run.json").read_text())["config"])
    start, _ = Program.of(run).start(run)
    arrays, progress = checkpoints.restore(sample / "stopped", {"state": start, "best": start.params})
    assert arrays["state"].step == 10
    assert progress["history"] == [point.model_dump() for point in read_record(sample / "finished").history[:3]]


def test_stored_results_are_reused_and_a_checkpoint_resumes(sample):
    """This also holds today's fingerprints to the stored ones: if they drift, every user's study trains again."""
    finished = read_record(sample / "finished")
    assert lr.train(tiny.RUN, sample / "finished") == finished
    resumed, first_step = resume(tiny.RUN, sample / "stopped")
    assert (first_step, resumed.id) == (10, finished.id) and resumed.test == pytest.approx(finished.test, rel=1e-4)
    (sample / "study").mkdir()
    (sample / "records.jsonl.gz").rename(sample / "study/records.jsonl.gz")
    assert [slot.seed for slot in tiny.trained_by(tiny.changed(tiny.STUDY, seeds=3), sample / "study")[1]] == [2, 2]


def test_a_packed_study(sample):
    study = read_study(sample / "records.jsonl.gz")
    manifest, *records = map(json.loads, gzip.decompress((sample / "records.jsonl.gz").read_bytes()).splitlines())
    assert [slot.model_dump() for slot in study.slots] == manifest["slots"] and len(records) == 10
    for stored in records:
        assert_whole(study.records[stored["id"]], stored)


def test_a_newer_format_is_refused_and_left_alone(sample):
    file = sample / "finished/result.json"
    newer = json.dumps(json.loads(file.read_text()) | {"format": FORMAT + 1})
    file.write_text(newer)
    with pytest.raises(lr.UsageError, match="upgrade"):
        lr.train(json.loads(newer)["config"], sample / "finished")
    assert file.read_text() == newer


def test_a_truncated_packed_study_is_named(sample):
    file = sample / "records.jsonl.gz"
    file.write_bytes(file.read_bytes()[:-200])
    with pytest.raises(lr.UsageError, match="not a whole packed study"):
        read_study(file)
