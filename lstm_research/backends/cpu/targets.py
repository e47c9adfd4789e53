"""Compiled kernels, registered with XLA and called by the names of their buffers."""

import contextlib
import functools
import hashlib
import threading
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, Literal, NamedTuple, TypeAlias

import jax
import jax.numpy as jnp
import llvmlite
import llvmlite.binding as llvm
from jaxtyping import Array

from lstm_research.backends.cache import cache_folder
from lstm_research.backends.cpu import abi
from lstm_research.backends.cpu.backward import Backward
from lstm_research.backends.cpu.forward import Forward
from lstm_research.backends.cpu.kernel import Kernel
from lstm_research.backends.cpu.layout import Key, Layout, Shapes
from lstm_research.backends.llvm.emitter import Emitter, Index, Pointer
from lstm_research.backends.varying import vary_together
from lstm_research.records.files import write_atomically

Pass: TypeAlias = Literal["forward", "recording", "backward"]
"""`recording` is a forward pass that keeps a tape for the backward pass."""

GENERATOR_FILES = (
    "arithmetic.py",
    "backends/cpu/abi.py",
    "backends/cpu/backward.py",
    "backends/cpu/forward.py",
    "backends/cpu/kernel.py",
    "backends/cpu/layout.py",
    "backends/cpu/machine.py",
    "backends/cpu/targets.py",
    "backends/llvm/emitter.py",
    "backends/llvm/vector_math.py",
    "recurrence/graph.py",
    "recurrence/wiring.py",
)
"""The files whose code turns a `Target` into machine code. A test checks this list against what really runs."""

_DIGEST_BYTES = hashlib.sha256().digest_size
# XLA cannot unregister a target, so its code has to stay loaded.
_loaded: dict[str, llvm.ExecutionEngine] = {}
_loading = threading.Lock()


class Target(NamedTuple):
    """All that tells one kernel from another."""

    layout: Layout
    which_pass: Pass
    arguments: tuple[Key, ...]
    results: tuple[Key, ...]


def call(layout: Layout, which_pass: Pass, arguments: Mapping[Key, Array], results: Shapes) -> dict[Key, Array]:
    """Runs one pass through XLA, and returns the buffers whose shapes `results` gives."""
    name = _register(Target(layout, which_pass, tuple(arguments), tuple(results)))
    shapes = [jax.ShapeDtypeStruct(shape, jnp.float32) for shape in results.values()]
    outputs = jax.ffi.ffi_call(name, shapes, vmap_method="sequential")(*arguments.values())
    _, outputs = vary_together((arguments, outputs))
    return dict(zip(results, outputs, strict=True))


def handler(target: Target) -> Callable[[int], Any]:
    """The kernel as a function of a call frame's address."""
    return abi.handler_in(_loaded[_register(target)])


def source(target: Target) -> str:
    """The kernel's LLVM IR."""
    kernel: type[Kernel] = Backward if target.which_pass == "backward" else Forward

    def body(emit: Emitter, buffers: Mapping[Key, Pointer], steps: Index) -> None:
        kernel(target.layout, emit, buffers, steps, whole_tape=target.which_pass != "forward").write()

    return abi.handler_source(target.layout, target.arguments, target.results, kernel.sequence_key, body)


@functools.cache
def _register(target: Target) -> str:
    # Named by all that its code depends on, so that no cache, ours or JAX's, can pair a program with another kernel.
    description = repr((target, generator_version()))
    name = "lstm_research_" + hashlib.sha256(description.encode()).hexdigest()[:32]
    with _loading:
        if name not in _loaded:
            engine = target.layout.machine.load(_object_code(name, target))
            jax.ffi.register_ffi_target(name, jax.ffi.pycapsule(abi.handler_in(engine)), platform="cpu")
            _loaded[name] = engine
    return name


@functools.cache
def generator_version() -> str:
    """Changes whenever the same `Target` could give other machine code."""
    package = Path(__file__).parents[2]
    sources = b"".join((package / file).read_bytes() for file in GENERATOR_FILES)
    return f"{llvmlite.__version__} {abi.version()} {hashlib.sha256(sources).hexdigest()}"


def _object_code(name: str, target: Target) -> bytes:
    """Compiles the kernel, unless the cache has it undamaged. A file there holds the code's digest, then the code."""
    folder = cache_folder("kernels")
    if folder and (folder / name).exists():
        stored = (folder / name).read_bytes()
        digest, code = stored[:_DIGEST_BYTES], stored[_DIGEST_BYTES:]
        if hashlib.sha256(code).digest() == digest:
            return code
    code = target.layout.machine.compile(source(target))
    if folder:
        with contextlib.suppress(OSError):
            write_atomically(folder / name, hashlib.sha256(code).digest() + code)
    return code
