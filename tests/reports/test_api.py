"""Reports as users make them: from folders and packed files, by command and from Python."""

import os
import subprocess
import sys

import pandas as pd
import pytest

from lstm_research.cli.main import main
from lstm_research.errors import UsageError
from lstm_research.records.study import pack, read_study
from lstm_research.reports.api import report, runs
from lstm_research.reports.render.output import write_report
from tests.reports.synthetic import LR, build, config, from_table, greff_like, save, solving


@pytest.fixture
def workdir(tmp_path):
    def outcome(slot):
        return solving(100 * slot.seed if slot.model == "A" else None, sizes={"state_size": 64})

    study = build(outcome, task={"name": "copy"}, grid={"task.lag": [10]}, search={"trials": 2, "space": LR})
    return save(tmp_path / "my study", study)


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.is_file() and path.name[0] != "."}


def test_runs_csv_and_the_frame_hold_every_run(workdir):
    frame = runs(workdir)
    assert list(frame)[:11] == [
        *("model", "phase", "seed", "status", "params", "valid.loss", "test.loss"),
        *("valid.accuracy", "test.accuracy", "task.lag", "train.lr"),
    ]
    assert frame.groupby("phase").size().to_dict() == {"final": 10, "search": 4}
    assert frame.query("model == 'A' and seed == 3")["sequences_to_solve"].item() == 300 * 32
    report(workdir, figures=False)
    written = pd.read_csv(workdir / "runs.csv", dtype=frame.dtypes.to_dict())
    pd.testing.assert_frame_equal(written, frame, rtol=1e-12)


def test_another_process_rebuilds_every_byte_from_the_packed_study_without_jax(workdir, tmp_path):
    made = report(workdir)
    pack(tmp_path / "copy.jsonl.gz", read_study(workdir))
    code = "import sys, lstm_research as lr; print(lr.report(sys.argv[1])); assert 'jax' not in sys.modules"
    environment = os.environ | {"PYTHONHASHSEED": "7", "PYTHONIOENCODING": "utf-8"}
    command = [sys.executable, "-c", code, tmp_path / "copy.jsonl.gz"]
    assert subprocess.check_output(command, env=environment, encoding="utf-8") == f"{made}\n"
    there = contents(tmp_path / "copy-report")
    here = contents(made.folder) | {"runs.csv": (workdir / "runs.csv").read_bytes()}
    assert there.keys() == here.keys()
    assert [name for name in here if here[name] != there[name]] == ["report-files.json"]


def test_the_command_joins_studies_and_leaves_them_untouched(workdir, tmp_path, capsys):
    other = save(tmp_path / "other", from_table({"C": [8.0, 8.1]}))
    assert main(["report", f"--workdir={workdir}", f"--workdir={other}", f"--out={tmp_path / 'o'}", "--nofigures"]) == 0
    assert "5/5 [48, 100]" in capsys.readouterr().out
    assert set(pd.read_csv(tmp_path / "o" / "runs.csv")["study"]) == {"my study", "other"}
    assert contents(workdir).keys() == contents(other).keys() == {"study.json"}


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ([], "--workdir is required"),
        (["--workdir="], "--workdir needs a value"),
        (["--workdir=absent"], "absent does not exist"),
        (["--workdir=."], "holds no study"),
        (["--workdir=notes"], "not a whole packed study"),
        (["--workdir=waiting"], "has finished yet"),
        (["--workdir=my study", "--out=notes", "--nofigures"], "notes is a file"),
    ],
)
def test_bad_input_gets_one_line(flags, message, workdir, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "notes").write_text("mine")
    save(tmp_path / "waiting", build(lambda slot: None))
    assert main(["report", *flags]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line


def test_a_new_report_removes_stale_files_and_keeps_the_users(tmp_path):
    write_report(tmp_path, {"table.tex": "old", "table.md": "old", "boxes.png": b"old"})
    (tmp_path / "table.tex").write_text("edited")
    (tmp_path / "mine.png").write_text("mine")
    write_report(tmp_path, {"table.tex": "new", "table.md": "new"})
    found = contents(tmp_path)
    (edited,) = tmp_path.glob("table.edited-*.tex")
    del found["report-files.json"]
    assert found == {"table.tex": b"new", "table.md": b"new", "mine.png": b"mine", edited.name: b"edited"}


def test_a_file_that_no_report_wrote_is_not_replaced(tmp_path):
    (tmp_path / "table.tex").write_text("mine")
    with pytest.raises(UsageError, match=r"table\.tex was not written by a report"):
        write_report(tmp_path, {"a.md": "new", "table.tex": "new"})
    assert contents(tmp_path) == {"table.tex": b"mine"}


def test_the_methods_paragraph_states_what_the_records_hold(tmp_path):
    def outcome(slot):
        return {"score": 8.0 + slot.seed, "config": config(optimizer="rmsprop", clip=0 if slot.model == "A" else 5)}

    study = build(outcome, seeds=4, params=10_000, search={"trials": 3, "space": LR})
    methods = report(save(tmp_path, study), figures=False).methods
    for fact in (
        "A (lstm, 1 layer of width 32, 10,000 parameters)",
        "RMSprop, with batch size 32 and gradient norm limit none (A) and 5 (B).",
        "3 trials drew learning rate log-uniformly from [0.0001, 0.1]",
        "rerun with 4 fresh seeds",
        "The 14 runs took 3.27 minutes",
    ):
        assert fact in methods


def test_a_study_of_two_thousand_runs(tmp_path):
    save(tmp_path, greff_like([f"Variant {number}" for number in range(10)], trials=200))
    made = report(tmp_path)
    assert "The 2,000 runs" in made.methods
    assert (made.folder / "interactions.pdf").exists()
