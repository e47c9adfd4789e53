"""Greff's search on JSB Chorales: the whole `sweep` command against a plain script, on the same trials.

The script pads every piece to the longest, scans an epoch, compiles each trial, and takes one process a core.
"""

import math
import tempfile
import time
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import loky
import numpy as np
import optax

from benchmarks import commands, plain_scan, timing
from lstm_research.backends.cpu.machine import threads
from lstm_research.config.files import overridden, read_config
from lstm_research.data import catalogue
from lstm_research.records.study import read_study
from lstm_research.studies.worker import SINGLE_THREADED
from lstm_research.tasks.files.piano_roll import KEYS, read_rolls

_TRIALS = 16
_ROWS = ("Vanilla",)


def scripted_trial(config: dict[str, Any], epochs: int) -> float:
    """Trains for as many epochs as our run took, so that both do the same work. Returns the best validation loss."""
    variant = config["model"]["name"]
    hidden = config["model"]["hidden"]
    train = config["train"]
    rng = np.random.default_rng(config["seed"])
    splits = {}
    for split, pieces in read_rolls(*catalogue.public_files("jsb")).items():
        longest = max(map(len, pieces))
        rolls = np.stack([np.pad(piece, [(0, longest - len(piece)), (0, 0)]) for piece in pieces], 1)
        scored = np.arange(1, longest)[:, None] < np.array(list(map(len, pieces)))[None]
        splits[split] = jnp.asarray(rolls, jnp.float32), jnp.asarray(scored)
    params = plain_scan.init(variant, KEYS, hidden, 0.1, rng)
    params |= {"V": jnp.asarray(rng.normal(0, 0.1, (hidden, KEYS)), jnp.float32), "c": jnp.zeros((1, 1, KEYS))}
    optimizer = optax.sgd(train["lr"] * (1 - train["momentum"]), train["momentum"], nesterov=True)

    @jax.jit
    def loss(params: plain_scan.Params, rolls: jax.Array, scored: jax.Array, noise: Any = 0.0) -> jax.Array:
        logits = plain_scan.apply(variant, params, rolls[:-1] + noise) @ params["V"] + params["c"]
        return jnp.where(scored, optax.sigmoid_binary_cross_entropy(logits, rolls[1:]).sum(-1), 0).sum()

    @jax.jit
    def epoch(state: Any, key: jax.Array, rolls: jax.Array, scored: jax.Array) -> Any:
        def update(state: Any, piece: jax.Array) -> tuple[Any, None]:
            noise = train["input_noise"] * jax.random.normal(jax.random.fold_in(key, piece), (len(scored), 1, KEYS))
            gradients = jax.grad(loss)(state[0], rolls[:, piece, None], scored[:, piece, None], noise)
            updates, optimizer_state = optimizer.update(gradients, state[1])
            return (optax.apply_updates(state[0], updates), optimizer_state), None

        return jax.lax.scan(update, state, jax.random.permutation(key, rolls.shape[1]))[0]

    state = (params, optimizer.init(params))
    best = math.inf
    for number in range(epochs):
        state = epoch(state, jax.random.key(number), *splits["train"])
        best = min(best, float(loss(state[0], *splits["valid"]) / splits["valid"][1].sum()))
    return best


def table() -> None:
    study = overridden(read_config("greff_jsb"), {"search.trials": _TRIALS})
    study["models"] = {label: study["models"][label] for label in _ROWS}
    with tempfile.TemporaryDirectory() as scratch:
        ours = commands.sweep(study, Path(scratch, "study"), threads())
        records = sorted(read_study(Path(scratch, "study")).records.values(), key=lambda r: -r.params * r.steps)
    epochs = [len(range(0, record.steps, record.budget // study["train"]["epochs"])) for record in records]

    started = time.perf_counter()
    with loky.ProcessPoolExecutor(threads(), env=SINGLE_THREADED) as pool:
        losses = list(pool.map(scripted_trial, [record.config for record in records], epochs))
    script = time.perf_counter() - started

    timing.header("", "trials", "seconds", "trials an hour", "median validation NLL")
    for name, seconds, scores in [("`sweep`", ours, [r.valid["loss"] for r in records]), ("script", script, losses)]:
        timing.row(
            name, len(records), f"{seconds:.0f}", f"{3600 * len(records) / seconds:.0f}", f"{np.median(scores):.2f}"
        )
    print(f"\nRatio {script / ours:.2f}, at a mean of {np.mean(epochs):.0f} epochs a trial.")
