"""What `inspect` and `list` show of every task."""

import json

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx

import lstm_research as lr
from lstm_research.cli.main import main
from lstm_research.config.model import MODELS
from lstm_research.inspection import examples, views
from lstm_research.inspection.subjects import Subject
from lstm_research.inspection.views import view
from lstm_research.network.network import Network
from lstm_research.tasks.task import TASKS
from tests import own_files
from tests.own_files import write_arrays, write_table
from tests.tasks import generated_cases

BUILT_IN = [name for name, entry in TASKS.entries().items() if entry.schema.__module__.startswith("lstm_research.")]
OWN_FILES = {
    "classify": lambda folder: write_arrays(folder / "a.npz", **own_files.features()),
    "ctc": lambda folder: write_arrays(folder / "a.npz", **own_files.utterances()),
    "text": lambda folder: own_files.write_story(folder / "a.txt"),
    "forecast": lambda folder: write_table(folder / "a.csv", own_files.rivers()[:100][["date", "flow"]]),
}
RIVERS = {"target": "flow", "covariates": "rain", "series": "site", "window": 4}


def on_file(name, path, **options):
    return TASKS.parse({"name": name, "path": str(path), **options})


def labels(task, example=0):
    data = task.load()
    return examples.labels(task, data, examples.take(task, data, "valid", example))


def checked_view(task):
    """A small network's view of an example, after checking it against the task's own account of that example."""
    data = task.load()
    network = Network(MODELS.parse({"name": "rnn", "hidden": 3, "backend": "scan"}), data.signature, rngs=nnx.Rngs(0))
    shown, example = view("rnn", Subject(network, task, data), "valid", 0), examples.take(task, data, "valid", 0)

    def sums(batch):
        return lr.Task.sums(task.shared_form(), network(batch.inputs, lengths=batch.lengths)[0], batch)

    totals = jax.device_get(jax.jit(sums)(example))
    assert shown.losses[shown.scored].mean() == pytest.approx(totals["loss"] / totals["count"], rel=1e-4)
    assert np.isnan(shown.losses[~shown.scored]).all()
    if data.signature.per_step and example.scored.ndim > 1:
        scored = example.scored[0, : shown.length].reshape(shown.length, -1).any(1)
    else:
        scored = np.arange(shown.length) == shown.length - 1
    assert shown.scored.tolist() == [bool(text) for text in shown.labels.targets] == scored.tolist()
    assert shown.length == example.lengths[0] == len(shown.labels.inputs) == len(shown.layers[0].values["h"])
    assert all(text.strip() for text in shown.labels.inputs)
    assert np.isfinite(shown.flow).all() and shown.flow[0] > 0
    return shown


# Recordings need the `audio` extra.
@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=[pytest.mark.peers] if name == "spoken_digits" else []) for name in BUILT_IN]
)
def test_every_task_shows_its_inputs_its_targets_and_its_loss(name, tmp_path, request, monkeypatch):
    monkeypatch.setattr(views, "MAX_STEPS", 10_000)  # the loss is compared over the whole of the longest tune
    if name in generated_cases.built_in():
        checked_view(generated_cases.make(name, eval_examples=2))
    elif name in OWN_FILES:
        checked_view(on_file(name, OWN_FILES[name](tmp_path)))
    else:
        request.getfixturevalue("data_dir")
        checked_view(TASKS.parse({"name": name}))


def test_a_text_is_listed_as_it_was_written(tmp_path, capsys):
    """The validation part is the 91st to the 95th character, and holds one that training lacks."""
    path = tmp_path / "a.txt"
    path.write_text("a zoo\n" * 15 + "z aqo" + "a zoo", encoding="utf-8")
    assert main(["list", "--task=text", f"--task.path={path}", "--task.window=8"]) == 0
    assert capsys.readouterr().out.endswith("  input  ↵ z ␣ a \ufffd\n  target z ␣ a \ufffd o\n")


def test_words_and_classes_are_shown_by_name(tmp_path):
    frame = own_files.reviews().assign(split=np.resize(["train", "valid", "test"], 60))
    frame.loc[1, "text"] = "Item unheard is dull."
    inputs, targets = labels(on_file("classify", write_table(tmp_path / "a.csv", frame)))
    assert (inputs, targets) == (["item", "\ufffd", "is", "dull", "."], ["", "", "", "", "bad"])


def test_frames_are_shown_in_the_files_units_with_their_own_labels(tmp_path):
    arrays = own_files.features() | {"split": np.resize(["valid", "train", "test"], 60)}
    arrays |= {"x": 1e-20 * arrays["x"], "y": np.random.default_rng(0).choice(["in", "out"], (60, 9))}
    inputs, targets = checked_view(on_file("classify", write_arrays(tmp_path / "a.npz", **arrays))).labels
    length = arrays["lengths"][0]
    assert targets == arrays["y"][0, :length].tolist()
    np.testing.assert_allclose(np.loadtxt(inputs, delimiter=","), arrays["x"][0, :length], atol=1e-23)


