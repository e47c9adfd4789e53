"""Optimisers whose numbers are arrays, so that runs which differ in them share a compiled program."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Float, Int

from lstm_research.config.train import Train
from lstm_research.network.weights import Params

Scalar = Float[Any, ""]


class OptimizerNumbers(NamedTuple):
    lr: Scalar
    momentum: Scalar
    beta2: Scalar
    weight_decay: Scalar
    clip: Scalar
    warmup_steps: Scalar
    budget: Scalar
    final_lr_ratio: Scalar


def is_elementwise(train: Train) -> bool:
    """Whether a weight's update ignores the shape of its matrix, so that padding a layer changes nothing."""
    return True


def starting_state(train: Train, budget: int, params: Params) -> optax.OptState:
    """The optimiser's first state, on the host."""
    shapes = jax.eval_shape(make_optimizer(train, optimizer_numbers(train, budget), 0).init, params)
    # Every optimiser here starts from zeros. A view of one zero costs no memory.
    return jax.tree.map(lambda x: np.broadcast_to(np.zeros((), x.dtype), x.shape), shapes)


def optimizer_numbers(train: Train, budget: int) -> OptimizerNumbers:
    def given(value: float | None, default: float) -> float:
        return default if value is None else value

    numbers = OptimizerNumbers(
        lr=train.lr,
        momentum=given(train.momentum, 0.0 if train.optimizer == "sgd" else 0.9),
        beta2=given(train.beta2, 0.9 if train.optimizer == "rmsprop" else 0.999),
        weight_decay=given(train.weight_decay, 0.01 if train.optimizer == "adamw" else 0.0),
        clip=train.clip,
        warmup_steps=round(train.warmup * budget),
        budget=budget,
        final_lr_ratio=given(train.final_lr_ratio, 0.01),
    )
    return jax.tree.map(np.float32, numbers)


def learning_rate(schedule: str, numbers: OptimizerNumbers, step: Int[Any, ""]) -> Float[Array, ""]:
    """Optax's schedules branch on their lengths in Python, so they cannot take these as arrays."""
    done = jnp.clip((step - numbers.warmup_steps) / jnp.maximum(numbers.budget - numbers.warmup_steps, 1), 0, 1)
    last = numbers.final_lr_ratio
    decay = {
        "constant": 1.0,
        "linear": last + (1 - last) * (1 - done),
        "cosine": last + (1 - last) * (1 + jnp.cos(jnp.pi * done)) / 2,
        "exponential": last**done,
    }[schedule]
    return numbers.lr * jnp.minimum((step + 1) / jnp.maximum(numbers.warmup_steps, 1), 1) * decay


def make_optimizer(train: Train, numbers: OptimizerNumbers, step: Int[Any, ""]) -> optax.GradientTransformation:
    """The update at `step`. From `train` it reads only names, and whether clipping and decay are on."""
    rate = learning_rate(train.schedule, numbers, step)
    if train.optimizer in ("adam", "adamw"):
        direction = optax.scale_by_adam(numbers.momentum, numbers.beta2)
    elif train.optimizer == "rmsprop":
        direction = optax.scale_by_rms(numbers.beta2, eps_in_sqrt=False)
    elif train.optimizer == "nesterov":
        direction = optax.chain(optax.trace(numbers.momentum, nesterov=True), optax.scale(1 - numbers.momentum))
    else:
        direction = optax.trace(numbers.momentum)

    def decayed(updates: optax.Updates, params: optax.Params | None) -> optax.Updates:
        return jax.tree.map(lambda u, p: u + numbers.weight_decay * p if p.ndim > 1 else u, updates, params)

    return optax.chain(
        optax.clip_by_global_norm(numbers.clip) if train.clip else optax.identity(),
        direction,
        optax.stateless(decayed) if train.optimizer == "adamw" or train.weight_decay else optax.identity(),
        optax.scale(-rate),
    )
