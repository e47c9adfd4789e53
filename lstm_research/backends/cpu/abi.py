"""A kernel as a handler for XLA's foreign function interface (xla/ffi/api/c_api.h), on one thread or several."""

import ctypes
import functools
import mmap
import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import jax
import llvmlite.binding as llvm
import numpy as np
from llvmlite import ir

from lstm_research.backends.cpu.layout import Key, Layout
from lstm_research.backends.llvm.emitter import INT32, INT64, POINTER, Condition, Emitter, Index, Pointer, as_value

KNOWN_VERSIONS = ((0, 3), (0, 4), (0, 5), (0, 6))
_HANDLER = "handler"

# Byte offsets of the fields that we use in the structs of those versions, on a 64-bit machine.
_FRAME_EXTENSION = 8
_FRAME_API = 16
_FRAME_CONTEXT = 24
_FRAME_ARGUMENTS = 72
_FRAME_RESULTS = 112
_BUFFER_DATA = 24
_BUFFER_RANK = 32
_BUFFER_DIMS = 40
_EXTENSION_TYPE = 8
_EXTENSION_METADATA = 24
_METADATA_MAJOR = 24
_METADATA_MINOR = 28
_METADATA_TRAITS = 32
_API_DESTROY_ERROR = 64
_API_SCHEDULE = 136

# Byte offsets in a job, which is our own record of a call that several threads share.
_JOB_FRAME = 0
_JOB_NEXT_PART = 8
_JOB_PARTS_DONE = 16
_JOB_OWNERS = 24
_JOB_SIZE = 32

_METADATA_TYPE = 1  # the type of the extension with which XLA asks for a handler's version
_MADV_HUGEPAGE = 14
_LARGE_BUFFER_BYTES = 1 << 19
_SHARED_BY_PARTS = ("matrix", "per_unit")

Body = Callable[[Emitter, Mapping[Key, Pointer], Index], None]


@functools.cache
def version() -> tuple[int, ...]:
    """The version of the interface in the installed jaxlib, or () if its header does not say."""
    header = Path(jax.ffi.include_dir(), "xla/ffi/api/c_api.h")
    text = header.read_text(encoding="utf-8") if header.exists() else ""
    return tuple(map(int, re.findall(r"#define XLA_FFI_API_M(?:AJ|IN)OR (\d+)", text)))


class HostFrame:
    """A call frame over NumPy arrays, for calling a handler of one part without XLA. It keeps them alive."""

    def __init__(self, arguments: Sequence[np.ndarray], results: Sequence[np.ndarray]) -> None:
        self._kept: list[np.ndarray] = [*arguments, *results]
        self.address = self._struct(
            {_FRAME_ARGUMENTS: self._buffers(arguments), _FRAME_RESULTS: self._buffers(results)}
        )

    def _buffers(self, arrays: Sequence[np.ndarray]) -> int:
        fields = [
            {_BUFFER_DATA: x.ctypes.data, _BUFFER_RANK: x.ndim, _BUFFER_DIMS: self._words(x.shape)} for x in arrays
        ]
        return self._words([self._struct(buffer) for buffer in fields])

    def _struct(self, fields: Mapping[int, int]) -> int:
        return self._words([fields.get(offset, 0) for offset in range(0, max(fields) + 8, 8)])

    def _words(self, values: Sequence[int]) -> int:
        self._kept.append(np.array(values, np.int64))
        return self._kept[-1].ctypes.data


