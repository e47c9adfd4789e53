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

from lstm_research.caching import per_command
from lstm_research.config.model import DROPOUT_OPTIONS, Model
from lstm_research.config.train import Train
from lstm_research.errors import UsageError
from lstm_research.network.blueprint import Blueprint
from lstm_research.network.weights import Params, flat_params, trainable, zero_padded
from lstm_research.nn.dropout import NO_DROPOUT, Dropout
from lstm_research.tasks.task import Batch, Sums, Task
from lstm_research.training.optimizer import OptimizerNumbers, make_optimizer, optimizer_numbers, starting_state
from lstm_research.training.run import Run

_BATCH_STREAM, _NOISE_STREAM, _DROPOUT_STREAM = range(3)
MOST_SKIPPED_IN_A_ROW = 20


class Numbers(NamedTuple):
    """What tells apart the runs of one program."""

    seed: UInt32[ArrayLike, ""]
    optimizer: OptimizerNumbers
    input_noise: Float[ArrayLike, ""]
    model: dict[str, Any]
    """The model's traced options, its dropout rates among them."""
    true_shapes: dict[str, Int[np.ndarray, " axes"]]
    """The shape of each parameter at the run's own width. The rest of it is padding, which stays zero."""


class TrainState(NamedTuple):
    """All of a run that one update hands to the next."""

    step: Int[Array | np.int32, ""]
    params: Params
    optimizer: optax.OptState
    carried: Any
    """The model's state, for a task that carries it from batch to batch."""
    memory: Any
    """What the task keeps from one update to the next."""
    loss_sum: Float[ArrayLike, ""]
    """The sum of the losses since the last validation. Once it is not finite, the run has diverged."""
    solved: Bool[Array | np.bool_, ""]
    """Whether the task's criterion on the training stream has been met."""
    skipped: Int[Array | np.int32, ""] = np.int32(0)
    """Updates that were left out because they were not finite."""
    skipped_in_a_row: Int[Array | np.int32, ""] = np.int32(0)


