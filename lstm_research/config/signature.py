"""What a task asks of a model."""

from dataclasses import dataclass

USUAL_LENGTH = 1024
"""Stands for the longest sequence of a task that does not know it."""


@dataclass(frozen=True)
class Signature:
    """The network that a task needs.

    Example:
        >>> lr.Signature(inputs=3, outputs=2, tokens=True).per_step
        True
    """

    inputs: int
    """The number of features in a step, or the size of the vocabulary if `tokens`."""
    outputs: int
    """The number of units in the readout."""
    tokens: bool = False
    """Whether each step's input is a whole number that names a symbol."""
    per_step: bool = True
    """Whether the network gives an output at every step, or one for the sequence."""
    causal: bool = True
    """Whether later inputs give the targets away, so that a model which sees the future is refused."""
    time_scale: int = 100
    """The longest dependency, in steps. It is the default range of chrono initialisation."""
    max_length: int | None = None
    """The longest sequence of any split, if it is known; with `open_ended`, the longest in training."""
    padding_index: int | None = None
    """A token whose embedding is zero and stays so."""
    open_ended: bool = False
    """Whether sequences longer than `max_length` may come, in a held-out split or after training."""

    @property
    def length(self) -> int:
        """`max_length`, or a usual length if that is not known."""
        return self.max_length or USUAL_LENGTH
