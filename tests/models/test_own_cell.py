from pathlib import Path

import lstm_research as lr
from lstm_research.config import plugins
from lstm_research.config.model import MODELS
from lstm_research.network.sizing import fit_to_task

ROOT = Path(__file__).parents[2]
EXAMPLE = ROOT / "examples" / "minimal_gated_unit.py"


def test_the_docs_show_the_example_as_it_is():
    assert EXAMPLE.read_text() in (ROOT / "docs" / "custom-cells.md").read_text()


def test_the_example_conforms_on_both_back_ends_and_meets_a_budget(monkeypatch):
    monkeypatch.setattr(MODELS, "_entries", dict(MODELS.entries()))
    monkeypatch.setattr(plugins, "_loaded", {})
    lr.load_plugin(EXAMPLE)
    assert "the back ends agree" in lr.check_model("mgu")
    budget = 2 * 30 * (4 + 30 + 1) + 31 * 2
    assert fit_to_task(MODELS.parse({"name": "mgu", "params": budget}), lr.Signature(4, 2)).hidden == 30
