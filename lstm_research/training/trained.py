"""A finished run's network, read from its folder."""

from pathlib import Path
from typing import Any, NamedTuple

from lstm_research.config.files import local_path
from lstm_research.config.model import MODELS
from lstm_research.config.signature import Signature
from lstm_research.errors import UsageError
from lstm_research.network.blueprint import Blueprint
from lstm_research.network.fingerprint import PREDICTING
from lstm_research.network.network import Network
from lstm_research.network.weights import load_weights
from lstm_research.records.run import RESULT_FILE, DamagedError, RunRecord, read_json, read_record
from lstm_research.tasks.task import TASKS, Task
from lstm_research.training import fingerprint
from lstm_research.training.folder import RUN_FILE, WEIGHTS_FILE
from lstm_research.training.reuse import code_changes


class Trained(NamedTuple):
    task: Task
    network: Network
    preprocessing: dict[str, Any]
    record: RunRecord


def read_trained(workdir: str | Path) -> Trained:
    """A finished run's network, at the checkpoint that validation chose. It runs no stored code.

    It reads no data either, unless the task has a network of its own, which only the task can describe. It refuses
    weights whose model's equations have changed since they were trained.
    """
    folder = local_path(workdir)
    for name in (RUN_FILE, RESULT_FILE, WEIGHTS_FILE):
        if not (folder / name).is_file():
            raise UsageError(f"{folder} is not a finished run with weights: it has no {name}")
    stored, record = read_json(folder / RUN_FILE), read_record(folder)
    fingerprint.look_afresh()
    try:
        task, model = TASKS.parse(stored["config"]["task"]), MODELS.parse(stored["config"]["model"])
        signature, preprocessing = Signature(**stored["signature"]), stored["preprocessing"]
        batch_size = stored["config"]["train"]["batch_size"]
    except (KeyError, TypeError) as error:
        raise DamagedError(f"{folder / RUN_FILE} is damaged: {error}") from None
    data = task.load() if stored.get("own_network") else None
    blueprint = Blueprint(model, signature, (data and data.network) or Network)
    if record.fingerprint:
        if data and data.checksum != record.data_checksum:
            raise UsageError(f"the data of {folder} has changed since it was trained")
        parts = fingerprint.network_probe(task, data, blueprint, batch_size).fingerprint
        if changed := code_changes(record.fingerprint, {name: parts[name] for name in PREDICTING}):
            raise UsageError(
                f"the weights in {folder} were trained under other equations ({changed}); "
                f"restore the code of {model.name}, or train it again"
            )
    return Trained(task, load_weights(folder / WEIGHTS_FILE, *blueprint.abstract()), preprocessing, record)
