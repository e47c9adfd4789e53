"""An old result is never taken for new code or data, and is kept for code that behaves as before."""

import shutil
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import lstm_research as lr
from lstm_research.caching import look_afresh
from lstm_research.models.cells.gru import GRU
from lstm_research.records.fingerprint import changed_parts, to_store
from lstm_research.training.run import prepare
from tests import tiny
from tests.tiny import RUN, changed, trained_by
from tests.training.test_resume import train_until

PLUGIN = """
import jax, jax.numpy as jnp, lstm_research as lr

@lr.register_model("mine", "")
class Mine(lr.Cell):
    def recurrence(self):
        return lr.Recurrence((lr.Stage((lr.Net("f"), lr.Net("n")), self.step),), state=("h", "c"))

    def step(self, net, prev, unit):
        c = jax.nn.sigmoid(net["f"]) * prev["c"] + jnp.tanh(net["n"])
        return {"c": c, "h": jnp.tanh(c / 8)}

    def bias_offsets(self, rng):
        return {"f": 1.0}

@lr.register_task("signs", "")
class Signs(lr.SymbolTask):
    def signature(self):
        return lr.Signature(1, 2)

    def trivial(self):
        return self.guessing(2)

    def example(self, key, sizes, split):
        x = jax.random.normal(key, (6, 1))
        return lr.Batch(x, jnp.int32(6), (x[:, 0] > 0).astype(int), jnp.ones(6, bool))

    def solved(self, valid):
        return valid["accuracy"] >= 0.99
"""
OWN = {"task": {"name": "signs", "eval_examples": 8}, "model": {"name": "mine", "hidden": 5}, "train": RUN["train"]}
STUDY = {"task": OWN["task"], "train": OWN["train"], "models": {"Mine": OWN["model"]}, "seeds": 1}


@pytest.fixture
def load(tmp_path, registries):
    """Loads the plugin with one edit, as a new process would."""

    def edited(old="", new=""):
        assert old in PLUGIN
        registries()
        (tmp_path / "plugin.py").write_text(PLUGIN.replace(old, new) if old else PLUGIN)
        return lr.load_plugin(tmp_path / "plugin.py")

    return edited


@pytest.fixture(scope="module")
def before():
    return {}


@pytest.mark.parametrize(
    "old, new, part",
    [
        ("import jax,", "# A comment.\nimport jax,", None),
        ("jnp.tanh(c / 8)", "2 * jax.nn.sigmoid(0.25 * c) - 1", None),
        ("c / 8", "c / 8.02", "outputs"),
        ('{"c": c,', '{"c": jnp.clip(c, -20, 20),', "outputs"),
        ('* prev["c"]', '* jax.lax.stop_gradient(prev["c"])', "gradients"),
        ('{"f": 1.0}', '{"f": 1.01}', "starting_weights"),
        ("(6, 1))", '(6, 1)) * (2 if split == "valid" else 1)', "examples"),
        (
            "    def solved",
            "    def losses(self, *given):\n        return super().losses(*given) / 2\n    def solved",
            "losses",
        ),
        (">= 0.99", ">= 0.98", "scores"),
        ("    def solved", "    def final_metrics(self, *_):\n        return {}\n    def solved", "scores"),
    ],
)
def test_an_edit_shows_in_the_fingerprint_if_it_changes_behaviour(old, new, part, load, before):
    if not before:
        load()
        before.update(to_store(prepare(OWN).fingerprint))
    load(old, new)
    found = changed_parts(before, prepare(OWN).fingerprint)
    assert part in found if part else not found


