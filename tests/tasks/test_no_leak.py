"""Changing the test part of a file changes its test score, and no trained weight."""

import json

import numpy as np
import pytest

from lstm_research.data.split_names import TEST
from lstm_research.tasks.task import TASKS
from tests import own_files, tiny


def drawn_for_test(name, path):
    task = TASKS.parse({"name": name})
    return task.draw_splits(task.read(path)) == TEST


def forecast(folder, changed):
    frame = own_files.rivers()
    if changed:
        frame.loc[frame.index % 100 >= 85, ["flow", "rain"]] *= -1000
        frame.loc[90, "rain"] = np.nan
        frame = frame.drop(192)
    options = {"target": "flow", "covariates": "rain", "series": "site", "window": 8, "horizon": 3, "centre": True}
    return "forecast", own_files.write_table(folder / "a.csv", frame), options


def features(folder, changed):
    arrays = own_files.features(steps=12)
    arrays["lengths"] = arrays["lengths"].clip(max=9)
    if changed:
        test = drawn_for_test("classify", folder / "a.npz")
        arrays["x"][test], arrays["lengths"][test] = 1000, 12
    return "classify", own_files.write_arrays(folder / "a.npz", **arrays), {}


def words(folder, changed):
    frame = own_files.reviews()
    if changed:
        frame.loc[drawn_for_test("classify", folder / "a.csv"), "text"] += " and new words, again and again"
    return "classify", own_files.write_table(folder / "a.csv", frame), {}


def transcripts(folder, changed):
    arrays = own_files.utterances()
    if changed:
        test = drawn_for_test("ctc", folder / "a.npz")
        arrays["x"][np.repeat(test, arrays["lengths"])] *= 50
        arrays["y"][test] = "x"
    return "ctc", own_files.write_arrays(folder / "a.npz", **arrays), {}


def story(folder, changed):
    path = own_files.write_story(folder / "a.txt")
    if changed:
        path.write_text(path.read_text(encoding="utf-8")[:2850] + "NEW" * 50, encoding="utf-8")
    return "text", path, {"window": 10}


@pytest.mark.parametrize("write", [forecast, features, words, transcripts, story])
def test_the_test_part_changes_no_weight(tmp_path, write):
    records, stored = [], []
    for changed in (False, True):
        name, path, options = write(tmp_path, changed)
        records.append(own_files.train(name, path, tmp_path / str(changed), steps=20, **options))
        run = json.loads((tmp_path / str(changed) / "run.json").read_text())
        stored.append((tiny.weights(tmp_path / str(changed)), run["signature"], run["preprocessing"]))
    np.testing.assert_equal(*stored)
    assert records[0].history == records[1].history
    assert records[0].test != records[1].test and records[0].id != records[1].id
