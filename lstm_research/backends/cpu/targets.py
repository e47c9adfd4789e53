"""Compiled kernels, registered with XLA and called by the names of their buffers."""

import contextlib
import ctypes
import functools
import hashlib
import threading
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import llvmlite
import llvmlite.binding as llvm
from jaxtyping import Array

from lstm_research.backends.cache import cache_folder
from lstm_research.backends.cpu import abi
from lstm_research.backends.cpu.backward import Backward
from lstm_research.backends.cpu.forward import Forward
from lstm_research.backends.cpu.layout import Key, Layout, Shapes
from lstm_research.backends.llvm.emitter import Emitter, Index, Pointer
from lstm_research.backends.varying import vary_together
from lstm_research.records.files import write_atomically

# XLA cannot unregister a target, so its code has to stay loaded.
_loaded: dict[str, llvm.ExecutionEngine] = {}
_loading = threading.Lock()


def call(layout: Layout, arguments: Mapping[Key, Array], results: Shapes) -> dict[Key, Array]:
    """Runs the kernel that gives `results`."""
    target = _register(layout, tuple(arguments), tuple(results))
    shapes = [jax.ShapeDtypeStruct(shape, jnp.float32) for shape in results.values()]
    outputs = jax.ffi.ffi_call(target, shapes, vmap_method="sequential")(*arguments.values())
    _, outputs = vary_together((arguments, outputs))
    return dict(zip(results, outputs, strict=True))


def handler(layout: Layout, arguments: tuple[Key, ...], results: tuple[Key, ...]) -> Callable[[Any], Any]:
    """The kernel as a function of a call frame."""
    return _handler_in(_loaded[_register(layout, arguments, results)])


def _handler_in(engine: llvm.ExecutionEngine) -> Any:
    return ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_void_p)(engine.get_function_address(abi.HANDLER))


def source(layout: Layout, arguments: tuple[Key, ...], results: tuple[Key, ...]) -> str:
    def body(emit: Emitter, buffers: Mapping[Key, Pointer], steps: Index) -> None:
        if ("y",) in results:
            Forward(layout, emit, buffers, steps, recording=("saved", 0) in results).write()
        else:
            Backward(layout, emit, buffers, steps).write()

    return abi.handler_source(layout, arguments, results, body)


@functools.cache
def _register(layout: Layout, arguments: tuple[Key, ...], results: tuple[Key, ...]) -> str:
    # Named by all that its code depends on, so that no cache, ours or JAX's, can pair a program with another kernel.
    description = repr((layout, arguments, results, generator_version()))
    name = "lstm_research_" + hashlib.sha256(description.encode()).hexdigest()[:32]
    with _loading:
        if name not in _loaded:
            engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), layout.machine.target())
            engine.add_object_file(llvm.ObjectFileRef.from_data(_object_code(name, layout, arguments, results)))
            engine.finalize_object()
            jax.ffi.register_ffi_target(name, jax.ffi.pycapsule(_handler_in(engine)), platform="cpu")
            _loaded[name] = engine
    return name


@functools.cache
def generator_version() -> str:
    sources = b"".join(file.read_bytes() for file in sorted(Path(__file__).parents[1].rglob("*.py")))
    return f"{llvmlite.__version__} {abi.version()} {hashlib.sha256(sources).hexdigest()}"


def _object_code(name: str, layout: Layout, arguments: tuple[Key, ...], results: tuple[Key, ...]) -> bytes:
    """From the cache if it is whole there: a file holds the code's digest, then the code."""
    folder = cache_folder("kernels")
    if folder and (folder / name).exists():
        stored = (folder / name).read_bytes()
        if hashlib.sha256(stored[32:]).digest() == stored[:32]:
            return stored[32:]
    code = layout.machine.compile(source(layout, arguments, results))
    if folder:
        with contextlib.suppress(OSError):
            write_atomically(folder / name, hashlib.sha256(code).digest() + code)
    return code