def test_a_study_trains_again_beside_the_old_record_and_returns_to_it(load, tmp_path):
    load()
    (first,) = trained_by(STUDY, tmp_path / "study")[1]
    load("import jax,", "# A comment.\nimport jax,")
    assert trained_by(STUDY, tmp_path / "study")[1] == []
    load("c / 8", "c / 2")
    study, (second,) = trained_by(STUDY, tmp_path / "study")
    assert study.records[first.id].test != study.records[second.id].test
    assert trained_by(STUDY, tmp_path / "study")[1] == []
    load()
    study, new = trained_by(STUDY, tmp_path / "study")
    assert (study.slots, new) == ([first], [])


def test_studies_of_other_code_are_not_joined_as_one(load, tmp_path):
    for name, divisor in [("a", "8"), ("b", "2")]:
        load("c / 8", f"c / {divisor}")
        trained_by(STUDY, tmp_path / name)
    table = lr.report([tmp_path / "a", tmp_path / "b"], figures=False).frame().query("kind == 'model'")
    assert table["column"].tolist() == ["signs (a)", "signs (b)"]


def test_a_function_that_is_redefined_in_this_process(load, tmp_path):
    """As in a notebook, where the class and its options stay the same."""
    plugin = load("jnp.tanh(c / 8)", "squash(c)")
    plugin.squash = jnp.tanh
    first = lr.train(OWN, tmp_path / "first")
    train_until(10, OWN, tmp_path / "stopped")
    plugin.squash = jax.nn.soft_sign
    for folder in ("first", "stopped"):
        with pytest.raises(lr.UsageError, match="the code has changed, and so have the model's outputs"):
            lr.train(OWN, tmp_path / folder)
    with pytest.raises(lr.UsageError, match="trained under other equations"):
        lr.load(tmp_path / "first")
    second = lr.train(OWN, tmp_path / "second")
    assert second.test["loss"] == pytest.approx(tiny.loss_of_saved_network(tmp_path / "second"), rel=1e-4)
    assert second.test["loss"] != pytest.approx(first.test["loss"], rel=1e-3)

    # A study does not resume what other code began.
    shutil.copytree(tmp_path / "stopped", lr.run_folder(tmp_path / "study", second.id))
    (record,) = trained_by(STUDY, tmp_path / "study")[0].records.values()
    assert record.test == pytest.approx(second.test, rel=1e-5)


def test_weights_load_while_their_equations_stand(load, tmp_path):
    load()
    record = lr.train(OWN, tmp_path / "run")
    load('{"f": 1.0}', '{"f": 3.0}')
    assert lr.read_trained(tmp_path / "run").record == record


def test_an_edit_to_a_built_in_cell(tmp_path, monkeypatch):
    lr.train(RUN, tmp_path)
    update = GRU.update
    with monkeypatch.context() as patch:
        patch.setattr(GRU, "update", lambda self, net, *rest: update(self, net | {"z": -net["z"]}, *rest))
        look_afresh(built_in_too=True)  # as a new process would start
        with pytest.raises(lr.UsageError, match="the code has changed"):
            lr.train(RUN, tmp_path)
    look_afresh(built_in_too=True)


@pytest.mark.parametrize(
    "option, kind", [("path", str), ("labels_path", str), ("labels", Path), ("labels", tuple[Path, ...])]
)
def test_a_file_that_an_option_names_counts_by_its_content(option, kind, load, tmp_path):
    base = load().Signs

    def example(self, key, sizes, split):
        batch = base.example(self, key, sizes, split)
        return batch._replace(targets=batch.targets ^ int(np.loadtxt(np.ravel(getattr(self, option))[0])))

    members = {"__module__": __name__, "__annotations__": {option: kind | None}, option: None, "example": example}
    lr.register_task("from_file", "")(type(base)("FromFile", (base,), members))

    def identity(name, text):
        (tmp_path / name).write_text(text)
        look_afresh()
        value = [str(tmp_path / name)] if kind == tuple[Path, ...] else str(tmp_path / name)
        return prepare(changed(OWN, task={"name": "from_file", option: value}, model__name="gru")).id

    assert identity("a.txt", "0") == identity("moved.txt", "0") != identity("a.txt", "1")
