"""Users' modules in the slot, awkward ones above all."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx

import lstm_research as lr
from lstm_research.training.program import Program
from lstm_research.training.run import prepare
from tests import tiny
from tests.nn.support import assert_close, noise
from tests.tiny import RUN, changed

pytestmark = pytest.mark.usefixtures("registries")
NEXT_STEP = {"name": "copy", "lag": 3, "symbols": 2, "eval_examples": 8}


def register(call, parts=lambda model, rngs: {}, **members):
    """A model whose module is a projection, then `call(module, x)`."""

    class Module(nnx.Module):
        def __init__(self, model, inputs, rngs):
            self.projection = nnx.Linear(inputs, model.hidden, rngs=rngs)
            for name, part in parts(model, rngs).items():
                setattr(self, name, part)

        def __call__(self, x):
            return call(self, self.projection(x))

    class Mine(lr.Mixer):
        gain: float = lr.option(1.0, "", role="traced")
        spread: float = lr.option(1.0, "", role="init")

        def build(self, in_features, *, rngs):
            return Module(self, in_features, rngs)

    lr.register_model("mine", "")(type(Mine)("Mine", (Mine,), {"__module__": __name__, **members}))


def config(**changes):
    return changed(RUN, model={"name": "mine", "hidden": 4}, **changes)


def running_sum(module, x):
    return jnp.tanh(x.cumsum(1))


def centred_filter(module, x):
    return x + jnp.pad(x, [(0, 0), (0, 1), (0, 0)])[:, 1:]


def peeks_in_training(module, x):
    return x if module.drop.deterministic else centred_filter(module, x)


def dropout(model, rngs):
    return {"drop": nnx.Dropout(0.5, rngs=rngs)}


@pytest.mark.parametrize(
    "call, parts, task, message",
    [
        (centred_filter, {}, NEXT_STEP, "no step sees the future"),
        (lambda module, x: x.at[:, 0].add(x[:, 40:].sum(1)), {}, NEXT_STEP | {"lag": 50}, "no step sees the future"),
        (peeks_in_training, {"parts": dropout}, NEXT_STEP, "the output in training"),
        (centred_filter, {"causal": False}, NEXT_STEP, "mine is not causal"),
        (lambda module, x: x + x.mean(1, keepdims=True), {}, RUN["task"], "padding does not leak"),
        (lambda module, x: x[..., :1], {}, RUN["task"], "to one array of shape"),
        (lambda module, x: (x, None), {}, RUN["task"], "not to a tuple"),
        (
            lambda module, x: module.norm(x),
            {"parts": lambda model, rngs: {"norm": nnx.BatchNorm(model.hidden, rngs=rngs)}},
            RUN["task"],
            "as batch normalisation does",
        ),
    ],
)
def test_a_module_that_would_give_wrong_scores_is_refused(call, parts, task, message, tmp_path):
    register(call, **parts)
    with pytest.raises(lr.UsageError, match=message):
        lr.train(config(task=task), tmp_path / "run")
    assert not (tmp_path / "run").exists()


def test_a_module_may_read_the_whole_sequence_where_the_task_allows_and_is_told_the_lengths():
    class Pooling(nnx.Module):
        def __call__(self, x, lengths):
            return x + x.sum(1, keepdims=True) / jnp.maximum(lengths, 1)[:, None, None]

    register(None, causal=False, build=lambda self, in_features, *, rngs: Pooling())
    assert prepare(config(model__block="residual")).backend == "scan"
    assert "no step sees the future" not in lr.check_model("mine", block="residual")


def test_flaxs_dropout_and_fixed_arrays_train_repeatably_and_load(tmp_path):
    def parts(model, rngs):
        reservoir = jax.random.normal(rngs.params(), (model.hidden, model.hidden))
        order = nnx.Variable(jnp.arange(model.hidden)[::-1])
        return dropout(model, rngs) | {
            "reservoir": reservoir,
            "order": order,
            "masks": nnx.List([jnp.eye(model.hidden)]),
        }

    def call(module, x):
        return running_sum(module, module.drop(x) @ module.reservoir @ module.masks[0])[..., module.order[...]]

    register(call, parts)
    decayed = config(train__optimizer="adamw", train__weight_decay=0.5, seed=3)
    record = lr.train(decayed, tmp_path)
    assert record.params == 3 * 4 + 5 and record.best_step > 0
    assert tiny.loss_of_saved_network(tmp_path) == pytest.approx(record.test["loss"], rel=1e-4)
    start = prepare(decayed).blueprint.build(nnx.Rngs(3)).stack.layers[0].module
    np.testing.assert_array_equal(tiny.weights(tmp_path)["stack/layers/0/module/reservoir"], start.reservoir)

    layer, x = lr.layer("mine", 3, 4, rngs=nnx.Rngs(0)), noise(2, 5, 3)
    assert not np.allclose(layer(x)[0], layer(x)[0])
    layer.eval()
    assert_close(layer(x)[0], layer(x)[0], 0)


def test_a_traced_option_shares_one_program_and_keeps_its_value(tmp_path):
    register(lambda module, x: running_sum(module, x * module.half), lambda model, rngs: {"half": model.gain / 2})
    study = changed(tiny.STUDY, models={"Mine": config()["model"]}, search=None, seeds=1, grid={"model.gain": [0.5, 4]})
    assert len({Program.of(prepare(config(model__gain=gain))) for gain in (0.5, 4)}) == 1
    done = lr.sweep(study, tmp_path, executor="population", devices=1)
    recorded = [done.records[slot.id].test["loss"] for slot in done.slots]
    saved = [tiny.loss_of_saved_network(lr.run_folder(tmp_path, slot.id)) for slot in done.slots]
    assert recorded == pytest.approx(saved, rel=1e-4) and recorded[0] != pytest.approx(recorded[1], rel=1e-2)


@pytest.mark.parametrize("option", ["spread", "dropout"])
@pytest.mark.parametrize("computes_with_it", [False, True])
def test_runs_share_a_program_only_if_the_module_computes_the_same(option, computes_with_it):
    register(
        lambda module, x: x * module.kept if computes_with_it else x * module.scale[...],
        lambda model, rngs: {"kept": getattr(model, option), "scale": nnx.Param(jnp.float32(model.spread))},
    )
    blueprints = {prepare(config(**{f"model__{option}": value})).shared_blueprint for value in (0.25, 0.5)}
    assert len(blueprints) == 1 + computes_with_it


def test_flops_count_a_modules_matmuls_and_convolutions():
    def parts(model, rngs):
        grouped = nnx.Conv(4, 4, 3, padding="CAUSAL", feature_group_count=2, rngs=rngs)
        return {"conv": grouped, "taps": lr.CausalConv(4, 5, rngs=rngs), "mix": nnx.Linear(4, 4, rngs=rngs)}

    register(lambda module, x: module.mix(module.mix(module.taps(module.conv(x)))), parts)
    sizes = prepare(config()).sizes
    assert (sizes["flops_per_step"], sizes["state_size"]) == (2 * (2 * 4 + 3 * 2 * 4 + 5 * 4 + 2 * 16 + 4), 0)


def test_a_plain_module_takes_blocks_directions_and_lengths_but_no_state():
    register(running_sum)
    assert "padding does not leak" in lr.check_model("mine", block="residual", bidirectional=True, layers=2, conv=3)
    layer, x = lr.layer("mine", 3, 4, rngs=nnx.Rngs(0)), noise(2, 5, 3)
    for continued in (lambda: layer(x, layer(x)[1]), lambda: layer.step(x[:, 0]), lambda: lr.Stream(layer)):
        with pytest.raises(lr.UsageError, match="carries no state"):
            continued()


def test_a_plain_module_reads_each_window_of_a_text_afresh(tmp_path):
    register(running_sum)
    (tmp_path / "book.txt").write_text("Is the day so young?\n" * 50)
    record = lr.train(config(task={"name": "text", "path": str(tmp_path / "book.txt"), "window": 5}), tmp_path / "run")
    assert tiny.loss_of_saved_network(tmp_path / "run") == pytest.approx(record.test["loss"], rel=1e-4)
    assert len(lr.load(tmp_path / "run").sample("Is the day", 7)) == 7


def test_a_layer_that_loses_its_state_is_refused_where_state_is_carried(tmp_path):
    class Forgetful(lr.Layer):
        def state_shapes(self):
            return {"total": (4,)}

        def __call__(self, x, state, lengths):
            return x.cumsum(1), {"total": x.sum(1)}

    register(None, build=lambda self, in_features, *, rngs: Forgetful())
    (tmp_path / "book.txt").write_text("Is the day so young?\n" * 50)
    with pytest.raises(lr.UsageError, match=r"padding does not leak|a cut sequence continues"):
        prepare(config(task={"name": "text", "path": str(tmp_path / "book.txt"), "window": 5}, model__block="residual"))


def test_a_cell_learns_a_scalar_parameter(tmp_path):
    @lr.register_model("mine", "")
    class Leaky(lr.Cell):
        def recurrence(self):
            return lr.Recurrence((lr.Stage((lr.Net("n"),), self.step),), scalars=("leak",))

        def step(self, net, prev, unit):
            return {"h": prev["h"] + unit["leak"] * (jnp.tanh(net["n"]) - prev["h"])}

        def initial_scalar(self, rng, name):
            return 0.5

    record = lr.train(config(), tmp_path)
    leak = tiny.weights(tmp_path)["stack/layers/0/scalars/leak"]
    assert (record.backend, record.params, leak.shape) == ("fused", 4 * 7 + 1 + 5, ()) and 0 < abs(leak - 0.5) < 0.25
    assert tiny.loss_of_saved_network(tmp_path) == pytest.approx(record.test["loss"], rel=1e-4)


def test_a_tasks_own_network_meets_a_budget():
    class Own(nnx.Module):
        def __init__(self, model, signature, *, rngs):
            self.stack = lr.Stack(model, 2, rngs=rngs, keep_rngs=False)

    @lr.register_task("own", "")
    class OwnTask(type(prepare(RUN).task)):
        def load(self):
            return lr.Data(self.signature(), self.trivial(), network=Own)

    sizes = prepare(changed(RUN, task__name="own", model={"name": "rnn", "params": 130})).sizes
    assert sizes == {"params": 130, "params_mismatch": 0, "state_size": 10, "flops_per_step": 240}
