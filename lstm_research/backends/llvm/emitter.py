"""Loops, indices and vector memory access over llvmlite's IR builder."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from llvmlite import ir

from lstm_research.arithmetic import ceil_div

FLOAT = ir.FloatType()
INT32 = ir.IntType(32)
INT64 = ir.IntType(64)
POINTER = ir.PointerType()
Vector: TypeAlias = ir.Value


def _arithmetic(instruction: str, reflected: bool = False) -> Callable[[Index, Integer], Index]:
    def method(self: Index, other: Integer) -> Index:
        operands = (self.value, as_value(other))
        return Index(self.builder, getattr(self.builder, instruction)(*(operands[::-1] if reflected else operands)))

    return method


def _comparison(symbol: str) -> Callable[[Index, Integer], Condition]:
    return lambda self, other: Condition(self.builder.icmp_signed(symbol, self.value, as_value(other)))


class _RunTimeValue:
    """Python objects are true by default, so an `if` on one of these would silently write only its first branch."""

    def __bool__(self) -> bool:
        raise TypeError(f"this {type(self).__name__} is known only when the kernel runs; branch with `emit.when`")


@dataclass(frozen=True)
class Condition(_RunTimeValue):
    """A boolean that is known only when the kernel runs."""

    value: ir.Value


@dataclass(frozen=True, eq=False)
class Index(_RunTimeValue):
    """A 64-bit integer that is known only when the kernel runs."""

    builder: ir.IRBuilder
    value: ir.Value

    __add__ = __radd__ = _arithmetic("add")
    __mul__ = __rmul__ = _arithmetic("mul")
    __sub__ = _arithmetic("sub")
    __rsub__ = _arithmetic("sub", reflected=True)
    __floordiv__ = _arithmetic("udiv")
    __mod__ = _arithmetic("urem")
    __lt__ = _comparison("<")
    __gt__ = _comparison(">")
    __eq__ = _comparison("==")  # type: ignore[assignment]


Integer: TypeAlias = Index | int


def as_value(integer: Integer) -> ir.Value:
    return integer.value if isinstance(integer, Index) else INT64(operator.index(integer))


@dataclass(frozen=True)
class Pointer:
    """An address in a buffer of 32-bit elements. `count` limits an access to the first lanes, where a row ends."""

    emit: Emitter
    value: ir.Value

    def __add__(self, offset: Integer) -> Pointer:
        address = self.emit.builder.gep(self.value, [as_value(offset)], source_etype=FLOAT)
        return Pointer(self.emit, address)

    def load(self, count: Integer | None = None) -> Vector:
        emit = self.emit
        if count is None:
            return emit.builder.load(self.value, typ=emit.vector, align=4)
        arguments = [self.value, INT32(4), emit.first_lanes(count), emit.constant(0)]
        return emit.call(f"llvm.masked.load.v{emit.lanes}f32.p0", emit.vector, arguments)

    def store(self, vector: Vector, count: Integer | None = None) -> None:
        emit = self.emit
        if count is None:
            emit.builder.store(vector, self.value, align=4)
        else:
            arguments = [vector, self.value, INT32(4), emit.first_lanes(count)]
            emit.call(f"llvm.masked.store.v{emit.lanes}f32.p0", ir.VoidType(), arguments)

    def accumulate(self, vector: Vector, count: Integer | None = None) -> None:
        self.store(self.emit.builder.fadd(self.load(count), vector), count)

    def broadcast(self) -> Vector:
        return self.emit.splat(self.emit.builder.load(self.value, typ=FLOAT))

    def integer(self) -> Index:
        builder = self.emit.builder
        return Index(builder, builder.sext(builder.load(self.value, typ=INT32), INT64))

    def clear(self, count: Integer) -> None:
        arguments = [self.value, ir.IntType(8)(0), as_value(count * 4), ir.IntType(1)(0)]
        self.emit.call("llvm.memset.p0.i64", ir.VoidType(), arguments)

    def prefetch(self) -> None:
        read = INT32(0)
        keep_in_outer_caches = INT32(2)
        data = INT32(1)
        self.emit.call("llvm.prefetch.p0", ir.VoidType(), [self.value, read, keep_in_outer_caches, data])


class Emitter:
    """Writes one function. Python loops unroll; `for i in emit.range(n)` writes its body once, as a loop."""

    def __init__(self, function: ir.Function, lanes: int) -> None:
        self.lanes = lanes
        self.vector = ir.VectorType(FLOAT, lanes)
        self.integers = ir.VectorType(INT32, lanes)
        self._variables = ir.IRBuilder(function.append_basic_block())
        self.builder = ir.IRBuilder(function.append_basic_block())
        self._variables.position_before(self._variables.branch(self.builder.block))

    def variable(self, initial: ir.Value) -> ir.Value:
        """A mutable slot, which LLVM turns into a register."""
        slot = self._variables.alloca(initial.type)
        self.builder.store(initial, slot)
        return slot

    def index(self, value: ir.Value) -> Index:
        return Index(self.builder, value)

    def constant(self, value: float) -> Vector:
        return self.splat(FLOAT(float(np.float32(value))))

    def splat(self, scalar: ir.Value) -> Vector:
        if isinstance(scalar, ir.Constant):
            return ir.Constant(ir.VectorType(scalar.type, self.lanes), [scalar] * self.lanes)
        empty = ir.VectorType(scalar.type, self.lanes)(ir.Undefined)
        first_lane = ir.Constant(self.integers, [0] * self.lanes)
        return self.builder.shuffle_vector(self.builder.insert_element(empty, scalar, INT32(0)), empty, first_lane)

    def first_lanes(self, count: Integer) -> Vector:
        """A mask that is true in the first `count` lanes."""
        limit = self.splat(self.builder.trunc(as_value(count), INT32))
        return self.builder.icmp_signed("<", ir.Constant(self.integers, list(range(self.lanes))), limit)

    def call(self, name: str, result: ir.Type, arguments: Sequence[ir.Value]) -> ir.Value:
        module = self.builder.module
        signature = ir.FunctionType(result, [argument.type for argument in arguments])
        return self.builder.call(module.globals.get(name) or ir.Function(module, signature, name), arguments)

    def intrinsic(self, name: str, *vectors: Vector) -> Vector:
        return self.call(f"llvm.{name}.v{self.lanes}f32", self.vector, vectors)

    def minimum(self, a: Integer, b: Integer) -> Index:
        return self.index(self.call("llvm.smin.i64", INT64, [as_value(a), as_value(b)]))

    def maximum(self, a: Integer, b: Integer) -> Index:
        return self.index(self.call("llvm.smax.i64", INT64, [as_value(a), as_value(b)]))

    def range(self, count: Integer) -> Iterator[Integer]:
        """Writes a loop around the code that the caller's `for` writes, and yields its counter once."""
        if isinstance(count, int) and count <= 1:
            yield from range(count)
            return
        builder = self.builder
        before = builder.block
        body = builder.append_basic_block()
        after = builder.append_basic_block()
        builder.cbranch((self.index(as_value(count)) > 0).value, body, after)
        builder.position_at_end(body)
        counter = builder.phi(INT64)
        counter.add_incoming(INT64(0), before)
        yield self.index(counter)
        following = self.index(counter) + 1
        counter.add_incoming(following.value, builder.block)
        builder.cbranch((following < count).value, body, after)
        builder.position_at_end(after)

    def tiles(self, total: Integer, largest: int) -> Iterator[tuple[Integer, int]]:
        """The start and size of tiles that cover `total`, as even as can be; a run-time total is rounded up."""
        if isinstance(total, Index):
            for tile in self.range((total + (largest - 1)) // largest):
                yield tile * largest, largest
            return
        count = ceil_div(total, largest)
        size, larger = divmod(total, count)
        for tile in self.range(larger):
            yield tile * (size + 1), size + 1
        for tile in self.range(count - larger):
            yield tile * size + larger * (size + 1), size

    def vectors(self, width: int) -> Iterator[tuple[Integer, int | None]]:
        """Each vector of a row of `width` floats, with its count of lanes if it is not whole."""
        whole, rest = divmod(width, self.lanes)
        for vector in self.range(whole):
            yield vector, None
        if rest:
            yield whole, rest

    def transpose(self, rows: Sequence[Vector]) -> list[Vector]:
        """Transposes a square block: interleaving its two halves log2(lanes) times does it."""
        half = self.lanes // 2
        masks = [
            ir.Constant(self.integers, [start + lane // 2 + lane % 2 * self.lanes for lane in range(self.lanes)])
            for start in (0, half)
        ]
        for _ in range(half.bit_length()):
            rows = [self.builder.shuffle_vector(rows[i], rows[i + half], mask) for i in range(half) for mask in masks]
        return list(rows)

    def when(self, condition: Condition) -> AbstractContextManager[Any]:
        """A context whose code runs only if `condition` holds."""
        return self.builder.if_then(condition.value)

    def if_else(self, likely: Condition) -> AbstractContextManager[Any]:
        """A context that gives two more: one for when the condition holds, as it usually does, and one for when not."""
        return self.builder.if_else(likely.value, likely=True)

    def select(self, condition: Condition, if_true: Vector, if_false: Vector) -> Vector:
        return self.builder.select(condition.value, if_true, if_false)


class Tile:
    """A block of a matmul's result that stays in registers: `rows` by `columns` vectors, zero at first."""

    def __init__(self, emit: Emitter, rows: int, columns: int) -> None:
        self._emit = emit
        self._rows = rows
        self._sums = {(r, c): emit.variable(emit.constant(0)) for r in range(rows) for c in range(columns)}

    def add_outer_product(self, scalars: Pointer, stride: int, vectors: Mapping[int, Callable[[], Vector]]) -> None:
        """Adds, to each column in `vectors`, that vector times each row's scalar."""
        emit = self._emit

        def add(row: int, column: int, scalar: Vector, vector: Vector) -> None:
            slot = self._sums[row, column]
            emit.builder.store(emit.intrinsic("fmuladd", scalar, vector, emit.builder.load(slot)), slot)

        # The shorter side is held in registers while the longer streams past it.
        if len(vectors) <= self._rows:
            held = {column: load() for column, load in vectors.items()}
            for row in range(self._rows):
                scalar = (scalars + row * stride).broadcast()
                for column, vector in held.items():
                    add(row, column, scalar, vector)
        else:
            held = {row: (scalars + row * stride).broadcast() for row in range(self._rows)}
            for column, load in vectors.items():
                vector = load()
                for row, scalar in held.items():
                    add(row, column, scalar, vector)

    def __iter__(self) -> Iterator[tuple[int, int, Vector]]:
        for (row, column), slot in self._sums.items():
            yield row, column, self._emit.builder.load(slot)
