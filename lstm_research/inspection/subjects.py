"""What is inspected: a network with its task, from a finished run or at its starting weights."""

import functools
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from flax import nnx

from lstm_research.errors import UsageError
from lstm_research.network.network import Network
from lstm_research.tasks.task import Data, Task
from lstm_research.training.reuse import code_changes
from lstm_research.training.run import load, prepare
from lstm_research.training.trained import read_trained


class Subject(NamedTuple):
    network: Network
    task: Task
    data: Data


def standard(network: Any, task: Task) -> Network:
    if not isinstance(network, Network):
        raise UsageError(f"{task.name} has a network of its own; give one of its layers to lstm_research.traces")
    return network


def trained(workdir: str | Path) -> Subject:
    run = read_trained(workdir)
    data = run.task.load()
    if data.checksum != run.record.data_checksum:
        raise UsageError(f"the data of {workdir} has changed since it was trained")
    now = prepare(run.record.config, lambda _: data, edition=1)
    parts = {name: now.fingerprint[name] for name in ("examples", "losses")}
    if changed := code_changes(run.record.fingerprint, parts):
        raise UsageError(f"{workdir} was trained on another task ({changed})")
    return Subject(standard(run.network, run.task), run.task, data)


def untrained(configs: Mapping[str, Mapping[str, Any]]) -> dict[str, Subject]:
    """For each label, the network with which a run of that config starts."""
    loader = functools.cache(load)
    runs = {label: prepare(config, loader) for label, config in configs.items()}
    return {
        label: Subject(standard(run.blueprint.build(nnx.Rngs(run.seed)), run.task), run.task, run.data)
        for label, run in runs.items()
    }
