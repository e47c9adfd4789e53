"""The backward kernel."""

import functools
from collections.abc import Iterator, Mapping

from lstm_research.backends.cpu.kernel import Kernel
from lstm_research.backends.cpu.layout import TILE_COLUMNS, Key, Layout, Product, Shapes
from lstm_research.backends.llvm.emitter import Emitter, Index, Integer, Pointer, Tile, Vector


def _differentiated(layout: Layout, inputs: tuple[str, ...]) -> list[Product]:
    """The products that pass a gradient to their source, given the `inputs` that want one."""
    skipped = {*layout.cell.detached, *(set(layout.cell.inputs) - set(inputs))}
    return [product for product in layout.products if product.source not in skipped]


def result_shapes(layout: Layout, steps: int, inputs: tuple[str, ...]) -> Shapes:
    parts, rows = layout.parts, layout.rows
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

    def __init__(self, layout: Layout, emit: Emitter, buffers: Mapping[Key, Pointer], steps: Index) -> None:
        super().__init__(layout, emit, buffers, steps, recording=True)
        self._inputs = tuple(name for name in self.cell.inputs if ("d_input", name) in buffers)
        self._differentiated = _differentiated(layout, self._inputs)

    def write(self) -> None:
        layout, emit = self.layout, self.emit
        self._prepare()
        recurrent = [product for product in self._differentiated if product.source not in self.cell.inputs]
        for first, count in self.chunks(self.longest(), backwards=True):
            for remaining in emit.range(count):
                offset = count - 1 - remaining
                self._read_output_gradient(first + offset)
                for stage in reversed(range(len(self.cell.stages))):
                    for vector in emit.range(layout.vectors):
                        self._pointwise(stage, first + offset, offset, vector)
                    for product in recurrent:
                        if product.stage == stage:
                            self._add_source_gradient(product, offset * layout.rows, layout.rows)
            for product in layout.products:
                self._add_matrix_gradients(product, first, count * layout.rows)
            for name in self._inputs:
                self._write_input_gradient(name, first, count)

        for name in self._inputs:
            self.clear_after(("d_input", name), name)
        for name, row, vector, target in self.state_vectors("d_state"):
            target.store(self._cotangent(name, row, vector).load())

    def _prepare(self) -> None:
        layout = self.layout
        for product in self._differentiated:
            self._pack_transposed(product)
        for key, (size,) in layout.matrices().items():
            self.buffers["d_matrix", *key[1:]].clear(size)
        self.buffers["d_per_unit",].clear(layout.per_unit_shape()[0] * layout.padded_hidden)
        for name in self.cell.values:
            self.buffers["cotangent", name].clear(layout.rows * layout.row_stride(name))
        for name, row, vector, given in self.state_vectors("d_final_state"):
            self._cotangent(name, row, vector).store(given.load())

    def _cotangent(self, name: str, row: Integer, vector: Integer) -> Pointer:
        return self.element(self.buffers["cotangent", name], name, row, vector)

    def _source_panels(self, product: Product) -> Iterator[tuple[Integer, Integer, int, Pointer]]:
        """Each head and tile of a source's vectors, with its transposed matrices: (unit vector, net, lane, vector)."""
        layout = self.layout
        vectors = layout.segment_vectors(product.source)
        floats = layout.head_vectors * len(product.fed) * self.lanes * self.lanes
        # With a row or two there is nothing to reuse, and a wide tile has more independent sums.
        widest = TILE_COLUMNS if layout.rows > 2 or product.source in self.cell.inputs else 2 * TILE_COLUMNS
        for head in self.emit.range(self.cell.heads):
            for start, size in self.emit.tiles(vectors, widest):
                packed = self.buffers["packed", product.stage, product.source] + (head * vectors + start) * floats
                yield head, start, size, packed

    def _pack_transposed(self, product: Product) -> None:
        emit, lanes, width = self.emit, self.lanes, self.layout.segment_width(product.source)
        for head, start, size, packed in self._source_panels(product):
            for position, (_, net) in enumerate(product.fed):
                for column in emit.range(size):
                    for vector in emit.range(self.layout.head_vectors):
                        # Rows past the source's width repeat its last; they only feed lanes of padding.
                        first = (start + column) * lanes
                        features = [
                            emit.minimum(first + i, width - 1) if width % lanes else first + i for i in range(lanes)
                        ]
                        key = ("matrix", net, product.source)
                        block = [self.matrix(key, head, i, vector).load(self.true_lanes(vector)) for i in features]
                        target = packed + ((vector * len(product.fed) + position) * lanes * size + column) * lanes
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
        emit, layout, graph = self.emit, self.layout, self.cell.stages[stage]
        builder, zero = emit.builder, emit.constant(0)
        last = stage == len(self.cell.stages) - 1
        true_lanes = self.true_lanes(vector % layout.head_vectors)
        sums = {(k, name): emit.variable(zero) for k, name, _ in graph.gradients if (k, name) in layout.per_unit}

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
            with builder.if_else(self.length(row) > step, likely=True) as (active, finished):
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
                        if true_lanes is not None:  # a lane of padding may hold NaN, which a product would spread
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

    def _add_source_gradient(self, product: Product, first_row: Integer, rows: Integer) -> None:
        """Adds to the source's cotangent the gradients of `rows` rows of nets, times the transposed matrices."""
        emit, layout, lanes = self.emit, self.layout, self.lanes
        net_row_stride = len(self.cell.stages[product.stage].nets) * lanes
        for head, start, size, packed in self._source_panels(product):
            for row, height in emit.tiles(rows, layout.machine.tile_rows(size)):
                tile = Tile(emit, height, size)
                for vector in emit.range(layout.head_vectors):
                    nets = self.net(product.stage, head * layout.head_vectors + vector, first_row + row)
                    block = packed + vector * (len(product.fed) * lanes * size * lanes)
                    for lane in emit.range(min(lanes, layout.head_width)):
                        turn, turns = vector * lanes + lane, layout.head_vectors * lanes
                        floats = turns * len(product.fed) * size * lanes
                        self.prefetch_next_panel(packed, floats, (row, height), rows, turn, turns)
                        for i, (position, _) in enumerate(product.fed):
                            weights = block + lane * (size * lanes) + i * lanes * size * lanes
                            loads = {column: (weights + column * lanes).load for column in range(size)}
                            tile.add_outer_product(nets + lane + position * lanes, net_row_stride, loads)
                corner = self._cotangent(product.source, row, self.segment(product.source, head) + start)
                for i, column, total in tile:
                    (corner + (i * layout.row_stride(product.source) + column * lanes)).accumulate(total)

    def _add_matrix_gradients(self, product: Product, first: Integer, rows: Index) -> None:
        emit, layout, source = self.emit, self.layout, product.source
        net_stride = layout.net_stride(self.cell.stages[product.stage])
        for head in emit.range(self.cell.heads):
            for start, size in emit.tiles(layout.head_vectors, max(1, TILE_COLUMNS // len(product.fed))):
                columns = [(position, net, vector) for position, net in product.fed for vector in range(size)]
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
                        nets = self.net(product.stage, head * layout.head_vectors + start, row)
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
        emit, layout = self.emit, self.layout
        self.buffers["cotangent", name].clear(layout.chunk_rows * layout.row_stride(name))
        for product in self._differentiated:
            if product.source == name:
                self._add_source_gradient(product, 0, count * layout.rows)
        for row in emit.range(layout.rows):
            for offset in emit.range(count):
                target = self.sequence(("d_input", name), name, row, first + offset)
                for vector, position, lanes in self.row_vectors(name):
                    (target + position).store(self._cotangent(name, offset * layout.rows + row, vector).load(), lanes)
