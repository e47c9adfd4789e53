import dataclasses
import shutil

import jax
import numpy as np
import pandas as pd
import pytest
from scipy.special import log_softmax
from sklearn.metrics import accuracy_score, log_loss, mean_absolute_error

import lstm_research as lr
from lstm_research.cli.main import main
from lstm_research.network.network import Network
from tests import own_files, tiny
from tests.own_files import refusal, rivers, train, write_arrays, write_table

RIVERS = {"target": "flow", "covariates": "rain", "series": "site", "window": 8}


@pytest.fixture(scope="module")
def river_run(tmp_path_factory):
    """Moved after training, and its data is gone."""
    first = tmp_path_factory.mktemp("first")
    train("forecast", write_table(first / "a.csv", rivers()), first / "run", 20, **RIVERS, horizon=3, centre=True)
    moved = shutil.move(first / "run", tmp_path_factory.mktemp("moved") / "my run")
    shutil.rmtree(first)
    return moved


@pytest.fixture(scope="module")
def story_run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("story")
    train("text", own_files.write_story(folder / "a.txt"), folder, 60, window=10)
    return folder


def predict(workdir, *flags):
    return main(["predict", f"--workdir={workdir}", *flags])


def test_a_backtest_gives_the_recorded_test_score(river_run):
    predictor, frame = lr.load(river_run), rivers()
    table = predictor.predict(frame, backtest=True)
    origin = table["time"] - pd.to_timedelta(table["ahead"], "D")
    test = table[origin.between(frame["date"][84], frame["date"][96])]
    assert mean_absolute_error(test["observed"], test["forecast"]) == pytest.approx(predictor.record.test["mae"], 1e-5)


def test_a_forecast_follows_the_last_window_with_the_scales_of_training(river_run):
    predictor, frame = lr.load(river_run), rivers()
    whole = predictor.predict(frame).query("series == 'Aare'")
    assert list(whole["time"]) == list(pd.date_range("2021-04-11", periods=3)) and whole["observed"].isna().all()
    to_come = pd.DataFrame({"date": whole["time"], "site": "Aare"})
    short = predictor.predict(pd.concat([frame[92:100], to_come]).set_index("date")[::-1])
    np.testing.assert_allclose(short["forecast"], whole["forecast"], rtol=1e-6)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda frame: frame[:5], "has 5 steps"),
        (lambda frame: frame[::2], "steps of 2 days, and the run was trained on 1 days"),
        (lambda frame: frame.replace("Aare", "Rhine"), "'Rhine'"),
        (lambda frame: frame.drop(columns="rain"), "no column 'rain'"),
        (lambda frame: frame.assign(rain=np.nan), "no values in 'rain'"),
        (lambda frame: frame.to_numpy(), "not from a ndarray"),
    ],
)
def test_data_unlike_the_training_data_is_refused(river_run, change, cause):
    assert cause in refusal(lr.load(river_run).predict, change(rivers()))


def test_the_command_writes_a_table_and_a_plot_and_overwrites_nothing(river_run, tmp_path, capsys):
    data, output = write_table(tmp_path / "new.csv", rivers()), river_run / "predictions/new.csv"
    assert predict(river_run, f"--task.path={data}") == 0
    assert list(pd.read_csv(output)["series"]) == ["'=Inn"] * 3 + ["Aare"] * 3
    assert output.with_suffix(".png").read_bytes().startswith(b"\x89PNG")
    before = output.read_bytes(), data.read_bytes()
    assert predict(river_run, f"--task.path={data}", "--backtest") == 2
    assert predict(river_run, f"--task.path={data}", f"--output={data}", "--overwrite") == 2
    assert (output.read_bytes(), data.read_bytes()) == before and "--overwrite" in capsys.readouterr().err
    assert predict(river_run, "--prompt=a") == 2 and predict(river_run) == 2


