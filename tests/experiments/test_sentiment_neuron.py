import jax
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import lstm_research as lr
from experiments.sentiment_neuron.__main__ import main, plugin

sentences, fit_probe = plugin.sentences, plugin.probes.fit_probe


def write_reviews(path, count=60):
    """Sentences of the planted corpus, with markup in each."""
    labelled = list(sentences.planted().items())[:count]
    path.write_text("".join(f'<b>&"{sentence}\t{label}\n' for sentence, label in labelled))
    return str(path)


def random_states(rng, unit, shift):
    labels, states = np.arange(300) % 2, rng.normal(size=(300, 20))
    states[:, unit] += shift * labels
    return states * 10.0 ** np.linspace(-3, 3, 20), labels


@settings(max_examples=5)
@given(st.integers(0, 2**31), st.integers(0, 19), st.sampled_from([-8, 8]))
def test_the_probe_finds_a_planted_unit_whatever_its_scale_and_sign(seed, unit, shift):
    rng = np.random.default_rng(seed)
    train, valid, (states, labels) = (random_states(rng, unit, shift) for _ in range(3))
    probe = fit_probe(train, valid)
    scores = probe.scores(states, labels)
    assert probe.unit == unit
    assert min(scores["unit_accuracy"], scores["probe_accuracy"]) > 98
    assert scores["units_used"] < 5
    assert np.mean((probe.unit_probabilities(states) > 0.5) == labels) > 0.98


def test_the_probe_finds_nothing_in_noise():
    train, valid, test = (random_states(np.random.default_rng(seed), 0, 0) for seed in range(3))
    scores = fit_probe(train, valid).scores(*test)
    assert 41 < scores["probe_accuracy"] < 59  # three standard errors
    assert 41 < scores["unit_accuracy"] < 59


def test_no_held_out_sentence_and_no_label_reaches_the_language_model(tmp_path):
    path = tmp_path / "reviews.txt"
    task = plugin.SentimentNeuron(path=write_reviews(path))
    data = task.load()
    held_out = [*data.held_out["valid"], *data.held_out["test"]]
    assert set(data.train) == {"symbols", "lengths"}
    assert not set(held_out) & set(data.held_out["train"])

    path.write_text(path.read_text() + "".join(f"{sentence.upper()}!\t1\n" for sentence in held_out))
    (tmp_path / "more.txt").write_text("\n".join([*(sentence.title() for sentence in held_out), "fine soup"]))
    more = task.replace(unlabelled_path=str(tmp_path / "more.txt")).load()
    assert more.examples == data.examples + 1
    jax.tree.map(lambda one, other: np.testing.assert_array_equal(one, other[:-1]), data.train, more.train)


@pytest.mark.parametrize(
    ("text", "message"),
    [("good\t1\nbad\tno\n", "line 2 should be a sentence, a tab"), ("good\t1\n", "0 has 0 and 1 has 1")],
)
def test_unfit_reviews_are_refused_with_the_cause(tmp_path, text, message):
    (tmp_path / "reviews.txt").write_text(text)
    with pytest.raises(lr.UsageError, match=message):
        plugin.SentimentNeuron(path=str(tmp_path / "reviews.txt")).load()


def test_the_program_finds_the_planted_unit_and_keeps_markup_as_text(tmp_path):
    flags = f"--workdir={tmp_path}/study --task.path={write_reviews(tmp_path / 'reviews.txt', 1000)} --workers=0"
    sizes = "--task.corpus=reviews --cells=multiplicative_lstm --seeds=1 --train.steps=600"
    table = main([*flags.split(), *sizes.split()])
    assert "Bag of words" in table
    assert lr.runs(tmp_path / "study")["test.unit_accuracy"].item() > 90
    page = (tmp_path / "study/coloured.html").read_text()
    assert "&lt;</span>" in page
    assert "><</span>" not in page
    assert "Kotzias" not in page
