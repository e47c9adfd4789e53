"""A row for each finished run."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from lstm_research.records.run import RunRecord
from lstm_research.records.study import Slot, StudyRecords
from lstm_research.reports.analysis.results import batch_size

_LEADING = ("model", "phase", "seed", "status", "params", "valid.loss", "test.loss")
_WHOLE_OR_MISSING = ("trial", "solved_at", "sequences_to_solve")


def runs_frame(studies: Mapping[str, StudyRecords]) -> pd.DataFrame:
    """The content of `runs.csv`.

    A run that fills several slots of one model, column and phase has one row, so that rows can be counted.
    """
    rows: dict[tuple[str, ...], dict[str, Any]] = {}
    varied: dict[str, None] = {}
    for name, stored in studies.items():
        columns = stored.study.columns
        order = {label: place for place, label in enumerate(stored.study.models)}
        slots = [slot for slot in stored.slots if slot.id in stored.records]
        slots.sort(key=lambda slot: (slot.column, order[slot.model], slot.phase == "final", slot.trial or 0, slot.seed))
        for slot in slots:
            values = columns[slot.column] | slot.values
            varied |= dict.fromkeys(values)
            row = _row(slot, stored.records[slot.id]) | values | ({"study": name} if len(studies) > 1 else {})
            rows.setdefault((slot.id, slot.model, slot.phase, repr(columns[slot.column])), row)
    frame = pd.DataFrame(list(rows.values()))
    scores = [name for name in frame if name.startswith(("valid.", "test."))]
    leading = ("study", *_LEADING) if len(studies) > 1 else _LEADING
    names = dict.fromkeys([*leading, *scores, *varied, *_WHOLE_OR_MISSING, *frame])
    types = dict.fromkeys(scores, "float64") | dict.fromkeys(_WHOLE_OR_MISSING, "Int64")
    return frame.reindex(columns=list(names)).astype(types)


def _row(slot: Slot, run: RunRecord) -> dict[str, Any]:
    return {
        "model": slot.model,
        "phase": slot.phase,
        "seed": slot.seed,
        "status": run.status,
        "params": run.params,
        **{f"valid.{name}": score for name, score in run.valid.items()},
        **{f"test.{name}": score for name, score in run.test.items()},
        "trial": slot.trial,
        "solved_at": run.solved_at,
        "sequences_to_solve": None if run.solved_at is None else run.solved_at * batch_size(run),
        "steps": run.steps,
        "best_step": run.best_step,
        "budget": run.budget,
        "hidden": run.config["model"].get("hidden"),
        **run.sizes,
        **{f"seconds.{name}": seconds for name, seconds in run.timings.items()},
        "task": run.config["task"].get("name"),
        "backend": run.backend,
        "device": run.device,
        "id": run.id,
    }
