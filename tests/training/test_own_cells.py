"""A user's cell trains as it was written, or not at all."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx

import lstm_research as lr
from lstm_research.backends.llvm import vector_math
from lstm_research.network import vetting
from lstm_research.training.run import prepare
from tests import tiny
from tests.tiny import RUN, changed

pytestmark = pytest.mark.usefixtures("registries")


def register(candidate, sources=("x", "h"), **members):
    """A gated unit whose candidate is `candidate(cell, net)`."""

    class Mine(lr.ForgettingCell):
        def recurrence(self):
            return lr.Recurrence((lr.Stage((lr.Net("f", sources), lr.Net("n", sources)), self.step),))

        def step(self, net, prev, unit):
            f = jax.nn.sigmoid(net["f"])
            return {"h": f * prev["h"] + (1 - f) * candidate(self, net["n"])}

    lr.register_model("mine", "")(type(Mine)("Mine", (Mine,), {"__module__": __name__, **members}))


def config(**changes):
    return changed(RUN, model={"name": "mine", "hidden": 5}, **changes)


@functools.cache
def cached_scale(cell):
    return cell.hidden**-0.5


UNSHARED = {
    "a norm": (lambda cell, n: (n - n.mean(-1, keepdims=True)) / jnp.sqrt(n.var(-1, keepdims=True) + 1e-5), {}),
    "its width": (lambda cell, n: jnp.tanh(n / cell.hidden**0.5), {}),
    "its arrays' width": (lambda cell, n: jnp.tanh(n / n.shape[-1] ** 0.5), {}),
    "0/0 at zero": (lambda cell, n: n / jnp.sqrt(n**2 + jnp.abs(n)), {}),
    "its forget bias": (lambda cell, n: jnp.tanh(n + (cell.forget_bias or 0)), {"model__forget_bias": 2.0}),
    "its dropout rate": (lambda cell, n: jnp.tanh(n) / (1 - cell.dropout), {"model__dropout": 0.1}),
}


@pytest.mark.parametrize("reads", UNSHARED)
def test_the_saved_network_has_the_recorded_score(reads, tmp_path):
    candidate, options = UNSHARED[reads]
    register(candidate)
    record = lr.train(config(**options), tmp_path)
    assert (record.status, record.skipped_updates) == ("completed", 0) and record.best_step > 0
    assert tiny.loss_of_saved_network(tmp_path) == pytest.approx(record.test["loss"], rel=1e-4)


@pytest.mark.parametrize(
    "candidate, width",
    [
        (lambda cell, n: jnp.tanh(n), 16),
        (lambda cell, n: jnp.sin(n), 16),
        (lambda cell, n: n * cached_scale(cell), 5),
        (lambda cell, n: n * dict(cell)["hidden"], 5),
        (lambda cell, n: n * np.arange(5, dtype=np.float32)[None], 5),
        (lambda cell, n: jnp.sqrt(n**2), 5),
    ],
)
def test_a_cell_is_padded_only_where_that_is_exact(candidate, width):
    register(candidate)
    assert prepare(config()).shared_blueprint.model.hidden == width


def test_spare_units_that_would_overflow_are_not_added():
    def recurrence(self):
        def step(net, prev, unit):
            c = 1.01 * prev["c"] * jnp.exp(-(net["n"] ** 2)) + 1
            return {"h": jnp.tanh(c * net["n"]), "c": c}

        return lr.Recurrence((lr.Stage((lr.Net("n"),), step),), state=("h", "c"))

    register(None, recurrence=recurrence)
    assert prepare(config()).shared_blueprint.model.hidden == 5


def test_a_cell_that_mixes_rows_is_refused_before_anything_is_written(tmp_path):
    register(lambda cell, n: jnp.tanh(n - n.mean(0, keepdims=True)))
    with pytest.raises(lr.UsageError, match="padding does not leak"):
        lr.train(config(), tmp_path / "run")
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize("fault", [lambda emit, x: x, lambda emit, x: 1 / 0], ids=["wrong", "crashing"])
def test_a_fault_in_the_kernel_costs_no_result(fault, tmp_path, monkeypatch):
    # Each test's constant makes a kernel of its own, so that the cache holds no sound one.
    register(lambda cell, n: jnp.expm1(jnp.tanh(n)) * (0.123 if fault.__code__.co_consts == (None,) else 0.321))
    monkeypatch.setitem(vector_math.OPERATIONS, "expm1", fault)
    assert lr.train(config(), tmp_path / "auto").backend == "scan"
    with pytest.raises(lr.UsageError, match="backend=fused cannot run this model"):
        lr.train(config(model__backend="fused"), tmp_path / "fused")


def test_the_checks_run_once_for_the_same_code(monkeypatch):
    scale, checked, run_checks = [0.77], [], vetting.run_checks
    monkeypatch.setattr(vetting, "run_checks", lambda *given: checked.append(1) or run_checks(*given))
    register(lambda cell, n: jnp.tanh(n) * scale[0])
    counts = []
    for scale[0], hidden in [(0.77, 5), (0.77, 40), (0.78, 5)]:
        lr.caching.look_afresh()
        assert prepare(config(model__hidden=hidden)).backend == "fused"
        counts.append(len(checked))
    assert counts == [1, 1, 2]


@pytest.mark.parametrize(
    "members, options, message",
    [
        ({"sources": ("x",)}, {"model__recurrent_dropout": 0.1}, "recurrent_dropout does not apply"),
        ({}, {"model__forget_bias": 1.0}, "forget_bias has no effect"),
        ({}, {"model__init": "chrono"}, "init has no effect"),
        ({"bias_offsets": lambda self, rng: {"forget": 1.0}}, {}, "'forget', which is not one of its nets"),
    ],
)
def test_an_option_that_does_nothing_is_refused(members, options, message, tmp_path):
    register(lambda cell, n: jnp.tanh(n), **members)
    with pytest.raises(lr.UsageError, match=message):
        lr.train(config(**options), tmp_path)


def test_a_step_that_is_0_over_0_on_padding_has_finite_gradients():
    def recurrence(self):
        return lr.Recurrence(
            (lr.Stage((lr.Net("n", ("x",), bias=False),), lambda net, *_: {"h": net["n"] / jnp.sqrt(abs(net["n"]))}),)
        )

    register(None, recurrence=recurrence)
    layer = lr.layer("mine", 2, 3, backend="scan", rngs=nnx.Rngs(0))
    gradients = nnx.grad(lambda layer: layer(np.ones((2, 4, 2)), lengths=[4, 1])[0].sum())(layer)
    assert all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(gradients))
