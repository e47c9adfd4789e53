"""Checks the default device's results against the CPU's, and times populations against torch's LSTM (cuDNN on a GPU).

Without an accelerator it runs on the CPU, with small populations, which only shows that it works.
"""

import tempfile
import timeit
from typing import Any

import jax
import loky
import numpy as np
import torch

import lstm_research as lr
from benchmarks import timing
from lstm_research.config.files import overridden, read_config
from lstm_research.config.model import MODELS
from lstm_research.studies.populations import population_size
from lstm_research.training.engine import Engine
from lstm_research.training.member import chunk_rows
from lstm_research.training.run import Run, prepare

_TOLERANCE = 1e-3
_TIMED_STEPS = 50


def loss_after_training(name: str) -> float:
    config = {
        "task": {"name": "copy", "lag": 20, "symbols": 3},
        "model": {"name": name, "hidden": 32},
        "train": {"steps": 20},
    }
    with tempfile.TemporaryDirectory() as scratch:
        return lr.train(config, scratch).history[-1].valid["loss"]


def check_results() -> None:
    names = list(MODELS.entries())
    with loky.ProcessPoolExecutor(1, env={"JAX_PLATFORMS": "cpu"}) as cpu:
        expected = list(cpu.map(loss_after_training, names))
    errors = {name: abs(loss_after_training(name) / loss - 1) for name, loss in zip(names, expected, strict=True)}
    worst = max(errors, key=errors.__getitem__)
    print(f"Loss after 20 steps on {jax.default_backend()} against the CPU's: within {errors[worst]:.1e} ({worst}).\n")
    if errors[worst] > _TOLERANCE:
        raise SystemExit(f"the results differ by more than {_TOLERANCE}: {errors}")


def our_seconds_per_step(run: Run, size: int) -> float:
    engine = Engine(run, size)
    jobs = [(*engine.program.start(run), chunk_rows(run, 0, _TIMED_STEPS), np.int32(_TIMED_STEPS))] * size
    return min(timeit.repeat(lambda: engine.advance(jobs), number=1, repeat=3)) / _TIMED_STEPS


def torch_seconds_per_step(run: Run) -> float:
    """Times torch on batches of the same true lengths as ours, which are on the device already."""
    device = "cuda" if torch.cuda.is_available() else "cpu"
    signature = run.data.signature
    torch.backends.cudnn.allow_tf32 = False  # full float32, as in our own matmuls
    lstm = torch.nn.LSTM(signature.inputs, run.model.hidden)
    readout = torch.nn.Linear(run.model.hidden, signature.outputs)
    parameters = torch.nn.ModuleList([lstm, readout]).to(device).parameters()
    optimizer = (torch.optim.Adam if run.train.optimizer == "adam" else torch.optim.SGD)(parameters, 1e-4, fused=True)
    task, memory = run.task.shared_form(), run.task.initial_memory(run.train.batch_size)
    rows = chunk_rows(run, 0, _TIMED_STEPS)[:_TIMED_STEPS]
    lengths = [int(task.training_batch(run.data.train, jax.random.key(0), row, memory).lengths.max()) for row in rows]
    batches = [torch.randn(length, run.train.batch_size, signature.inputs, device=device) for length in lengths]

    def steps() -> float:
        for x in batches:
            optimizer.zero_grad()
            loss = torch.nn.functional.softplus(readout(lstm(x)[0])).mean()
            loss.backward()
            optimizer.step()
        return loss.item()

    return min(timeit.repeat(steps, number=1, repeat=3)) / _TIMED_STEPS


def _workloads() -> dict[str, Any]:
    greff = read_config("greff_jsb")
    trial = {"task": greff["task"], "model": {"name": "lstm", "hidden": 64}, "train": greff["train"]}
    copy = {"task": "copy", "model": {"name": "lstm", "hidden": 64}}
    return {"Greff's search": overridden(trial, {"train.lr": 1e-4, "train.input_noise": 0.1}), "copy": copy}


def table() -> None:
    check_results()
    timing.header("work", "population", "our runs an hour", "torch's, one after another", "ratio")
    for name, config in _workloads().items():
        run = prepare(config)
        peer = 3600 / (torch_seconds_per_step(run) * run.budget)
        largest = population_size(run, 4 if jax.default_backend() == "cpu" else 1024, devices=1)
        for size in sorted({min(4**power, largest) for power in range(6)}):
            ours = 3600 * size / (our_seconds_per_step(run, size) * run.budget)
            timing.row(name, size, f"{ours:,.0f}", f"{peer:,.0f}", f"{ours / peer:.2f}")
