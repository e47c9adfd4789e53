"""The pure functions of training. Runs that differ only in numbers have equal programs, and compile once."""

import dataclasses
import functools
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import nnx
from jaxtyping import Array, ArrayLike, Bool, Float, Int, PRNGKeyArray, UInt32

from lstm_research.caching import cached
from lstm_research.config.train import Train
from lstm_research.network.network import Network
from lstm_research.network.weights import Params, flat_params, with_params, zero_padded
from lstm_research.nn.dropout import NO_DROPOUT, Dropout, rates_of
from lstm_research.tasks.task import Batch, Sums, Task
from lstm_research.training.blueprint import Blueprint
from lstm_research.training.optimizer import OptimizerNumbers, make_optimizer, optimizer_numbers, starting_state
from lstm_research.training.run import Run

_BATCH_STREAM, _NOISE_STREAM, _DROPOUT_STREAM = range(3)
MOST_SKIPPED_IN_A_ROW = 20


class Numbers(NamedTuple):
    """What tells apart the runs of one program."""

    seed: UInt32[ArrayLike, ""]
    optimizer: OptimizerNumbers
    input_noise: Float[ArrayLike, ""]
    dropout: dict[str, Any]
    true_shapes: dict[str, Int[np.ndarray, " axes"]]
    """Of each parameter. The rest of it is padding, which stays zero."""


class State(NamedTuple):
    step: Int[Array | np.int32, ""]
    params: Params
    optimizer: optax.OptState
    carried: Any
    """The model's state, for a task that carries it from batch to batch."""
    memory: Any
    """The task's own."""
    loss_sum: Float[ArrayLike, ""]
    """Since the last validation. Once it is not finite, the run has diverged."""
    solved: Bool[Array | np.bool_, ""]
    """By the task's criterion on the training stream."""
    skipped: Int[Array | np.int32, ""] = np.int32(0)
    """Updates that were left out because they were not finite."""
    skipped_in_a_row: Int[Array | np.int32, ""] = np.int32(0)


