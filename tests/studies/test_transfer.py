"""Users' code reaches the workers, wherever it was defined."""

import functools
import os
import pickle
import threading

import cloudpickle
import pytest

import lstm_research as lr
from lstm_research.config import code_text
from lstm_research.config.study import Study
from lstm_research.models.cells.gru import GRU
from lstm_research.studies import transfer
from lstm_research.studies.plan import Plan
from lstm_research.studies.worker import planned_run
from tests import tiny
from tests.studies import own_code

ONE_RUN = tiny.changed(tiny.STUDY, search=None, seeds=1, models={"A": {"name": "mine", "hidden": 3}})


def test_a_worker_trains_code_from_a_notebook_a_module_and_a_folder(registries, tmp_path):
    own_code.define(tmp_path / "code", 8)
    study = lr.sweep(own_code.STUDY, tmp_path / "study", workers=1)
    assert len(study.records) == 2
    for slot in study.slots:
        record = study.records[slot.id]
        assert record.test["symbols"] == 4 and record.history[-1].valid != record.history[0].valid
    here = tiny.loss_of_saved_network(lr.run_folder(tmp_path / "study", record.id))
    assert record.test["loss"] == pytest.approx(here, rel=1e-4)

    # A worker refuses code that is not the planned code.
    plan = Plan(Study.parse(tiny.changed(own_code.STUDY, models=["inline"])))
    own_code.define(tmp_path / "code", 2)
    with pytest.raises(lr.UsageError, match="not what the study was planned with"):
        planned_run(*plan.jobs.values())


def test_what_cannot_be_pickled_is_refused_only_if_the_study_names_it(registries, tmp_path):
    lock = threading.Lock()

    @lr.register_model("mine", "")
    class Locked(GRU):
        def check(self):
            assert not lock.locked()

    with pytest.raises(lr.UsageError, match=r"the model 'mine' cannot be sent to the workers .*lock"):
        lr.sweep(ONE_RUN, tmp_path / "study", workers=1)
    assert not (tmp_path / "study").exists()
    assert not transfer.pack([tiny.RUN]).registrations


def test_a_class_in_a_function_leaves_the_functions_other_variables_behind(registries):
    _unused = threading.Lock()

    @lr.register_model("mine", "")
    class Mine(GRU):
        @functools.cached_property
        def doubled(self):
            return 2 * self.hidden

    (content,) = transfer.pack([tiny.changed(tiny.RUN, model__name="mine")]).registrations.values()
    assert pickle.loads(content).schema(hidden=3).doubled == 6


def test_what_a_worker_cannot_load_ends_the_study(registries, tmp_path):
    (tmp_path / "plugin.py").write_text(
        "import os, lstm_research as lr\n"
        "from lstm_research.models.cells.gru import GRU\n"
        f"assert os.getpid() == {os.getpid()}, 'only here'\n"
        "@lr.register_model('mine', '')\n"
        "class Mine(GRU): pass\n"
    )
    lr.load_plugin(tmp_path / "plugin.py")
    with pytest.raises(lr.UsageError, match=r"cannot be loaded in a worker \(AssertionError: only here"):
        lr.sweep(ONE_RUN, tmp_path / "study", workers=1)


def test_a_notebooks_method_counts_with_the_functions_and_values_that_it_names():
    cell = "SCALE = 2\ndef scaled(x):\n    return [SCALE * y + 1 for y in x]\nclass A:\n    def f(self): scaled([])"

    def text(cell):
        exec(cell, namespace := {"__name__": "__main__"})
        return code_text.code_text(namespace["A"], "f")

    assert text(cell) == text(f"# A comment.\n{cell}")
    assert len({text(cell), text(cell.replace("= 2", "= 3")), text(cell.replace("+ 1", "+ 5"))}) == 3


def test_a_scripts_method_counts_by_the_script_even_after_pickling(monkeypatch):
    script = "class A:\n\n    def f(self):\n        return 1"
    monkeypatch.setattr(code_text, "_received", {"__main__": script})
    exec(script, namespace := {"__name__": "__main__"})
    namespace["A"].f = pickle.loads(cloudpickle.dumps(namespace["A"].f))
    assert code_text.code_text(namespace["A"], "f") == script
