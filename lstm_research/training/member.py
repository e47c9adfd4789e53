"""One run in training: its state, its best checkpoint so far, when it stops, and what it leaves on disk."""

import functools
import importlib.metadata
import platform
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any, get_args

import jax
import numpy as np
import pydantic
from jaxtyping import Int

from lstm_research.arithmetic import ceil_div
from lstm_research.backends.cpu.machine import host, threads
from lstm_research.network.weights import Params, save_weights
from lstm_research.records.fingerprint import to_store
from lstm_research.records.run import Evaluation, Metric, RunRecord, Scores, write_record
from lstm_research.records.selection import score_rank
from lstm_research.tasks.task import Split, Task
from lstm_research.training import checkpoints, folder
from lstm_research.training.engine import Chunk, finite_or_none
from lstm_research.training.program import Program
from lstm_research.training.run import Run

MOST_STEPS = 512
"""The most updates in one call of the compiled program."""
_HISTORY_POINTS = 64


@dataclass(frozen=True)
class Assignment:
    """A run to train, and where its files go."""

    run: Run
    folder: Path
    keep_weights: bool = True
    tensorboard: bool = False


class Standing(pydantic.BaseModel):
    """How a run stands, which is the host's part of a checkpoint."""

    history: list[Evaluation] = []
    best: int = 0
    """The index in `history` of the chosen checkpoint."""
    solved_at: int | None = None
    diverged: bool = False
    skipped: int = 0
    """The updates that had been skipped at the last validation."""
    timings: dict[str, float] = dict.fromkeys(("compile", "train", "evaluate"), 0.0)


def chunk_rows(run: Run, first: int, steps: int) -> Int[np.ndarray, "most_steps batch"]:
    """The training examples of `steps` updates, padded to the one shape that the program takes."""
    rows = np.zeros((MOST_STEPS, run.train.batch_size), np.int32)
    if steps:
        rows[:steps] = run.task.order(run.data, run.seed, range(first, first + steps), run.train.batch_size)
    return rows


