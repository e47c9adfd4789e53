"""Contenders take turns, so that a change in the machine's speed falls on all alike."""

import ctypes
import importlib.metadata
import statistics
import timeit
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

import loky
from llvmlite import ir

from lstm_research.backends.cpu.machine import host
from lstm_research.backends.llvm.emitter import INT64, POINTER, Emitter, Pointer, Tile

Step = Callable[[], object]
Contenders = Mapping[str, Callable[[], Step]]
"""For each name, `ours` among them, a function that builds a model and returns one blocking step of it."""
Cases = Callable[[], Iterator[tuple[str, Contenders]]]

_ROUNDS = 7


def row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def header(*cells: str) -> None:
    row(*cells)
    row(*["---"] * len(cells))


def in_turn(steps: Mapping[str, Step], seconds: float) -> dict[str, float]:
    """The median, over rounds, of each step's mean time. The steps are warm already."""
    calls = {name: max(1, int(seconds / _ROUNDS / timeit.timeit(step, number=1))) for name, step in steps.items()}
    rounds = [
        {name: timeit.timeit(step, number=calls[name]) / calls[name] for name, step in steps.items()}
        for _ in range(_ROUNDS)
    ]
    return {name: statistics.median(times[name] for times in rounds) for name in steps}


def compare(cases: Cases, seconds: float, memory: bool) -> None:
    """Prints a row for each case, with the best peer's time over ours as its ratio."""
    columns = ["case", "ours, ms", "peers, ms", "ratio", "our first call, s"]
    if memory:
        columns.append("peak MB")
    header(*columns)
    ratios = []
    for case, contenders in cases():
        steps = {name: build() for name, build in contenders.items()}
        first = {name: timeit.timeit(step, number=1) for name, step in steps.items()}
        times = in_turn(steps, seconds)
        ours = times.pop("ours")
        ratios.append(min(times.values()) / ours)
        peers = ", ".join(f"{name} {1e3 * value:.4g}" for name, value in times.items())
        rate = f" ({steps['ours'].flops / ours / 1e9:.0f} GFLOP/s)" if hasattr(steps["ours"], "flops") else ""
        cells = [case, f"{1e3 * ours:.4g}{rate}", peers, f"{ratios[-1]:.2f}", f"{first['ours']:.1f}"]
        if memory:
            cells.append(", ".join(f"{name} {peak_megabytes(build):.0f}" for name, build in contenders.items()))
        row(*cells)
    print(f"\nGeometric mean {statistics.geometric_mean(ratios):.2f}, lowest {min(ratios):.2f}.")


def peak_megabytes(build: Callable[[], Step]) -> float:
    """How far a step raises a fresh process's memory above that of its built model, the compiler's included."""

    def measure() -> float:
        step = build()
        Path("/proc/self/clear_refs").write_text("5")  # resets the peak, on Linux
        before = _status_kilobytes("VmRSS")
        step()
        return (_status_kilobytes("VmHWM") - before) / 1e3

    with loky.ProcessPoolExecutor(1) as pool:
        return pool.submit(measure).result()


def _status_kilobytes(field: str) -> int:
    return int(Path("/proc/self/status").read_text().partition(f"{field}:")[2].split()[0])


def peak_gflops() -> float:
    """One core's rate on nothing but independent float32 multiply-adds."""
    machine = host()
    module = ir.Module()
    function = ir.Function(module, ir.FunctionType(ir.VoidType(), [POINTER, INT64]), "spin")
    emit = Emitter(function, machine.lanes)
    data = Pointer(emit, function.args[0])
    rows, columns = 4, 3
    tile = Tile(emit, rows, columns)
    for _ in emit.range(emit.index(function.args[1])):
        tile.add_outer_product(data, 1, {column: (data + column * emit.lanes).load for column in range(columns)})
    for i, column, total in tile:
        (data + (i * columns + column) * emit.lanes).store(total)
    emit.builder.ret_void()

    engine = machine.load(machine.compile(str(module)))
    spin = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_int64)(engine.get_function_address("spin"))
    zeros = (ctypes.c_float * (rows * columns * emit.lanes))()
    turns = 20_000_000
    return 2 * len(zeros) * turns / min(timeit.repeat(lambda: spin(zeros, turns), number=1, repeat=5)) / 1e9


def describe_machine(cores: int) -> str:
    versions = ", ".join(f"{name} {importlib.metadata.version(name)}" for name in ("jax", "flax", "torch", "xlstm"))
    return f"{host().cpu}, {cores} core(s) with a peak of {peak_gflops():.0f} GFLOP/s each; {versions}"
