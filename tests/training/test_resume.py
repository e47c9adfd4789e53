import json
import os
import shutil
import subprocess
import sys

import numpy as np
import pytest

import lstm_research as lr
from lstm_research.errors import StoppedError
from lstm_research.training.loop import Controls
from tests import tiny


def train_until(step, config, workdir, **controls):
    def on_chunk(member):
        if member.step >= step:
            stopping.stop.set()

    stopping = Controls(on_chunk=on_chunk, **controls)
    with pytest.raises(StoppedError):
        lr.train(config, workdir, controls=stopping)


def resume(config, workdir):
    steps = []
    record = lr.train(config, workdir, controls=Controls(on_chunk=lambda member: steps.append(member.step)))
    return record, steps[0]


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    """A config with dropout, noise, a schedule, shuffled data and early stopping; its run, unbroken and stopped."""
    root = tmp_path_factory.mktemp("resume")
    config = {
        "task": {"name": "jsb", "path": tiny.write_rolls(root / "rolls.json")},
        "model": {"name": "rnn", "hidden": 6, "dropout": 0.2, "recurrent_dropout": 0.1},
        "train": {
            "steps": 400,
            "batch_size": 2,
            "lr": 0.5,
            "schedule": "cosine",
            "input_noise": 0.1,
            "eval_every": 5,
            "patience": 3,
        },
    }
    unbroken = lr.train(config, root / "unbroken")
    assert 20 <= unbroken.steps < 400
    train_until(unbroken.steps - 10, config, root / "stopped")
    train_until(unbroken.steps - 5, config, root / "stopped")
    return config, unbroken, root


def test_a_moved_run_resumes_to_the_same_bits(runs, tmp_path, monkeypatch):
    config, unbroken, root = runs
    monkeypatch.chdir(tmp_path)
    shutil.copytree(root / "stopped", "a folder/with spaces")
    record, first_step = resume(config, "a folder/with spaces")
    moved = tmp_path / "a folder/with spaces"
    assert first_step == unbroken.steps - 5
    assert tiny.outcome(record) == tiny.outcome(unbroken)
    np.testing.assert_equal(tiny.weights(moved), tiny.weights(root / "unbroken"))
    assert (moved / "metrics.jsonl").read_text() == (root / "unbroken/metrics.jsonl").read_text()
    assert not (moved / "checkpoints").exists()


@pytest.mark.parametrize("part", ["arrays", "notes", "."])
def test_a_truncated_checkpoint_gives_way_to_the_one_before(runs, tmp_path, part):
    config, unbroken, root = runs
    shutil.copytree(root / "stopped", tmp_path / "run")
    for file in (tmp_path / "run/checkpoints" / str(unbroken.steps - 5) / part).rglob("*"):
        if file.is_file():
            file.write_bytes(file.read_bytes()[: file.stat().st_size // 2])
    record, first_step = resume(config, tmp_path / "run")
    assert first_step == unbroken.steps - 10
    assert tiny.outcome(record) == tiny.outcome(unbroken)


def test_resumes_on_another_number_of_devices(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    train_until(10, tiny.RUN, "my run")
    (tmp_path / "run.json").write_text(json.dumps(tiny.RUN))
    command = [sys.executable, "-m", "lstm_research", "train", "--config=run.json", "--workdir=my run", "--devices=4"]
    subprocess.run(command, check=True, env=os.environ | {"JAX_NUM_CPU_DEVICES": "4"})
    resumed = json.loads((tmp_path / "my run/result.json").read_text())
    assert resumed["test"]["loss"] == pytest.approx(lr.train(tiny.RUN, "whole").test["loss"], rel=1e-5)


def test_a_state_with_an_empty_array_is_checkpointed(tmp_path):
    (tmp_path / "book.txt").write_text("Is the day so young?\n" * 50)
    config = {
        "task": {"name": "text", "path": str(tmp_path / "book.txt"), "window": 5},
        "model": {"name": "mlstm", "conv": 1, "hidden": 4, "heads": 1},
        "train": {"steps": 4, "eval_every": 2, "batch_size": 2},
    }
    train_until(2, config, tmp_path / "stopped")
    record, first_step = resume(config, tmp_path / "stopped")
    assert first_step == 2 and tiny.outcome(record) == tiny.outcome(lr.train(config, tmp_path / "whole"))
