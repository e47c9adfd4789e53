"""The scores of `classify` and `ctc`, on outputs that we make up."""

import itertools

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import softmax
from sklearn.metrics import accuracy_score, f1_score, log_loss

from lstm_research.tasks.files.ctc import UNKNOWN, best_path, edit_distance
from lstm_research.tasks.task import TASKS
from tests.own_files import features, load, refusal, reviews, utterances, write_arrays, write_table

CLASSIFY, CTC = (TASKS.parse({"name": name}) for name in ("classify", "ctc"))


@pytest.mark.parametrize("per_frame", [False, True])
def test_scores_equal_scikit_learns_and_count_every_label_once(tmp_path, per_frame):
    arrays, rng = features(400, steps=60), np.random.default_rng(1)
    arrays["lengths"] = np.minimum(1 + rng.geometric(0.15, 400), 60)
    arrays["split"] = np.resize(["train", "valid", "test", "test"], 400)
    if per_frame:
        arrays["y"] = rng.choice(3, (400, 60), p=[0.7, 0.2, 0.1])
    data = load("classify", write_arrays(tmp_path / "a.npz", **arrays))
    sums, true, chances = [], [], []
    for batch in CLASSIFY.evaluation_batches(data, "test"):
        logits = batch.inputs[..., :3] if per_frame else batch.inputs[:, 0, :3]
        sums.append(jax.jit(CLASSIFY.sums)(logits, batch))
        true += list(batch.targets[batch.scored])
        chances += list(softmax(logits.reshape(*batch.scored.shape, 3)[batch.scored].astype(float), 1))
    chosen = np.argmax(chances, 1)
    assert len(data.buckets) > 1 and len(true) == (
        arrays["lengths"][arrays["split"] == "test"].sum() if per_frame else 200
    )
    assert CLASSIFY.metrics(jax.tree.map(lambda *parts: np.sum(parts, 0), *sums), data) == pytest.approx(
        {
            "loss": log_loss(true, chances),
            "accuracy": accuracy_score(true, chosen),
            "macro_f1": f1_score(true, chosen, average="macro"),
        },
        rel=1e-5,
    )
    assert data.trivial["accuracy"] == np.mean(np.equal(true, np.bincount(data.train[1]["values"]).argmax()))


def test_the_vocabulary_comes_from_the_training_part(tmp_path):
    frame = reviews().assign(split=np.resize(["train", "train", "valid", "test", "train"], 60))
    frame.loc[frame["split"] != "train", "text"] += " unseen"
    data = load("classify", write_table(tmp_path / "a.csv", frame))
    assert sorted(data.preprocessing["vocabulary"]) == [
        ",",
        ".",
        "awful",
        "dull",
        "fine",
        "great",
        "is",
        "item",
        "lovely",
        "poor",
    ]
    assert data.preprocessing["parts"] == {"train": 36, "valid": 12, "test": 12}
    assert data.baselines["logistic"]["accuracy"] == 1


def test_a_test_file_is_the_test_part_and_counts_in_the_checksum(tmp_path):
    arrays = features()
    train, test = ({name: array[rows] for name, array in arrays.items()} for rows in (slice(42), slice(42, None)))

    def with_test(**changes):
        test_path = write_arrays(tmp_path / "test.npz", **test | changes)
        return load("classify", write_arrays(tmp_path / "train.npz", **train), test_path=str(test_path))

    assert with_test().preprocessing["parts"] == {"train": 36, "valid": 6, "test": 18}
    assert with_test().checksum != with_test(x=-test["x"]).checksum
    assert "'3' is held out" in refusal(with_test, y=test["y"] + 1)
    assert "3 features a step" in refusal(with_test, x=test["x"][..., :3])


def levenshtein(a, b):
    row = list(range(len(b) + 1))
    for i, left in enumerate(a, 1):
        before, row = row, [i]
        for j, right in enumerate(b, 1):
            row.append(min(before[j] + 1, row[-1] + 1, before[j - 1] + (left != right or right == UNKNOWN)))
    return row[-1]


def collapsed(path):
    return [label for label, _ in itertools.groupby(path) if label]


@given(st.integers(0, 999))
def test_best_path_and_edit_distance_equal_their_definitions(seed):
    rng = np.random.default_rng(seed)
    outputs, labels = rng.normal(size=(30, 11, 5)), rng.integers(1, 5, (30, 7))
    lengths, label_lengths = rng.integers(0, 12, 30), rng.integers(0, 8, 30)
    found = _edits(outputs, lengths, labels, label_lengths)
    rows = zip(outputs.argmax(-1), lengths, labels, label_lengths, strict=True)
    assert list(found) == [levenshtein(collapsed(path[:steps]), true[:count]) for path, steps, true, count in rows]


@jax.jit
def _edits(outputs, lengths, labels, label_lengths):
    return jax.vmap(edit_distance)(*best_path(outputs, lengths), labels, label_lengths)


def test_the_ctc_loss_sums_over_every_alignment():
    outputs, labels = np.random.default_rng(0).normal(size=(3, 5, 4)), np.array([[2, 2, 3], [3, 2, 2], [2, 2, 2]])
    lengths, label_lengths = np.array([5, 3, 4]), np.array([3, 2, 0])
    losses = jax.jit(CTC.losses)(outputs, CTC.as_batch(outputs, lengths, labels, label_lengths))
    for loss, chances, steps, true, count in zip(
        losses, softmax(outputs, -1), lengths, labels, label_lengths, strict=True
    ):
        paths = [path for path in itertools.product(range(4), repeat=steps) if collapsed(path) == list(true[:count])]
        assert loss == pytest.approx(-np.log(sum(chances[np.arange(steps), path].prod() for path in paths)), rel=1e-5)


def test_transcripts_may_be_strings_or_padded_numbers_and_must_fit_their_frames(tmp_path):
    arrays = utterances()
    numbers = np.array([[" abc".index(letter) for letter in word.ljust(3)] for word in arrays["y"]])
    spelt = load("ctc", write_arrays(tmp_path / "a.npz", **arrays))
    numbered = load(
        "ctc", write_arrays(tmp_path / "b.npz", **arrays | {"y": numbers}, label_lengths=arrays["lengths"] // 3)
    )
    np.testing.assert_equal(spelt.train, numbered.train)
    assert "label_lengths" in refusal(load, "ctc", write_arrays(tmp_path / "c.npz", **arrays | {"y": numbers}))
    assert "its labels need" in refusal(load, "ctc", tmp_path / "a.npz", stack=3)