@dataclasses.dataclass(frozen=True)
class Program:
    task: Task
    blueprint: Blueprint
    train: Train
    buckets: tuple[int, ...]

    @classmethod
    def of(cls, run: Run, backend: str | None = None) -> Self:
        """`backend` defaults to the one that the run takes here, which saves tracing the other."""
        blueprint = run.blueprint.shared_form()
        model = blueprint.model.model_copy(update={"backend": backend or run.backend})
        blueprint = dataclasses.replace(blueprint, model=model)
        return cls(run.task.shared_form(), blueprint, run.train.shared_form(), run.data.buckets)

    def start(self, run: Run) -> tuple[State, Numbers]:
        """A run's first state, on the host: weights are drawn at its true width, and then padded."""
        true = flat_params(nnx.state(run.blueprint.build(nnx.Rngs(run.seed))))
        blank = _blank_state(self)
        params = {name: zero_padded(true[name], padded.shape) for name, padded in blank.params.items()}
        numbers = Numbers(
            np.uint32(run.seed),
            optimizer_numbers(run.train, run.budget),
            np.float32(run.train.input_noise),
            jax.tree.map(np.float32, rates_of(run.model)),
            {name: np.array(value.shape, np.int32) for name, value in true.items()},
        )
        return blank._replace(params=params, optimizer=starting_state(run.train, run.budget, params)), numbers

    def network(self, params: Params) -> Network:
        return with_params(*self.blueprint.abstract(), params)

    def initial_carry(self, batch: int) -> Any:
        return nnx.merge(*self.blueprint.abstract()).initial_state(batch) if self.task.carries_state else None

    def advance(
        self,
        state: State,
        numbers: Numbers,
        rows: Int[Array, "most_steps batch"],
        steps: Int[Array, ""],
        train_data: Any,
        batch_sharding: jax.NamedSharding | None = None,
    ) -> State:
        """Takes `steps` updates, but stops at one that diverges or first solves the task."""
        start = state

        def unfinished(state: State) -> Bool[ArrayLike, ""]:
            return (state.step - start.step < steps) & jnp.isfinite(state.loss_sum) & (state.solved == start.solved)

        def update(state: State) -> State:
            return self._update(state, numbers, rows[state.step - start.step], train_data, batch_sharding)

        with jax.default_matmul_precision(self.train.precision):
            return jax.lax.while_loop(unfinished, update, state)

    def evaluate(self, params: Params, carried: Any, batch: Batch) -> tuple[Sums, Any]:
        with jax.default_matmul_precision(self.train.precision):
            outputs, carried = self._predict(params, carried, batch, NO_DROPOUT)
            return self.task.sums(outputs, batch), carried

    def _update(
        self, state: State, numbers: Numbers, rows: Int[Array, " batch"], data: Any, sharding: jax.NamedSharding | None
    ) -> State:
        key = jax.random.fold_in(jax.random.key(numbers.seed), state.step)
        batch = self.task.training_batch(data, jax.random.fold_in(key, _BATCH_STREAM), rows, state.memory)
        if sharding is not None:
            batch = jax.lax.with_sharding_constraint(batch, sharding)

        def gradient(batch: Batch) -> Any:
            return jax.value_and_grad(self._loss, has_aux=True)(state.params, state, numbers, batch, key)

        if len(self.buckets) > 1:
            bucket = (batch.lengths.max() > np.array(self.buckets[:-1])).sum()
            crop = functools.partial(self.task.cropped, signature=self.blueprint.signature, padded=self.buckets[-1])
            crops = [lambda batch, steps=steps: gradient(crop(batch, steps)) for steps in self.buckets]
            (_, (loss, carried, memory)), gradients = jax.lax.switch(bucket, crops, batch)
        else:
            (_, (loss, carried, memory)), gradients = gradient(batch)

        gradients = jax.tree.map(_without_padding, gradients, numbers.true_shapes)
        optimizer = make_optimizer(self.train, numbers.optimizer, state.step)
        updates, optimizer_state = optimizer.update(gradients, state.optimizer, state.params)
        params = optax.apply_updates(state.params, updates)
        solved = state.solved | self.task.solved_in_training(memory)
        after = State(state.step + 1, params, optimizer_state, carried, memory, state.loss_sum + loss, solved)
        return _unless_overflowed(state, after, loss, gradients) if self.train.clip else after

    def _loss(
        self, params: Params, state: State, numbers: Numbers, batch: Batch, key: PRNGKeyArray
    ) -> tuple[Float[Array, ""], tuple[Float[Array, ""], Any, Any]]:
        if self.train.input_noise:
            rows, steps, *features = batch.inputs.shape
            # Drawn with time first, so that a step's noise does not depend on the bucket.
            noise = jax.random.normal(jax.random.fold_in(key, _NOISE_STREAM), (steps, rows, *features))
            batch = batch._replace(inputs=batch.inputs + numbers.input_noise * noise.swapaxes(0, 1))
        dropout = Dropout(jax.random.fold_in(key, _DROPOUT_STREAM), numbers.dropout)
        outputs, carried = self._predict(params, state.carried, batch, dropout)
        total = jnp.where(batch.scored, self.task.losses(outputs, batch), 0).sum()
        mean = total / jnp.maximum(batch.scored.sum(), 1)
        memory = self.task.remember(state.memory, outputs, batch)
        return total / len(batch.lengths) if self.train.reduction == "sum" else mean, (mean, carried, memory)

    def _predict(
        self, params: Params, carried: Any, batch: Batch, dropout: Dropout
    ) -> tuple[Float[Array, "batch *time outputs"], Any]:
        uncast = self.blueprint.signature.tokens or self.blueprint.own_network
        inputs = batch.inputs if uncast else batch.inputs.astype(jnp.float32)
        if carried is not None and (restart := batch.restart) is not None:
            fresh = self.initial_carry(len(batch.lengths))
            carried = jax.tree.map(
                lambda new, old: jnp.where(restart.reshape(-1, *[1] * (old.ndim - 1)), new, old), fresh, carried
            )
        outputs, after = self.network(params)(inputs, carried, lengths=batch.lengths, dropout=dropout)
        return outputs, None if carried is None else after


def _unless_overflowed(before: State, after: State, loss: Float[Array, ""], gradients: Params) -> State:
    """Clipping cannot shrink a gradient that has overflowed, so that update is left out, and counted."""

    def choose(usable: Bool[Array, ""], *names: str) -> dict[str, Any]:
        pick = functools.partial(jnp.where, usable)
        return {name: jax.tree.map(pick, getattr(after, name), getattr(before, name)) for name in names}

    finite = jnp.stack([jnp.isfinite(values).all() for values in (loss, *gradients.values())]).all()
    in_a_row = jnp.where(finite, 0, before.skipped_in_a_row + 1)
    loss_sum = jnp.where(finite, after.loss_sum, before.loss_sum)
    return after._replace(
        **choose(finite, "params", "optimizer"),
        **choose(jnp.isfinite(loss), "carried", "memory", "solved"),
        loss_sum=jnp.where(in_a_row < MOST_SKIPPED_IN_A_ROW, loss_sum, jnp.nan),
        skipped=before.skipped + ~finite,
        skipped_in_a_row=in_a_row,
    )


def _without_padding(gradient: Float[Array, "..."], true_shape: Int[Array, " axes"]) -> Float[Array, "..."]:
    for axis in range(gradient.ndim):
        gradient = jnp.where(jax.lax.broadcasted_iota(jnp.int32, gradient.shape, axis) < true_shape[axis], gradient, 0)
    return gradient


@cached("command", 16)
def _blank_state(program: Program) -> State:
    params = flat_params(program.blueprint.abstract()[1])
    batch = program.train.batch_size
    carried, memory = jax.device_get((program.initial_carry(batch), program.task.initial_memory(batch)))
    return State(np.int32(0), params, (), carried, memory, np.float32(0), np.bool_(False))
