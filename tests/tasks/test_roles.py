"""Which options of a task reach the compiled program, and so which tasks share one."""

import jax
import numpy as np
import pytest

import lstm_research as lr
from lstm_research.tasks.task import TASKS
from tests import own_files, tiny
from tests.tasks.generated_cases import held_out

FILES = {
    "classify": lambda folder: own_files.write_arrays(folder / "a.npz", **own_files.features()),
    "ctc": lambda folder: own_files.write_arrays(folder / "a.npz", **own_files.utterances()),
    "forecast": lambda folder: own_files.write_table(folder / "a.csv", own_files.rivers()[:100][["date", "flow"]]),
    "jsb": lambda folder: tiny.write_rolls(folder / "a.json"),
    "text": lambda folder: own_files.write_story(folder / "a.txt"),
}


def form(name, **options):
    return TASKS.parse({"name": name, **options}).shared_form()


@pytest.mark.parametrize("name", FILES)
def test_the_compiled_methods_of_a_file_task_read_no_host_option(tmp_path, name):
    task = TASKS.parse({"name": name, "path": str(FILES[name](tmp_path))})
    data, shared = task.load(), task.shared_form()
    with pytest.raises(AttributeError, match="role='host'"):
        _ = shared.path

    def update(train, rows):
        memory = shared.initial_memory(len(rows))
        batch = shared.training_batch(train, jax.random.key(0), rows, memory)
        batch = shared.cropped(batch, batch.inputs.shape[1], data.signature, batch.inputs.shape[1])
        solved = shared.solved_in_training(shared.remember(memory, outputs_for(batch), batch))
        return shared.losses(outputs_for(batch), batch), batch.scored, solved

    def outputs_for(batch):
        return jax.numpy.zeros((*batch.inputs.shape[: 1 + data.signature.per_step], data.signature.outputs))

    losses, scored, _ = jax.eval_shape(update, data.train, np.arange(2))
    assert losses.shape == scored.shape
    test = next(iter(task.evaluation_batches(data, "test")))
    assert "loss" in jax.eval_shape(lambda batch: shared.sums(outputs_for(batch), batch), test)


def test_a_public_data_set_shares_a_program_with_a_users_file():
    assert form("shakespeare") == form("text", path="book.txt", encoding="cp1252", test_share=0.2)
    assert form("sentiment") == form("classify", path="a.csv", unit="character", split_seed=3)
    assert form("spoken_digits") == form("ctc", path="a.npz", unit="word")
    assert form("temperatures") == form("forecast", window=30) != form("forecast", window=31)


@pytest.mark.parametrize("name", ["adding", "copy", "variable_copy", "selective_copy", "lag_2c"])
def test_nearby_lags_share_a_program(name):
    assert form(name, lag=97) == form(name, lag=100) != form(name, lag=200)


def test_length_options_gives_an_option_the_role_of_a_length():
    class Count(lr.SymbolTask):
        length_options = ("steps",)
        steps: int = lr.option(37, "Steps.")

        def signature(self):
            return lr.Signature(2, 2, tokens=True, per_step=False)

        def trivial(self):
            return self.guessing(2)

        def example(self, key, sizes, split):
            return lr.Batch(np.zeros(self.steps, np.int32), sizes["steps"], 0, True)

    batch = held_out(Count(eval_examples=2))
    assert batch.inputs.shape == (2, 40) and list(batch.lengths) == [37, 37]
    with pytest.raises(lr.UsageError, match="'step', which is not an option"):

        class Misspelt(Count):
            length_options = ("step",)


@pytest.mark.parametrize(
    ("base", "role"), [(lr.Task, "length"), (lr.Task, "traced"), (lr.GeneratedTask, "traced"), (lr.SymbolTask, "init")]
)
def test_a_role_that_a_task_cannot_honour_is_refused(base, role):
    with pytest.raises(lr.UsageError, match=f"task.size cannot have role='{role}'"):

        class Mine(base):
            size: float = lr.option(1.0, "A size.", role=role)
