"""The sizes and strides of one kernel's buffers. The number of steps is left open: a kernel serves every length."""

import functools
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TypeAlias

from lstm_research.arithmetic import ceil_div
from lstm_research.backends.cpu.machine import MAX_TILE_ROWS, Machine
from lstm_research.recurrence.graph import CellGraph, StageGraph
from lstm_research.recurrence.wiring import Matmul, plan_matmuls

Key: TypeAlias = tuple[str | int, ...]
"""A buffer's name, such as `("history", "h")`."""
Shapes: TypeAlias = Mapping[Key, tuple[int, ...]]

# The widest tile, in vectors, that still leaves registers for several rows.
TILE_COLUMNS = 4
# A chunk's rows are rounded up to whole tiles, so its last tile overhangs it by less than a tile's height.
_SLACK_ROWS = MAX_TILE_ROWS
_OWN_CACHE_BYTES = 700_000


@dataclass(frozen=True)
class Layout:
    """All that a kernel's code depends on, and the sizes that follow from it.

    A row of `hidden` units is stored head by head, each head padded to whole vectors.

    The batch is cut into `parts` of `rows` each, which run on separate threads. Every buffer but the parameters has
    a leading axis for the part.
    """

    cell: CellGraph
    machine: Machine
    parts: int
    rows: int
    hidden: int
    input_widths: tuple[int, ...]
    packed: bool
    """Whether the kernel first copies the matrices into the order of use. That does not pay for a step or two."""

    @property
    def head_width(self) -> int:
        return self.hidden // self.cell.heads

    @property
    def head_vectors(self) -> int:
        return ceil_div(self.head_width, self.machine.lanes)

    @property
    def vectors(self) -> int:
        return self.cell.heads * self.head_vectors

    @property
    def padded_hidden(self) -> int:
        return self.vectors * self.machine.lanes

    @property
    def chunk(self) -> int:
        """The number of steps whose input projections, and weight gradients, are computed together.

        A short chunk stays in the L1 cache; a long one saves passes over a gradient that does not fit in L2.
        """
        return max(1, (96 if self.hidden <= 128 else 256) // self.rows)

    @property
    def chunk_rows(self) -> int:
        return self.chunk * self.rows + _SLACK_ROWS

    @property
    def weights_overflow_cache(self) -> bool:
        """Whether each step has to fetch its matrices from beyond a core's own caches."""
        return 4 * sum(size for (size,) in self.matrices().values()) > _OWN_CACHE_BYTES

    @property
    def hoisted(self) -> bool:
        """Whether a step has too few rows to repay its loads of weights, so inputs are projected a chunk at a time."""
        return self.packed and self.rows < (24 if self.weights_overflow_cache else 6)

    @functools.cached_property
    def matmuls(self) -> tuple[Matmul, ...]:
        return plan_matmuls(stage.nets for stage in self.cell.stages)

    @functools.cached_property
    def sources(self) -> frozenset[str]:
        return frozenset(matmul.source for matmul in self.matmuls)

    @functools.cached_property
    def per_unit(self) -> tuple[tuple[str, str], ...]:
        """The kind and name of each row in the table of biases and per-unit parameters."""
        biases = [("net", net.name) for net in self.cell.nets if net.bias]
        return (*biases, *(("unit", name) for name in self.cell.units))

    def panel_vectors(self, stage: StageGraph) -> int:
        """The number of vectors of units whose nets make up one tile."""
        return max(1, TILE_COLUMNS // len(stage.nets))

    def width(self, name: str) -> int:
        """The number of features of an input or a value, without padding."""
        return self.input_widths[self.cell.inputs.index(name)] if name in self.cell.inputs else self.hidden

    def segments(self, name: str) -> int:
        """How many segments a row has: one for each head, or one that all heads read."""
        return 1 if name in self.cell.inputs and name not in self.cell.headwise else self.cell.heads

    def segment_width(self, name: str) -> int:
        return self.width(name) // self.segments(name)

    def segment_vectors(self, name: str) -> int:
        return ceil_div(self.segment_width(name), self.machine.lanes)

    def row_stride(self, name: str) -> int:
        # An odd number of vectors spreads the rows of a tile over the cache's sets.
        return (self.segments(name) * self.segment_vectors(name) | 1) * self.machine.lanes

    def net_stride(self, stage: StageGraph) -> int:
        """The floats from one vector of units to the next in a chunk of nets, which is stored as (vector, row, net)."""
        return (self.chunk_rows * len(stage.nets) | 1) * self.machine.lanes

    def saved_per_step(self, stage: StageGraph) -> int:
        return self.padded_hidden * self.rows * len(stage.saved)

    def matrices(self) -> Shapes:
        return {
            ("matrix", net, matmul.source): (self.segment_width(matmul.source) * self.hidden,)
            for matmul in self.matmuls
            for _, net in matmul.fed
        }

    def tape(self, steps: int, recording: bool) -> Shapes:
        """What the forward pass keeps: for every step if it is `recording`, else only what the next step reads."""
        shapes: dict[Key, tuple[int, ...]] = {}
        for name in self.cell.inputs + self.cell.values:
            working_slots = self.chunk if name in self.cell.inputs else 2
            slots = steps + 1 if recording else working_slots
            shapes["history", name] = (self.parts, (slots * self.rows + _SLACK_ROWS) * self.row_stride(name))
        if recording:
            for index, stage in enumerate(self.cell.stages):
                shapes["saved", index] = (self.parts, max(1, steps * self.saved_per_step(stage)))
        return shapes

    def net_scratch(self) -> Shapes:
        """Room for one chunk of each stage's nets, or of their gradients."""
        return {
            ("nets", index): (self.parts, self.vectors * self.net_stride(stage))
            for index, stage in enumerate(self.cell.stages)
        }

    def packed_scratch(self, matmuls: list[Matmul]) -> Shapes:
        """Room for the matrices of `matmuls` in the order of use."""
        shapes: dict[Key, tuple[int, ...]] = {}
        for stage, source, fed in matmuls:
            padded_features = self.segment_vectors(source) * self.machine.lanes
            shapes["packed", stage, source] = (self.parts, padded_features * len(fed) * self.padded_hidden)
        return shapes

    def state_shape(self) -> tuple[int, ...]:
        return self.parts, len(self.cell.state), self.rows, self.padded_hidden

    def per_unit_shape(self) -> tuple[int, ...]:
        return max(1, len(self.per_unit)), self.padded_hidden
