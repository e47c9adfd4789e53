from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lstm_research.tasks.files import text
from lstm_research.tasks.task import TASKS
from tests.own_files import load, refusal, write_story


def test_each_row_reads_on_and_restarts_only_at_the_top(tmp_path):
    task = TASKS.parse({"name": "text", "path": str(write_story(tmp_path / "a.txt", 400)), "window": 7})
    data = task.load()
    order = task.order(data, 3, range(data.examples + 1), 4)
    np.testing.assert_array_equal(order[5:9], task.order(data, 3, range(5, 9), 4))
    batches = [task.training_batch(data.train, None, rows, ()) for rows in order[:-1]]
    for row in range(4):
        (top,) = np.flatnonzero([batch.restart[row] for batch in batches])
        read = np.concatenate([batch.targets[row] for batch in batches[top:] + batches[:top]])
        np.testing.assert_array_equal(read, data.train[1 : 1 + 7 * data.examples])


@given(st.integers(2, 300), st.integers(1, 40), st.integers(1, 5))
def test_streams_score_each_character_once_from_the_one_before(size, window, streams):
    batches = list(TASKS.parse({"name": "text", "window": window}).streamed(np.arange(size), streams))
    inputs, targets, scored = (
        np.hstack([getattr(b, name) for b in batches]) for name in ("inputs", "targets", "scored")
    )
    np.testing.assert_array_equal(targets[scored], np.arange(1, size))
    np.testing.assert_array_equal(inputs[scored], np.arange(size - 1))


def test_baselines_equal_plain_counts_and_the_alphabet_is_the_training_parts(tmp_path, monkeypatch):
    monkeypatch.setattr(text, "_CHUNK", 700)
    story = write_story(path := tmp_path / "a.txt").read_text(encoding="utf-8")[:-1] + "€"
    path.write_bytes(story.replace("\n", "\r\n").replace("é", "e\u0301").encode("utf-8-sig"))
    data, train = load("text", path), story[:2700]
    assert data.preprocessing["alphabet"] == "".join(sorted(set(train)))

    def alone(letter):
        return (train.count(letter) + 0.5) / (2700 + (len(set(train)) + 1) / 2)

    pairs = Counter(train[i : i + 2] for i in range(2699))
    after = [
        (pairs[story[i - 1 : i + 1]] + alone(story[i])) / (train[:-1].count(story[i - 1]) + 1)
        for i in range(2850, 3000)
    ]
    assert data.trivial["bits_per_character"] == pytest.approx(-np.log2(list(map(alone, story[2850:]))).mean())
    assert data.baselines["bigram"]["bits_per_character"] == pytest.approx(-np.log2(after).mean())


@pytest.mark.parametrize(
    ("content", "cause"),
    [(b"short", "5 characters"), (b"caf\xe9 " * 99, "--task.encoding"), ("a".encode("utf-16-le") * 999, "NUL")],
    ids=range(3),
)
def test_an_unfit_text_is_refused(tmp_path, content, cause):
    (path := tmp_path / "a.txt").write_bytes(content)
    assert cause in refusal(load, "text", path)


def test_a_file_past_the_limit_is_refused_unread(tmp_path):
    with (path := tmp_path / "a.txt").open("wb") as file:
        file.truncate(text.Text.max_bytes + 1)
    assert "the limit is 1,000,000,000" in refusal(load, "text", path)
