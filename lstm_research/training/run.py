"""A run: a checked config with its data and its identity."""

import dataclasses
import functools
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, get_args

import jax
import numpy as np
import psutil

from lstm_research.config.files import section
from lstm_research.config.model import MODELS, Model
from lstm_research.config.plugins import revision_of
from lstm_research.config.train import Train
from lstm_research.errors import UsageError, suggestion
from lstm_research.network.blueprint import Blueprint
from lstm_research.network.network import Network
from lstm_research.network.sizing import fit_to_task, measure
from lstm_research.network.vetting import refuse_idle_options, vetted_backend
from lstm_research.records.fingerprint import Fingerprint
from lstm_research.records.run import EDITION
from lstm_research.tasks.task import TASKS, Data, Split, Task
from lstm_research.training import fingerprint, identity
from lstm_research.training.optimizer import is_elementwise

TRAINER_REVISION = 1
"""Part of a run's identity: raise it when a change to the layers or the trainer gives other numbers."""
MAX_SEED = 2**31 - 1
_SECTIONS = ("task", "model", "train", "seed")

Loader = Callable[[Task], Data]


@dataclass(frozen=True, eq=False)
class Run:
    """One model on one task with one seed. Its result is a function of these fields and of the code."""

    task: Task
    model: Model
    train: Train
    seed: int
    data: Data
    edition: int = EDITION
    """The edition of the defaults that filled in its options."""
    stored_id: str | None = None
    """The id under which it is stored, where that does not follow from its identity alone."""

    @property
    def budget(self) -> int:
        return self.train.budget(self.data.examples)

    @property
    def blueprint(self) -> Blueprint:
        return Blueprint(self.model, self.data.signature, self.data.network or Network)

    @property
    def shared_blueprint(self) -> Blueprint:
        """What its compiled program is built from."""
        return self.blueprint.shared_form(pad=is_elementwise(self.train))

    @property
    def backend(self) -> str:
        return vetted_backend(self.shared_blueprint, self.task.carries_state)

    @property
    def sizes(self) -> Mapping[str, float]:
        return measure(self.blueprint)

    @functools.cached_property
    def config(self) -> dict[str, Any]:
        """Every option, as JSON. `prepare` makes the same run from it."""
        sections = {name: getattr(self, name).model_dump(mode="json") for name in ("task", "model", "train")}
        return sections | {"seed": self.seed}

    @property
    def revisions(self) -> dict[str, Any]:
        revisions = {
            "task": revision_of(type(self.task)),
            "model": revision_of(type(self.model)) + self.model.layer_revisions(),
            "trainer": TRAINER_REVISION,
        }
        if optimizer := revision_of(type(self.train)):
            revisions["optimizer"] = optimizer
        return revisions

    @functools.cached_property
    def identity(self) -> dict[str, Any]:
        """All that the result depends on besides the fingerprint, by dotted name. Files count by their content."""
        options = identity.options_by_name(self.task, self.config["task"], bool(self.data.checksum))
        options |= identity.options_by_name(self.model, self.config["model"], False)
        options |= identity.options_by_name(self.train, self.config["train"], False)
        return options | {"seed": self.seed, "data checksum": self.data.checksum, "code revisions": self.revisions}

    @functools.cached_property
    def id(self) -> str:
        return self.stored_id or identity.digest(self.identity)

    @functools.cached_property
    def fingerprint(self) -> Fingerprint:
        return fingerprint.take(self.task, self.data, self.blueprint, self.train)


def load(task: Task) -> Data:
    return task.load()


def prepare(config: Mapping[str, Any], loader: Loader = load, edition: int = EDITION) -> Run:
    """Checks a run's config (`task`, `model`, `train`, `seed`) and loads its data. Nothing is trained or written."""
    if "models" in config:
        raise UsageError("this config has `models`, so it is a study; run it with `lstm-research sweep`")
    for name in config:
        if name not in _SECTIONS:
            raise UsageError(f"{name} is not a section of a run's config; {suggestion(name, _SECTIONS)}")
    task = TASKS.parse(section(config.get("task"), "task"))
    model = MODELS.parse(section(config.get("model"), "model"))
    train = Train.parse(section(config.get("train"), "train"))
    seed = config.get("seed", 0)
    if type(seed) is not int or not 0 <= seed <= MAX_SEED:
        raise UsageError(f"seed={seed!r} should be a whole number from 0 to {MAX_SEED}")

    data = loader(task)
    if train.input_noise and data.signature.tokens:
        raise UsageError(f"train.input_noise does not apply to {task.name}, whose inputs are symbols")
    run = Run(task, _fitted(model, task, data, edition), train, seed, data, edition)
    _check_memory(run)
    _ = run.budget, run.backend  # each refuses options that do not fit together
    refuse_idle_options(run.model)
    return run


def _fitted(model: Model, task: Task, data: Data, edition: int) -> Model:
    """The model with the defaults that depend on the task."""
    signature = data.signature
    if edition > 1 and model.embedding is None and signature.tokens and data.checksum and not data.network:
        model = model.replace(embedding="hidden")
    # A state that is carried from batch to batch, or through a task's own loop, must have a fixed size.
    open_ended = (signature.open_ended or signature.max_length is None) and not (task.carries_state or data.network)
    if open_ended and edition == 1:
        open_ended = _longest_held_out(task, data) > signature.length
    return fit_to_task(Blueprint(model, dataclasses.replace(signature, open_ended=open_ended), data.network or Network))


@functools.lru_cache(maxsize=1)
def _longest_held_out(task: Task, data: Data) -> int:
    """Edition 1 limited attention to the longest training sequence. That stands wherever it hid nothing."""
    batches = (batch for split in get_args(Split) for batch in task.evaluation_batches(data, split))
    return max(int(np.max(batch.lengths)) for batch in batches)


def device_memory() -> int:
    """Bytes that one device can hold."""
    return (jax.local_devices()[0].memory_stats() or {}).get("bytes_limit") or _host_memory()


@functools.cache
def _host_memory() -> int:
    return psutil.virtual_memory().total


def _check_memory(run: Run) -> None:
    """Refuses by a lower bound: weights, their gradient, the best copy and the optimiser's; outputs and theirs."""
    steps = run.data.buckets[-1] if run.data.buckets else run.data.signature.max_length or 1
    outputs = run.train.batch_size * steps * run.model.hidden * run.model.layers
    needed = 4 * (4 * run.sizes["params"] + 2 * outputs)
    if needed > device_memory():
        raise UsageError(
            f"this run needs at least {needed / 1e9:,.1f} GB, and the device has {device_memory() / 1e9:,.1f} GB; "
            "lower model.hidden, train.batch_size or the length"
        )
