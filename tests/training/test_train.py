import dataclasses
import json

import jax
import numpy as np
import pytest

import lstm_research as lr
from lstm_research.errors import UsageError
from lstm_research.records.files import exclusive
from lstm_research.tasks.task import Data
from lstm_research.training import engine, program
from lstm_research.training.member import chunk_rows
from lstm_research.training.run import prepare
from tests import tiny
from tests.tiny import RUN, changed


def test_learns_and_stops_when_solved(tmp_path):
    record = lr.train(changed(RUN, model__hidden=16, train__steps=3000, train__eval_every=100), tmp_path)
    assert record.solved_at == record.steps == record.best_step < 3000
    assert record.test["loss"] < 0.02 < record.trivial["loss"]
    assert (record.status, record.backend, record.params) == ("completed", "fused", 3 * 16 * (2 + 16) + 4 * 16 + 17)
    logged = [json.loads(line)["step"] for line in (tmp_path / "metrics.jsonl").read_text().splitlines()]
    assert logged == list(range(0, record.steps + 1, 100))


def test_stops_early_and_tests_the_best_checkpoint_once(tmp_path, monkeypatch):
    splits, score = [], engine.Engine.score
    monkeypatch.setattr(
        engine.Engine, "score", lambda self, params, split: splits.append(split) or score(self, params, split)
    )
    record = lr.train(changed(RUN, train__lr=0.5, train__steps=1000, train__patience=3), tmp_path)
    best = min(record.history, key=lambda evaluation: evaluation.valid["loss"])
    assert (record.best_step, record.valid, record.steps) == (best.step, best.valid, best.step + 3 * 5)
    assert splits.count("test") == 1 and splits[-1] == "test"

    task, network, _, _ = lr.read_trained(tmp_path)
    (batch,) = task.evaluation_batches(task.load(), "test")
    outputs, _ = network(batch.inputs, lengths=batch.lengths)
    assert np.mean((outputs[:, 0] - batch.targets) ** 2) == pytest.approx(record.test["loss"], rel=1e-5)


def test_divergence_is_a_result_with_the_best_earlier_score(tmp_path):
    record = lr.train(changed(RUN, train__lr=1e30, train__clip=0), tmp_path)
    assert (record.status, record.best_step, record.solved_at) == ("diverged", 0, None)
    assert record.steps < 5 and np.isfinite(record.test["loss"])
    json.loads((tmp_path / "result.json").read_text(), parse_constant=pytest.fail)


@pytest.mark.parametrize("part", ["gradient", "loss"])
def test_with_clipping_an_update_that_overflows_is_skipped_and_counted(part, tmp_path, registries):
    @lr.register_task("spiky", "")
    class Spiky(type(prepare(RUN).task)):
        spikes: tuple[int, ...] = ()

        def order(self, data, seed, steps, batch_size):
            return np.repeat(np.isin(steps, self.spikes)[:, None], batch_size, 1).astype(np.int32)

        def training_batch(self, train, key, rows, memory):
            return super().training_batch(train, key, rows, memory)._replace(restart=rows > 0)

        def losses(self, outputs, batch):
            if batch.restart is None:
                return super().losses(outputs, batch)
            # The root of zero is finite, and its gradient is not.
            root = (outputs[:, 0] - jax.lax.stop_gradient(outputs[:, 0]) + ~batch.restart) ** 0.5
            return super().losses(outputs, batch) + 0 * (root if part == "gradient" else 1 / root)

    def train(name, spikes, **changes):
        return lr.train(changed(RUN, task__name="spiky", task__spikes=spikes, **changes), tmp_path / name)

    skipping = train("skipping", (3, 4, 11))
    assert (skipping.status, skipping.steps, skipping.skipped_updates) == ("completed", 20, 3)
    assert all(point.train_loss > 0 for point in skipping.history[1:])
    assert train("unclipped", (3, 4, 11), train__clip=0).status == "diverged"
    stuck = train("stuck", tuple(range(5, 99)), train__steps=99)
    assert (stuck.status, stuck.steps, stuck.skipped_updates) == ("diverged", 25, 20)
    assert stuck.history[1].valid == stuck.history[-1].valid


def test_64_bit_mode_changes_nothing(tmp_path):
    with jax.enable_x64():
        wide = lr.train(RUN, tmp_path / "wide")
        assert lr.read_trained(tmp_path / "wide").record == wide
    assert tiny.outcome(wide) == tiny.outcome(lr.train(RUN, tmp_path / "usual"))


def test_padding_the_width_changes_nothing(tmp_path):
    run = prepare(changed(RUN, model__name="fgr", train__optimizer="adamw"))
    padded = program.Program.of(run)
    exact = dataclasses.replace(padded, blueprint=run.blueprint)
    assert padded.blueprint.model.hidden == 16
    wide, narrow = (
        jax.jit(p.advance)(*p.start(run), chunk_rows(run, 0, 20), 20, run.data.train) for p in (padded, exact)
    )
    for name, expected in narrow.params.items():
        spare = [(0, n - m) for n, m in zip(wide.params[name].shape, expected.shape, strict=True)]
        np.testing.assert_allclose(wide.params[name], np.pad(expected, spare), atol=1e-5, err_msg=name)