def handler_source(
    layout: Layout, arguments: Sequence[Key], results: Sequence[Key], sequence_key: Key, body: Body
) -> str:
    """LLVM IR in which `body` runs once for each part.

    It is given the buffers, and the number of steps, which is the third dimension of the buffer `sequence_key`.
    """
    module = ir.Module()
    run_part = _function(module, "run_part", ir.VoidType(), [POINTER, INT64])
    run_part.attributes.add("noinline")
    emit = Emitter(run_part, layout.machine.lanes)
    frame = run_part.args[0]
    part = emit.index(run_part.args[1])
    buffers = {}
    for keys, offset in ((arguments, _FRAME_ARGUMENTS), (results, _FRAME_RESULTS)):
        for position, key in enumerate(keys):
            buffer = _read(emit, _read(emit, frame, offset), 8 * position)
            buffers[key] = Pointer(emit, _read(emit, buffer, _BUFFER_DATA))
            if key[0] not in _SHARED_BY_PARTS:
                size = _part_size(emit, buffer)
                buffers[key] += part * size
                if offset == _FRAME_RESULTS and "linux" in layout.machine.triple:
                    _ask_for_huge_pages(emit, buffers[key], size)
            if key == sequence_key:
                steps = emit.index(_read(emit, _read(emit, buffer, _BUFFER_DIMS), 2 * 8, INT64))
    body(emit, buffers, steps)
    emit.builder.ret_void()

    handler = ir.Function(module, ir.FunctionType(POINTER, [POINTER]), _HANDLER)
    emit = Emitter(handler, layout.machine.lanes)
    _answer_version_query(emit, handler.args[0])
    if layout.parts == 1:
        emit.builder.call(run_part, [handler.args[0], INT64(0)])
    else:
        _run_on_thread_pool(emit, handler.args[0], run_part, layout.parts)
    emit.builder.ret(POINTER(None))
    return str(module)


def handler_in(engine: llvm.ExecutionEngine) -> Any:
    """The handler of a loaded kernel, as a C function of a call frame's address."""
    return ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_void_p)(engine.get_function_address(_HANDLER))


def _function(module: ir.Module, name: str, result: ir.Type, parameters: Sequence[ir.Type]) -> ir.Function:
    function = ir.Function(module, ir.FunctionType(result, parameters), name)
    function.linkage = "internal"
    return function


def _field(emit: Emitter, struct: ir.Value, offset: Index | int) -> ir.Value:
    return emit.builder.gep(struct, [as_value(offset)], source_etype=ir.IntType(8))


def _read(emit: Emitter, struct: ir.Value, offset: Index | int, kind: ir.Type = POINTER) -> ir.Value:
    return emit.builder.load(_field(emit, struct, offset), typ=kind)


def _is_set(emit: Emitter, pointer: ir.Value) -> Condition:
    return Condition(emit.builder.icmp_unsigned("!=", emit.builder.ptrtoint(pointer, INT64), INT64(0)))


def _part_size(emit: Emitter, buffer: ir.Value) -> Index:
    """The elements in one part of a buffer: the product of all its dimensions but the first."""
    module = emit.builder.module
    if "part_size" not in module.globals:
        function = _function(module, "part_size", INT64, [POINTER])
        function.attributes.add("noinline")
        inner = Emitter(function, emit.lanes)
        size = inner.variable(INT64(1))
        dims = _read(inner, function.args[0], _BUFFER_DIMS)
        for axis in inner.range(inner.index(_read(inner, function.args[0], _BUFFER_RANK, INT64)) - 1):
            inner.builder.store(
                inner.builder.mul(inner.builder.load(size), _read(inner, dims, axis * 8 + 8, INT64)), size
            )
        inner.builder.ret(inner.builder.load(size))
    return emit.index(emit.builder.call(module.globals["part_size"], [buffer]))


def _ask_for_huge_pages(emit: Emitter, start: Pointer, floats: Index) -> None:
    """XLA maps large buffers afresh for each call, and faulting them in 4 kB at a time costs as much as the maths."""
    with emit.when(floats * 4 > _LARGE_BUFFER_BYTES):
        # Rounded outwards, so that the advice for neighbouring buffers joins up into whole huge pages.
        address = emit.index(emit.builder.ptrtoint(start.value, INT64))
        before = address % mmap.PAGESIZE
        first_page = emit.builder.inttoptr((address - before).value, POINTER)
        emit.call("madvise", INT32, [first_page, (floats * 4 + before).value, INT32(_MADV_HUGEPAGE)])


