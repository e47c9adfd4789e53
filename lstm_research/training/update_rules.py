"""The base of optimisers, and the built-in ones."""

from __future__ import annotations

import abc
import re
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, ClassVar

from lstm_research.config.train import OPTIMIZERS, Train
from lstm_research.errors import UsageError
from lstm_research.lazy import optax

if TYPE_CHECKING:
    from jaxtyping import Array, Float
    from optax import GradientTransformation

register_optimizer = OPTIMIZERS.register

COMMON_OPTIONS = ("momentum", "beta2", "weight_decay")
"""The options of `Train` that only some optimisers use."""


class Optimizer(Train):
    """An update rule with its options, which become `train.*` options. Subclasses implement `build`.

    The trainer adds gradient clipping, the schedule and weight decay. To use `momentum` or `beta2`, declare it with a
    default. Declare numbers with `role="traced"`, so that a sweep over them compiles once.

    Example:
        >>> import optax
        >>> class Lion(lr.Optimizer):
        ...     momentum: float = lr.option(0.9, "Weight of the past in the update.", role="traced", ge=0, lt=1)
        ...
        ...     def build(self, rate):
        ...         return optax.lion(rate, b1=self.momentum, weight_decay=0)
    """

    revision: ClassVar[int]
    """Part of a run's identity: set it after an edit that the fingerprint cannot show."""
    when_unset: ClassVar[Mapping[str, float]] = {"weight_decay": 0.0}
    """Defaults of common options that stay out of a run's config, and so out of its id."""

    @abc.abstractmethod
    def build(self, rate: Float[Array, ""]) -> GradientTransformation:
        """Makes the Optax optimiser for one step.

        Its `update` gets the gradients, its state and the parameters, and nothing else. Gradients and parameters are
        flat dicts whose keys are paths, as in `weights.npz`.

        Args:
            rate: The learning rate at this step of the schedule, as a JAX scalar.

        Returns:
            A transformation whose updates are added to the parameters, such as `optax.adam(rate)`.
        """

    @classmethod
    def uses(cls, name: str) -> bool:
        """Whether one of the common options applies to this optimiser."""
        return name in cls.when_unset or cls.model_fields[name].default is not None

    def check(self) -> None:
        super().check()
        for name in COMMON_OPTIONS:
            if getattr(self, name) and not self.uses(name):
                entries = OPTIMIZERS.entries().items()
                others = [
                    key for key, entry in entries if issubclass(entry.schema, Optimizer) and entry.schema.uses(name)
                ]
                raise UsageError(f"train.{name} does not apply to {self.optimizer}, only to {', '.join(others)}")


class Elementwise(Optimizer):
    """A built-in rule that treats each weight alone, starts from zeros, and leaves zero padding at zero."""

    @abc.abstractmethod
    def direction(self) -> GradientTransformation:
        """The update before weight decay, and before it is multiplied by minus the rate."""

    def build(self, rate: Float[Array, ""]) -> GradientTransformation:
        return optax.chain(self.direction(), optax.scale(-rate))


@register_optimizer("adam", "Adam")
class Adam(Elementwise):
    when_unset: ClassVar[Mapping[str, float]] = {"momentum": 0.9, "beta2": 0.999}

    def direction(self) -> GradientTransformation:
        return optax.scale_by_adam(self.momentum, self.beta2)


@register_optimizer("adamw", "Adam with decoupled weight decay")
class AdamW(Adam):
    when_unset: ClassVar[Mapping[str, float]] = {**Adam.when_unset, "weight_decay": 0.01}


@register_optimizer("rmsprop", "RMSprop")
class RMSprop(Elementwise):
    when_unset: ClassVar[Mapping[str, float]] = {"beta2": 0.9}

    def direction(self) -> GradientTransformation:
        return optax.scale_by_rms(self.beta2, eps_in_sqrt=False)


@register_optimizer("nesterov", "SGD with Nesterov momentum and a step of lr × (1 − momentum), as in Greff's study")
class Nesterov(Elementwise):
    when_unset: ClassVar[Mapping[str, float]] = {"momentum": 0.9, "weight_decay": 0.0}

    def direction(self) -> GradientTransformation:
        assert self.momentum is not None
        return optax.chain(optax.trace(self.momentum, nesterov=True), optax.scale(1 - self.momentum))


@register_optimizer("sgd", "SGD with classical momentum, which is 0 by default")
class SGD(Elementwise):
    when_unset: ClassVar[Mapping[str, float]] = {"momentum": 0.0, "weight_decay": 0.0}

    def direction(self) -> GradientTransformation:
        return optax.trace(self.momentum)


@register_optimizer("muon", "Orthogonalised momentum for hidden matrices, and Adam for the other parameters")
class Muon(Optimizer):
    """Jordan et al. (2024), with the scaling of Liu et al. (2025), under which one rate suits both Muon and Adam.

    A matrix moves by rate × 0.2 √max(rows, columns) times its Nesterov momentum, which five Newton-Schulz steps have
    made nearly orthogonal. In an array with more axes, such as (heads, rows, columns), each matrix is treated alone.
    """

    when_unset: ClassVar[Mapping[str, float]] = {"momentum": 0.95, "beta2": 0.999, "weight_decay": 0.0}

    def build(self, rate: Float[Array, ""]) -> GradientTransformation:
        def hidden_matrices(params: Mapping[str, Any]) -> dict[str, bool]:
            return {path: is_hidden_matrix(path, value) for path, value in params.items()}

        def axes(params: Mapping[str, Any]) -> dict[str, Any]:
            last_two = optax.contrib.MuonDimensionNumbers(-2, -1)
            return {path: last_two if chosen else None for path, chosen in hidden_matrices(params).items()}

        # Optax's own Nesterov option adds a bias correction that the published rule lacks, and turns Adam into NAdam.
        momentum = optax.masked(optax.trace(self.momentum, nesterov=True), hidden_matrices)
        orthogonalised = optax.contrib.muon(
            rate, beta=0, nesterov=False, adam_b2=self.beta2, muon_weight_dimension_numbers=axes, consistent_rms=0.2
        )
        return optax.chain(momentum, orthogonalised)


def is_hidden_matrix(path: str, value: Any) -> bool:
    """Not a vector, an embedding, the readout, or a depthwise convolution, whose (taps, channels) is no linear map."""
    shape = getattr(value, "shape", ())  # Optax leaves a placeholder where it has masked a parameter
    if len(shape) < 2 or min(shape[-2:]) == 1:
        return False
    is_depthwise = len(shape) == 2 and re.search(r"conv(?!olved)", path)
    return not (is_depthwise or re.search("embed|readout|bias", path))