class Member:
    """A run while it trains, alone or in a population. It resumes from its folder's last checkpoint."""

    def __init__(self, assignment: Assignment, program: Program) -> None:
        self.assignment = assignment
        self.run = assignment.run
        self.folder = assignment.folder
        self.state, self.numbers = program.start(self.run)
        self.best_params = self.state.params
        self.progress = Standing()
        self._interval = self.run.train.validation_interval(self.run.data.examples)
        folder.claim(self.folder, self.run)
        if restored := checkpoints.restore(self.folder, self._arrays()):
            arrays, progress = restored
            self.state, self.best_params = arrays["state"], arrays["best"]
            self.progress = Standing.model_validate(progress)
        folder.log(self.folder, self.progress.history, mode="w")
        self._board = _tensorboard_writer(self.folder, self.step) if assignment.tensorboard else None

    @property
    def step(self) -> int:
        return int(self.state.step)

    @property
    def due(self) -> bool:
        """Whether to validate now. Step 0 is validated too, so that even a run that diverges at once has a score."""
        history = self.progress.history
        if not history:
            return True
        newly_solved = bool(self.state.solved) and self.progress.solved_at is None
        scheduled = self.step % self._interval == 0 or self.step == self.run.budget
        return self.step > history[-1].step and (scheduled or newly_solved or not np.isfinite(self.state.loss_sum))

    @property
    def finished(self) -> bool:
        progress, train = self.progress, self.run.train
        patience_spent = train.patience is not None and len(progress.history) - 1 - progress.best >= train.patience
        solved = train.stop_when_solved and progress.solved_at is not None
        return not self.due and (progress.diverged or solved or patience_spent or self.step >= self.run.budget)

    def chunk(self, most_steps: int) -> Chunk:
        """The next steps, up to the next validation."""
        run = self.run
        steps = min(most_steps, self._interval - self.step % self._interval, run.budget - self.step)
        return self.state, self.numbers, chunk_rows(run, self.step, steps), np.int32(steps)

    def validated(self, valid: Scores) -> None:
        progress, task = self.progress, self.run.task
        since = self.step - progress.history[-1].step if progress.history else 0
        updates = since - (int(self.state.skipped) - progress.skipped)
        progress.skipped = int(self.state.skipped)
        train_loss = finite_or_none(self.state.loss_sum / updates) if updates else None
        evaluation = Evaluation(step=self.step, train_loss=train_loss, valid=valid)
        progress.history.append(evaluation)
        self._log(evaluation)
        finite = all(np.isfinite(values).all() for values in (self.state.loss_sum, *self.state.params.values()))
        progress.diverged = valid["loss"] is None or not finite
        self.state = self.state._replace(loss_sum=np.float32(0))
        if progress.diverged:
            return

        scores = {name: np.nan if score is None else score for name, score in valid.items()}
        solves = bool(self.state.solved) or task.solved(scores)
        newly_solved = solves and progress.solved_at is None
        if newly_solved:
            progress.solved_at = self.step
        better = score_rank(task.metric, valid) < score_rank(task.metric, progress.history[progress.best].valid)
        # Once a run has solved its task, only a checkpoint that solves it too may be chosen.
        if newly_solved or (better and (solves or progress.solved_at is None)):
            progress.best, self.best_params = len(progress.history) - 1, self.state.params

    def checkpoint(self) -> None:
        checkpoints.save(self.folder, self.step, self._arrays(), self.progress.model_dump(mode="json"))

    def finish(self, test: Scores, test_by_length: dict[str, dict[int, Any]]) -> RunRecord:
        """Writes the weights and then the record, whose presence marks the run as finished."""
        run, progress = self.run, self.progress
        history, sizes = progress.history, dict[str, float](run.sizes)
        final = {split: self._final_metrics(split) for split in get_args(Split)}
        record = RunRecord(
            id=run.id,
            status="diverged" if progress.diverged else "completed",
            config=run.config,
            params=int(sizes.pop("params")),
            sizes=sizes,
            steps=self.step,
            budget=run.budget,
            skipped_updates=progress.skipped,
            best_step=history[progress.best].step,
            solved_at=progress.solved_at,
            backend=run.backend,
            metric=_stated_metric(run.task),
            valid=history[progress.best].valid | final["valid"],
            test=test | final["test"],
            test_by_length=test_by_length,
            trivial=jax.tree.map(finite_or_none, dict(run.data.trivial)),
            baselines={name: jax.tree.map(finite_or_none, dict(scores)) for name, scores in run.data.baselines.items()},
            history=[*history[: -1 : ceil_div(len(history), _HISTORY_POINTS)], history[-1]],
            timings={
                name: round(value, 4)
                for name, value in {**progress.timings, "total": sum(progress.timings.values())}.items()
            },
            versions=_versions(),
            revisions=run.revisions,
            fingerprint=to_store(run.fingerprint),
            data_checksum=run.data.checksum,
            device=f"cpu ({host().cpu})" if jax.default_backend() == "cpu" else jax.local_devices()[0].device_kind,
            threads=threads(),
        )
        if self.assignment.keep_weights:
            save_weights(self.folder / folder.WEIGHTS_FILE, self._chosen_weights())
        write_record(self.folder, record)
        checkpoints.remove(self.folder)
        if self._board:
            self._board.close()
        return record

    def _chosen_weights(self) -> Params:
        """Those of the best checkpoint, without their padding."""
        trimmed = {
            name: self.best_params[name][tuple(map(slice, shape))] for name, shape in self.numbers.true_shapes.items()
        }
        return self.best_params | trimmed

    def _final_metrics(self, split: Split) -> Scores:
        if type(self.run.task).final_metrics is Task.final_metrics:
            return {}  # building the network would double the cost of a tiny run
        started = time.perf_counter()
        network = self.run.blueprint.with_weights(jax.device_put(self._chosen_weights()), {})
        scores = self.run.task.final_metrics(network, self.run.data, split)
        self.progress.timings["evaluate"] += time.perf_counter() - started
        return jax.tree.map(finite_or_none, scores)

    def _arrays(self) -> dict[str, Any]:
        return {"state": self.state, "best": self.best_params}

    def _log(self, evaluation: Evaluation) -> None:
        folder.log(self.folder, [evaluation])
        if self._board:
            scalars = {"train/loss": evaluation.train_loss} | {f"valid/{k}": v for k, v in evaluation.valid.items()}
            for name, value in scalars.items():
                if value is not None:
                    self._board.add_scalar(name, value, evaluation.step)
            self._board.flush()


def _stated_metric(task: Task) -> Metric:
    """A caption says that solving is judged on validation unless the criterion mentions training."""
    words = task.metric.solved_when
    if words and "training" not in words and type(task).solved_in_training is not Task.solved_in_training:
        return task.metric.model_copy(update={"solved_when": f"{words}, on the training stream"})
    return task.metric


def _tensorboard_writer(workdir: Path, step: int) -> Any:
    from tensorboardX import SummaryWriter

    return SummaryWriter(str(workdir / "tensorboard"), purge_step=step + 1 if step else 0)


@functools.cache
def _versions() -> dict[str, str]:
    packages = ("lstm-research", "jax", "flax", "optax", "numpy", "llvmlite")
    return {name: importlib.metadata.version(name) for name in packages} | {"python": platform.python_version()}
