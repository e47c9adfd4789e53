"""What holds for every generated task."""

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lstm_research.tasks.schmidhuber.tolerance import OnlineTask, ToleranceTask
from lstm_research.tasks.symbols import SymbolTask
from tests.tasks import generated_solvers as solvers
from tests.tasks.generated_cases import OPTIONS, built_in, held_out, logit, make, scores, training

every_task = pytest.mark.parametrize("name", built_in())


def solution(task, batch, row):
    return getattr(solvers, task.name)(task, batch.inputs[row, : batch.lengths[row]].tolist())


def assert_solved(task, batch, rows, noisy_targets=False):
    for row in range(rows):
        expected = solution(task, batch, row)
        if batch.scored.ndim == 1:
            targets = {batch.lengths[row] - 1: batch.targets[row]} if batch.scored[row] else {}
        else:
            targets = {step: batch.targets[row, step] for step in np.flatnonzero(batch.scored[row])}
        assert list(targets) == sorted(expected)
        if "reber" in task.name:
            assert {step: set(task.target_label(state).split("/")) for step, state in targets.items()} == expected
        elif not noisy_targets:
            np.testing.assert_allclose(list(targets.values()), [expected[step] for step in targets], atol=1e-6)


def test_every_generated_task_has_a_case():
    assert sorted(OPTIONS) == built_in()


@every_task
@given(seed=st.integers(0, 2**31 - 1), shorter=st.integers(0, 4))
def test_training_labels_agree_with_a_plain_solver(name, seed, shorter):
    task = make(name)
    lengths = [option for option, role in task.roles().items() if role == "length"]
    task = task.replace(**{option: 37 - shorter for option in lengths if getattr(task, option) == 37})
    assert task.shared_form() == make(name).shared_form()
    assert_solved(task, training(task, seed), 8, noisy_targets=name == "two_sequence_3c")


@every_task
def test_held_out_labels_agree_with_a_plain_solver(name):
    task = make(name)
    batch = jax.device_get(next(iter(task.evaluation_batches(task.load(), "test"))))
    assert batch.inputs.shape[1] <= task.signature().max_length
    assert_solved(task, batch, min(len(batch.inputs), 1 if name == "continual_reber" else 100))


@every_task
def test_streams_repeat_and_differ_from_each_other(name):
    task = make(name)

    def start(batch):
        return batch.inputs[:8, :40].tolist()

    streams = [training(task, 0), training(task, 1), next(iter(task.evaluation_batches(task.load(), "test")))]
    assert len({str(start(batch)) for batch in streams}) == 3
    assert start(training(task, 0)) == start(streams[0])
    assert start(next(iter(make(name).evaluation_batches(task.load(), "test")))) == start(streams[2])


@pytest.mark.parametrize("name", ["adding", "copy", "adding1997"])
def test_validation_and_test_are_apart_and_do_not_depend_on_their_size(name):
    valid, test = (held_out(make(name), split).inputs for split in ("valid", "test"))
    assert (valid == test).reshape(len(test), -1).all(1).mean() < 0.02  # copy has only 125 sequences
    np.testing.assert_array_equal(held_out(make(name, eval_examples=5)).inputs, test[:5])


def blind(task, batch, score):
    """Outputs that do not depend on the inputs: the best for one score, worked out by hand for OPTIONS."""
    shape = (*batch.scored.shape, task.signature().outputs)
    if task.name in ("copy", "variable_copy"):
        is_blank = np.arange(shape[-1]) == 0
        return np.where((batch.targets == 0)[..., None] == is_blank, 0, -50)
    if task.name in ("lag_2a", "lag_2b"):
        middle = np.eye(7)[2:] if task.name == "lag_2a" else np.tile([0, 0] + [1 / 5] * 5, (5, 1))
        last = [0.5, 0.5] if score == "loss" else [1, 0]
        return np.broadcast_to(logit([*middle, last + [0] * 5]), shape)
    for_loss, for_accuracy = {
        "adding": (1, 1),
        "selective_copy": ([-50, 0, 0, 0, 0, 0],) * 2,
        "mqar": ([-50] * 6 + [0] * 6,) * 2,
        # A string has 12 symbols on average, and T or P is due after each of its two B's.
        "continual_reber": (logit(np.array([2, 4.5, 3.5, 2, 2, 3, 2]) / 12), logit([0, 1, 1, 0, 0, 0, 0])),
        "lag_2c": (0, logit([1, 0])),
        "two_sequence_3a": (0, logit(1)),
        "two_sequence_3b": (0, logit(1)),
        "two_sequence_3c": (0, logit(0.8)),
        "multiplication": (logit(0.288), logit(0.04)),
        "temporal_order": (logit(1 / 8), logit(np.eye(8)[3])),
        "timed_spikes": (None, logit(np.isin(np.arange(batch.inputs.shape[1]), [8, 17]))[:, None]),
        "spike_delays": (1, 1),
    }.get(task.name, (0, 0))
    return np.broadcast_to(for_loss if score == "loss" else for_accuracy, shape)


@every_task
def test_a_blind_predictor_reaches_the_trivial_score(name):
    task = make(name)
    assert task.metric.name in task.trivial()
    for score, trivial in task.trivial().items():
        reached = scores(task, lambda batch, score=score: blind(task, batch, score))
        # Three standard errors over 1,024 examples; the losses of other tasks hardly vary from sample to sample.
        if score == "loss":
            sampled = name in ("adding", "adding1997", "multiplication", "spike_delays")
            assert reached[score] == pytest.approx(trivial, rel=0.12 if sampled else 0.005)
        elif score == "accuracy":
            assert reached[score] == pytest.approx(trivial, abs=3 * (trivial * (1 - trivial) / 1024) ** 0.5)
        else:
            assert reached[score] == pytest.approx(trivial, abs=3 / 32)
        assert not task.solved(reached)


def oracle(task, batch):
    if isinstance(task, ToleranceTask):
        wanted = task.legal(batch) if task.name == "reber" else task.wanted(batch)
        return wanted if task.name == "spike_delays" else logit(wanted)
    if task.name == "bit_copy":
        return logit(batch.targets)
    if isinstance(task, SymbolTask):
        return 50 * np.eye(task.signature().outputs)[batch.targets]
    return batch.targets[:, None]


@every_task
def test_an_oracle_scores_perfectly_whatever_it_says_at_other_steps(name):
    task = make(name)
    reached = scores(task, lambda batch: np.where(batch.scored[..., None], oracle(task, batch), np.nan))
    assert reached.get("accuracy", 1) == 1
    assert reached["loss"] < (0.5 if name == "reber" else 1e-6)  # which legal symbol comes cannot be known
    assert task.metric.solved_when and task.solved(reached) != isinstance(task, OnlineTask)
