"""Dropout whose rates may be traced, so that runs which differ in them share a program."""

from collections.abc import Mapping
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, PRNGKeyArray

from lstm_research.config.model import DROPOUT_OPTIONS, Model
from lstm_research.errors import UsageError


def rates_of(model: Model) -> dict[str, float]:
    """The model's dropout options that are not zero."""
    return {name: getattr(model, name) for name in DROPOUT_OPTIONS if getattr(model, name)}


class Dropout(NamedTuple):
    """The source of noise in a call: a key, and the dropout rates by option name. Outside training it has neither.

    Example:
        >>> dropout = lr.Dropout(jax.random.key(0), {"dropout": 0.5})
        >>> np.unique(dropout.apply("dropout", jnp.ones((2, 9, 4)))).tolist()
        [0.0, 2.0]
    """

    key: PRNGKeyArray | None
    """None outside training."""
    rates: Mapping[str, Float[Array, ""] | float]
    """The rates that are not zero, by the name of their option."""
    segment: Int[Array, ""] | int | None = None
    """Which segment of a sequence this is. Masks that hold for a whole sequence ignore it."""

    @property
    def training(self) -> bool:
        """Whether this is a training step."""
        return self.key is not None

    def fold_in(self, index: int) -> "Dropout":
        """Returns an independent source, for one part of a model.

        Args:
            index: A number that tells that part from the others.
        """
        return self if self.key is None else self._replace(key=jax.random.fold_in(self.key, index))

    def noise_key(self, index: int = 0) -> PRNGKeyArray:
        """Returns a key for noise of a model's own, which is new in each update and segment. It needs `training`.

        Args:
            index: A number that tells this noise from any other in the same layer.
        """
        if self.key is None:
            raise UsageError("there is no noise outside training; test dropout.training first")
        key = jax.random.fold_in(self.key, len(DROPOUT_OPTIONS) + index)
        return key if self.segment is None else jax.random.fold_in(key, self.segment)

    def with_rates(self, rates: Mapping[str, float]) -> "Dropout":
        """Returns the source with some rates replaced. A rate of zero turns that dropout off.

        Args:
            rates: The new rates, by the name of their option.
        """
        kept = {name: rate for name, rate in self.rates.items() if name not in rates}
        return self._replace(rates=kept | {name: rate for name, rate in rates.items() if rate}) if rates else self

    def mask(self, kind: str, shape: tuple[int, ...]) -> Float[Array, "..."] | None:
        """Returns a mask of zeros and 1 / (1 − rate), or None if this kind of dropout is off.

        Args:
            kind: `dropout`, `recurrent_dropout` or `spatial_dropout`.
            shape: The shape of the mask.
        """
        if self.key is None or kind not in self.rates:
            return None
        keep = 1 - self.rates[kind]
        key = jax.random.fold_in(self.key, DROPOUT_OPTIONS.index(kind))
        if kind == "dropout" and self.segment is not None:
            key = jax.random.fold_in(key, self.segment)
        kept = jax.random.bernoulli(key, keep, shape)
        return jnp.where(kept, 1 / keep, 0).astype(jnp.float32)

    def apply(self, kind: str, x: Float[Array, "batch time features"]) -> Float[Array, "batch time features"]:
        """Returns `x` with this kind of dropout applied, if it is on.

        Args:
            kind: `dropout`, for a new mask at each step, or `spatial_dropout`, for one mask for each sequence.
            x: The values, of the shape (batch, time, features).
        """
        batch, steps, features = x.shape
        # Drawn with time first, so that a step's mask does not depend on how much padding follows it.
        mask = self.mask(kind, (1 if kind == "spatial_dropout" else steps, batch, features))
        return x if mask is None else x * mask.swapaxes(0, 1).astype(x.dtype)


NO_DROPOUT = Dropout(None, {})
