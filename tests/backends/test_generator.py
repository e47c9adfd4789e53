"""The code that writes kernels."""

import dataclasses
import sys
from pathlib import Path

import pytest
from llvmlite import ir

import lstm_research
from lstm_research.backends.cpu import targets
from lstm_research.backends.llvm import vector_math
from lstm_research.backends.llvm.emitter import INT64, Emitter
from lstm_research.recurrence import graph
from tests.backends import cases

PACKAGE = Path(lstm_research.__file__).parent


@pytest.mark.parametrize("test", [lambda i: i, lambda i: i < 3, lambda i: i > 3, lambda i: i == 5, lambda i: i != 5])
def test_python_cannot_branch_on_a_value_of_the_running_kernel(test):
    emit = Emitter(ir.Function(ir.Module(), ir.FunctionType(ir.VoidType(), []), "kernel"), lanes=4)
    with pytest.raises(TypeError, match="known only when the kernel runs"):
        bool(test(emit.index(INT64(5))))


def test_a_graph_can_hold_every_operation_of_the_kernel():
    assert set(vector_math.OPERATIONS) <= graph.POINTWISE


def test_the_version_covers_exactly_the_files_that_write_a_kernel():
    recurrence = cases.recurrence("rnn")
    kernels = cases.targets_of(recurrence, *cases.arguments(recurrence, 2, 5, 3, 4))
    files = set()
    before = sys.getprofile()
    sys.setprofile(lambda frame, event, _: files.add(frame.f_code.co_filename))
    try:
        for target in kernels:
            layout = dataclasses.replace(target.layout)  # a copy has cached nothing
            layout.machine.compile(targets.source(target._replace(layout=layout)))
    finally:
        sys.setprofile(before)
    ours = {Path(file).relative_to(PACKAGE).as_posix() for file in files if Path(file).is_relative_to(PACKAGE)}
    assert ours == set(targets.GENERATOR_FILES)
