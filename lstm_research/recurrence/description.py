"""What a cell tells the back ends: which values feed which pre-activations, and what is done with them."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

from lstm_research.errors import UsageError

if TYPE_CHECKING:
    from jaxtyping import Array, Float

Values: TypeAlias = 'Mapping[str, Float[Array, "*batch hidden"]]'
Pointwise: TypeAlias = "Callable[[Values, Values, Values], Values]"


@dataclass(frozen=True)
class Net:
    """One pre-activation: the sum over `sources` of source @ matrix, plus a bias."""

    name: str
    """The key under which a stage's function finds it in `net`."""
    sources: tuple[str, ...] = ("x", "h")
    """Each is the input `x`, a state variable at the previous step, or a result of an earlier stage."""
    bias: bool = True
    """Whether a bias is added."""


@dataclass(frozen=True)
class Stage:
    """Some matmuls, and then a function that treats each unit on its own."""

    nets: tuple[Net, ...]
    """The pre-activations that the matmuls give."""
    pointwise: Pointwise
    """A function of `(net, prev, unit)` that returns a dict of values.

    `net` holds this stage's pre-activations, `prev` the previous state and the results of earlier stages, and `unit`
    the per-unit parameters. The last stage returns the whole new state; the others return no state variable's name.
    Any other result, such as a gate, is there for later stages and for traces.
    """


@dataclass(frozen=True)
class Recurrence:
    """One step of a cell. `Cell` has an example."""

    stages: tuple[Stage, ...]
    """The stages, in the order in which they run."""
    state: tuple[str, ...] = ("h",)
    """The names of the state variables. Each has one value for each unit and starts at zero, and `h` is the output."""
    units: tuple[str, ...] = ()
    """Names of per-unit parameters, such as peepholes."""
    inputs: tuple[str, ...] = ("x",)
    """The names of the sequences that the cell reads. A cell of your own has only `x`."""
    heads: int = 1
    """The number of blocks in the matrices of the `headwise` sources."""
    headwise: tuple[str, ...] = ()
    """Sources whose matrices are block-diagonal, with a block for each head."""
    detached: tuple[str, ...] = ()
    """Sources to which the matmuls pass no gradient."""
    scalars: tuple[str, ...] = ()
    """Names of parameters that are one number for the whole layer. A stage finds them in `unit`."""
    uniform_noise: tuple[str, ...] = ()
    """Names of noise from [0, 1), drawn in training for each row, step and unit. A stage finds it in `unit`."""
    normal_noise: tuple[str, ...] = ()
    """The same, from the standard normal distribution."""

    @property
    def noise(self) -> tuple[str, ...]:
        return self.uniform_noise + self.normal_noise

    def __post_init__(self) -> None:
        if "h" not in self.state:
            raise UsageError(f"a recurrence's state should include its output, h; this one's is {self.state}")
        if not any(net.sources for net in self.nets):
            raise UsageError("a recurrence needs at least one net with a source")
        names = [net.name for net in self.nets]
        if len(set(names)) < len(names):
            raise UsageError(f"each net of a recurrence needs a name of its own, and these are {names}")
        in_unit = [*self.units, *self.scalars, *self.noise]
        taken = {*self.inputs, *(source for net in self.nets for source in net.sources)}
        if len(set(in_unit)) < len(in_unit) or taken & set(self.noise):
            raise UsageError(
                f"each parameter and noise of a recurrence needs a name of its own, and these are {in_unit}"
            )

    def step(self, nets: Values, state: Values, units: Values) -> Values:
        """Returns every value that the stages name, without taking any matmul.

        Args:
            nets: The pre-activations of all stages.
            state: The state before the step.
            units: The per-unit parameters.
        """
        results: Values = {}
        for stage in self.stages:
            own = {net.name: nets[net.name] for net in stage.nets}
            results = {**results, **stage.pointwise(own, {**state, **results}, units)}
        return results

    @property
    def nets(self) -> tuple[Net, ...]:
        return tuple(net for stage in self.stages for net in stage.nets)

    def matrix_shape(self, source: str, source_width: int, hidden: int) -> tuple[int, ...]:
        if source in self.headwise:
            return self.heads, source_width // self.heads, hidden // self.heads
        return source_width, hidden


class Weights(NamedTuple):
    """The parameters of a `Recurrence`."""

    matrices: Mapping[str, Mapping[str, Float[Array, "*heads source hidden"]]]
    """By net, then by source."""
    biases: Mapping[str, Float[Array, " hidden"]]
    units: Mapping[str, Float[Array, " hidden"]]
