"""Runs stored in format 1, which have no fingerprint: their ids, and whether their results still stand."""

from collections.abc import Mapping
from typing import Any

from lstm_research.config.files import names_a_file
from lstm_research.config.model import MODELS, Model
from lstm_research.config.plugins import plugins_of
from lstm_research.config.schema import is_built_in
from lstm_research.network.blueprint import WIDTH_STEP
from lstm_research.nn.dropout import rates_of
from lstm_research.records.run import RunRecord
from lstm_research.recurrence.graph import UnsupportedError, trace_cell
from lstm_research.training.run import Run

_TRACED_SHAPE = (3, 5)
# Below this, the squares of the errors underflowed in float32.
_LEAST_RMSE = 1e-17


def identity(run: Run) -> dict[str, Any]:
    """It held the text of plugins, and left out a task's files, even those that no checksum covered."""
    options = {
        f"{name}.{option}": value
        for name in ("task", "model", "train")
        for option, value in run.config[name].items()
        if value is not None and not (name == "task" and names_a_file(option, None))
    }
    revisions = run.revisions | {
        name: run.revisions[name] + plugins_of(type(getattr(run, name))) for name in ("task", "model")
    }
    return options | {"seed": run.seed, "data checksum": run.data.checksum, "code revisions": revisions}


def flaw_of_record(record: RunRecord, config: Mapping[str, Any]) -> str:
    """Why the run of `config` would not give this record today. Empty if it would."""
    if record.status == "diverged" and record.config["train"]["clip"]:
        return "one gradient that overflowed may have ended it"
    if "rmse" in record.test and record.test["loss"] and (record.test["rmse"] or 0) < _LEAST_RMSE:
        return "its RMSE was out of the range of float32"
    return flaw_of_training(record.config, config, record.data_checksum)


def flaw_of_training(stored: Mapping[str, Any], config: Mapping[str, Any], checksum: str) -> str:
    """The same for a run that may not have finished."""
    files = [name for name in stored["task"] if names_a_file(name, None)]
    if not checksum and any(stored["task"][name] != config["task"].get(name) for name in files):
        return "it read another file"
    if not is_built_in(MODELS.entry(stored["model"]["name"]).schema) and _was_altered(MODELS.parse(stored["model"])):
        return "its cell was trained at another width, or with other options, than it was given"
    return ""


def _was_altered(model: Model) -> bool:
    """Every plain cell was padded, its numbers were replaced by usual ones, and the kernel was traced at one shape."""
    if (recurrence := model.step_recurrence()) is None:
        return False
    if model.is_plain and model.hidden % WIDTH_STEP and not model.pads_exactly():
        return True
    fields = type(model).model_fields
    replaced = {
        name for name, role in model.roles().items() if role == "init" and getattr(model, name) != fields[name].default
    }
    replaced |= {name for name, rate in rates_of(model).items() if rate != 0.5}
    if replaced & (model.options_in_equations() or set()):
        return True
    try:
        true, traced = (trace_cell(recurrence, shape) for shape in [(3, model.hidden), _TRACED_SHAPE])
    except UnsupportedError:
        return False
    return model.backend != "scan" and model.dtype == "float32" and true != traced
