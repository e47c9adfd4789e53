"""What the forward and the backward kernel share: addresses, and a stage's graph as code."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping

from lstm_research.backends.cpu.layout import Key, Layout
from lstm_research.backends.llvm import vector_math
from lstm_research.backends.llvm.emitter import INT64, Emitter, Index, Integer, Pointer, Vector
from lstm_research.recurrence.graph import StageGraph, reachable

_LINE_FLOATS = 16


class Kernel:
    """Writes the code for one part of the batch.

    `step` counts time, `row` the sequences of the part, and `vector` the vectors of units across all heads.
    """

    def __init__(
        self, layout: Layout, emit: Emitter, buffers: Mapping[Key, Pointer], steps: Index, recording: bool
    ) -> None:
        self.layout, self.cell, self.emit, self.buffers = layout, layout.cell, emit, buffers
        self.steps, self.recording, self.lanes = steps, recording, emit.lanes

    def length(self, row: Integer) -> Index:
        return self.emit.minimum(self.emit.maximum((self.buffers["lengths",] + row).integer(), 0), self.steps)

    def longest(self) -> Index:
        emit = self.emit
        longest = emit.variable(INT64(0))
        for row in emit.range(self.layout.rows):
            emit.builder.store(emit.maximum(emit.index(emit.builder.load(longest)), self.length(row)).value, longest)
        return emit.index(emit.builder.load(longest))

    def chunks(self, longest: Index, backwards: bool = False) -> Iterator[tuple[Integer, Index]]:
        """The first step and the number of steps of each chunk."""
        size = self.layout.chunk
        count = (longest + (size - 1)) // size
        for chunk in self.emit.range(count):
            first = (count - 1 - chunk if backwards else chunk) * size
            yield first, self.emit.minimum(longest - first, size)

    def history(self, name: str, step: Integer, row: Integer, vector: Integer = 0) -> Pointer:
        """An input or a stage's result at `step`, or a state variable before it."""
        layout = self.layout
        if not self.recording:
            step = step % (layout.chunk if name in self.cell.inputs else 2)
        start = self.buffers["history", name] + step * (layout.rows * layout.row_stride(name))
        return self.element(start, name, row, vector)

    def element(self, start: Pointer, name: str, row: Integer, vector: Integer) -> Pointer:
        """Within one step's block of a value: row by row if products read it, else in the pointwise loop's order."""
        if name in self.layout.sources or name in self.cell.inputs:
            return start + vector * self.lanes + row * self.layout.row_stride(name)
        return start + vector * (self.layout.rows * self.lanes) + row * self.lanes

    def segment(self, source: str, head: Integer) -> Integer:
        """The first vector of the part of `source` that feeds `head`."""
        return head * self.layout.segment_vectors(source) if self.layout.segments(source) > 1 else 0

    def net(self, stage: int, vector: Integer, chunk_row: Integer) -> Pointer:
        graph = self.cell.stages[stage]
        start = self.buffers["nets", stage] + vector * self.layout.net_stride(graph)
        return start + chunk_row * (len(graph.nets) * self.lanes)

    def saved(self, stage: int, step: Integer, vector: Integer, row: Integer) -> Pointer:
        graph = self.cell.stages[stage]
        start = self.buffers["saved", stage] + step * self.layout.saved_per_step(graph)
        return start + (vector * self.layout.rows + row) * (len(graph.saved) * self.lanes)

    def per_unit(self, table: str, kind: str, name: str, vector: Integer) -> Pointer:
        row = self.layout.per_unit.index((kind, name))
        return self.buffers[table,] + row * self.layout.padded_hidden + vector * self.lanes

    def matrix(self, key: Key, head: Integer, feature: Integer, vector: Integer) -> Pointer:
        """In a matrix as the caller holds it: the row for `feature`, at the head's `vector`."""
        layout, source = self.layout, str(key[-1])
        if layout.segments(source) > 1:
            row = self.buffers[key] + (head * layout.segment_width(source) + feature) * layout.head_width
        else:
            row = self.buffers[key] + feature * layout.hidden + head * layout.head_width
        return row + vector * self.lanes

    def true_lanes(self, vector: Integer) -> Integer | None:
        """How many lanes of a head's `vector` are not padding, or None if there is no padding."""
        width = self.layout.head_width
        return width - vector * self.lanes if width % self.lanes else None

    def row_vectors(self, name: str) -> Iterator[tuple[Integer, Integer, int | None]]:
        """For each vector of a row: its index here, its offset in the caller's row, and its lanes if not whole."""
        layout = self.layout
        for segment in self.emit.range(layout.segments(name)):
            for vector, count in self.emit.vectors(layout.segment_width(name)):
                offset = segment * layout.segment_width(name) + vector * self.lanes
                yield segment * layout.segment_vectors(name) + vector, offset, count

    def sequence(self, key: Key, name: str, row: Integer, step: Integer) -> Pointer:
        """In one of the caller's (batch, time, features) arrays."""
        return self.buffers[key] + (self.steps * row + step) * self.layout.width(name)

    def noise(self, name: str, step: Integer, row: Integer, vector: Integer) -> Vector:
        """Loads one vector of noise straight from the caller's array, in which the heads are not padded."""
        layout = self.layout
        head, within_head = vector // layout.head_vectors, vector % layout.head_vectors
        start = self.sequence(("noise", name), "h", row, step) + head * layout.head_width
        return (start + within_head * self.lanes).load(self.true_lanes(within_head))

    def clear_after(self, key: Key, name: str) -> None:
        """Zeroes each row of one of the caller's arrays from its length on."""
        for row in self.emit.range(self.layout.rows):
            length = self.length(row)
            self.sequence(key, name, row, length).clear((self.steps - length) * self.layout.width(name))

    def state_vectors(self, table: str) -> Iterator[tuple[str, Integer, Integer, Pointer]]:
        """Each name, row and vector of the state, with its address in the caller's `table`."""
        layout = self.layout
        for row in self.emit.range(layout.rows):
            for vector in self.emit.range(layout.vectors):
                for index, name in enumerate(self.cell.state):
                    offset = (index * layout.rows + row) * layout.padded_hidden + vector * self.lanes
                    yield name, row, vector, self.buffers[table,] + offset

    def prefetch_next_panel(
        self, panel: Pointer, floats: int, tile: tuple[Integer, int], rows: Integer, turn: Integer, turns: int
    ) -> None:
        """Spreads the fetching of the next `floats` of packed weights evenly over the tiles that use these."""
        first_row, height = tile
        if self.layout.weights_overflow_cache and isinstance(rows, int) and height < rows:
            lines = math.ceil(floats * height / (rows * turns * _LINE_FLOATS))
            start = panel + floats + first_row * (floats // rows) + turn * (lines * _LINE_FLOATS)
            for line in range(lines):
                (start + line * _LINE_FLOATS).prefetch()

    def evaluate(
        self, graph: StageGraph, roots: Iterable[int], leaf: Callable[[str, str], Vector], known: Mapping[int, Vector]
    ) -> dict[int, Vector]:
        values = dict(known)
        for index in reachable(graph.nodes, roots, stop_at=known):
            op, args, label = graph.nodes[index]
            if index in known:
                continue
            if op == "constant":
                values[index] = vector_math.constant(self.emit, label)
            elif op in vector_math.OPERATIONS:
                parameters = () if label is None else (label,)
                values[index] = vector_math.OPERATIONS[op](self.emit, *(values[arg] for arg in args), *parameters)
            else:
                values[index] = leaf(op, label)
        return values
