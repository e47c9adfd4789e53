import csv
import json
import shutil
from unittest import mock

import numpy as np
import pytest

import lstm_research as lr
from lstm_research.cli.main import main


def rows(path):
    with path.open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


def test_a_run_gets_figures_tables_and_the_explorer(copy_run):
    assert main(["inspect", f"--workdir={copy_run}"]) == 0
    out = copy_run / "inspect"
    assert {path.stem for path in out.glob("*.png")} == {"gradient_flow", "gates", "units"}
    assert {row["model"] for row in rows(out / "units.csv")} == {copy_run.name}
    norms = [float(row["norm"]) for row in rows(out / "gradient_flow.csv")]
    np.testing.assert_allclose(norms, lr.gradient_flow(copy_run), rtol=1e-5)
    scales = [float(row["value"]) for row in rows(out / "units.csv") if row["measure"] == "time_scale"]
    np.testing.assert_allclose(scales, -1 / np.log(lr.traces(copy_run)[0]["f"][0]).mean(0), rtol=1e-4)


def test_a_finished_run_needs_neither_its_optimiser_nor_the_memory_to_train(copy_run, tmp_path):
    folder = shutil.copytree(copy_run, tmp_path / "run")
    for name in ("run.json", "result.json"):
        stored = json.loads((folder / name).read_text())
        stored["config"]["train"]["optimizer"] = "from_a_plugin_that_is_not_loaded"
        (folder / name).write_text(json.dumps(stored))
    with mock.patch("lstm_research.training.run.device_memory", return_value=1):
        np.testing.assert_array_equal(lr.gradient_flow(folder), lr.gradient_flow(copy_run))


def test_untrained_models_stand_side_by_side_and_labels_stay_text(tmp_path):
    label = "=</script><b>$x^$ ../"
    (tmp_path / "study.yaml").write_text(
        f"task: {{name: adding, eval_examples: 2}}\ngrid: {{task.lag: [6, 7]}}\nmodels: {{'{label}': rnn, other: gru}}"
    )
    flags = [f"--config={tmp_path / 'study.yaml'}", f"--models={label},transformer", "--model.hidden=8"]
    assert main(["inspect", *flags, f"--out={tmp_path / 'out'}"]) == 0
    figures = {path.stem for path in (tmp_path / "out").glob("*.pdf")}
    assert figures == {"gradient_flow", "gates-1-script-b-x", "gates-2-transformer", "attention-2-transformer"}
    assert [row["model"] for row in rows(tmp_path / "out/gradient_flow.csv")] == [f"'{label}"] * 6 + ["transformer"] * 6
    assert "</script><b>" not in (tmp_path / "out/explorer.html").read_text("utf-8")


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ([], "--out is required"),
        (["--workdir=RUN", "--models=gru"], "--models is for untrained models"),
        (["--workdir=RUN", "--example=20"], "example=20 should be from 0 to 19"),
        (["--workdir=RUN/nothing"], "not a finished run"),
        (["--out=RUN/out", "--models=lsmt"], "did you mean"),
        (["--out=RUN/out", "--model=rnn", "--model.layers=33"], "at most 32"),
    ],
)
def test_mistakes_get_one_line(flags, message, copy_run, capsys):
    assert main(["inspect", *(flag.replace("RUN", str(copy_run)) for flag in flags)]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
    assert not (copy_run / "out").exists() and not (copy_run / "nothing").exists()
