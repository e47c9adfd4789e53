"""The processor that a kernel is written for, and LLVM's compiler for it."""

import functools
import os
from dataclasses import dataclass

import llvmlite.binding as llvm

llvm.initialize_all_targets()
llvm.initialize_all_asmprinters()

MAX_TILE_ROWS = 12
"""The height of the tallest tile on any machine."""


@dataclass(frozen=True)
class Machine:
    """A processor, in the terms of LLVM."""

    triple: str
    cpu: str
    features: str

    @property
    def lanes(self) -> int:
        """The floats in a vector register. NEON and SSE have four."""
        if self._has("avx512f"):
            return 16
        return 8 if self._has("avx") else 4

    @property
    def registers(self) -> int:
        return 32 if self._has("avx512f") or self.triple.startswith(("aarch64", "arm64")) else 16

    def tile_rows(self, columns: int) -> int:
        """The most rows of a matmul's tile whose sums and operands all fit in registers."""
        heights = range(1, MAX_TILE_ROWS + 1)
        fitting = (rows for rows in heights if rows * columns + min(rows, columns) + 1 <= self.registers)
        return max(fitting, default=1)

    def compile(self, source: str) -> bytes:
        """Turns LLVM IR into an object file."""
        target = self.target()
        module = llvm.parse_assembly(source)
        module.triple, module.data_layout = self.triple, str(target.target_data)
        module.verify()
        # The IR is already tiled and vectorised by hand. LLVM's attempts at the same only add compile time.
        tuning = llvm.create_pipeline_tuning_options(speed_level=1)
        tuning.loop_vectorization = tuning.slp_vectorization = tuning.loop_unrolling = False
        passes = llvm.create_pass_builder(target, tuning)
        passes.getModulePassManager().run(module, passes)
        return target.emit_object(module)

    def load(self, code: bytes) -> llvm.ExecutionEngine:
        """Links an object file into this process. Its functions last as long as the engine does."""
        engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), self.target())
        engine.add_object_file(llvm.ObjectFileRef.from_data(code))
        engine.finalize_object()
        return engine

    def target(self) -> llvm.TargetMachine:
        return llvm.Target.from_triple(self.triple).create_target_machine(self.cpu, self.features, opt=2, jit=True)

    def _has(self, feature: str) -> bool:
        return f"+{feature}" in self.features.split(",")


@functools.cache
def host() -> Machine:
    return Machine(llvm.get_process_triple(), llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten())


def threads() -> int:
    """The threads that XLA computes on: `PJRT_NPROC`, or else the cores that this process may use."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return max(1, int(os.environ.get("PJRT_NPROC", cores)))
