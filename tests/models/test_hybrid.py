import jax
import numpy as np
import pytest
from flax import nnx

import lstm_research as lr
from lstm_research.cli.main import main
from lstm_research.config.model import MODELS
from lstm_research.nn.dropout import Dropout
from lstm_research.records.run import read_record
from lstm_research.training.run import prepare
from tests import tiny
from tests.nn.support import assert_close, count, noise, random_layer

X = noise(2, 6, 5)


@pytest.mark.parametrize(
    "name, options, blocks",
    [("xlstm", {"heads": 2}, [{"name": "mlstm", "heads": 2}, {"name": "slstm", "heads": 2}]), ("cifg", {}, ["cifg"])],
)
def test_a_hybrid_is_its_models_on_top_of_each_other(name, options, blocks):
    shared = {"layers": 2, "rngs": nnx.Rngs(0)}
    hybrid = nnx.state(lr.layer("hybrid", 5, 8, blocks=blocks, **shared))
    same = nnx.state(lr.layer(name, 5, 8, **options, **shared | {"rngs": nnx.Rngs(0)}))
    assert jax.tree.structure(hybrid) == jax.tree.structure(same)
    assert_close(hybrid, same, 0)


def test_unlike_blocks_conform():
    blocks = [
        "gru",
        {"name": "transformer", "positions": "sinusoidal"},
        {"name": "rnn", "block": "residual", "conv": 2},
    ]
    assert {"the back ends agree", "a cut sequence continues"} <= set(lr.check_model("hybrid", blocks=blocks))


def test_each_block_has_its_own_options_and_back_end(tmp_path):
    blocks = "{name: gru, init: chrono, backend: scan}, {name: transformer, heads: 1, positions: learned}, rnn"
    flags = ["--task=adding", "--task.lag=6", "--task.eval_examples=16", "--train.steps=2", "--model.params=1500"]
    assert main(["train", *flags, "--model=hybrid", f"--model.blocks={blocks}", f"--workdir={tmp_path}"]) == 0
    record = read_record(tmp_path)
    gru, attention, rnn = record.config["model"]["blocks"]
    assert (gru["t_max"], attention["window"], rnn, record.backend) == (6, 6, {"name": "rnn"}, "fused")
    assert record.params == pytest.approx(1500, rel=0.12) and prepare(record.config).id == record.id
    assert "stack/layers/1/positions/embedding" in tiny.weights(tmp_path)
    assert tiny.loss_of_saved_network(tmp_path) == pytest.approx(record.test["loss"], rel=1e-4)


def test_one_block_can_have_its_own_recurrent_dropout():
    def outputs(blocks, **options):
        layer = random_layer("hybrid", 5, 4, blocks=blocks, backend="scan", **options)
        return layer(X, dropout=Dropout(jax.random.key(0), options))[1]

    only_first = outputs([{"name": "rnn", "recurrent_dropout": 0.5}, "rnn"])
    assert_close(only_first, outputs(["rnn", {"name": "rnn", "recurrent_dropout": 0}], recurrent_dropout=0.5))
    assert not np.allclose(only_first[0]["h"], outputs(["rnn", "rnn"])[0]["h"])


@pytest.mark.parametrize("name", ["lstm", "transformer", "mlstm"])
def test_any_mixer_takes_the_same_convolution_in_the_common_block(name):
    without, with_conv = (random_layer(name, 5, 8, block="residual", conv=steps) for steps in (0, 3))
    assert count(with_conv) - count(without) == 3 * 8 + 8
    assert with_conv.initial_state(2)[0]["block_conv"].shape == (2, 2, 8)


@pytest.mark.parametrize(
    "options, message",
    [
        ({"blocks": ["lstm", "gruu"]}, "did you mean gru"),
        ({"blocks": [{"name": "gru", "hidden": 3}]}, "hidden is an option of the whole stack"),
        ({"blocks": [{"name": "gru", "heads": 3}]}, "model.heads is not an option of gru"),
        ({"blocks": ["xlstm"]}, "itself a stack"),
        ({"blocks": []}, "model.blocks"),
        ({"blocks": 3}, "model.blocks"),
        ({"blocks": ["gru", "rnn"], "layers": 3}, "2 blocks of model.blocks"),
        ({"blocks": ["gru", "transformer"], "conv": 4}, "gru is bare here"),
        ({"recurrent_dropout": 0.1}, "feeds no output back"),
        ({"blocks": [{"name": "slstm", "heads": 3}, "slstm"], "hidden": 16}, "not a multiple of model.heads"),
    ],
)
def test_mistakes_are_named(options, message):
    with pytest.raises(lr.UsageError, match=message):
        MODELS.parse({"name": "hybrid", **options})