def test_a_transcript_stands_at_the_last_frame(tmp_path):
    arrays = own_files.utterances() | {"split": np.resize(["valid", "train", "test"], 60)}
    arrays["y"][0], frames = "cab", arrays["x"][:9]
    inputs, targets = labels(on_file("ctc", write_arrays(tmp_path / "a.npz", **arrays)))
    assert targets == [""] * 8 + ["c a b"]
    np.testing.assert_allclose(np.loadtxt(inputs, delimiter=","), frames, atol=1e-3)


def test_a_piano_roll_is_shown_as_notes(tmp_path):
    (tmp_path / "a.json").write_text(json.dumps({key: [[[21, 60], [], [108]]] for key in ("train", "valid", "test")}))
    assert labels(on_file("jsb", tmp_path / "a.json")) == (["21,60", "·"], ["·", "108"])


@pytest.mark.parametrize(
    ("options", "columns", "days"),
    [
        ({"horizon": 3, "centre": True}, ["flow", "rain"], [70, 71, 72]),
        ({"horizon": 0}, ["rain"], [70]),
    ],
)
def test_a_forecast_is_shown_as_the_file_has_it(tmp_path, options, columns, days):
    frame = own_files.rivers()
    frame["flow"] += 1e9
    frame.loc[[71, 68], ["flow", "rain"]] = np.nan
    shown = checked_view(on_file("forecast", write_table(tmp_path / "a.csv", frame.iloc[:100]), **RIVERS, **options))

    def numbers(texts):
        return np.loadtxt([text.replace("?", "nan") for text in texts], delimiter=",", ndmin=2)

    last = days[-1] - options["horizon"]
    np.testing.assert_allclose(numbers(shown.labels.inputs), frame.loc[last - 3 : last, columns], rtol=0, atol=1e-3)
    horizon = numbers(shown.labels.targets[-1].split())
    np.testing.assert_allclose(horizon, frame.loc[days, ["flow"]], rtol=0, atol=1e-3)


def test_each_series_is_shown_in_its_own_scale_and_no_window_twice(tmp_path):
    frame = own_files.rivers()
    task = on_file("forecast", write_table(tmp_path / "a.csv", frame), **RIVERS)
    # The series are in the order of their names, and each has 15 windows.
    for example, row in [(0, 170), (29, 84)]:
        assert float(labels(task, example).targets[-1]) == pytest.approx(frame["flow"][row], rel=1e-4)
    assert "should be from 0 to 29" in own_files.refusal(labels, task, 30)


class Awkward(lr.GeneratedTask):
    """Three steps of two booleans, padded to four."""

    per_step: bool = True

    def signature(self):
        return lr.Signature(2, 4, per_step=self.per_step)

    def trivial(self):
        return {}

    def example(self, key, sizes, split):
        inputs = jnp.array([[True, False], [False, False], [True, True], [False, True]])
        if not self.per_step:
            return lr.Batch(inputs, 3, jnp.arange(4.0).reshape(4, 1), jnp.array(True))
        targets = {"value": jnp.arange(4) / 2, "weight": jnp.array(2.0)}
        return lr.Batch(inputs, 3, targets, jnp.array([False, True, True, False]))

    def losses(self, outputs, batch):
        if not self.per_step:
            return ((outputs - batch.targets[..., 0]) ** 2).sum(1)
        return batch.targets["weight"][:, None] * (outputs[..., 0] - batch.targets["value"]) ** 2


@pytest.mark.parametrize(
    ("per_step", "targets"),
    [(True, ["", "value=0.50 weight=2", "value=1 weight=2"]), (False, ["", "", "0,1,2,3"])],
)
def test_a_plugin_may_have_boolean_inputs_and_targets_of_any_form(per_step, targets):
    shown = checked_view(Awkward(name="awkward", per_step=per_step, eval_examples=2))
    assert shown.labels == (["1,0", "0,0", "1,1"], targets)


class OneBatch(lr.Task):
    """Two symbols, padded to three, and an answer of three by two values for the sequence."""

    def load(self):
        return lr.Data(lr.Signature(2, 6, tokens=True, per_step=False), {})

    def training_batch(self, train, key, rows, memory):
        targets = np.arange(6.0).reshape(1, 3, 2)
        return lr.Batch(np.array([[1, 0, 0]]), np.array([2]), targets, targets != 1)

    def evaluation_batches(self, data, split):
        return [self.training_batch(None, None, None, None)]

    def losses(self, outputs, batch):
        return (outputs.reshape(-1, 3, 2) - batch.targets) ** 2

    def token_names(self):
        return ["no", "yes"]


def test_losses_with_several_axes_are_not_taken_for_steps():
    assert checked_view(OneBatch(name="one")).labels == (["yes", "no"], ["", "0,1,2,3,4,5"])


def test_inputs_of_several_arrays_are_shown_only_if_the_task_says_how():
    class Pair(OneBatch):
        def evaluation_batches(self, data, split):
            (batch,) = super().evaluation_batches(data, split)
            return [batch._replace(inputs={"symbols": batch.inputs, "speaker": np.array([7])})]

    class Labelled(Pair):
        def input_labels(self, data, example):
            return [f"{example.inputs['speaker'][0]}:{symbol}" for symbol in example.inputs["symbols"][0, :2]]

    assert "does not define input_labels" in examples.as_text(labels(Pair()))
    assert labels(Labelled()) == (["7:1", "7:0"], ["", "0,1,2,3,4,5"])
