"""A run's fingerprint of behaviour: its model's, its task's and its optimiser's.

A file's text would be the wrong test of whether code has changed. It misses imported modules and notebook cells, and
it takes a comment for a change.
"""

import functools
import weakref
from collections.abc import Callable, Sequence
from typing import Any, get_args

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, Int

from lstm_research import caching
from lstm_research.config.code_text import code_text
from lstm_research.config.schema import Schema, is_built_in
from lstm_research.config.train import Train
from lstm_research.network.blueprint import Blueprint
from lstm_research.network.fingerprint import (
    Apply,
    Probe,
    by_name,
    fixed_like,
    probe_model,
    probe_network,
    program_digest,
    quick_jit,
    reference_arithmetic,
)
from lstm_research.network.weights import trainable
from lstm_research.nn.dropout import NO_DROPOUT, Dropout
from lstm_research.records.fingerprint import Fingerprint, Part, fixed_values, part
from lstm_research.tasks.task import Batch, Data, Split, Task
from lstm_research.training.optimizer import OptimizerNumbers, is_elementwise, make_optimizer, optimizer_numbers
from lstm_research.training.optimizer_probe import probe_optimizer

# Scores at which a criterion for solving is tried: near 0, near 1, and far above.
_SCORES = [*(0.5 * 0.98**power for power in range(700)), *(1.02**power for power in range(-35, 400))]
_SCORES += [1 - score for score in _SCORES[:700]]

_of_data: weakref.WeakKeyDictionary[Data, dict[Any, Probe]] = weakref.WeakKeyDictionary()
_programs_seen: dict[Any, str] = {}


def take(task: Task, data: Data, blueprint: Blueprint, train: Train) -> Fingerprint:
    """Each distinct model and task is probed once."""
    network = network_probe(task, data, blueprint, train.batch_size)
    examples = task_probe(task, data, train.batch_size, None if blueprint.is_standard else blueprint.shared_form())
    budget = train.budget(data.examples)
    if is_elementwise(train):
        return {**network.fingerprint, **examples.fingerprint, **_of_optimizer(train, budget)}
    params = trainable(blueprint.abstract()[1])
    optimizer = probe_optimizer(train, budget, params)
    _notice_edits((train, train.shared_form()), tuple((path, x.shape) for path, x in params.items()), optimizer)
    return {**network.fingerprint, **examples.fingerprint, **optimizer.fingerprint}


def task_probe(task: Task, data: Data, batch_size: int, own_network: Blueprint | None = None) -> Probe:
    """Probes the task's examples, losses and scores. Only a task that brings its own network needs that network."""
    probe = _once_for(data, _probe_task, task, own_network, batch_size)
    _notice_edits((task, task.shared_form()), batch_size, probe)
    return probe


def network_probe(task: Task, data: Data | None, blueprint: Blueprint, batch_size: int) -> Probe:
    """Only a task's own network needs the data."""
    if data is None or blueprint.is_standard:
        probe = probe_model(blueprint.model, blueprint.signature)
        forms = [blueprint, *(blueprint.shared_form(pad) for pad in (False, True))]
        _notice_edits(forms, None, probe)
    else:
        probe = _once_for(data, _probe_own_network, task, blueprint, batch_size)
        _notice_edits([blueprint, blueprint.shared_form()], (task, batch_size), probe)
    return probe


def _notice_edits(forms: Sequence[Schema | Blueprint], use: Any, probe: Probe) -> None:
    """JAX would go on running the programs that it compiled before an edit, for the true form or the shared one."""
    if forms[0].built_in:
        return
    seen = {(form, use): probe.program() for form in forms}
    if any(_programs_seen.get(key, program) != program for key, program in seen.items()):
        jax.clear_caches()
    _programs_seen.update(seen)


def _once_for(data: Data, probe: Callable[..., Probe], *arguments: Any) -> Probe:
    """A cache that does not keep the data in memory."""
    known = _of_data.setdefault(data, {})
    if (probe, *arguments) not in known:
        with reference_arithmetic():
            found = probe(data, *arguments)
        program = "" if is_built_in(type(arguments[0])) else found.program()
        known[probe, *arguments] = Probe(found.fingerprint, lambda: program)
    return known[probe, *arguments]


def _first_batch(task: Task, train: Any, rows: Int[Array, " batch"]) -> Batch:
    return task.training_batch(train, jax.random.key(0), rows, task.initial_memory(len(rows)))


