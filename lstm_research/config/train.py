"""How a run is trained."""

import inspect
from collections.abc import Mapping
from typing import Any, Literal, Self

from lstm_research.arithmetic import ceil_div
from lstm_research.config.registry import Entry, Registry
from lstm_research.config.schema import Schema, option
from lstm_research.errors import UsageError

DEFAULT_STEPS = 5000
MAX_STEPS = 2**31 - 1
_USUAL_VALIDATION_INTERVAL = 250


class Train(Schema):
    """The options of training. Each optimiser is a subclass that may add its own, and `parse` chooses it."""

    section = "train"

    steps: int | None = option(None, "Budget in updates. Unset, with no epochs: 5000.", role="host", ge=1, le=MAX_STEPS)
    epochs: int | None = option(None, "Budget in passes over a finite training set.", role="host", ge=1)
    batch_size: int = option(32, "Sequences in an update.", ge=1, le=65_536)
    optimizer: str = option("adam", "The update rule; `lstm-research list` describes each.")
    lr: float = option(3e-3, "Peak learning rate.", role="traced", gt=0)
    momentum: float | None = option(
        None, "Momentum, or Adam's β1. Unset: 0.9, but 0 for `sgd` and 0.95 for `muon`.", role="traced", ge=0, lt=1
    )
    beta2: float | None = option(
        None, "Decay of the squared gradient. Unset: 0.999, but 0.9 for `rmsprop`.", role="traced", ge=0, lt=1
    )
    weight_decay: float | None = option(
        None, "Decoupled weight decay of matrices. Unset: 0, but 0.01 for `adamw`.", role="traced", off=0, ge=0
    )
    schedule: Literal["constant", "cosine", "linear", "exponential"] = option(
        "constant", "How the rate falls after the warm-up, over the rest of the budget."
    )
    warmup: float = option(0.0, "Share of the budget over which the rate rises from zero.", role="traced", ge=0, lt=1)
    final_lr_ratio: float | None = option(
        None, "The schedule's last rate as a share of its peak. Unset: 0.01.", role="traced", gt=0, le=1
    )
    clip: float = option(
        1.0, "Largest global norm of the gradient; 0 switches clipping off.", role="traced", off=0, ge=0
    )
    input_noise: float = option(
        0.0, "Standard deviation of Gaussian noise on the training inputs.", role="traced", off=0, ge=0
    )
    reduction: Literal["mean", "sum"] = option("mean", "Average the training loss over a sequence's steps, or sum it.")
    eval_every: int | None = option(
        None, "Updates between validations. Unset: an epoch; with a budget in steps, 250 at most.", role="host", ge=1
    )
    patience: int | None = option(None, "Stop after this many validations without a better score.", role="host", ge=1)
    stop_when_solved: bool = option(
        True, "Stop when validation meets the task's criterion, if it has one.", role="host"
    )
    precision: Literal["float32", "tensorfloat32", "bfloat16"] = option(
        "float32", "Precision of float32 matmuls on a GPU or TPU."
    )

    @classmethod
    def entry_for(cls, options: Mapping[str, Any]) -> Entry[Any]:
        """The registration of the optimiser that a config's `train` section names."""
        return OPTIMIZERS.entry(options.get("optimizer", Train.model_fields["optimizer"].default))

    @classmethod
    def parse(cls, options: Mapping[str, Any], owner: str = "") -> Self:
        if cls is not Train or not isinstance(options, Mapping):
            return super().parse(options, owner)
        entry = cls.entry_for(options)
        if Train not in entry.schema.__mro__[1:] or inspect.isabstract(entry.schema):
            raise UsageError(f"the optimizer {options['optimizer']} should subclass lr.Optimizer and define `build`")
        others = {name for other in OPTIMIZERS.entries().values() for name in other.schema.model_fields}
        if (others - set(entry.schema.model_fields)) & set(options):
            owner = options.get("optimizer", Train.model_fields["optimizer"].default)
        return entry.schema.parse({**entry.preset, **options}, owner)

    def check(self) -> None:
        if self.steps is not None and self.epochs is not None:
            raise UsageError("give train.steps or train.epochs, not both")
        if self.final_lr_ratio is not None and self.schedule == "constant":
            raise UsageError("train.final_lr_ratio needs a train.schedule other than constant")

    def budget(self, examples: int | None) -> int:
        """Updates in all, given the size of the training set, or None for an endless one."""
        if self.epochs is None:
            return self.steps or DEFAULT_STEPS
        if examples is None:
            raise UsageError("this task draws fresh examples and has no epochs; give train.steps")
        steps = self.epochs * ceil_div(examples, self.batch_size)
        if steps > MAX_STEPS:
            raise UsageError(f"train.epochs={self.epochs} makes {steps:,} updates, and the limit is {MAX_STEPS:,}")
        return steps

    def validation_interval(self, examples: int | None) -> int:
        if self.eval_every is not None:
            return self.eval_every
        if examples is None:
            return _USUAL_VALIDATION_INTERVAL
        epoch = ceil_div(examples, self.batch_size)
        return epoch if self.epochs is not None else min(epoch, _USUAL_VALIDATION_INTERVAL)


OPTIMIZERS: Registry[Train] = Registry("optimizer", "lstm_research.training")
