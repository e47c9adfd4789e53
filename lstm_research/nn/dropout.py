"""Dropout whose rates may be traced, so that runs which differ in them share a program."""

from collections.abc import Mapping
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, PRNGKeyArray

from lstm_research.config.model import DROPOUT_OPTIONS, Model


def rates_of(model: Model) -> dict[str, float]:
    """The model's dropout options that are not zero."""
    return {name: getattr(model, name) for name in DROPOUT_OPTIONS if getattr(model, name)}


class Dropout(NamedTuple):
    """A key and the rates in use, by option name. `NO_DROPOUT` has no rates."""

    key: PRNGKeyArray | None
    rates: Mapping[str, Float[Array, ""] | float]
    segment: Int[Array, ""] | None = None
    """Which part of a sequence this is. Masks that hold for a whole sequence ignore it."""

    def fold_in(self, index: int) -> "Dropout":
        """An independent source, for one part of a model."""
        return self if self.key is None else self._replace(key=jax.random.fold_in(self.key, index))

    def mask(self, kind: str, shape: tuple[int, ...]) -> Float[Array, "..."] | None:
        """Zeros and 1 / (1 − rate), or None if this kind of dropout is off."""
        if self.key is None or kind not in self.rates:
            return None
        keep = 1 - self.rates[kind]
        key = jax.random.fold_in(self.key, DROPOUT_OPTIONS.index(kind))
        if kind == "dropout" and self.segment is not None:
            key = jax.random.fold_in(key, self.segment)
        kept = jax.random.bernoulli(key, keep, shape)
        return jnp.where(kept, 1 / keep, 0).astype(jnp.float32)

    def apply(self, kind: str, x: Float[Array, "batch time features"]) -> Float[Array, "batch time features"]:
        batch, steps, features = x.shape
        # Drawn with time first, so that a step's mask does not depend on how much padding follows it.
        mask = self.mask(kind, (1 if kind == "spatial_dropout" else steps, batch, features))
        return x if mask is None else x * mask.swapaxes(0, 1).astype(x.dtype)


NO_DROPOUT = Dropout(None, {})
