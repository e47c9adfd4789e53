"""Fair, fast comparisons of recurrent architectures in JAX.

Exports load on first use, so that importing the package does not import JAX.
"""

import importlib
from typing import Any

from lstm_research import miscompile

miscompile.avoid_in_this_process()

# Each public name and its module, under the heading and in the order that they have in docs/api.md.
_EXPORTS_BY_TOPIC = {
    "Runs and studies": {
        "train": "training.api",
        "sweep": "studies.api",
        "report": "reports.api",
        "runs": "reports.api",
        "run_folder": "records.study",
        "UsageError": "errors",
    },
    "Trained networks": {
        "load": "prediction.api",
        "read_trained": "training.trained",
        "gradient_flow": "inspection.api",
        "traces": "inspection.api",
    },
    "Layers in your own code": {
        "layer": "network.api",
        "Stack": "nn.stack",
        "Stream": "nn.stream",
        "Dropout": "nn.dropout",
        "jit": "backends.compiling",
        "from_torch": "interop.torch_weights",
        "to_torch": "interop.torch_weights",
        "from_keras": "interop.keras_weights",
    },
    "Plugins": {
        "load_plugin": "config.plugins",
        "option": "config.schema",
    },
    "A model of your own": {
        "register_model": "models.mixer",
        "Mixer": "models.mixer",
        "Model": "config.model",
        "BlockDesign": "config.model",
        "Layer": "nn.layer",
        "Linear": "nn.parts",
        "Norm": "nn.parts",
        "CausalConv": "nn.parts",
        "check_model": "network.conformance",
        "ConformanceError": "network.conformance",
    },
    "A cell of your own": {
        "Cell": "models.cell",
        "ForgettingCell": "models.cell",
        "Recurrence": "recurrence.description",
        "Stage": "recurrence.description",
        "Net": "recurrence.description",
    },
    "A task of your own": {
        "register_task": "tasks.task",
        "Task": "tasks.task",
        "GeneratedTask": "tasks.generated",
        "SymbolTask": "tasks.symbols",
        "Batch": "tasks.task",
        "Data": "tasks.task",
        "Signature": "config.signature",
        "Metric": "records.run",
    },
    "An optimiser of your own": {
        "register_optimizer": "training.update_rules",
        "Optimizer": "training.update_rules",
    },
    "Public data sets": {
        "PublicFile": "data.sources",
        "fetch": "data.sources",
        "checksum": "data.sources",
        "github_url": "data.sources",
        "public_files": "data.catalogue",
    },
    "Reading and batching data": {
        "read_rows": "data.readers.table",
        "Vocabulary": "data.vocabulary",
        "fixed_batches": "data.batching",
        "quantile_buckets": "data.batching",
    },
}
_EXPORTS = {name: module for exports in _EXPORTS_BY_TOPIC.values() for name, module in exports.items()}

__all__ = sorted(_EXPORTS)


def __getattr__(name: str) -> Any:
    if name not in _EXPORTS:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_EXPORTS[name]}"), name)


def __dir__() -> list[str]:
    return __all__
