"""Runs and studies that take a moment, and ways to compare them."""

import json

import numpy as np

import lstm_research as lr
from lstm_research.config.files import overridden

RUN = {
    "task": {"name": "adding", "lag": 6, "eval_examples": 16},
    "model": {"name": "gru", "hidden": 5},
    "train": {"steps": 20, "batch_size": 4, "eval_every": 5, "lr": 0.01},
}
STUDY = {
    "task": RUN["task"],
    "train": {"steps": 20, "batch_size": 4, "eval_every": 5},
    "models": {"Narrow": {"name": "gru", "hidden": 3}, "Wide": {"name": "gru", "hidden": 9}},
    "search": {"trials": 3, "space": {"train.lr": {"log_uniform": [1e-3, 1e-1]}}},
    "seeds": 2,
}


def changed(config, **changes):
    """`train__lr=1` sets `train.lr`."""
    return overridden(config, {name.replace("__", "."): value for name, value in changes.items()})


def outcome(record):
    """All of a record that must repeat exactly."""
    return record.model_dump(exclude={"timings", "threads"})


def outcomes(study):
    return [(slot, outcome(study.records[slot.id])) for slot in study.slots]


def weights(folder):
    with np.load(folder / "weights.npz") as file:
        return dict(file)


def write_rolls(path, seed=0):
    """A small file of piano rolls, of uneven lengths."""
    rng = np.random.default_rng(seed)

    def pieces(count):
        return [rng.integers(55, 70, (rng.integers(3, 14), 3)).tolist() for _ in range(count)]

    path.write_text(json.dumps({"train": pieces(11), "valid": pieces(4), "test": pieces(5)}))
    return str(path)


HERE = {"executor": "population", "population": 1}
"""Trains a study in this process, one run at a time, which spares a test the start of a worker."""


def trained_by(config, folder):
    """The study, and the slots that were trained to complete it."""

    def written():
        return {(file.parent.name, file.stat().st_mtime_ns) for file in folder.glob("runs/*/result.json")}

    before, study = written(), lr.sweep(config, folder, **HERE)
    new = {name for name, _ in written() - before}
    return study, [slot for slot in study.slots if slot.id in new]


def loss_of_saved_network(folder):
    """On the test set, computed afresh from the run's weights."""
    task, network, _, _ = lr.read_trained(folder)
    losses = [
        np.asarray(task.losses(network(batch.inputs, lengths=batch.lengths)[0], batch))[np.asarray(batch.scored)]
        for batch in task.evaluation_batches(task.load(), "test")
    ]
    return np.concatenate(losses).mean()
