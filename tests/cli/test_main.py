import csv
import json
import subprocess
import sys

import jax
import pytest

from lstm_research.cli.main import main

TASK = ["--task=adding", "--task.lag=6", "--task.eval_examples=16", "--train.batch_size=4"]
TRAIN = ["train", *TASK, "--model=gru", "--workdir=run"]


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_flags_override_the_config(tmp_path, capsys):
    (tmp_path / "run.yaml").write_text(
        "task: copy\nmodel: {name: rnn, hidden: 5}\ntrain: {epochs: 9, lr: 1e-2}\nseed: 4\n"
    )
    assert main([*TRAIN, "--config=run.yaml", "--train.steps", "1e1", "--notrain.stop_when_solved"]) == 0
    config = json.loads((tmp_path / "run/result.json").read_text())["config"]
    assert (config["task"]["name"], config["model"]["name"], config["model"]["hidden"], config["seed"]) == (
        "adding",
        "gru",
        5,
        4,
    )
    assert [config["train"][name] for name in ("steps", "epochs", "lr", "stop_when_solved")] == [10, None, 0.01, False]
    assert "completed after 10 steps" in capsys.readouterr().out


@pytest.mark.parametrize(
    "arguments, message",
    [
        (["trian"], "did you mean train?"),
        ([*TRAIN, "--model.bidirectional", "False"], "write --model.bidirectional=False"),
        ([*TRAIN, "--model.hiden=3"], "did you mean --model.hidden?"),
        ([*TRAIN, "--lr=3"], "did you mean --train.lr?"),
        ([*TRAIN, "--model.peepholes"], "model.peepholes is not an option of gru"),
        ([*TRAIN, "--task.symbols=3"], "task.symbols is not an option of adding"),
        ([*TRAIN, "--model=LSTM"], "did you mean lstm?"),
        ([*TRAIN, "--model.hidden=0"], "model.hidden=0: should be greater than or equal to 1"),
        ([*TRAIN, "--model.hidden=2.5"], "model.hidden=2.5"),
        ([*TRAIN, "--model.hidden=true"], "should be a number"),
        ([*TRAIN, "--train.lr=nan"], "finite"),
        ([*TRAIN, "--train.lr=0,01"], "train.lr='0,01'"),
        ([*TRAIN, "--train.lr="], "needs a value"),
        ([*TRAIN, "--train.epochs=3"], "has no epochs"),
        ([*TRAIN, "--train.weight_decay=0.1"], "does not apply to adam"),
        ([*TRAIN, "--model=nfg", "--model.forget_bias=2"], "nfg has no forget gate"),
        ([*TRAIN, "--task=copy", "--model.bidirectional"], "see its targets"),
        ([*TRAIN, "--task=copy", "--train.input_noise=0.1"], "inputs are symbols"),
        ([*TRAIN, "--seed=-1"], "seed=-1"),
        ([*TRAIN, "--devices=99"], "JAX sees"),
        ([*TRAIN, "--config=demo"], "run it with `lstm-research sweep`"),
        ([*TRAIN, "--plugin=absent.py"], "not a Python file"),
        (TRAIN[:-1], "--workdir is required"),
        (["train", "--model=gru", "--workdir=run"], "no task is named"),
        (["train", "--model=gru", "--task=jsb", "--task.path=absent.mat", "--workdir=run"], "absent.mat is not a file"),
        (["train", "--model=gru", "--task=classify", "--task.path=a.npz", "--task.header", "--workdir=run"], "tables"),
        ([*TRAIN, "--workdir=gs://bucket/run"], "mount that storage"),
        (["train", *TRAIN[-2:], "--task=text", "--task.path=gs://bucket/a.txt"], "mount that storage"),
        (["sweep", "--config=demo", "--workdir=s3://bucket/study"], "mount that storage"),
        (["report", "--workdir=.", "--out=gs://bucket/report", "--workdir=gs://bucket"], "mount that storage"),
        (["predict", "--workdir=gs://bucket/run", "--prompt=a"], "mount that storage"),
        (["inspect", "--out=gs://bucket/figures"], "mount that storage"),
        ([*TRAIN, "--model.weight_scale=1e308"], "at most 3e+38"),
        ([*TRAIN, "--train.patience=1e300"], "train.patience"),
        ([*TRAIN, "--model.embedding=wide"], "model.embedding='wide'"),
        (["sweep", "--config=dmeo", "--workdir=run"], "did you mean demo?"),
        (["sweep", "--workdir=run"], "give --config"),
        (["sweep", "--config=demo", "--workdir=run", "--model=gru"], "--models=A,B"),
        (["sweep", "--config=demo", "--workdir=run", "--shard=2/2"], "I from 0 to N − 1"),
        (["sweep", "--config=demo", "--workdir=run", "--population=4"], "applies to executor=population"),
        (["sweep", "--config=greff_jsb", "--workdir=run", "--train.lr=1"], "the study searches over it"),
    ],
)
def test_a_mistake_gets_one_line_and_writes_nothing(arguments, message, tmp_path, capsys):
    assert main(arguments) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
    assert not list(tmp_path.iterdir())


def test_a_sweep_from_flags_ends_in_a_table_and_grows_from_its_folder(tmp_path, capsys):
    (tmp_path / "study.yaml").write_text("""
        models: {A: {name: gru, hidden: 99}, B: rnn}
        grid: {task.lag: [6, 50]}
        fewer_seeds: [{seeds: 1, column: {task.lag: 50}}, {seeds: 0, model: B}]
        published: [{model: A, value: 0.1, source: elsewhere, column: {task.lag: 50}}]""")
    here = ["--workdir=study", "--executor=population", "--population=1"]
    flags = ["--config=study.yaml", *TASK, "--models=A", "--model.hidden=5", "--train.steps=5", "--seeds=2"]
    assert main(["sweep", *flags, *here]) == 0
    assert main(["sweep", "--seeds=3", *here]) == 0
    assert "MSE" in capsys.readouterr().out
    with (tmp_path / "study/runs.csv").open() as file:
        rows = [(row["model"], row["seed"], row["task.lag"], row["params"]) for row in csv.DictReader(file)]
    assert rows == [("A", str(seed), "6", "131") for seed in range(3)]
    assert (tmp_path / "study/report/table.tex").exists()


def test_running_out_of_memory_gets_one_line(monkeypatch, capsys):
    monkeypatch.setattr("lstm_research.training.api.train", lambda *_, **__: jax.numpy.zeros(2**45).block_until_ready())
    assert main(TRAIN) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert "out of memory; lower model.hidden" in line


def test_help_and_list_import_nothing_heavy():
    script = """
import sys
from lstm_research.cli.main import main
for command in ("--help", "train --help", "sweep --help", "list", "list --model=gru"):
    assert main(command.split()) == 0
assert not {"jax", "flax", "optax", "pandas", "matplotlib", "scipy", "duckdb"} & set(sys.modules)
"""
    output = subprocess.run([sys.executable, "-c", script], check=True, capture_output=True, text=True).stdout
    assert all(word in output for word in ("--model.forget_bias", "--search.trials", "greff_jsb", "--model.reset"))


def test_importing_the_library_defines_no_flag_and_changes_no_setting():
    script = """
import jax, flax.nnx, optax, absl.flags
before = dict(jax.config.values), set(absl.flags.FLAGS)
import lstm_research as lr
[getattr(lr, name) for name in lr.__all__]
assert (dict(jax.config.values), set(absl.flags.FLAGS)) == before
"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
