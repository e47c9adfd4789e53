"""What is inspected: a network with its task, from a finished run or at its starting weights."""

import functools
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from flax import nnx

from lstm_research.errors import UsageError
from lstm_research.network.network import Network
from lstm_research.tasks.task import Data, Task
from lstm_research.training.fingerprint import task_probe
from lstm_research.training.reuse import code_changes
from lstm_research.training.run import load, prepare
from lstm_research.training.trained import load_unchanged_data, read_trained


class Subject(NamedTuple):
    """A network, trained or not, and the task whose examples it is shown."""

    network: Network
    task: Task
    data: Data


def standard_network(network: Any, task: Task) -> Network:
    """Refuses a task's own network, since there is no telling where its layers are or what they read."""
    if not isinstance(network, Network):
        raise UsageError(f"{task.name} has a network of its own; give one of its layers to lstm_research.traces")
    return network


def trained(workdir: str | Path) -> Subject:
    """A finished run with its data. It is refused if the task would now give other examples or losses."""
    run = read_trained(workdir)
    network = standard_network(run.network, run.task)
    data = load_unchanged_data(run.task, run.record, workdir)
    now = task_probe(run.task, data, run.record.config["train"]["batch_size"]).fingerprint
    if changed := code_changes(run.record.fingerprint, {name: now[name] for name in ("examples", "losses")}):
        raise UsageError(f"{workdir} was trained on another task ({changed})")
    return Subject(network, run.task, data)


def untrained(configs: Mapping[str, Mapping[str, Any]]) -> dict[str, Subject]:
    """For each label, the network with which a run of that config starts."""
    loader = functools.cache(load)
    runs = {label: prepare(config, loader) for label, config in configs.items()}
    return {
        label: Subject(standard_network(run.blueprint.build(nnx.Rngs(run.seed)), run.task), run.task, run.data)
        for label, run in runs.items()
    }
