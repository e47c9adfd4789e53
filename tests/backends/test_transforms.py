import jax
import numpy as np
import pytest

from lstm_research.backends import dispatch
from lstm_research.recurrence import graph
from tests.backends import cases

LSTM = cases.recurrence("peephole")
ARGUMENTS = (*cases.arguments(LSTM, 4, 6, 5, 7), np.array([6, 1, 0, 4]))


def gradients(loss):
    return jax.grad(loss, (0, 1, 2), has_aux=True)


@pytest.fixture(scope="module")
def expected():
    return cases.results_and_gradients(LSTM, "scan", *ARGUMENTS)


@pytest.fixture(scope="module")
def mesh():
    return jax.sharding.Mesh(jax.devices()[:2], ("rows",))


@pytest.mark.parametrize("backend", ["auto", "fused"])
def test_checkpoint_without_jit(backend, expected):
    cases.assert_close(gradients(jax.checkpoint(cases.objective(LSTM, backend)))(*ARGUMENTS), expected)


@pytest.mark.parametrize("axes", [(0, None, None, None), (None, 0, 0, 0)], ids=["weights", "data"])
def test_vmap(axes):
    other = (*cases.arguments(LSTM, 4, 6, 5, 7, seed=1), np.array([2, 3, 6, 5]))
    stacked = [
        a if axis is None else jax.tree.map(lambda *x: np.stack(x), a, b)
        for axis, a, b in zip(axes, ARGUMENTS, other, strict=True)
    ]
    results = [jax.jit(jax.vmap(gradients(cases.objective(LSTM, b)), axes))(*stacked) for b in ("auto", "scan")]
    cases.assert_close(*results)


def test_sharded_inputs(expected, mesh):
    weights, *rest = ARGUMENTS
    sharded = jax.device_put(rest, jax.NamedSharding(mesh, jax.P("rows")))
    cases.assert_close(cases.results_and_gradients(LSTM, "auto", weights, *sharded), expected)


@pytest.mark.parametrize("backend", ["auto", "scan"])
def test_inputs_sharded_over_explicit_axes(backend, expected):
    weights, *rest = ARGUMENTS
    with jax.set_mesh(jax.make_mesh((2,), ("rows",), (jax.sharding.AxisType.Explicit,))):
        actual = cases.results_and_gradients(LSTM, backend, weights, *jax.device_put(rest, jax.P("rows")))
    cases.assert_close(actual, expected)


@pytest.mark.parametrize("backend", ["auto", "fused", "scan"])
@pytest.mark.parametrize("gradient_inside", [False, True])
def test_shard_map_sums_the_gradient_of_replicated_weights(backend, gradient_inside, expected, mesh):
    def total(*arguments):
        return jax.lax.psum(cases.objective(LSTM, backend)(*arguments)[0], "rows")

    def sharded(function):
        return jax.shard_map(function, mesh=mesh, in_specs=(jax.P(), *[jax.P("rows")] * 3), out_specs=jax.P())

    gradient = sharded(jax.grad(total)) if gradient_inside else jax.grad(sharded(total))
    cases.assert_close(jax.jit(gradient)(*ARGUMENTS), expected[0][0])


def test_a_cell_that_is_first_met_under_a_mesh_takes_the_kernel(mesh):
    def resolve(x):
        graph.trace_cell.cache_clear()
        assert dispatch.resolve(LSTM, (2, 7), "auto", "float32", "cpu") == "fused"
        return x

    jax.eval_shape(jax.shard_map(resolve, mesh=mesh, in_specs=jax.P("rows"), out_specs=jax.P("rows")), np.ones(2))
    with jax.set_mesh(jax.make_mesh((2,), ("rows",), (jax.sharding.AxisType.Explicit,))):
        jax.eval_shape(resolve, np.ones(2))


def test_scan_has_forward_mode(expected):
    weights, *rest = ARGUMENTS
    _, derivative = jax.jvp(lambda w: cases.objective(LSTM, "scan")(w, *rest)[0], (weights,), (weights,))
    along = sum(np.vdot(g, w) for g, w in zip(jax.tree.leaves(expected[0][0]), jax.tree.leaves(weights), strict=True))
    assert derivative == pytest.approx(along, rel=1e-4)
