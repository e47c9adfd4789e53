"""The kernel on other processors than this one."""

import numpy as np
import pytest

from lstm_research.backends.cpu import machine, targets
from tests.backends import cases

HOST = machine.host()


@pytest.mark.parametrize("cpu, features, lanes", [("haswell", "+avx,+avx2,+fma", 8), ("x86-64", "+sse2", 4)])
@pytest.mark.parametrize("name, batch", [("fgr", 7), ("gru", 2)])
def test_narrower_x86_code_matches_scan(monkeypatch, cpu, features, lanes, name, batch):
    if not set(features.split(",")) <= set(HOST.features.split(",")):
        pytest.skip(f"this processor cannot run {cpu} code")
    narrow = machine.Machine(HOST.triple, cpu, features)
    assert (narrow.lanes, narrow.registers) == (lanes, 16)
    monkeypatch.setattr(machine, "host", lambda: narrow)
    recurrence = cases.recurrence(name)
    cases.assert_backends_agree(recurrence, *cases.arguments(recurrence, batch, 15, 5, 21), np.arange(batch) + 9)


@pytest.mark.parametrize(
    "triple, cpu", [("aarch64-unknown-linux-gnu", "neoverse-n1"), ("arm64-apple-darwin", "apple-m1")]
)
def test_arm_code_compiles(monkeypatch, triple, cpu):
    arm = machine.Machine(triple, cpu, "+neon")
    monkeypatch.setattr(machine, "host", lambda: arm)
    monkeypatch.setattr(machine, "threads", lambda: 2)
    recurrence = cases.recurrence("peephole")
    kernels = cases.targets_of(recurrence, *cases.arguments(recurrence, 16, 70, 5, 51))
    objects = [arm.compile(targets.source(target)) for target in kernels]
    assert (arm.lanes, arm.registers, len(objects)) == (4, 32, 2)
    for code in objects:
        elf_aarch64, mach_o_arm64 = code[18:20] == b"\xb7\x00", code[4:8] == b"\x0c\x00\x00\x01"
        assert elf_aarch64 if "linux" in triple else mach_o_arm64
