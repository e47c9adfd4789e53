"""Fair, fast comparisons of recurrent architectures in JAX.

Exports load on first use, so that importing the package does not import JAX.
"""

import importlib
from typing import Any

from lstm_research import miscompile

miscompile.avoid_in_this_process()

_EXPORTS = {
    "layer": "models.api",
    "Stream": "layers.stream",
    "from_torch": "models.torch_weights",
    "to_torch": "models.torch_weights",
    "from_keras": "models.keras_weights",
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
    "Cell": "cells.cell",
    "ForgettingCell": "cells.cell",
    "Net": "cells.recurrence",
    "Recurrence": "cells.recurrence",
    "Stage": "cells.recurrence",
    "register_model": "cells.cell",
    "check_model": "models.conformance",
    "ConformanceError": "models.conformance",
    "Batch": "tasks.task",
    "Data": "tasks.task",
    "GeneratedTask": "tasks.generated",
    "Metric": "records.run",
    "Signature": "config.model",
    "SymbolTask": "tasks.symbols",
    "Task": "tasks.task",
    "register_task": "tasks.task",
    "PublicFile": "tasks.sources",
    "checksum": "tasks.sources",
    "fetch": "tasks.sources",
    "github_url": "tasks.sources",
    # For a network of one's own.
    "Dropout": "layers.dropout",
    "jit": "backends.compiling",
    "Model": "config.model",
    "Stack": "layers.stack",
    "UsageError": "errors",
}

__all__ = sorted(_EXPORTS)


def __getattr__(name: str) -> Any:
    if name not in _EXPORTS:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_EXPORTS[name]}"), name)


def __dir__() -> list[str]:
    return __all__