def test_twenty_runs_that_differ_in_numbers_compile_once(tmp_path):
    compilations = []

    def listen(event, seconds, **_):
        compilations.extend([event] * event.endswith("backend_compile_duration"))

    jax.monitoring.register_event_duration_secs_listener(listen)
    try:
        for i in range(21):
            numbers = {"seed": i, "task__lag": 17 + i % 4, "model__hidden": 1 + i % 16, "model__forget_bias": i / 10}
            numbers |= {f"train__{name}": (i + 1) / 50 for name in ("lr", "momentum", "input_noise", "clip", "warmup")}
            lr.train(changed(RUN, train__steps=3 + i, model__dropout=(i + 1) / 50, **numbers), tmp_path / str(i))
            if i == 0:
                assert compilations
                compilations.clear()
    finally:
        jax.monitoring.unregister_event_duration_listener(listen)
    assert compilations == []


@pytest.mark.parametrize("backend", ["fused", "scan"])
def test_the_program_does_not_grow_with_length(backend):
    def operations(lag):
        run = prepare(changed(RUN, task__lag=lag, model__backend=backend))
        compiled = program.Program.of(run)
        arguments = (*compiled.start(run), chunk_rows(run, 0, 1), 1, run.data.train)
        return jax.jit(compiled.advance).lower(*arguments).as_text().count("\n")

    assert operations(10_000) <= operations(50) + 10


def test_an_epoch_visits_each_example_once_in_a_new_order():
    run = prepare(RUN)
    data = Data(run.data.signature, {}, examples=10)
    rows = run.task.order(data, 3, range(10), 4)
    epochs = rows.reshape(4, 10)
    assert (np.sort(epochs) == np.arange(10)).all() and len(set(map(tuple, epochs))) == 4
    assert (run.task.order(data, 3, range(3, 7), 4) == rows[3:7]).all()


def test_a_batch_split_over_devices_gives_the_same_run(tmp_path):
    one, two = (lr.train(RUN, tmp_path / str(devices), devices=devices) for devices in (1, 2))
    assert two.test["loss"] == pytest.approx(one.test["loss"], rel=1e-5)
    with pytest.raises(UsageError, match="not a multiple of 2 devices"):
        lr.train(changed(RUN, train__batch_size=3), tmp_path / "odd", devices=2)


def test_a_folder_is_never_overwritten(tmp_path):
    first = lr.train(RUN, tmp_path)
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    assert lr.train(RUN, tmp_path) == first
    with pytest.raises(UsageError, match=r"train.lr is 0.01 there and 0.5 here"):
        lr.train(changed(RUN, train__lr=0.5), tmp_path)
    with exclusive(tmp_path), pytest.raises(UsageError, match="another command"):
        lr.train(RUN, tmp_path)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before

    (tmp_path / "run.json").unlink()
    with pytest.raises(UsageError, match=r"already holds result\.json"):
        lr.train(RUN, tmp_path)


def test_a_truncated_record_is_trained_again(tmp_path):
    first = lr.train(RUN, tmp_path)
    (tmp_path / "result.json").write_bytes((tmp_path / "result.json").read_bytes()[:100])
    assert tiny.outcome(lr.train(RUN, tmp_path)) == tiny.outcome(first)


@pytest.mark.parametrize("damage", [lambda file: file[:500], lambda file: file[:300] + b"x" * 8 + file[308:]])
def test_damaged_weights_are_named_and_then_repaired(damage, tmp_path):
    first, file = lr.train(RUN, tmp_path), tmp_path / "weights.npz"
    whole = tiny.weights(tmp_path)
    file.write_bytes(damage(file.read_bytes()))
    with pytest.raises(UsageError, match="repairs it"):
        lr.read_trained(tmp_path)
    assert tiny.outcome(lr.train(RUN, tmp_path)) == tiny.outcome(first)
    np.testing.assert_equal(tiny.weights(tmp_path), whole)


def test_identity_follows_config_data_and_code(tmp_path, monkeypatch):
    def identity(path):
        return prepare(changed(RUN, task={"name": "jsb", "path": path})).id

    first = identity(tiny.write_rolls(tmp_path / "a.json"))
    assert identity(tiny.write_rolls(tmp_path / "moved.json")) == first
    assert identity(tiny.write_rolls(tmp_path / "a.json", seed=1)) != first

    run = prepare(RUN)
    ids = {run.id, prepare(run.config).id}
    assert len(ids) == 1
    for owner in (type(run.model), type(run.task)):
        monkeypatch.setattr(owner, "revision", 99)
        ids.add(prepare(RUN).id)
    monkeypatch.setattr("lstm_research.training.run.TRAINER_REVISION", 99)
    assert len({*ids, prepare(RUN).id, prepare(changed(RUN, seed=1)).id}) == 5


@pytest.mark.peers
def test_tensorboard(tmp_path):
    lr.train(RUN, tmp_path, tensorboard=True)
    (events,) = (tmp_path / "tensorboard").iterdir()
    assert events.read_bytes().count(b"valid/loss") == 5
