from pathlib import Path

import jax
import numpy as np
import optax
import pytest

import lstm_research as lr
from lstm_research.cli.main import main
from lstm_research.config.train import Train
from lstm_research.training.optimizer import (
    is_elementwise,
    learning_rate,
    make_optimizer,
    optimizer_numbers,
    starting_state,
)
from lstm_research.training.run import prepare
from tests.tiny import RUN, changed, outcome
from tests.training.test_resume import train_until

ROOT = Path(__file__).parents[2]
PARAMS = {"matrix": np.linspace(-1, 1, 6, dtype=np.float32).reshape(2, 3), "bias": np.ones(3, np.float32)}


def descend(optimizer_at, params=PARAMS):
    state = optimizer_at(0).init(params)
    for step in range(6):
        updates, state = optimizer_at(step).update(jax.tree.map(lambda p: 3 * np.sin(2 * p), params), state, params)
        params = optax.apply_updates(params, updates)
    return params


@pytest.mark.parametrize(
    "options, reference",
    [
        ({"optimizer": "adam", "clip": 0.5}, optax.chain(optax.clip_by_global_norm(0.5), optax.adam(0.1))),
        (
            {"optimizer": "adamw", "weight_decay": 0.3, "beta2": 0.99},
            optax.adamw(0.1, b2=0.99, weight_decay=0.3, mask={"matrix": True, "bias": False}),
        ),
        ({"optimizer": "rmsprop"}, optax.rmsprop(0.1, eps_in_sqrt=False)),
        ({"optimizer": "nesterov", "momentum": 0.8}, optax.sgd(0.1 * (1 - 0.8), 0.8, nesterov=True)),
        ({"optimizer": "sgd"}, optax.sgd(0.1)),
    ],
)
def test_matches_the_named_optimizer(options, reference):
    train = Train.parse({"lr": 0.1, "clip": 0} | options)
    ours = descend(lambda step: make_optimizer(train, optimizer_numbers(train, 6), step))
    for name, expected in descend(lambda step: reference).items():
        np.testing.assert_allclose(ours[name], expected, atol=2e-5)


@pytest.mark.parametrize(
    "schedule, decay",
    [
        ("constant", optax.constant_schedule(0.1)),
        ("cosine", optax.cosine_decay_schedule(0.1, 80, 0.01)),
        ("linear", optax.linear_schedule(0.1, 0.001, 80)),
        ("exponential", optax.exponential_decay(0.1, 80, 0.01)),
    ],
)
def test_schedules(schedule, decay):
    numbers = optimizer_numbers(Train.parse({"lr": 0.1, "warmup": 0.2, "schedule": schedule}), 100)
    expected = [*np.linspace(0.005, 0.1, 20), *(decay(step) for step in range(80))]
    np.testing.assert_allclose(learning_rate(schedule, numbers, np.arange(100)), expected, rtol=1e-4)


def ours(**options):
    train = Train.parse({"lr": 0.1, "clip": 0} | options)
    return lambda step: make_optimizer(train.shared_form(), optimizer_numbers(train, 6), step)


def register(build):
    lr.register_optimizer("mine", "")(type(lr.Optimizer)("Mine", (lr.Optimizer,), {"build": build}))


@pytest.mark.peers
def test_muon_matches_torch():
    import torch

    rng = np.random.default_rng(0)
    shapes = {"wide": (8, 24), "tall": (24, 8), "heads": (2, 8, 12)}
    others = {"embedding": (9, 8), "readout": (8, 3), "stack/conv/weight": (4, 8), "gain": (8,)}
    params = {name: rng.normal(size=shape).astype(np.float32) for name, shape in (shapes | others).items()}
    # Torch takes only matrices, so each head is one.
    theirs = {name: [torch.tensor(x) for x in (p if p.ndim == 3 else [p])] for name, p in params.items()}
    references = [
        torch.optim.Muon([x for n in shapes for x in theirs[n]], 0.1, 0.05, adjust_lr_fn="match_rms_adamw"),
        torch.optim.AdamW([theirs[n][0] for n in others if n != "gain"], 0.1, weight_decay=0.05),
        torch.optim.Adam(theirs["gain"], 0.1),
    ]
    optimizer = ours(optimizer="muon", weight_decay=0.05)(0)
    state = optimizer.init(params)
    for _ in range(6):
        gradients = {name: rng.normal(size=p.shape).astype(np.float32) for name, p in params.items()}
        updates, state = optimizer.update(gradients, state, params)
        for name, tensors in theirs.items():
            for tensor, gradient in zip(tensors, gradients[name].reshape(-1, *tensors[0].shape), strict=True):
                tensor.grad = torch.tensor(gradient)
        before = {name: torch.stack(tensors).numpy() for name, tensors in theirs.items()}
        for reference in references:
            reference.step()
        for name, tensors in theirs.items():
            expected = (torch.stack(tensors).numpy() - before[name]).reshape(params[name].shape)
            # Torch orthogonalises in bfloat16.
            limit = 0.04 if name in shapes else 1e-4
            assert np.linalg.norm(updates[name] - expected) < limit * np.linalg.norm(expected), name
        params = optax.apply_updates(params, updates)