def _probe_own_network(data: Data, task: Task, blueprint: Blueprint, batch_size: int) -> Probe:
    rows = task.order(data, 0, range(1), batch_size)[0]
    return probe_network(blueprint, _on_first_batch(task.shared_form()), (data.train, rows))


@caching.cached(64)
def _on_first_batch(task: Task) -> Apply:
    def apply(network: Any, arguments: tuple[Any, Array], dropout: Dropout) -> Any:
        batch = _first_batch(task, *arguments)
        return network(batch.inputs, None, lengths=batch.lengths, dropout=dropout)[0]

    return apply


def _probe_task(data: Data, task: Task, own: Blueprint | None, batch_size: int) -> Probe:
    train, score = _task_programs(task.shared_form(), own, data.signature.per_step, data.signature.outputs)
    rows = task.order(data, 0, range(2), batch_size)
    examples, losses, memory = jax.device_get(train(data.train, rows[0]))
    held_out = {split: next(iter(task.evaluation_batches(data, split))) for split in get_args(Split)}
    sums = jax.tree.map(lambda value: np.asarray(value, np.float64), score(held_out["test"]))
    with np.errstate(all="ignore"):
        scores = task.metrics(sums, data)
    criterion = [task.solved(dict.fromkeys(scores, value)) for value in _SCORES]
    fingerprint = {
        "examples": part(by_name({"order": rows, "train": examples, **held_out})),
        "losses": part(by_name((losses, memory))),
        "scores": part(
            by_name({"scores": scores, "trivial": dict(data.trivial), "by length": task.metrics_by_length(sums)})
            | {"criterion": criterion, "code": fixed_values(_unprobed_code(task), (8,))}
        ),
    }

    def program() -> str:
        return program_digest(train, data.train, rows[0]) + program_digest(score, held_out["test"])

    return Probe(fingerprint, program)


@caching.cached(64)
def _task_programs(task: Task, own: Blueprint | None, per_step: bool, outputs: int) -> tuple[Any, Any]:
    def fixed_outputs(batch: Batch) -> Any:
        if own is None:
            return fixed_like(jax.ShapeDtypeStruct((*batch.inputs.shape[: 1 + per_step], outputs), jnp.float32))
        structure, shapes = own.abstract()

        def run(params: Any) -> Any:
            return nnx.merge(structure, params)(batch.inputs, None, lengths=batch.lengths, dropout=NO_DROPOUT)[0]

        return jax.tree.map(fixed_like, jax.eval_shape(run, shapes))

    def train(data: Any, rows: Int[Array, " batch"]) -> tuple[Batch, Array, Any]:
        batch = _first_batch(task, data, rows)
        predictions = fixed_outputs(batch)
        memory = task.remember(task.initial_memory(len(rows)), predictions, batch)
        losses = jnp.where(batch.scored, task.losses(predictions, batch), 0)
        return batch, losses, (memory, task.solved_in_training(memory))

    return quick_jit(train), quick_jit(lambda batch: task.sums(fixed_outputs(batch), batch))


def _unprobed_code(task: Task) -> str:
    """What a probe cannot show: the metric, and a user's `final_metrics`, which needs a trained network."""
    rules = f"{task.metric.name} {task.metric.higher_is_better} {task.carries_state}"
    owner = next(base for base in type(task).__mro__ if "final_metrics" in vars(base))
    return rules if is_built_in(owner) else rules + code_text(owner, "final_metrics")


@functools.lru_cache(maxsize=4096)
def _of_optimizer(train: Train, budget: int) -> dict[str, Part]:
    with reference_arithmetic():
        updates = _optimizer_program(train.shared_form())(optimizer_numbers(train, budget))
    return {"optimizer": part(by_name(jax.device_get(updates)))}


@functools.lru_cache(maxsize=64)
def _optimizer_program(train: Train) -> Any:
    def three_updates(numbers: OptimizerNumbers) -> list[Any]:
        """At the start, the middle and the end of the schedule, with small, middling and large gradients."""
        shapes = {"matrix": (3, 4), "bias": (4,)}
        params = {name: jnp.asarray(fixed_values(name, shape)) for name, shape in shapes.items()}
        state, found = make_optimizer(train, numbers, 0).init(params), []
        for share, size in zip((0, 0.5, 1), (0.01, 0.2, 30), strict=True):
            gradients = {name: size * fixed_values(f"{name} {size}", shape) for name, shape in shapes.items()}
            updates, state = make_optimizer(train, numbers, share * numbers.budget).update(gradients, state, params)
            found.append(jax.tree.map(lambda update: update / numbers.lr, updates))
        return found

    return quick_jit(three_updates)
