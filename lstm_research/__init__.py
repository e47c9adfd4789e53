"""Fair, fast comparisons of recurrent architectures in JAX.

Exports load on first use, so that importing the package does not import JAX.
"""

import importlib
from typing import Any

from lstm_research import miscompile

miscompile.avoid_in_this_process()

_EXPORTS = {
    "layer": "network.api",
    "Stream": "nn.stream",
    "from_torch": "interop.torch_weights",
    "to_torch": "interop.torch_weights",
    "from_keras": "interop.keras_weights",
    "train": "training.api",
    "sweep": "studies.api",
    "report": "reports.api",
    "runs": "reports.api",
    "run_folder": "records.study",
    "read_trained": "training.trained",
    "load": "prediction.api",
    "gradient_flow": "inspection.api",
    "traces": "inspection.api",
    # For a cell or a task of one's own.
    "load_plugin": "config.plugins",
    "option": "config.schema",
    "Cell": "models.cell",
    "ForgettingCell": "models.cell",
    "Net": "recurrence.description",
    "Recurrence": "recurrence.description",
    "Stage": "recurrence.description",
    "register_model": "models.cell",
    "Optimizer": "training.update_rules",
    "register_optimizer": "training.update_rules",
    "check_model": "network.conformance",
    "ConformanceError": "network.conformance",
    "Batch": "tasks.task",
    "Data": "tasks.task",
    "GeneratedTask": "tasks.generated",
    "Metric": "records.run",
    "Signature": "config.model",
    "SymbolTask": "tasks.symbols",
    "Task": "tasks.task",
    "register_task": "tasks.task",
    "PublicFile": "data.sources",
    "checksum": "data.sources",
    "fetch": "data.sources",
    "github_url": "data.sources",
    # For a network of one's own.
    "Dropout": "nn.dropout",
    "jit": "backends.compiling",
    "Model": "config.model",
    "Stack": "nn.stack",
    "UsageError": "errors",
}

__all__ = sorted(_EXPORTS)


def __getattr__(name: str) -> Any:
    if name not in _EXPORTS:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_EXPORTS[name]}"), name)


def __dir__() -> list[str]:
    return __all__
