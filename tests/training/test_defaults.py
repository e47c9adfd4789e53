"""Defaults that depend on the task must handicap no family of models."""

import numpy as np
import pytest
from flax import nnx

from lstm_research.training.run import prepare


@pytest.mark.parametrize("positions", ["rotary", "learned"])
def test_attention_sees_the_start_of_a_sequence_longer_than_any_in_training(positions, tmp_path):
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(40, 5, 2)), np.arange(40) % 2
    np.savez(tmp_path / "short.npz", x=x, y=y)
    model = {"name": "transformer", "hidden": 8, "heads": 2, "positions": positions}
    run = prepare({"task": {"name": "classify", "path": str(tmp_path / "short.npz")}, "model": model})
    long = np.repeat(rng.normal(size=(1, 12, 2)), 2, 0)
    long[1, 0] += [3, -3]
    outputs, _ = run.blueprint.build(nnx.Rngs(0))(long)
    assert np.abs(outputs[0] - outputs[1]).max() > 1e-3
    assert run.sizes["state_size"] == 2 * 4 * 8 + 1


@pytest.mark.parametrize("model", [{"name": "lstm"}, {"name": "gru", "block": "residual"}, {"name": "transformer"}])
def test_on_files_every_model_gets_an_embedding_and_its_config_says_so(model, tmp_path):
    (tmp_path / "book.txt").write_text("Is the day so young?\n" * 200)
    config = {"task": {"name": "text", "path": str(tmp_path / "book.txt")}, "model": model | {"params": 3000}}
    run = prepare(config)
    assert run.config["model"]["embedding"] == "hidden" and prepare(run.config).id == run.id
    assert run.blueprint.build(nnx.Rngs(0)).embedding.shape[1] == run.model.hidden
    one_hot = prepare(config | {"model": model | {"embedding": "one_hot"}})
    assert one_hot.blueprint.build(nnx.Rngs(0)).embedding is None
