"""An inspection's files."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from lstm_research.errors import UsageError
from lstm_research.inspection import explorer, figures
from lstm_research.inspection.subjects import Subject
from lstm_research.inspection.views import View, view
from lstm_research.reports.render import style
from lstm_research.reports.render.csv_files import csv_text
from lstm_research.reports.render.output import write_report
from lstm_research.tasks.task import Split

MAX_LAYERS = 32


def write_inspection(folder: Path, subjects: Mapping[str, Subject], split: Split, example: int) -> list[View]:
    """Writes the figures, tables and explorer of each labelled network on one example, and returns what they show."""
    layers = sum(len(subject.network.stack.layers) for subject in subjects.values())
    if layers > MAX_LAYERS:
        raise UsageError(f"these models have {layers} layers in all, and inspect draws at most {MAX_LAYERS}")
    views = [view(label, subject, split, example) for label, subject in subjects.items()]
    flows = ((view.label, distance, norm) for view in views for distance, norm in enumerate(view.flow))
    files: dict[str, bytes | str] = {
        "explorer.html": explorer.page(views),
        "gradient_flow.csv": _csv(("model", "distance", "norm"), flows),
        "units.csv": _csv(("model", "layer", "unit", "measure", "value"), _unit_rows(views)),
    }
    with style.paper():
        files |= style.files(figures.gradient_flow(views), "gradient_flow")
        for number, one in enumerate(views, 1):
            for layer in one.layers:
                # The number keeps apart labels that differ only in punctuation.
                parts = [str(number), one.label[-40:]] if len(views) > 1 else []
                if len(one.layers) > 1:
                    parts.append(layer.name)
                drawn = [figures.gates]
                if layer.gates:
                    drawn.append(figures.units)
                if layer.attention is not None:
                    drawn.append(figures.attention)
                for draw in drawn:
                    name = "-".join(re.findall(r"[a-z0-9]+", " ".join([draw.__name__, *parts]).lower()))
                    files |= style.files(draw(one, layer), name)
    write_report(folder, files)
    return views


def _unit_rows(views: Sequence[View]) -> Iterator[tuple[str, str, int, str, float]]:
    for one in views:
        for layer in one.layers:
            measures = {} if layer.time_scales is None else {"time_scale": layer.time_scales}
            for gate in layer.gates:
                measures[f"{gate}_closed"], measures[f"{gate}_open"] = layer.saturation(gate)
            for measure, values in measures.items():
                yield from ((one.label, layer.name, unit, measure, value) for unit, value in enumerate(values))


def _csv(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> str:
    return csv_text(pd.DataFrame(list(rows), columns=list(header)), "{:.6g}".format)
