"""A task's examples, as arrays and as text."""

from collections.abc import Sequence
from typing import NamedTuple

import jax
import numpy as np

from lstm_research.errors import UsageError
from lstm_research.reports.render.escaping import one_line
from lstm_research.tasks.task import Batch, Data, Split, Task

_LINE_WIDTH = 110
_MOST_BLOCKS = 4
_LONGEST_RUN = 6


class Labels(NamedTuple):
    """A text for each step. A step whose prediction is not scored has an empty target."""

    inputs: list[str]
    targets: list[str]


def take(task: Task, data: Data, split: Split, first: int, count: int = 1) -> Batch:
    """Example number `first` of a split, and those after it in the same batch, up to `count` in all."""
    if split not in ("valid", "test"):
        raise UsageError(f"split={split!r} should be valid or test")
    passed = 0
    for batch in task.evaluation_batches(data, split):
        rows = np.flatnonzero(np.asarray(batch.lengths))
        if 0 <= first - passed < len(rows):
            chosen = rows[first - passed :][:count]
            return jax.tree.map(lambda values, chosen=chosen: np.asarray(values)[chosen], batch)
        passed += len(rows)
    raise UsageError(f"example={first} should be from 0 to {passed - 1}")


def labels(task: Task, data: Data, batch: Batch) -> Labels:
    """The texts that the task gives for a batch of one example."""
    inputs = task.input_labels(data, batch)
    return Labels(inputs, task.target_labels(data, batch) if inputs else [])


def as_text(example: Labels) -> str:
    """Steps side by side, in blocks that fit a terminal. Long runs of one step and the middle blocks are left out."""
    if not example.inputs:
        return "  It is not shown: the inputs are several arrays, and the task does not define input_labels."
    blocks: list[list[Sequence[str]]] = [[]]
    used = 0
    for column in _columns(example):
        width = max(map(len, column))
        if used + width > _LINE_WIDTH and blocks[-1]:
            blocks.append([])
            used = 0
        blocks[-1].append([text.rjust(width) for text in column])
        used += width + 1
    texts = [
        "\n".join(
            f"  {name:7}{' '.join(row)}".rstrip()
            for name, row in zip(("step", "input", "target"), zip(*block, strict=True), strict=True)
        )
        for block in blocks
    ]
    if len(texts) > _MOST_BLOCKS:
        texts[_MOST_BLOCKS - 1 : -1] = ["  …"]
    return "\n\n".join(texts)


def _columns(example: Labels) -> list[tuple[str, str, str]]:
    """The number, input and target of each step, with the middle of a long run of equal steps left out."""
    steps = list(zip(map(one_line, example.inputs), map(one_line, example.targets), strict=True))
    reach = _LONGEST_RUN // 2
    columns = []
    for index, step in enumerate(steps):
        if index < reach or steps[index - reach : index + reach + 1] != [step] * (2 * reach + 1):
            columns.append((str(index), *step))
        elif columns[-1][0] != "…":
            columns.append(("…", "…", "…"))
    return columns
