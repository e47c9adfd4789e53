import hashlib
import importlib
import sys

import pytest

import lstm_research as lr
from lstm_research.config.model import MODELS

pytestmark = pytest.mark.usefixtures("registries")

REGISTER = """
import lstm_research as lr

@lr.register_model("{name}", str(VALUE))
class Mine(lr.Model):
    pass
"""


def plugin(opening, name="mine"):
    return opening + REGISTER.format(name=name)


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def value(name="mine"):
    return int(MODELS.entry(name).summary)


def test_defining_a_name_again_replaces_it(tmp_path):
    file = tmp_path / "mine.py"
    for number in (1, 2, 1):
        file.write_text(plugin(f"VALUE = {number}"))
        module = lr.load_plugin(file)
        assert value() == number and MODELS.entry("mine").schema is module.Mine
    assert module.__name__ == f"lstm_research_plugin_{hashlib.sha256(file.read_bytes()).hexdigest()[:16]}"
    for number in (3, 4):
        exec(plugin(f"VALUE = {number}"), {"__name__": "__main__"})
        assert value() == number
    assert lr.load_plugin(file) is module and value() == 1

    file.write_text(plugin("VALUE = 1", "renamed"))
    lr.load_plugin(file)
    assert "renamed" in MODELS.entries() and "mine" not in MODELS.entries()


def test_a_built_in_name_and_another_files_name_are_refused(tmp_path):
    write(tmp_path, {"a.py": plugin("VALUE = 1"), "copy.py": plugin("VALUE = 1"), "b.py": plugin("VALUE = 2")})
    lr.load_plugin(tmp_path / "copy.py")
    lr.load_plugin(tmp_path / "a.py")
    with pytest.raises(lr.UsageError, match=r"already a model named 'mine', from .*a\.py; give the one in .*b\.py"):
        lr.load_plugin(tmp_path / "b.py")
    assert value() == 1
    with pytest.raises(lr.UsageError, match="built in"):
        lr.register_model("gru", "")(MODELS.entry("gru").schema)
    with pytest.raises(lr.UsageError, match=r"subclass of lr\.Optimizer"):
        lr.register_optimizer("function", "")(lambda rate: None)


@pytest.mark.parametrize(
    "loaded, opening",
    [("own/mine.py", "mine.py"), ("own", "mine.py"), ("own", "__init__.py")],
    ids=["file", "plain folder", "package"],
)
@pytest.mark.parametrize("statement", ["from helper import VALUE", "from .helper import VALUE"])
def test_a_plugin_imports_its_neighbours_and_follows_their_edits(loaded, opening, statement, tmp_path):
    path = list(sys.path)
    write(tmp_path / "own", {opening: plugin(statement), "helper.py": "import deep.values\nVALUE = deep.values.VALUE"})
    for number in (1, 2):
        write(tmp_path / "own", {"deep/values.py": f"VALUE = {number}"})
        module = lr.load_plugin(tmp_path / loaded)
        assert value() == number and lr.load_plugin(tmp_path / loaded) is module
    assert sys.path == path and "helper" not in sys.modules


def test_two_plugins_keep_their_own_helpers_and_hide_no_library(tmp_path):
    for number, name in enumerate("ab"):
        opening = (
            f"import json\nfrom {name}.utils import VALUE\nimport utils\nassert json.dumps and utils.VALUE == VALUE"
        )
        write(tmp_path / name, {"__init__.py": plugin(opening, name), "utils.py": f"VALUE = {number}", "json.py": ""})
        lr.load_plugin(tmp_path / name)
    assert (value("a"), value("b")) == (0, 1)


def test_a_neighbour_that_python_finds_itself_is_shared(tmp_path, monkeypatch):
    write(tmp_path, {"mine.py": "import shared_settings", "shared_settings.py": ""})
    monkeypatch.syspath_prepend(tmp_path)
    assert lr.load_plugin(tmp_path / "mine.py").shared_settings is importlib.import_module("shared_settings")


def test_a_plain_folder_runs_a_new_file_and_an_empty_one_is_refused(tmp_path):
    with pytest.raises(lr.UsageError, match="or a folder of them"):
        lr.load_plugin(tmp_path)
    for number, name in enumerate("ab"):
        write(tmp_path, {f"{name}.py": plugin(f"VALUE = {number}", name), "_script.py": "raise SystemExit"})
        lr.load_plugin(tmp_path)
    assert (value("a"), value("b")) == (0, 1)