def test_flow_is_estimated_for_weather_that_comes_without_it(tmp_path):
    record = train("forecast", write_table(tmp_path / "a.csv", rivers()), tmp_path, 20, **RIVERS, horizon=0)
    table = lr.load(tmp_path).predict(rivers().drop(columns="flow"))
    test = table.merge(rivers(), left_on=["series", "time"], right_on=["site", "date"]).query("date >= '2021-03-27'")
    assert len(table) == 2 * 93 and mean_absolute_error(test["flow"], test["forecast"]) == pytest.approx(
        record.test["mae"], 1e-5
    )


@pytest.mark.parametrize("per_frame", [False, True])
def test_classes_give_the_recorded_test_scores(tmp_path, per_frame):
    arrays = own_files.features() | {"split": np.repeat(["train", "valid", "test"], [30, 15, 15])}
    arrays["y"] = (arrays["x"].argmax(-1) if per_frame else arrays["y"]) - 1
    record = train("classify", write_arrays(tmp_path / "a.npz", **arrays), tmp_path, 20)
    x, y, lengths = (arrays[name][45:] for name in ("x", "y", "lengths"))
    table = lr.load(tmp_path).predict(write_arrays(tmp_path / "new.npz", x=x, lengths=lengths))
    true = y[np.arange(9) < lengths[:, None]] if per_frame else y
    assert accuracy_score(true, table["label"]) == record.test["accuracy"]
    assert log_loss(true, table.filter(like="p(")) == pytest.approx(record.test["loss"], 1e-5)
    pd.testing.assert_frame_equal(lr.load(tmp_path).predict([s[:n] for s, n in zip(x, lengths, strict=True)]), table)
    assert "3 features a step" in refusal(lr.load(tmp_path).predict, x[..., :3])


def test_texts_come_as_a_list_as_lines_or_as_a_table(tmp_path):
    train("classify", write_table(tmp_path / "a.csv", own_files.reviews()), tmp_path, 40)
    predictor, texts = lr.load(tmp_path), ["Item X is GREAT, fine.", "Item 9 is poor, dull.", "=1+1"]
    table = predictor.predict(texts)
    assert list(table["label"][:2]) == ["good", "bad"]
    (tmp_path / "lines.txt").write_text("\n".join(texts))
    for data in (tmp_path / "lines.txt", pd.DataFrame({"id": [5, 6, 7], "Text": texts})):
        pd.testing.assert_frame_equal(predictor.predict(data), table)
    pd.Series(texts).to_csv(bare := tmp_path / "bare.csv", index=False, header=False)
    assert "--task.header" in refusal(predictor.predict, bare)
    pd.testing.assert_frame_equal(predictor.predict(bare, header=False), table)


def test_ctc_learns_to_transcribe(tmp_path):
    arrays = own_files.utterances()
    record = train("ctc", write_arrays(tmp_path / "a.npz", **arrays), tmp_path, 200)
    transcripts = lr.load(tmp_path).predict(tmp_path / "a.npz")["transcript"]
    assert np.mean(transcripts == arrays["y"]) > 0.8 and record.test["label_error_rate"] < 0.3


def test_scored_lines_add_up_to_the_recorded_score_which_needs_the_carried_state(story_run, tmp_path):
    predictor, tail = lr.load(story_run), (story_run / "a.txt").read_text(encoding="utf-8")[2849:]
    (tmp_path / "tail.txt").write_text(tail, encoding="utf-8")
    lines = predictor.predict(tmp_path / "tail.txt").dropna()
    symbols = np.array([1 + predictor.preprocessing["alphabet"].index(letter) for letter in tail])
    logits = predictor.apply(symbols[None, :-1], np.array([150]))[0][0]
    uncut = log_loss(
        symbols[1:],
        pd.DataFrame(np.exp(logits)).astype(float).pipe(lambda e: e.div(e.sum(axis=1), axis=0)),
        labels=range(logits.shape[1]),
    )
    assert predictor.record.test["loss"] == pytest.approx(uncut, 1e-4)
    assert np.average(lines["bits_per_character"], weights=lines["characters"]) == pytest.approx(
        uncut / np.log(2), 1e-4
    )


