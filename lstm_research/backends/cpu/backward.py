"""The backward kernel: gradients of the weights, the inputs and the initial state, from the forward kernel's tape."""

import functools
from collections.abc import Iterator, Mapping

from lstm_research.backends.cpu.kernel import Kernel
from lstm_research.backends.cpu.layout import TILE_COLUMNS, Key, Layout, Shapes
from lstm_research.backends.llvm.emitter import Emitter, Index, Integer, Pointer, Tile, Vector
from lstm_research.recurrence.wiring import Matmul


def _differentiated(layout: Layout, inputs: tuple[str, ...]) -> list[Matmul]:
    """The matmuls that pass a gradient to their source, given the `inputs` that want one."""
    skipped = {*layout.cell.detached, *(set(layout.cell.inputs) - set(inputs))}
    return [matmul for matmul in layout.matmuls if matmul.source not in skipped]


def result_shapes(layout: Layout, steps: int, inputs: tuple[str, ...]) -> Shapes:
    """The buffers that the kernel writes, scratch included, given the `inputs` that want a gradient."""
    parts = layout.parts
    rows = layout.rows
    return {
        **{("d_matrix", *key[1:]): (parts, *shape) for key, shape in layout.matrices().items()},
        ("d_per_unit",): (parts, *layout.per_unit_shape()),
        ("d_state",): layout.state_shape(),
        **{("d_input", name): (parts, rows, steps, layout.width(name)) for name in inputs},
        **{("cotangent", name): (parts, layout.chunk_rows * layout.row_stride(name)) for name in inputs},
        **{("cotangent", name): (parts, rows * layout.row_stride(name)) for name in layout.cell.values},
        **layout.net_scratch(),
        **layout.packed_scratch(_differentiated(layout, inputs)),
    }


