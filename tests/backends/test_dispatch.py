import jax
import jax.numpy as jnp
import numpy as np
import pytest

from lstm_research.backends import dispatch, scan
from lstm_research.backends.cpu import abi
from lstm_research.errors import UsageError
from lstm_research.recurrence.description import Net, Recurrence, Stage
from tests.backends import cases

LSTM = cases.recurrence("lstm")


def uses_kernel(recurrence, *arguments):
    return "@lstm_research_" in dispatch.run.lower(recurrence, *arguments, None, "auto").as_text()


def test_auto_takes_the_kernel_on_a_cpu():
    assert uses_kernel(LSTM, *cases.arguments(LSTM, 2, 3, 4, 5))
    assert [dispatch.resolve(LSTM, (2, 5), "auto", "float32", on) for on in ("cpu", "gpu")] == ["fused", "scan"]


def test_a_kernel_for_another_platform_is_one_more_row(monkeypatch):
    with pytest.raises(UsageError, match="backend=fused cannot run this model: there is no such back end for a gpu"):
        dispatch.resolve(LSTM, (2, 5), "fused", "float32", "gpu")

    def refusal(recurrence, shape, dtype):
        return "it is too wide" if shape[1] > 5 else None

    def marked_scan(*arguments):
        y, state = scan.run(*arguments)
        return jnp.cos(y), state

    row = dispatch.Backend("fused", "gpu", "cuda", refusal, marked_scan)
    monkeypatch.setattr(dispatch, "BACKENDS", (row, *dispatch.BACKENDS))
    assert [dispatch.resolve(LSTM, (2, hidden), "auto", "float32", "gpu") for hidden in (5, 6)] == ["fused", "scan"]
    with pytest.raises(UsageError, match="it is too wide"):
        dispatch.resolve(LSTM, (2, 6), "fused", "float32", "gpu")

    recurrence = one_stage(lambda n, prev: {"h": n})  # its own, so that no other test meets this program
    traced = dispatch.run.trace(recurrence, *cases.arguments(recurrence, 2, 3, 1, 3), None, "auto")
    for platform in ("cpu", "cuda", "tpu"):
        text = traced.lower(lowering_platforms=(platform,)).as_text()
        assert ("@lstm_research_" in text, "cosine" in text) == (platform == "cpu", platform == "cuda")


@pytest.mark.parametrize(
    "function, cause",
    [
        (jnp.sin, "sin|cos"),
        (lambda x: x - x.mean(-1, keepdims=True), "reduce_sum"),
        (lambda x: x[..., ::-1], "rev"),
        (lambda x: x * np.arange(6, dtype=np.float32)[None], "an array from outside"),
    ],
)
def test_what_the_kernel_cannot_lower_runs_on_scan(function, cause):
    recurrence = Recurrence((Stage((Net("h"),), lambda net, prev, unit: {"h": function(net["h"])}),))
    arguments = cases.arguments(recurrence, 2, 3, 4, 6)
    assert not uses_kernel(recurrence, *arguments)
    with pytest.raises(UsageError, match=cause):
        dispatch.run(recurrence, *arguments, None, "fused")


def test_another_dtype_runs_on_scan():
    weights, inputs, state = cases.arguments(LSTM, 2, 3, 4, 5)
    assert not uses_kernel(LSTM, jax.tree.map(lambda w: w.astype(jnp.bfloat16), weights), inputs, state)


def test_an_unknown_ffi_version_runs_on_scan(monkeypatch):
    monkeypatch.setattr(abi, "version", lambda: (1, 0))
    recurrence = cases.recurrence("lstm")
    assert not uses_kernel(recurrence, *cases.arguments(recurrence, 2, 3, 4, 5))


@pytest.mark.parametrize("batch, steps", [(2, 0), (0, 3)])
def test_empty_input_keeps_the_state(batch, steps):
    weights, inputs, state = cases.arguments(LSTM, batch, steps, 4, 5)
    y, after = dispatch.run(LSTM, weights, inputs, state, None, "auto")
    assert y.shape == (batch, steps, 5)
    cases.assert_close(after, state, 0)


