"""Stored outputs of models, tasks and the trainer. New outputs need a new revision, or old results would be reused.

After raising a revision, or adding a model or task, store its outputs with `python -m tests.training.test_revisions`.
"""

import json
import tempfile
from pathlib import Path

import jax
import numpy as np
import pytest
from flax import nnx

import lstm_research as lr
from lstm_research.config.model import MODELS
from lstm_research.config.plugins import revision_of
from lstm_research.network.network import Network
from lstm_research.tasks.generated import GeneratedTask
from lstm_research.tasks.task import TASKS
from lstm_research.training.run import TRAINER_REVISION
from tests import tiny

STORED = Path(__file__).with_name("revisions.json")
TRAINING = {
    "adam": {"schedule": "cosine", "warmup": 0.2, "input_noise": 0.1},
    "nesterov": {"optimizer": "nesterov", "reduction": "sum", "clip": 0, "weight_decay": 0.1},
}


def digest(tree):
    """A number for each array, which changes if any of its values changes or moves."""
    leaves = [np.nan_to_num(np.asarray(leaf, np.float64)).ravel() for leaf in jax.tree.leaves(tree)]
    return [float(leaf @ np.cos(np.arange(leaf.size)) / np.sqrt(max(1, leaf.size))) for leaf in leaves]


def model_outputs(name, folder):
    model = MODELS.parse({"name": name, "hidden": 16, "layers": 2, "backend": "scan"})
    structure, params = nnx.split(Network(model, lr.Signature(3, 2), rngs=nnx.Rngs(0)))
    rng = np.random.default_rng(0)
    x = rng.normal(size=(2, 5, 3)).astype(np.float32)
    # Moved off their starting values, since zero weights would hide a change in the equations.
    moved = jax.tree.map(lambda p: np.asarray(p) + rng.normal(0, 0.1, p.shape).astype(np.float32), params)
    return revision_of(type(model)), digest(jax.jit(lambda params: nnx.merge(structure, params)(x)[0])(moved))


def own_file(name, folder):
    rng = np.random.default_rng(0)
    if name == "jsb":
        return tiny.write_rolls(folder / "rolls.json")
    if name == "text":
        (folder / "text.txt").write_text("".join(rng.choice(list("abc \n"), 30_000)))
        return str(folder / "text.txt")
    labels = rng.choice(["ab", "ba", "a"], 60)
    np.savez(folder / "sequences.npz", x=rng.normal(size=(60, 9, 2)), y=labels, lengths=rng.integers(5, 10, 60))
    return str(folder / "sequences.npz")


def task_outputs(name, folder):
    options = {"path": own_file(name, folder)} if name in ("jsb", "text", "classify", "ctc") else {}
    task = TASKS.parse({"name": name, **options})
    data = task.load()

    def first_batch(rows):
        batch = task.shared_form().training_batch(
            jax.device_put(data.train), jax.random.key(0), rows, task.initial_memory(2)
        )
        shape = (*batch.inputs.shape[: 1 + data.signature.per_step], data.signature.outputs)
        outputs = np.random.default_rng(0).normal(size=shape).astype(np.float32)
        return batch, jax.numpy.where(batch.scored, task.shared_form().losses(outputs, batch), 0)

    return revision_of(type(task)), digest((jax.jit(first_batch)(task.order(data, 0, range(1), 2)[0]), data.trivial))


def trainer_outputs(name, folder):
    config = tiny.changed(tiny.RUN, model__dropout=0.1, model__init="chrono", train=tiny.RUN["train"] | TRAINING[name])
    record = lr.train(config, folder)
    return [TRAINER_REVISION], [record.test["loss"], record.best_step, *digest(tiny.weights(folder))]


GENERATED = [name for name, entry in TASKS.entries().items() if issubclass(entry.schema, GeneratedTask)]
SUBJECTS = {
    **{f"model {name}": model_outputs for name in MODELS.entries()},
    **{f"task {name}": task_outputs for name in [*GENERATED, "jsb", "forecast", "text", "classify", "ctc"]},
    **{f"trainer {name}": trainer_outputs for name in TRAINING},
}


@pytest.mark.parametrize("subject", SUBJECTS)
def test_the_same_revision_gives_the_same_outputs(subject, tmp_path):
    revision, outputs = SUBJECTS[subject](subject.split()[1], tmp_path)
    stored = json.loads(STORED.read_text())
    assert f"{subject} {revision}" in stored, "store this revision's outputs: python -m tests.training.test_revisions"
    assert outputs == pytest.approx(stored[f"{subject} {revision}"], rel=1e-4, abs=1e-5), "raise the revision"


if __name__ == "__main__":
    old, new = json.loads(STORED.read_text()), {}
    for subject, outputs_of in SUBJECTS.items():
        with tempfile.TemporaryDirectory() as scratch:
            revision, outputs = outputs_of(subject.split()[1], Path(scratch))
        # What is stored for a revision is never replaced.
        new[f"{subject} {revision}"] = old.get(f"{subject} {revision}", [float(f"{value:.7g}") for value in outputs])
    STORED.write_text("{\n" + ",\n".join(f" {json.dumps(key)}: {json.dumps(new[key])}" for key in new) + "\n}\n")
