"""Cropping a training batch shortens the arrays that have a time axis, and no others."""

import dataclasses

import jax
import numpy as np
import pytest

import lstm_research as lr
from lstm_research.training.program import Program
from lstm_research.training.run import prepare

PADDED, STEPS = 6, 4


class Profile(lr.Task):
    """Gives, for a whole sequence, as many values as the longest sequence has steps."""

    def load(self):
        rng, signature = np.random.default_rng(0), lr.Signature(1, PADDED, per_step=False)
        targets = rng.normal(size=(8, PADDED)).astype(np.float32)
        batch = lr.Batch(rng.normal(size=(8, PADDED, 1)).astype(np.float32), np.full(8, 3), targets, targets < 1)
        return lr.Data(signature, {}, train=batch, examples=8, buckets=(STEPS, PADDED))

    def training_batch(self, train, key, rows, memory):
        return jax.tree.map(lambda values: values[rows], train)

    def evaluation_batches(self, data, split):
        return [data.train]

    def losses(self, outputs, batch):
        return (outputs - batch.targets) ** 2


def cropped_shapes(task, per_step, inputs, targets, scored):
    """Takes and gives shapes without the batch axis, as lists."""
    arrays = jax.tree.map(
        lambda shape: np.zeros((2, *shape)), (inputs, targets, scored), is_leaf=lambda node: isinstance(node, list)
    )
    batch = lr.Batch(arrays[0], np.array([3, 4]), *arrays[1:])
    after = task.cropped(batch, STEPS, lr.Signature(1, 1, per_step=per_step), PADDED)
    assert after.lengths.tolist() == [3, 4]
    return jax.tree.map(lambda values: list(values.shape[1:]), (after.inputs, after.targets, after.scored))


@pytest.mark.parametrize("shape", [[], [1], [5], [PADDED], [9], [PADDED, PADDED]])
def test_an_answer_for_the_sequence_is_kept_whole(shape):
    targets = {"value": shape, "weights": [PADDED]}
    assert cropped_shapes(Profile(), False, [PADDED, 3], targets, shape) == ([STEPS, 3], targets, shape)


def test_a_transcript_is_kept_whole():
    assert cropped_shapes(Profile(), True, [PADDED, 3], ([PADDED], []), []) == ([STEPS, 3], ([PADDED], []), [])


@pytest.mark.parametrize("rest", [[], [PADDED]])
def test_targets_for_each_step_are_cut_with_the_inputs(rest):
    def shapes(time):
        return {"steps": [time, 3], "static": [9]}, {"next": [time, *rest], "class": [], "table": [5]}, [time, *rest]

    assert cropped_shapes(Profile(), True, *shapes(PADDED)) == shapes(STEPS)


def test_a_task_names_the_arrays_whose_size_only_happens_to_be_the_padded_length():
    class Mixed(Profile):
        per_sequence = ("static", "table")

    def shapes(time):
        return {"steps": [time], "static": [PADDED]}, {"next": [time], "table": [PADDED]}, [time]

    assert cropped_shapes(Mixed(), True, *shapes(PADDED)) == shapes(STEPS)


def test_a_task_may_crop_in_its_own_way():
    class Own(Profile):
        def crop(self, batch, steps):
            return batch._replace(inputs=batch.inputs[:, : steps + 1])

    assert cropped_shapes(Own(), True, [PADDED], [PADDED], [PADDED]) == ([STEPS + 1], [PADDED], [PADDED])


def test_cropping_leaves_the_training_loss_as_it_is():
    task = Profile(name="profile")
    config = {"task": {"name": "adding"}, "model": {"name": "rnn", "hidden": 3, "backend": "scan"}}
    run = dataclasses.replace(prepare(config, lambda _: task.load()), task=task)

    def loss(program):
        rows = task.order(run.data, 0, range(2), run.train.batch_size)
        return jax.jit(program.advance)(*program.start(run), rows, 2, run.data.train).loss_sum.item()

    program = Program.of(run)
    assert loss(program) == pytest.approx(loss(dataclasses.replace(program, buckets=())), rel=1e-5)