@dataclasses.dataclass(frozen=True)
class Program:
    """The shared forms of a task, a network and the training options, and the functions that follow from them."""

    task: Task
    blueprint: Blueprint
    train: Train
    buckets: tuple[int, ...]

    @classmethod
    def of(cls, run: Run, backend: str | None = None) -> Self:
        """`backend` defaults to the one that the run takes here, which saves tracing the other."""
        chosen = backend or run.backend
        platform = jax.default_backend()

        def settled(layer: Model) -> Model:
            return layer.model_copy(update={"backend": layer.backend_on(platform) if chosen == "fused" else chosen})

        shared = run.shared_blueprint
        blueprint = dataclasses.replace(shared, model=shared.model.with_each_layer(settled), key=(shared.key, chosen))
        return cls(run.task.shared_form(), blueprint, run.train.shared_form(), run.data.buckets)

    def start(self, run: Run) -> tuple[TrainState, Numbers]:
        """A run's first state, on the host. Its weights are drawn at its true width, and then padded."""
        true = flat_params(nnx.state(run.blueprint.build(nnx.Rngs(run.seed))))
        shapes = flat_params(self.blueprint.abstract()[1])
        params = {name: zero_padded(true[name], like.shape) for name, like in shapes.items()}
        trained = self._trained(params)
        numbers = Numbers(
            np.uint32(run.seed),
            optimizer_numbers(run.train, run.budget),
            np.float32(run.train.input_noise),
            jax.tree.map(np.float32, run.model.traced_values()),
            {name: np.array(true[name].shape, np.int32) for name in trained},
        )
        optimizer = starting_state(run.train, run.budget, trained)
        carried, memory = _first_carry_and_memory(self)
        return TrainState(np.int32(0), params, optimizer, carried, memory, np.float32(0), np.bool_(False)), numbers

    @property
    def built_in(self) -> bool:
        return self.task.built_in and self.blueprint.built_in

    def initial_carry(self, batch: int) -> Any:
        """The model's state for a task that carries it from batch to batch. A plain module starts each batch afresh."""
        if not self.task.carries_state:
            return None
        network = nnx.merge(*self.blueprint.abstract())
        return network.initial_state(batch) if getattr(network, "carries_state", True) else None

    def _trained(self, params: Params) -> Params:
        return {name: params[name] for name in trainable(self.blueprint.abstract()[1])}

    def advance(
        self,
        state: TrainState,
        numbers: Numbers,
        rows: Int[Array, "most_steps batch"],
        steps: Int[Array, ""],
        train_data: Any,
        batch_sharding: jax.NamedSharding | None = None,
    ) -> TrainState:
        """Takes `steps` updates, but stops at one that diverges or first solves the task."""
        start = state

        def unfinished(state: TrainState) -> Bool[ArrayLike, ""]:
            return (state.step - start.step < steps) & jnp.isfinite(state.loss_sum) & (state.solved == start.solved)

        def update(state: TrainState) -> TrainState:
            return self._update(state, numbers, rows[state.step - start.step], train_data, batch_sharding)

        with jax.default_matmul_precision(self.train.precision):
            return jax.lax.while_loop(unfinished, update, state)

    def evaluate(self, params: Params, options: dict[str, Any], carried: Any, batch: Batch) -> tuple[Sums, Any]:
        """One held-out batch's sums. `options` are the model's traced ones."""
        with jax.default_matmul_precision(self.train.precision):
            outputs, carried = self._predict(params, options, carried, batch, None)
            return self.task.sums(outputs, batch), carried

    def _update(
        self,
        state: TrainState,
        numbers: Numbers,
        rows: Int[Array, " batch"],
        data: Any,
        sharding: jax.NamedSharding | None,
    ) -> TrainState:
        key = jax.random.fold_in(jax.random.key(numbers.seed), state.step)
        batch = self.task.training_batch(data, jax.random.fold_in(key, _BATCH_STREAM), rows, state.memory)
        if sharding is not None:
            batch = jax.lax.with_sharding_constraint(batch, sharding)

        trained = self._trained(state.params)

        def gradient(batch: Batch) -> Any:
            return jax.value_and_grad(self._loss, has_aux=True)(trained, state, numbers, batch, key)

        if len(self.buckets) > 1:
            bucket = (batch.lengths.max() > np.array(self.buckets[:-1])).sum()
            crop = functools.partial(self.task.cropped, signature=self.blueprint.signature, padded=self.buckets[-1])
            crops = [lambda batch, steps=steps: gradient(crop(batch, steps)) for steps in self.buckets]
            (_, (loss, carried, memory)), gradients = jax.lax.switch(bucket, crops, batch)
        else:
            (_, (loss, carried, memory)), gradients = gradient(batch)

        gradients = jax.tree.map(_without_padding, gradients, numbers.true_shapes)
        optimizer = make_optimizer(self.train, numbers.optimizer, state.step)
        updates, optimizer_state = optimizer.update(gradients, state.optimizer, trained)
        params = state.params | optax.apply_updates(trained, updates)
        solved = state.solved | self.task.solved_in_training(memory)
        after = TrainState(state.step + 1, params, optimizer_state, carried, memory, state.loss_sum + loss, solved)
        return _unless_overflowed(state, after, loss, gradients) if self.train.clip else after

    def _loss(
        self, params: Params, state: TrainState, numbers: Numbers, batch: Batch, key: PRNGKeyArray
    ) -> tuple[Float[Array, ""], tuple[Float[Array, ""], Any, Any]]:
        if self.train.input_noise:
            if not hasattr(batch.inputs, "shape"):
                raise UsageError(
                    f"train.input_noise does not apply to {self.task.name}, whose inputs are several arrays"
                )
            rows, steps, *features = batch.inputs.shape
            # Drawn with time first, so that a step's noise does not depend on the bucket.
            noise = jax.random.normal(jax.random.fold_in(key, _NOISE_STREAM), (steps, rows, *features))
            batch = batch._replace(inputs=batch.inputs + numbers.input_noise * noise.swapaxes(0, 1))
        dropout_key = jax.random.fold_in(key, _DROPOUT_STREAM)
        outputs, carried = self._predict(state.params | params, numbers.model, state.carried, batch, dropout_key)
        total = jnp.where(batch.scored, self.task.losses(outputs, batch), 0).sum()
        mean = total / jnp.maximum(batch.scored.sum(), 1)
        memory = self.task.remember(state.memory, outputs, batch)
        return total / len(batch.lengths) if self.train.reduction == "sum" else mean, (mean, carried, memory)

    def _predict(
        self, params: Params, options: dict[str, Any], carried: Any, batch: Batch, key: PRNGKeyArray | None
    ) -> tuple[Any, Any]:
        """The network's outputs, and the state to carry on. There is a `key` only in training."""
        rates = {name: value for name, value in options.items() if name in DROPOUT_OPTIONS}
        network = self.blueprint.with_weights(params, {name: options[name] for name in options if name not in rates})
        dropout = NO_DROPOUT if key is None else Dropout(key, rates)
        if carried is not None and (restart := batch.restart) is not None:
            fresh = self.initial_carry(len(batch.lengths))
            carried = jax.tree.map(
                lambda new, old: jnp.where(restart.reshape(-1, *[1] * (old.ndim - 1)), new, old), fresh, carried
            )
        outputs, after = network(batch.inputs, carried, lengths=batch.lengths, dropout=dropout)
        return outputs, None if carried is None else after


def _unless_overflowed(before: TrainState, after: TrainState, loss: Float[Array, ""], gradients: Params) -> TrainState:
    """Clipping cannot shrink a gradient that has overflowed, so that update is left out, and counted."""

    def choose(usable: Bool[Array, ""], *names: str) -> dict[str, Any]:
        pick = functools.partial(jnp.where, usable)
        return {name: jax.tree.map(pick, getattr(after, name), getattr(before, name)) for name in names}

    def each_is_finite() -> Bool[Array, ""]:
        return jnp.stack([jnp.isfinite(values).all() for values in (loss, *gradients.values())]).all()

    # Clipping takes the norm anyway. It can overflow by itself, and clipping then gives zeros, which do no harm.
    finite = jax.lax.cond(jnp.isfinite(loss + optax.tree.norm(gradients)), lambda: np.bool_(True), each_is_finite)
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


@per_command(16)
def _first_carry_and_memory(program: Program) -> tuple[Any, Any]:
    batch = program.train.batch_size
    return jax.device_get((program.initial_carry(batch), program.task.initial_memory(batch)))
