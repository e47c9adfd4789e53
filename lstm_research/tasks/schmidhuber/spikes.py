"""Timing, from Gers, Schraudolph and Schmidhuber (2002): the tasks for which peepholes were added."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, NamedTuple

from lstm_research.config.schema import option
from lstm_research.config.signature import Signature
from lstm_research.errors import UsageError
from lstm_research.lazy import jax, jnp
from lstm_research.tasks.generated import MAX_LENGTH
from lstm_research.tasks.schmidhuber.tolerance import ToleranceTask, accuracy_solved_when
from lstm_research.tasks.task import Batch, register_task

if TYPE_CHECKING:
    from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

    from lstm_research.tasks.generated import Sizes, Stream
    from lstm_research.tasks.schmidhuber.tolerance import Outputs


class _SpikeTrain(NamedTuple):
    spiking: Bool[Array, " time"]
    delays: Float[Array, " time"]
    """For each step, the delay of the next spike."""
    length: Int[Array, ""]


class _Spikes(ToleranceTask):
    """Spike n comes `interval` + I(n) steps after the one before, where the delay I(n) is a random whole number.

    Departure: a stream has a fixed number of spikes and one update. The paper's ends at the first error, or after 100
    spikes in training and 1,000 in testing.
    """

    metric = accuracy_solved_when("every error < 0.49 in every validation stream")
    tolerance = 0.49

    interval: int = option(10, "Fewest steps from spike to spike; the paper's F.", role="length", ge=2, le=MAX_LENGTH)
    delays: int = option(2, "Distinct delays: 0, 1 and so on.", ge=2, le=1000)
    spikes: int = option(10, "Spikes in a stream.", ge=1, le=MAX_LENGTH)

    def check(self) -> None:
        if self._max_steps() > MAX_LENGTH:
            raise UsageError(
                f"task.spikes={self.spikes} makes streams of {self._max_steps():,} steps; the limit is {MAX_LENGTH:,}"
            )

    def signature(self) -> Signature:
        return Signature(1, 1, time_scale=self.interval + self.delays, max_length=self.shared_form()._max_steps())

    def trivial(self) -> Mapping[str, float]:
        return {"accuracy": self.delays ** -float(self.spikes)}

    def _draw(self, key: PRNGKeyArray, sizes: Sizes) -> _SpikeTrain:
        delays = jax.random.randint(key, (self.spikes,), 0, self.delays)
        times = jnp.cumsum(sizes["interval"] + delays)
        spiking = jnp.zeros(self._max_steps(), bool).at[times - 1].set(True)
        coming = jnp.minimum(jnp.cumsum(spiking) - spiking, self.spikes - 1)
        return _SpikeTrain(spiking, delays[coming].astype(jnp.float32), times[-1])

    def _max_steps(self) -> int:
        return self.spikes * (self.interval + self.delays - 1)


@register_task("timed_spikes", "2002: spike on time, at intervals that the input sets")
class TimedSpikes(_Spikes):
    """The paper's "generating timed spikes" (GTS). The input is the next spike's delay, and the target 1 at a spike."""

    def example(self, key: PRNGKeyArray, sizes: Sizes, split: Stream) -> Batch:
        spiking, delays, length = self._draw(key, sizes)
        return Batch(delays[:, None], length, spiking.astype(jnp.float32), jnp.arange(len(spiking)) < length)


@register_task("spike_delays", "2002: at each spike, say by how many steps it was late")
class SpikeDelays(_Spikes):
    """The paper's "measuring spike delays" (MSD), or its NMSD with one spike.

    The output unit is linear, since a delay can exceed 1.
    """

    def trivial(self) -> Mapping[str, float]:
        return {"loss": (self.delays**2 - 1) / 24, **super().trivial()}

    def example(self, key: PRNGKeyArray, sizes: Sizes, split: Stream) -> Batch:
        spiking, delays, length = self._draw(key, sizes)
        return Batch(spiking.astype(jnp.float32)[:, None], length, delays, spiking)

    def activations(self, outputs: Outputs) -> Outputs:
        return outputs
