"""The matmuls of one step: which source feeds which nets. Every back end follows this plan."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from lstm_research.recurrence.description import Net


class Matmul(NamedTuple):
    """One source times the matrices, side by side, of all the nets that it feeds in one stage."""

    stage: int
    source: str
    fed: tuple[tuple[int, str], ...]
    """The position in the stage and the name of each of those nets."""


def plan_matmuls(nets_by_stage: Iterable[Sequence[Net]]) -> tuple[Matmul, ...]:
    """The matmuls, stage by stage, in the order in which the nets first name their sources."""
    matmuls = []
    for stage, nets in enumerate(nets_by_stage):
        for source in dict.fromkeys(source for net in nets for source in net.sources):
            fed = tuple((position, net.name) for position, net in enumerate(nets) if source in net.sources)
            matmuls.append(Matmul(stage, source, fed))
    return tuple(matmuls)