def test_muon_learns_and_resumes(tmp_path):
    config = changed(RUN, model__hidden=16, train__optimizer="muon", train__lr=0.03, train__batch_size=16)
    config = changed(config, train__steps=300, train__eval_every=100, train__schedule="cosine")
    record = lr.train(config, tmp_path / "whole")
    assert record.test["loss"] < 0.1 * record.trivial["loss"]
    train_until(100, config, tmp_path / "cut")
    assert outcome(lr.train(config, tmp_path / "cut")) == outcome(record)


def test_a_plugin_gets_its_options_the_schedule_clipping_and_decay(registries, capsys):
    lr.load_plugin(ROOT / "examples" / "lion.py")
    assert (ROOT / "examples" / "lion.py").read_text() in (ROOT / "docs" / "training.md").read_text()
    rate = optax.cosine_decay_schedule(0.1, 6, 0.01)
    lion = optax.lion(rate, 0.9, 0.5, weight_decay=0.3, mask={"matrix": True, "bias": False})
    found = descend(ours(optimizer="lion", memory=0.5, weight_decay=0.3, schedule="cosine", clip=0.5))
    for name, expected in descend(lambda step: optax.chain(optax.clip_by_global_norm(0.5), lion)).items():
        np.testing.assert_allclose(found[name], expected, atol=2e-5)

    one, other = (Train.parse({"optimizer": "lion", "lr": x, "memory": x}) for x in (0.1, 0.2))
    assert one.shared_form() == other.shared_form()
    assert not is_elementwise(one) and not is_elementwise(Train.parse({"optimizer": "muon"}))
    assert is_elementwise(Train.parse({}))
    assert main(["list", "--optimizer=lion"]) == 0 and "--train.memory" in capsys.readouterr().out
    for flags, message in [
        (["--train.memory=0.5"], "train.memory is not an option of adam"),
        (["--train.optimizer=lion", "--train.beta2=0.5"], "train.beta2 does not apply to lion"),
        (["--train.optimizer=loin"], "did you mean lion?"),
    ]:
        assert main(["train", "--task=adding", "--model=gru", "--workdir=unused", *flags]) == 2
        assert message in capsys.readouterr().err


def test_a_plugin_starts_from_its_own_state(registries):
    register(lambda self, rate: optax.adagrad(rate, initial_accumulator_value=0.25))
    leaves = jax.tree.leaves(starting_state(Train.parse({"optimizer": "mine"}), 6, PARAMS))
    assert len(leaves) == 2 and all((leaf == 0.25).all() for leaf in leaves)


@pytest.mark.parametrize(
    "build, message",
    [
        (lambda self, rate: optax.lbfgs(rate), "no loss value or loss function"),
        (lambda self, rate: optax.sgd(rate if rate < 1 else 1), "does not branch"),
        (lambda self, rate: optax.adamw(rate, weight_decay=self.weight_decay), "train.weight_decay"),
        (lambda self, rate: optax.adam(1e-3), "does not use `rate`"),
        (lambda self, rate: optax.inject_hyperparams(optax.adam)(rate), "does not use `rate`"),
        (lambda self, rate: optax.noisy_sgd(rate, key=0), "random key"),
    ],
)
def test_an_optimizer_that_cannot_be_driven_is_refused(build, message, registries, tmp_path):
    register(build)
    with pytest.raises(lr.UsageError, match=message):
        lr.train(changed(RUN, train__optimizer="mine"), tmp_path / "run")
    assert not (tmp_path / "run").exists()


def test_an_edit_in_this_process_shows_and_loading_needs_no_optimizer(registries, tmp_path):
    frozen = []
    register(
        lambda self, rate: optax.chain(
            optax.sgd(rate), optax.masked(optax.set_to_zero(), lambda params: {p: p in frozen for p in params})
        )
    )
    config = changed(RUN, train__optimizer="mine")
    first = lr.train(config, tmp_path / "first")
    frozen.append("readout")
    with pytest.raises(lr.UsageError, match="the optimiser's steps"):
        lr.train(config, tmp_path / "first")
    assert lr.train(config, tmp_path / "second").history != first.history

    type(prepare(config).train).revision = 2
    assert prepare(config).id != first.id
    registries()
    assert lr.read_trained(tmp_path / "first").record == first
