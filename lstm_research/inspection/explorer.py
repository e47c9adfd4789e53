"""The explorer: one HTML page that holds its data, its style and its script."""

from collections.abc import Sequence
from typing import Any

import jinja2
import numpy as np
from jaxtyping import Float

from lstm_research.arithmetic import ceil_div
from lstm_research.inspection.views import LayerView, View

MAX_VALUES = 2_000_000
"""The most values that the page holds, which is about 15 MB. Past that, each layer shows only its first units."""


def page(views: Sequence[View]) -> str:
    per_unit = sum(len(values) for view in views for layer in view.layers for values in layer.values.values())
    units = max(1, MAX_VALUES // per_unit)
    models = [
        {
            "label": view.label,
            "task": view.task,
            "length": view.length,
            "inputs": view.labels.inputs,
            "targets": view.labels.targets,
            "losses": _numbers(view.losses),
            "scored": view.scored.tolist(),
            "layers": [_layer(layer, units) for layer in view.layers],
        }
        for view in views
    ]
    environment = jinja2.Environment(loader=jinja2.PackageLoader(__package__), autoescape=True)
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    return environment.get_template("explorer.html").render(models=models)


def _layer(layer: LayerView, units: int) -> dict[str, Any]:
    width = max(values.shape[1] for values in layer.values.values())
    shown = min(units, width)

    def series(name: str, values: Float[np.ndarray, "time units"]) -> dict[str, Any]:
        share = layer.units_per_column(name)
        rows = [_numbers(row) for row in values.T[: ceil_div(shown, share)]]
        return {"name": name, "title": layer.title(name), "gate": name in layer.gates, "share": share, "rows": rows}

    return {
        "name": layer.name,
        "backwards": layer.backwards,
        "units": shown,
        "width": width,
        "series": [series(name, values) for name, values in layer.values.items()],
        "formulas": list(layer.formulas.items()),
    }


def _numbers(values: Float[np.ndarray, " time"]) -> list[float | None]:
    """Rounds to four significant digits. JSON has no NaN or infinity, so those become None."""
    return [
        float(f"{value:.4g}") if finite else None
        for value, finite in zip(values.tolist(), np.isfinite(values), strict=True)
    ]
