"""A run's whole update: clipping, its optimiser, weight decay and the schedule.

Every number is an array, so runs that differ only in numbers share a compiled program.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Float, Int

from lstm_research.backends.compiling import jit
from lstm_research.caching import cached
from lstm_research.config.schema import is_built_in
from lstm_research.config.train import Train
from lstm_research.network.weights import Params
from lstm_research.training.update_rules import COMMON_OPTIONS, Elementwise, Optimizer

Scalar = Float[Any, ""]


class OptimizerNumbers(NamedTuple):
    lr: Scalar
    clip: Scalar
    warmup_steps: Scalar
    budget: Scalar
    final_lr_ratio: Scalar
    options: dict[str, Scalar]
    """The traced options of the optimiser itself, such as its momentum."""


def is_elementwise(train: Train) -> bool:
    """Whether a weight's update ignores the shape of its matrix, so that padding a layer with zeros changes nothing."""
    return isinstance(train, Elementwise) and is_built_in(type(train))


def starting_state(train: Train, budget: int, params: Params) -> optax.OptState:
    """The optimiser's first state, on the host."""
    numbers = optimizer_numbers(train, budget)
    start = _compiled_start(train.shared_form())
    if not is_elementwise(train):
        return jax.device_get(start(numbers, params))
    # These start from zeros, so nothing need be compiled. A view of one zero costs no memory.
    return jax.tree.map(lambda x: np.broadcast_to(np.zeros((), x.dtype), x.shape), start.eval_shape(numbers, params))


@cached(16)
def _compiled_start(train: Train) -> Any:
    return jit(lambda numbers, params: make_optimizer(train, numbers, 0).init(params))


def optimizer_numbers(train: Train, budget: int) -> OptimizerNumbers:
    assert isinstance(train, Optimizer), "only `Train.parse` chooses an optimiser"
    unset = {name: value for name, value in train.when_unset.items() if getattr(train, name) is None}
    given = {
        name: value
        for name, value in train.traced_values().items()
        if name in COMMON_OPTIONS or name not in Train.model_fields
    }
    numbers = OptimizerNumbers(
        lr=train.lr,
        clip=train.clip,
        warmup_steps=round(train.warmup * budget),
        budget=budget,
        final_lr_ratio=train.final_lr_ratio or 0.01,
        options=unset | given,
    )
    return jax.tree.map(np.float32, numbers)


def update_rule(train: Train, options: dict[str, Scalar]) -> Optimizer:
    """The optimiser as its `build` sees it. The rate and the decay are absent, so that neither is applied twice."""
    assert isinstance(train, Optimizer), "only `Train.parse` chooses an optimiser"
    rule = train.model_copy(update=options)
    del vars(rule)["lr"], vars(rule)["weight_decay"]
    return rule


def learning_rate(schedule: str, numbers: OptimizerNumbers, step: Scalar | Int[Any, ""] | float) -> Float[Array, ""]:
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


def make_optimizer(
    train: Train, numbers: OptimizerNumbers, step: Scalar | Int[Any, ""] | float
) -> optax.GradientTransformation:
    """The update at `step`. `train` may be a shared form, since every traced number is read from `numbers`."""
    rate = learning_rate(train.schedule, numbers, step)
    rule = update_rule(train, numbers.options)
    clipping = optax.clip_by_global_norm(numbers.clip) if train.clip else optax.identity()

    def decay(scale: Scalar | float) -> optax.GradientTransformation:
        if not (rule.when_unset.get("weight_decay") if train.weight_decay is None else train.weight_decay):
            return optax.identity()
        strength = scale * numbers.options.get("weight_decay", vars(train)["weight_decay"])
        return optax.add_decayed_weights(strength, lambda params: jax.tree.map(lambda p: p.ndim > 1, params))

    if isinstance(rule, Elementwise) and is_elementwise(train):
        # Stored checkpoints have this layout, and stored results this order of rounding.
        return optax.chain(clipping, rule.direction(), decay(1), optax.scale(-rate))
    return optax.chain(clipping, rule.build(rate), decay(-rate))