def test_each_wrong_shape_is_refused():
    arguments = (*cases.arguments(LSTM, 2, 3, 4, 5), np.array([3, 1]))
    leaves, structure = jax.tree.flatten(arguments)
    for index, leaf in enumerate(leaves):
        damaged = jax.tree.unflatten(structure, [*leaves[:index], leaf[:-1], *leaves[index + 1 :]])
        with pytest.raises(UsageError, match="shape"):
            dispatch.run(LSTM, *damaged, "fused")


def one_stage(step, nets=None, **wiring):
    return Recurrence((Stage(nets or (Net("n"),), lambda net, prev, unit: step(net["n"], prev)),), **wiring)


HALVE = Stage((), lambda net, prev, unit: {"half": prev["h"] / 2})
SQUASH = Stage((Net("n", ("x", "half")),), lambda net, prev, unit: {"h": jnp.tanh(net["n"])})
AWKWARD = {
    "reads its width": one_stage(lambda n, prev: {"h": jnp.tanh(n / n.shape[-1] ** 0.5)}),
    "reads its batch": one_stage(lambda n, prev: {"h": jnp.tanh(n * len(n))}),
    "maximum of masks": one_stage(lambda n, prev: {"h": n * jnp.maximum(n > 0, prev["h"] > 0.6)}),
    "minimum of masks": one_stage(lambda n, prev: {"h": n * jnp.minimum(n > 0, prev["h"] > 0.6)}),
    "sum and product of masks": one_stage(lambda n, prev: {"h": n * (((n > 0) + (n < -1)) * (prev["h"] > 0.6))}),
    "ordered masks": one_stage(lambda n, prev: {"h": n * ((n > 0) > (prev["h"] > 0.6))}),
    "a choice of masks": one_stage(lambda n, prev: {"h": n * jnp.where(n > 0, n > 1, prev["h"] > 0.6)}),
    "a float as a mask": one_stage(lambda n, prev: {"h": jnp.where(jax.nn.relu(n), n, prev["h"])}),
    "a scalar choice": one_stage(lambda n, prev: {"h": jnp.where(jnp.array(True), n, prev["h"])}),
    "whole numbers": one_stage(lambda n, prev: {"h": n - n.astype(jnp.int32)}),
    "a constant state": one_stage(lambda n, prev: {"h": n * prev["c"], "c": jnp.ones_like(n)}, state=("h", "c")),
    "an untouched state": one_stage(lambda n, prev: {"h": jnp.tanh(n), "c": prev["c"]}, state=("h", "c")),
    "an unused net": one_stage(lambda n, prev: {"h": jnp.tanh(n)}, (Net("n"), Net("spare")), units=("p",)),
    "no recurrent weights": one_stage(lambda n, prev: {"h": prev["h"] / 2 + n}, (Net("n", ("x",), bias=False),)),
    "no input": one_stage(lambda n, prev: {"h": jnp.tanh(n)}, (Net("n", ("h",)),)),
    "a net that is a bias": Recurrence(
        (Stage((Net("b", ()), Net("n")), lambda net, prev, unit: {"h": jnp.tanh(net["n"]) * net["b"]}),)
    ),
    "a first stage without nets": Recurrence((HALVE, SQUASH)),
    "a mask between stages": Recurrence(
        (
            Stage((Net("a"),), lambda net, prev, unit: {"open": net["a"] > 0, "rate": 0.5}),
            Stage((Net("n"),), lambda net, prev, unit: {"h": jnp.where(prev["open"], net["n"], prev["rate"])}),
        )
    ),
    "an unread first stage": Recurrence(
        (Stage((Net("a"),), lambda net, prev, unit: {"a": net["a"]}), one_stage(lambda n, prev: {"h": n / 2}).stages[0])
    ),
}


@pytest.mark.parametrize("name", AWKWARD)
def test_auto_runs_an_awkward_cell_as_scan_does(name):
    arguments = cases.arguments(AWKWARD[name], 2, 3, 4, 20)
    cases.assert_close(*(cases.results_and_gradients(AWKWARD[name], on, *arguments) for on in ("auto", "scan")))