class Backward(Kernel):
    """Walks back through the tape. The scratch for nets holds their gradients, a chunk of steps at a time."""

    sequence_key = ("d_y",)

    def __init__(
        self, layout: Layout, emit: Emitter, buffers: Mapping[Key, Pointer], steps: Index, whole_tape: bool
    ) -> None:
        super().__init__(layout, emit, buffers, steps, whole_tape)
        self._inputs = tuple(name for name in self.cell.inputs if ("d_input", name) in buffers)
        self._differentiated = _differentiated(layout, self._inputs)

    def write(self) -> None:
        layout = self.layout
        emit = self.emit
        self._prepare()
        recurrent = [matmul for matmul in self._differentiated if matmul.source not in self.cell.inputs]
        for first, count in self.chunks(self.longest(), backwards=True):
            for remaining in emit.range(count):
                offset = count - 1 - remaining
                self._read_output_gradient(first + offset)
                for stage in reversed(range(len(self.cell.stages))):
                    for vector in emit.range(layout.vectors):
                        self._pointwise(stage, first + offset, offset, vector)
                    for matmul in recurrent:
                        if matmul.stage == stage:
                            self._add_source_gradient(matmul, offset * layout.rows, layout.rows)
            for matmul in layout.matmuls:
                self._add_matrix_gradients(matmul, first, count * layout.rows)
            for name in self._inputs:
                self._write_input_gradient(name, first, count)

        for name in self._inputs:
            self.clear_after(("d_input", name), name)
        for name, row, vector, target in self.state_vectors("d_state"):
            target.store(self._cotangent(name, row, vector).load())

    def _prepare(self) -> None:
        """Packs the transposed matrices, zeroes the sums, and starts from the gradient of the final state."""
        layout = self.layout
        for matmul in self._differentiated:
            self._pack_transposed(matmul)
        for key, (size,) in layout.matrices().items():
            self.buffers["d_matrix", *key[1:]].clear(size)
        self.buffers["d_per_unit",].clear(layout.per_unit_shape()[0] * layout.padded_hidden)
        for name in self.cell.values:
            self.buffers["cotangent", name].clear(layout.rows * layout.row_stride(name))
        for name, row, vector, given in self.state_vectors("d_final_state"):
            self._cotangent(name, row, vector).store(given.load())

    def _cotangent(self, name: str, row: Integer, vector: Integer) -> Pointer:
        """The address of the gradient with respect to a value, at the step that the walk has reached."""
        return self.element(self.buffers["cotangent", name], name, row, vector)

    def _source_panels(self, matmul: Matmul) -> Iterator[tuple[Integer, Integer, int, Pointer]]:
        """Each head and tile of a source's vectors, with its transposed matrices: (unit vector, net, lane, vector)."""
        layout = self.layout
        vectors = layout.segment_vectors(matmul.source)
        floats = layout.head_vectors * len(matmul.fed) * self.lanes * self.lanes
        # With a row or two there is nothing to reuse, and a wide tile has more independent sums.
        widest = TILE_COLUMNS if layout.rows > 2 or matmul.source in self.cell.inputs else 2 * TILE_COLUMNS
        for head in self.emit.range(self.cell.heads):
            for start, size in self.emit.tiles(vectors, widest):
                packed = self.buffers["packed", matmul.stage, matmul.source] + (head * vectors + start) * floats
                yield head, start, size, packed

    def _pack_transposed(self, matmul: Matmul) -> None:
        emit = self.emit
        lanes = self.lanes
        width = self.layout.segment_width(matmul.source)
        for head, start, size, packed in self._source_panels(matmul):
            for position, (_, net) in enumerate(matmul.fed):
                for column in emit.range(size):
                    for vector in emit.range(self.layout.head_vectors):
                        # Rows past the source's width repeat its last; they only feed lanes of padding.
                        first = (start + column) * lanes
                        features = [
                            emit.minimum(first + i, width - 1) if width % lanes else first + i for i in range(lanes)
                        ]
                        key = ("matrix", net, matmul.source)
                        block = [self.matrix(key, head, i, vector).load(self.true_lanes(vector)) for i in features]
                        target = packed + ((vector * len(matmul.fed) + position) * lanes * size + column) * lanes
                        for lane, transposed in enumerate(emit.transpose(block)):
                            (target + lane * size * lanes).store(transposed)

    def _read_output_gradient(self, step: Integer) -> None:
        for row in self.emit.range(self.layout.rows):
            with self.emit.when(self.length(row) > step):
                given = self.sequence(("d_y",), "h", row, step)
                for vector, offset, count in self.row_vectors("h"):
                    (given + offset + -self.layout.hidden).prefetch()
                    self._cotangent("h", row, vector).accumulate((given + offset).load(count))

    def _pointwise(self, stage: int, step: Integer, offset: Integer, vector: Integer) -> None:
        """Turns the gradients of a stage's results into those of its nets, `prev` and per-unit parameters."""
        emit = self.emit
        builder = emit.builder
        layout = self.layout
        graph = self.cell.stages[stage]
        zero = emit.constant(0)
        last = stage == len(self.cell.stages) - 1
        true_lanes = self.true_lanes(vector % layout.head_vectors)
        sums = {
            (kind, name): emit.variable(zero) for kind, name, _ in graph.gradients if (kind, name) in layout.per_unit
        }

        def leaf(row: Integer, kind: str, name: str) -> Vector:
            if kind == "unit":
                return self.per_unit("per_unit", kind, name, vector).load()
            if kind == "noise":
                return self.noise(name, step, row, vector)
            if kind == "prev":
                return self.history(name, step, row, vector).load()
            return self._cotangent(name, row, vector).load()

        for row in emit.range(layout.rows):
            nets = self.net(stage, vector, offset * layout.rows + row)
            with emit.if_else(self.length(row) > step) as (active, finished):
                with active:
                    saved = self.saved(stage, step, vector, row)
                    known = {node: (saved + i * self.lanes).load() for i, node in enumerate(graph.saved)}
                    roots = [node for _, _, node in graph.gradients]
                    values = self.evaluate(graph, roots, functools.partial(leaf, row), known)
                    gradients = {(kind, name): values[node] for kind, name, node in graph.gradients}
                    for key, total in sums.items():
                        builder.store(builder.fadd(builder.load(total), gradients[key]), total)
                    for position, net in enumerate(graph.nets):
                        gradient = gradients["net", net.name]
                        if true_lanes is not None:  # a lane of padding may hold NaN, which a matmul would spread
                            gradient = builder.select(emit.first_lanes(true_lanes), gradient, zero)
                        (nets + position * self.lanes).store(gradient)
                    for name in self.cell.values:
                        if last:
                            self._cotangent(name, row, vector).store(gradients.get(("prev", name), zero))
                        elif ("prev", name) in gradients:
                            self._cotangent(name, row, vector).accumulate(gradients["prev", name])
                with finished:
                    for position in range(len(graph.nets)):
                        (nets + position * self.lanes).store(zero)
        for (kind, name), total in sums.items():
            self.per_unit("d_per_unit", kind, name, vector).accumulate(builder.load(total))

    def _add_source_gradient(self, matmul: Matmul, first_row: Integer, rows: Integer) -> None:
        """Adds to the source's cotangent the gradients of `rows` rows of nets, times the transposed matrices."""
        emit = self.emit
        layout = self.layout
        lanes = self.lanes
        net_row_stride = len(self.cell.stages[matmul.stage].nets) * lanes
        for head, start, size, packed in self._source_panels(matmul):
            for row, height in emit.tiles(rows, layout.machine.tile_rows(size)):
                tile = Tile(emit, height, size)
                for vector in emit.range(layout.head_vectors):
                    nets = self.net(matmul.stage, head * layout.head_vectors + vector, first_row + row)
                    block = packed + vector * (len(matmul.fed) * lanes * size * lanes)
                    for lane in emit.range(min(lanes, layout.head_width)):
                        turn = vector * lanes + lane
                        turns = layout.head_vectors * lanes
                        floats = turns * len(matmul.fed) * size * lanes
                        self.prefetch_next_panel(packed, floats, (row, height), rows, turn, turns)
                        for i, (position, _) in enumerate(matmul.fed):
                            weights = block + lane * (size * lanes) + i * lanes * size * lanes
                            loads = {column: (weights + column * lanes).load for column in range(size)}
                            tile.add_outer_product(nets + lane + position * lanes, net_row_stride, loads)
                corner = self._cotangent(matmul.source, row, self.segment(matmul.source, head) + start)
                for i, column, total in tile:
                    (corner + (i * layout.row_stride(matmul.source) + column * lanes)).accumulate(total)

    def _add_matrix_gradients(self, matmul: Matmul, first: Integer, rows: Index) -> None:
        """Adds to each matrix's gradient its source, transposed, times the gradients of a chunk of nets."""
        emit = self.emit
        layout = self.layout
        source = matmul.source
        net_stride = layout.net_stride(self.cell.stages[matmul.stage])
        for head in emit.range(self.cell.heads):
            for start, size in emit.tiles(layout.head_vectors, max(1, TILE_COLUMNS // len(matmul.fed))):
                columns = [(position, net, vector) for position, net in matmul.fed for vector in range(size)]
                for feature, height in emit.tiles(layout.segment_width(source), layout.machine.tile_rows(len(columns))):
                    tile = Tile(emit, height, len(columns))
                    targets = {
                        (i, column): self.matrix(("d_matrix", net, source), head, feature + i, start + vector)
                        for i in range(height)
                        for column, (_, net, vector) in enumerate(columns)
                    }
                    if layout.weights_overflow_cache:
                        for target in targets.values():
                            target.prefetch()
                    for row in emit.range(rows):
                        nets = self.net(matmul.stage, head * layout.head_vectors + start, row)
                        loads = {
                            column: (nets + (vector * net_stride + position * self.lanes)).load
                            for column, (position, _, vector) in enumerate(columns)
                        }
                        tile.add_outer_product(
                            self.history(source, first, row, self.segment(source, head)) + feature, 1, loads
                        )
                    for i, column, total in tile:
                        targets[i, column].accumulate(total, self.true_lanes(start + columns[column][2]))

    def _write_input_gradient(self, name: str, first: Integer, count: Index) -> None:
        """Computes an input's gradient for the `count` steps from `first`, and copies it to the caller's array."""
        emit = self.emit
        layout = self.layout
        self.buffers["cotangent", name].clear(layout.chunk_rows * layout.row_stride(name))
        for matmul in self._differentiated:
            if matmul.source == name:
                self._add_source_gradient(matmul, 0, count * layout.rows)
        for row in emit.range(layout.rows):
            for offset in emit.range(count):
                target = self.sequence(("d_input", name), name, row, first + offset)
                for vector, position, lanes in self.row_vectors(name):
                    (target + position).store(self._cotangent(name, offset * layout.rows + row, vector).load(), lanes)
