"""What the author of a cell writes: its step, and how its parameters start."""

from __future__ import annotations

import abc
from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np
import pydantic

from lstm_research.config.model import Model
from lstm_research.config.starting_weights import draw_matrix, draw_vector
from lstm_research.recurrence.description import Recurrence

if TYPE_CHECKING:
    from jaxtyping import Float


class CellEquations(Model):
    """The part of `Cell` that layers read. It knows nothing of how it is run."""

    _training: bool = pydantic.PrivateAttr(False)

    @abc.abstractmethod
    def recurrence(self) -> Recurrence:
        """Returns the wiring and the equations of one step."""

    @property
    def training(self) -> bool:
        """In a stage's function: whether this is a training step, and not validation, a test or a prediction."""
        return self._training

    def sharing(self) -> Mapping[str, int]:
        """Returns, for each net or state variable that has one value for several neighbouring units, how many."""
        return {}

    def initial_matrix(
        self, rng: np.random.Generator, net: str, source: str, shape: tuple[int, ...]
    ) -> Float[np.ndarray, "*heads source hidden"]:
        """Returns the starting weights of one matrix.

        Args:
            rng: A random stream for this matrix alone.
            net: The name of the net that the matrix feeds.
            source: The name of the value that it reads.
            shape: The shape to return.
        """
        return draw_matrix(self, rng, shape)

    def initial_unit(self, rng: np.random.Generator, name: str) -> Float[np.ndarray, " hidden"]:
        """Returns the starting values of a per-unit parameter.

        Args:
            rng: A random stream for this parameter alone.
            name: One of the recurrence's `units`.
        """
        return draw_vector(self, rng, self.hidden)

    def initial_scalar(self, rng: np.random.Generator, name: str) -> float:
        """Returns the starting value of a scalar parameter.

        Args:
            rng: A random stream for this parameter alone.
            name: One of the recurrence's `scalars`.
        """
        return float(draw_vector(self, rng, 1)[0])

    def bias_offsets(self, rng: np.random.Generator) -> Mapping[str, Float[np.ndarray, " _gates"] | float]:
        """Returns what is added to the starting bias of some nets, such as the forget gate's, by the nets' names.

        Args:
            rng: A random stream that all of the nets share, so that their offsets can agree.
        """
        return {}
