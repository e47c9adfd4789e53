"""The forward kernel."""

import functools
from collections.abc import Iterator, Sequence

from lstm_research.backends.cpu.kernel import Kernel
from lstm_research.backends.cpu.layout import Layout, Product, Shapes
from lstm_research.backends.llvm.emitter import Index, Integer, Pointer, Tile, Vector

Panel = tuple[Integer, Integer, int]
"""The units of one tile: a head, the first vector within it, and the number of vectors."""


def result_shapes(layout: Layout, steps: int, recording: bool) -> Shapes:
    return {
        ("y",): (layout.parts, layout.rows, steps, layout.hidden),
        ("final_state",): layout.state_shape(),
        **layout.tape(steps, recording),
        **layout.net_scratch(),
        **layout.packed_scratch(list(layout.products) if layout.packed else []),
    }


class Forward(Kernel):
    def write(self) -> None:
        layout, emit = self.layout, self.emit
        if layout.packed:
            for product in layout.products:
                self._pack(product)
        for name, row, vector, given in self.state_vectors("state"):
            self.history(name, 0, row, vector).store(given.load())

        hoisted = [p for p in layout.products if layout.hoisted and p.source in self.cell.inputs]
        longest = self.longest()
        for first, count in self.chunks(longest):
            if hoisted:
                for offset in emit.range(count):
                    self._read_inputs(first + offset)
                self._project_chunk(hoisted, first, count)
            for offset in emit.range(count):
                if not hoisted:
                    self._read_inputs(first + offset)
                for stage in range(len(self.cell.stages)):
                    self._run_stage(stage, hoisted, first + offset, offset)
                self._write_outputs(first + offset)

        self.clear_after(("y",), "h")
        for name, row, vector, final in self.state_vectors("final_state"):
            final.store(self.history(name, longest, row, vector).load())

    def _panels(self, stage: int) -> Iterator[Panel]:
        widest = self.layout.panel_vectors(self.cell.stages[stage])
        for head in self.emit.range(self.cell.heads):
            for start, size in self.emit.tiles(self.layout.head_vectors, widest):
                yield head, start, size

    def _packed(self, product: Product, panel: Panel, feature: Integer) -> Pointer:
        """Packed matrices are laid out as (panel, feature, net, vector), the order in which a tile reads them."""
        head, start, size = panel
        before = (head * self.layout.head_vectors + start) * self.layout.segment_width(product.source)
        floats = len(product.fed) * self.lanes
        return self.buffers["packed", product.stage, product.source] + before * floats + feature * (size * floats)

    def _given_weights(self, product: Product, panel: Panel, feature: Integer, column: int) -> Vector:
        head, start, size = panel
        key = ("matrix", product.fed[column // size][1], product.source)
        vector = start + column % size
        return self.matrix(key, head, feature, vector).load(self.true_lanes(vector))

    def _weights(self, product: Product, panel: Panel, feature: Integer, column: int) -> Vector:
        if self.layout.packed:
            return (self._packed(product, panel, feature) + column * self.lanes).load()
        return self._given_weights(product, panel, feature, column)

    def _pack(self, product: Product) -> None:
        for panel in self._panels(product.stage):
            for feature in self.emit.range(self.layout.segment_width(product.source)):
                target = self._packed(product, panel, feature)
                for column in range(len(product.fed) * panel[2]):
                    (target + column * self.lanes).store(self._given_weights(product, panel, feature, column))

    def _read_inputs(self, step: Integer) -> None:
        """Copies one step of the inputs into the history, with zeros for padding, which may hold anything."""
        emit = self.emit
        for row in emit.range(self.layout.rows):
            active = self.length(row) > step
            for name in self.cell.inputs:
                given = self.sequence(("input", name), name, row, step)
                for vector, offset, count in self.row_vectors(name):
                    (given + offset + self.layout.width(name)).prefetch()
                    value = emit.builder.select(active, (given + offset).load(count), emit.constant(0))
                    self.history(name, step, row, vector).store(value)

    def _write_outputs(self, step: Integer) -> None:
        for row in self.emit.range(self.layout.rows):
            target = self.sequence(("y",), "h", row, step)
            for vector, offset, count in self.row_vectors("h"):
                (target + offset + self.layout.hidden).prefetch()
                (target + offset).store(self.history("h", step + 1, row, vector).load(), count)

    def _project_chunk(self, hoisted: Sequence[Product], first: Integer, count: Index) -> None:
        for stage in range(len(self.cell.stages)):
            products = [product for product in hoisted if product.stage == stage]
            for panel in self._panels(stage):
                nets = self.net(stage, panel[0] * self.layout.head_vectors + panel[1], 0)
                self._multiply(stage, products, panel, first, count * self.layout.rows, nets, add=False)

    def _run_stage(self, stage: int, hoisted: Sequence[Product], step: Integer, offset: Integer) -> None:
        layout = self.layout
        products = [product for product in layout.products if product.stage == stage and product not in hoisted]
        for panel in self._panels(stage):
            head, start, size = panel
            first_vector = head * layout.head_vectors + start
            # Unless the inputs are projected already, every panel can use the same scratch, which stays in cache.
            nets = self.net(stage, first_vector, offset * layout.rows) if hoisted else self.net(stage, 0, 0)
            self._multiply(stage, products, panel, step, layout.rows, nets, add=bool(hoisted))
            for vector in self.emit.range(size):
                stride = layout.net_stride(self.cell.stages[stage])
                self._pointwise(stage, step, first_vector + vector, nets + vector * stride)

    def _multiply(
        self,
        stage: int,
        products: Sequence[Product],
        panel: Panel,
        step: Integer,
        rows: Integer,
        nets: Pointer,
        add: bool,
    ) -> None:
        """Stores in `nets`, or adds to them, the products of `rows` rows of history from `step` on."""
        layout, graph, (head, _, size) = self.layout, self.cell.stages[stage], panel
        columns = len(graph.nets) * size
        for first_row, height in self.emit.tiles(rows, layout.machine.tile_rows(columns)):
            tile = Tile(self.emit, height, columns)
            for product in products:
                source = self.history(product.source, step, first_row, self.segment(product.source, head))
                features = layout.segment_width(product.source)
                for feature in self.emit.range(features):
                    if layout.packed:
                        start, floats = self._packed(product, panel, 0), features * len(product.fed) * size * self.lanes
                        self.prefetch_next_panel(start, floats, (first_row, height), rows, feature, features)
                    weights = {
                        net * size + vector: functools.partial(
                            self._weights, product, panel, feature, i * size + vector
                        )
                        for i, (net, _) in enumerate(product.fed)
                        for vector in range(size)
                    }
                    tile.add_outer_product(source + feature, layout.row_stride(product.source), weights)
            corner = nets + first_row * (len(graph.nets) * self.lanes)
            for row, column, total in tile:
                net, vector = divmod(column, size)
                target = corner + (vector * layout.net_stride(graph) + (row * len(graph.nets) + net) * self.lanes)
                (target.accumulate if add else target.store)(total)

    def _pointwise(self, stage: int, step: Integer, vector: Integer, nets: Pointer) -> None:
        emit, graph = self.emit, self.cell.stages[stage]
        positions = {net.name: position for position, net in enumerate(graph.nets)}
        saved = graph.saved if self.recording else ()

        def leaf(row: Integer, kind: str, name: str) -> Vector:
            if kind == "prev":
                return self.history(name, step, row, vector).load()
            if kind == "noise":
                return self.noise(name, step, row, vector)
            if kind == "unit":
                return self.per_unit("per_unit", kind, name, vector).load()
            net = (nets + (row * len(positions) + positions[name]) * self.lanes).load()
            if (kind, name) in self.layout.per_unit:
                return emit.builder.fadd(net, self.per_unit("per_unit", kind, name, vector).load())
            return net

        for row in emit.range(self.layout.rows):
            with emit.builder.if_else(self.length(row) > step, likely=True) as (active, finished):
                with active:
                    roots = [*(node for _, node in graph.results), *saved]
                    values = self.evaluate(graph, roots, functools.partial(leaf, row), {})
                    for name, node in graph.results:
                        self._result(name, step, row, vector).store(values[node])
                    for position, node in enumerate(saved):
                        (self.saved(stage, step, vector, row) + position * self.lanes).store(values[node])
                with finished:
                    for name, _ in graph.results:
                        kept = leaf(row, "prev", name) if name in self.cell.state else emit.constant(0)
                        self._result(name, step, row, vector).store(kept)

    def _result(self, name: str, step: Integer, row: Integer, vector: Integer) -> Pointer:
        return self.history(name, step + 1 if name in self.cell.state else step, row, vector)