def test_the_coldest_sample_is_the_likeliest_continuation_of_the_whole_text(story_run):
    predictor, prompt = lr.load(story_run), "sat on the cat a caf"
    text, alphabet = prompt + predictor.sample(prompt, 300, temperature=0), predictor.preprocessing["alphabet"]
    symbols = np.array([1 + alphabet.index(letter) for letter in text])
    likeliest = np.asarray(predictor.apply(symbols[None], np.array([320]))[0])[0].argmax(-1)
    assert text.startswith(prompt + "é.\n")
    np.testing.assert_array_equal(likeliest[19:-1], symbols[20:])


class Stateless(Network):
    """Refuses what a network of plain modules refuses."""

    carries_state = False

    def __call__(self, inputs, state=None, **options):
        assert state is None
        return super().__call__(inputs, **options)

    def step(self, inputs, state=None):
        raise AssertionError("a network that carries no state has no step")


@pytest.fixture(scope="module")
def stateless(story_run):
    """Its weights are random, and large enough that every character of its window matters."""
    run, rng = lr.load(story_run), np.random.default_rng(0)
    network = jax.tree.map(lambda weights: rng.normal(0, 1, weights.shape).astype(np.float32), run.network)
    object.__setattr__(network, "__class__", Stateless)
    return dataclasses.replace(run, network=network)


def logits_from_scratch(predictor, text):
    symbols = np.array([1 + predictor.preprocessing["alphabet"].index(letter) for letter in text])
    padded = np.pad(symbols, (0, predictor.task.window - len(text)))
    return np.asarray(predictor.apply(padded[None], np.array([len(text)]))[0])[0, : len(text)]


def test_a_network_without_state_scores_each_window_afresh(stateless, tmp_path):
    text = "the cat sat on the cat a café."
    (tmp_path / "a.txt").write_text(text, encoding="utf-8")
    logits = np.concatenate([logits_from_scratch(stateless, text[:-1][start : start + 10]) for start in (0, 10, 20)])
    following = [1 + stateless.preprocessing["alphabet"].index(letter) for letter in text[1:]]
    nats = -log_softmax(logits, 1)[np.arange(len(following)), following].mean()
    assert stateless.predict(tmp_path / "a.txt")["bits_per_character"].item() == pytest.approx(nats / np.log(2), 1e-5)


@pytest.mark.parametrize("prompt", ["t", "sat on the", "sat on the cat a caf"])
def test_a_network_without_state_samples_from_its_latest_window(stateless, prompt):
    text = prompt + stateless.sample(prompt, 270, temperature=0)
    for end in range(len(prompt), len(text)):
        logits = logits_from_scratch(stateless, text[:end][-10:])[-1, 1:]
        assert text[end] == stateless.preprocessing["alphabet"][logits.argmax()]
    assert len(set(text[len(prompt) :])) > 2


def test_samples_follow_their_seed(story_run, capsys):
    predictor = lr.load(story_run)
    assert predict(story_run, "--prompt=t", "--length=80", "--seed=1") == 0
    assert capsys.readouterr().out == f"t{predictor.sample('t', 300, seed=1)[:80]}\n"
    assert predictor.sample("t", 80, seed=1) != predictor.sample("t", 80, seed=2)
    assert "'€'" in refusal(predictor.sample, "a €") and "temperature" in refusal(predictor.sample, temperature=-1)


def test_other_runs_and_folders_are_refused_and_nothing_is_unpickled(story_run, tmp_path):
    lr.train(tiny.RUN, tmp_path / "adding")
    assert "this run's task is adding" in refusal(lr.load(tmp_path / "adding").predict, story_run / "a.txt")
    assert "not a finished run" in refusal(lr.load, tmp_path)
    assert "cannot change after training" in refusal(lr.load(story_run).predict, story_run / "a.txt", window=3)
    np.savez(tmp_path / "adding/weights.npz", readout=np.array([{}], object))
    assert "damaged" in refusal(lr.load, tmp_path / "adding")