def _answer_version_query(emit: Emitter, frame: ir.Value) -> None:
    """XLA first calls a handler without buffers, to ask which version it was written for."""
    builder = emit.builder
    extension = _read(emit, frame, _FRAME_EXTENSION)
    with emit.when(_is_set(emit, extension)):
        extension_type = _read(emit, extension, _EXTENSION_TYPE, INT32)
        with emit.when(Condition(builder.icmp_signed("==", extension_type, INT32(_METADATA_TYPE)))):
            metadata = _read(emit, extension, _EXTENSION_METADATA)
            major, minor = version()
            for offset, value in {_METADATA_MAJOR: major, _METADATA_MINOR: minor, _METADATA_TRAITS: 0}.items():
                builder.store(INT32(value), _field(emit, metadata, offset))
            builder.ret(POINTER(None))


def _call_api(emit: Emitter, frame: ir.Value, entry: int, result: ir.Type, fields: Sequence[ir.Value]) -> ir.Value:
    """Calls a function of XLA's, whose argument is a struct of its size, no extension, and pointer `fields`."""
    values = [INT64(16 + 8 * len(fields)), POINTER(None), *fields]
    struct = ir.LiteralStructType([value.type for value in values])(ir.Undefined)
    for position, value in enumerate(values):
        struct = emit.builder.insert_value(struct, value, position)
    argument = emit.variable(struct)
    signature = ir.FunctionType(result, [argument.type]).as_pointer()
    return emit.builder.call(_read(emit, _read(emit, frame, _FRAME_API), entry, signature), [argument])


def _run_on_thread_pool(emit: Emitter, frame: ir.Value, run_part: ir.Function, parts: int) -> None:
    """The caller and XLA's pool claim parts until none is left, so the caller never waits for a task to start.

    A task may then start after the call has returned. The job is therefore on the heap, and its last owner frees it.
    """
    builder = emit.builder
    module = builder.module

    def add(emit: Emitter, job: ir.Value, offset: int, amount: int) -> Index:
        """Adds to a counter atomically, and returns its value from before."""
        return emit.index(emit.builder.atomic_rmw("add", _field(emit, job, offset), INT64(amount), "acq_rel"))

    def claim_parts(emit: Emitter, job: ir.Value) -> None:
        for _ in emit.range(parts):
            part = add(emit, job, _JOB_NEXT_PART, 1)
            with emit.when(part < parts):
                emit.builder.call(run_part, [_read(emit, job, _JOB_FRAME), part.value])
                add(emit, job, _JOB_PARTS_DONE, 1)

    def release(emit: Emitter, job: ir.Value) -> None:
        with emit.when(add(emit, job, _JOB_OWNERS, -1) < 2):
            emit.call("free", ir.VoidType(), [job])

    task = _function(module, "task", ir.VoidType(), [POINTER])
    worker = Emitter(task, emit.lanes)
    claim_parts(worker, task.args[0])
    release(worker, task.args[0])
    worker.builder.ret_void()

    job = emit.call("calloc", POINTER, [INT64(1), INT64(_JOB_SIZE)])
    builder.store(frame, _field(emit, job, _JOB_FRAME))
    add(emit, job, _JOB_OWNERS, parts)
    for _ in emit.range(parts - 1):
        error = _call_api(emit, frame, _API_SCHEDULE, POINTER, [_read(emit, frame, _FRAME_CONTEXT), task, job])
        with emit.when(_is_set(emit, error)):  # there is no pool, so the caller does all the work
            _call_api(emit, frame, _API_DESTROY_ERROR, ir.VoidType(), [error])
            release(emit, job)
    claim_parts(emit, job)

    waiting, finished = builder.append_basic_block(), builder.append_basic_block()
    builder.branch(waiting)
    builder.position_at_end(waiting)
    emit.call("sched_yield", INT32, [])
    unfinished = add(emit, job, _JOB_PARTS_DONE, 0) < parts
    builder.cbranch(unfinished.value, waiting, finished)
    builder.position_at_end(finished)
    release(emit, job)
