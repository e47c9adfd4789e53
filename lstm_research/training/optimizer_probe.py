"""Checks and fingerprints an optimiser that may treat each parameter in its own way: Muon, or a user's."""

import functools
from collections.abc import Mapping
from typing import Any

import jax
import numpy as np
import optax

from lstm_research.caching import cached, per_command
from lstm_research.config.train import Train
from lstm_research.errors import UsageError
from lstm_research.network.fingerprint import Probe, program_digest, quick_jit, reference_arithmetic
from lstm_research.network.weights import Params
from lstm_research.records.fingerprint import fixed_values, part
from lstm_research.training.optimizer import OptimizerNumbers, make_optimizer, optimizer_numbers, update_rule

_GRADIENT_SIZES = (0.01, 0.2, 30) * 8
Shapes = tuple[tuple[str, tuple[int, ...]], ...]


def probe_optimizer(train: Train, budget: int, params: Mapping[str, Any]) -> Probe:
    """Takes 24 steps along the schedule, on small arrays that have the paths and the ranks of the run's parameters."""
    shapes = tuple((path, tuple(map(_shrunk, value.shape))) for path, value in params.items())
    return _probe(train, budget, shapes)


def _shrunk(size: int) -> int:
    """Sizes keep their order, and similar widths share a probe."""
    return min(size, 2 + size.bit_length())


@cached(4096)
def _probe(train: Train, budget: int, shapes: Shapes) -> Probe:
    numbers = optimizer_numbers(train, budget)
    params = {path: fixed_values(path, shape) for path, shape in shapes}
    gradients = {
        path: np.stack([size * fixed_values(f"{path} {step}", shape) for step, size in enumerate(_GRADIENT_SIZES)])
        for path, shape in shapes
    }
    nudged = {path: value * (1 + 3e-7 * fixed_values("nudge", value.shape)) for path, value in gradients.items()}
    with reference_arithmetic():
        if (train.shared_form(), shapes) not in _checked():
            _check(train, numbers, params)
            _checked().add((train.shared_form(), shapes))
        program = _program(train.shared_form())
        found, moved = jax.device_get([program(numbers, params, each) for each in (gradients, nudged)])
    digest = functools.cache(lambda: program_digest(program, numbers, params, gradients))
    return Probe({"optimizer": part(found, moved)}, digest)


@per_command(1)
def _checked() -> set[tuple[Train, Shapes]]:
    return set()


@cached(64)
def _program(train: Train) -> Any:
    def updates(numbers: OptimizerNumbers, params: Params, gradients: Params) -> Params:
        def step(before: Any, given: Any) -> tuple[Any, Params]:
            params, state = before
            share, gradient = given
            change, state = make_optimizer(train, numbers, share * numbers.budget).update(gradient, state, params)
            return (optax.apply_updates(params, change), state), jax.tree.map(lambda x: x / numbers.lr, change)

        shares = np.linspace(0, 1, len(_GRADIENT_SIZES), dtype=np.float32)
        return jax.lax.scan(step, (params, make_optimizer(train, numbers, 0).init(params)), (shares, gradients))[1]

    return quick_jit(updates)


def _check(train: Train, numbers: OptimizerNumbers, params: Params) -> None:
    """Refuses an optimiser that the trainer cannot drive, or that would ignore the rate."""
    form = train.shared_form()

    def start(rate: Any, options: Any) -> Any:
        return update_rule(form, options).build(rate).init(params)

    def step(rate: Any, options: Any, state: Any, params: Params) -> Any:
        return update_rule(form, options).build(rate).update(params, state, params)

    def layout(tree: Any) -> Any:
        return jax.tree.structure(tree), [(leaf.shape, leaf.dtype) for leaf in jax.tree.leaves(tree)]

    name = f"the optimizer {train.optimizer}"
    try:
        state = jax.eval_shape(start, numbers.lr, numbers.options)
        traced, after = jax.make_jaxpr(step, return_shape=True)(numbers.lr, numbers.options, state, params)
    except (TypeError, ValueError, AttributeError) as error:
        reason = str(error).strip().partition("\n")[0]
        raise UsageError(
            f"{name} cannot take a step ({type(error).__name__}: {reason}). Its `build` should return an Optax "
            "transformation that does not branch on the rate or on a traced option, and whose `update` needs only "
            "the gradients, the state and the parameters, and no loss value or loss function"
        ) from error
    if any(jax.dtypes.issubdtype(leaf.dtype, jax.dtypes.prng_key) for leaf in jax.tree.leaves(state)):
        raise UsageError(f"{name} keeps a random key, which a checkpoint cannot hold; keep its `jax.random.key_data`")
    if layout(after) != layout((params, state)):
        raise UsageError(f"{name} should give updates shaped like the parameters, and a state shaped like its first")
    rate = traced.jaxpr.invars[0]
    if not any(operand is rate for equation in traced.jaxpr.eqns for operand in equation.invars):
        raise UsageError(f"{name} does not use `rate` in its update, so train.lr and the schedule would not apply")
