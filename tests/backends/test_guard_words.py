"""The kernels stay inside their buffers. XLA allocates those, so here each pass runs on NumPy arrays instead."""

import math

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from lstm_research.backends.cpu import abi, call, layout, machine, targets
from tests.backends import cases

GUARD_WORDS = 1 << 14
LSTM = cases.recurrence("peephole")


def between_guards(contents, guard):
    """The whole block of memory as 32-bit words, and the buffer within it."""
    words = np.full(contents.size + 2 * GUARD_WORDS, guard, np.float32).view(np.int32)
    buffer = words[GUARD_WORDS:-GUARD_WORDS].view(contents.dtype).reshape(contents.shape)
    buffer[...] = contents
    return words, buffer


def run_between_guards(handler, arguments, shapes, guard, faults):
    # Results start as NaN, which spreads if a kernel relies on memory that it has not written.
    contents = arguments | {key: np.full(shape, math.nan, np.float32) for key, shape in shapes.items()}
    blocks = {key: between_guards(value, guard) for key, value in contents.items()}
    before = {key: words.copy() for key, (words, _) in blocks.items()}
    results = {key: blocks[key][1] for key in shapes}
    frame = abi.HostFrame([blocks[key][1] for key in arguments], list(results.values()))
    handler(frame.address)
    for key, (words, _) in blocks.items():
        changed = words != before[key]
        if key in shapes:
            changed[GUARD_WORDS:-GUARD_WORDS] = False
        if changed.any():
            faults.add(f"wrote outside the results, at {key}")
    return results


def faults_of(monkeypatch, recurrence, batch, steps, features, hidden):
    """What the forward, the recording and the backward kernel did that they should not."""
    faults, passes = set(), []

    def guarded_call(layout, which_pass, arguments, shapes):
        # Past the cache, which must not keep a kernel that a test has broken on purpose.
        source = targets.source(targets.Target(layout, which_pass, tuple(arguments), tuple(shapes)))
        engine = layout.machine.load(layout.machine.compile(source))

        def on_host(*values):
            passes.append(which_pass)
            given = dict(zip(arguments, map(np.asarray, values), strict=True))
            one, other = (run_between_guards(abi.handler_in(engine), given, shapes, g, faults) for g in (1.5, -77))
            # A read of a guard word shows in what is computed from it, even if that is only scratch.
            faults.update(f"read a guard into {key}" for key in one if one[key].tobytes() != other[key].tobytes())
            return list(one.values())

        structs = [jax.ShapeDtypeStruct(shape, jnp.float32) for shape in shapes.values()]
        return dict(zip(shapes, jax.pure_callback(on_host, structs, *arguments.values()), strict=True))

    monkeypatch.setattr(targets, "call", guarded_call)
    monkeypatch.setattr(machine, "threads", lambda: 1)  # every part has buffers of the same size
    lengths = np.random.default_rng(0).integers(0, steps + 1, batch)
    lengths[-1] = steps  # the last row reaches the end of the caller's arrays

    def loss(*arguments):
        return sum(jnp.sin(leaf).sum() for leaf in jax.tree.leaves(call.run(recurrence, *arguments, lengths)))

    every_pass = jax.jit(lambda *arguments: (loss(*arguments), jax.grad(loss, (0, 1, 2))(*arguments)))
    results = jax.device_get(every_pass(*cases.arguments(recurrence, batch, steps, features, hidden)))
    assert sorted(passes) == ["backward", "forward", "recording"]
    if not all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(results)):
        faults.add("used memory that it had not written")
    return faults


@pytest.mark.parametrize(
    "recurrence, batch, steps",
    [
        pytest.param(LSTM, 5, 39, id="two whole chunks and one step"),
        pytest.param(cases.recurrence("rnn"), 1, 97, id="the tallest tile for one row"),
        pytest.param(cases.recurrence("gru", reset="before"), 2, 3, id="unpacked weights"),
        pytest.param(cases.NOISY_HEADS_AND_STAGES, 13, 14, id="noise, heads and stages"),
    ],
)
def test_no_kernel_leaves_its_buffers(monkeypatch, recurrence, batch, steps):
    # Odd widths never fill a vector.
    features, head_width = map(int, 2 * np.random.default_rng(steps).integers(0, 20, 2) + 1)
    assert not faults_of(monkeypatch, recurrence, batch, steps, features, head_width * recurrence.heads)


def test_too_little_slack_is_caught(monkeypatch):
    monkeypatch.setattr(layout, "_SLACK_ROWS", 0)
    # A chunk of 19 steps of 5 rows is not a whole number of tiles on any machine.
    faults = faults_of(monkeypatch, cases.recurrence("rnn"), 5, 19, 3, 7)
    assert "wrote outside the results, at ('nets', 0)" in faults
    assert "wrote outside the results, at ('cotangent', 'x')" in faults


def test_a_read_past_the_end_is_caught(monkeypatch):
    tape = layout.Layout.tape

    def without_slack(self, steps, recording):
        shapes = dict(tape(self, steps, recording))
        parts, size = shapes["history", "x"]
        return shapes | {("history", "x"): (parts, size - machine.MAX_TILE_ROWS * self.row_stride("x"))}

    monkeypatch.setattr(layout.Layout, "tape", without_slack)
    assert faults_of(monkeypatch, cases.recurrence("rnn"), 5, 19, 3, 7) == {"read a guard into ('nets', 0)"}
