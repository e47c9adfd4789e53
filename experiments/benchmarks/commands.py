"""The commands as a user runs them, each in a new process."""

import json
import statistics
import subprocess
import sys
import tempfile
import time
import timeit
from pathlib import Path

import numpy as np

import lstm_research as lr
from benchmarks import timing
from lstm_research.backends.cpu.machine import threads
from lstm_research.training.engine import Engine
from lstm_research.training.member import MOST_STEPS, chunk_rows
from lstm_research.training.run import prepare

_TINY_TASK = {"name": "adding", "lag": 6, "eval_examples": 16}


def command(*arguments: object) -> float:
    """The seconds that `lstm-research ARGUMENTS` takes."""
    started = time.perf_counter()
    subprocess.run([sys.executable, "-m", "lstm_research", *map(str, arguments)], check=True, capture_output=True)
    return time.perf_counter() - started


def sweep(study: dict, folder: Path, workers: int) -> float:
    folder.with_suffix(".json").write_text(json.dumps(study))
    return command("sweep", f"--config={folder.with_suffix('.json')}", f"--workdir={folder}", f"--workers={workers}")


def table() -> None:
    timing.header("what", "measured")
    with tempfile.TemporaryDirectory() as scratch:
        for measure in (_start_up, _training_rate, _prediction, _overhead, _workers):
            measure(Path(scratch))


def _start_up(scratch: Path) -> None:
    for arguments in (["--help"], ["train", "--help"], ["list"]):
        timing.row(f"`{' '.join(arguments)}`", f"{statistics.median(command(*arguments) for _ in range(3)):.2f} s")
    one_step = ["train", "--task=copy", "--model=lstm", "--train.steps=1"]
    first, *again = (command(*one_step, f"--workdir={scratch / f'start{i}'}") for i in range(4))
    timing.row(
        "`train` for one step, to its exit: first, and repeated", f"{first:.1f} s, {statistics.median(again):.1f} s"
    )


def _training_rate(scratch: Path) -> None:
    """Compares a whole `train`, with its validation and logging, against the compiled updates alone."""
    for task, hidden, batch, steps in [("copy", 64, 32, 3000), ("adding", 16, 8, 30_000)]:
        train = {"steps": steps, "batch_size": batch, "stop_when_solved": False}
        config = {"task": task, "model": {"name": "lstm", "hidden": hidden}, "train": train}
        lr.train(config | {"train": train | {"steps": 1}}, scratch / f"warm-{task}")
        run = prepare(config)
        engine = Engine(run)
        job = (*engine.program.start(run), chunk_rows(run, 0, MOST_STEPS), np.int32(MOST_STEPS))
        bare = statistics.median(timeit.repeat(lambda e=engine, j=job: e.advance([j]), number=1, repeat=9)) / MOST_STEPS
        started = time.perf_counter()
        lr.train(config, scratch / f"rate-{task}")
        share = bare * steps / (time.perf_counter() - started)
        timing.row(f"`train` on {task}, width {hidden}, batch {batch}: share of the bare rate", f"{share:.0%}")


def _prediction(scratch: Path) -> None:
    rng = np.random.default_rng(0)
    for name, sequences in [("train", 200), ("new", 20_000)]:
        np.savez(
            scratch / f"{name}.npz",
            x=rng.normal(size=(sequences, 50, 16)).astype(np.float32),
            y=np.arange(sequences) % 2,
        )
    lr.train(
        {"task": {"name": "classify", "path": str(scratch / "train.npz")}, "model": "lstm", "train": {"steps": 1}},
        scratch / "classifier",
    )
    seconds = command(
        "predict",
        f"--workdir={scratch / 'classifier'}",
        f"--task.path={scratch / 'new.npz'}",
        f"--output={scratch / 'new.csv'}",
    )
    timing.row("`predict` on 20,000 sequences of 50 × 16", f"{seconds:.1f} s")


def _overhead(scratch: Path) -> None:
    study = {
        "task": _TINY_TASK,
        "models": ["lstm", "gru"],
        "model": {"hidden": 4},
        "train": {"steps": 1, "batch_size": 2},
    }
    study |= {"search": {"trials": 995, "space": {"train.lr": {"log_uniform": [1e-4, 1e-1]}}}, "seeds": 5}
    first, again = (sweep(study, scratch / "many", workers=1) for _ in range(2))
    timing.row("`sweep` of 2,000 one-step runs on one worker, all included", f"{1e3 * first / 2000:.0f} ms a run")
    timing.row("the same `sweep` again, with its report", f"{again:.1f} s")
    timing.row("`report` on those runs", f"{command('report', f'--workdir={scratch}/many'):.1f} s")


def _workers(scratch: Path) -> None:
    if threads() < 2:
        return
    study = {"task": "copy", "models": ["lstm"], "train": {"steps": 4000, "stop_when_solved": False}, "seeds": 8}
    sweep(study | {"train": {"steps": 1}, "seeds": 1}, scratch / "warm", workers=1)
    one, two = (sweep(study, scratch / f"workers{workers}", workers) for workers in (1, 2))
    timing.row(f"`sweep` of 8 runs ({one:.0f} s on one worker): speed-up on two", f"{one / two:.2f}")
