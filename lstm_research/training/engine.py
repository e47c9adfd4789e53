"""A program compiled for a number of runs at a time, and for the devices at hand."""

import dataclasses
import functools
import math
from collections.abc import Iterator, Sequence
from typing import Any

import jax
import numpy as np
from jaxtyping import Int

from lstm_research.arithmetic import ceil_div
from lstm_research.backends.compiling import jit
from lstm_research.errors import UsageError
from lstm_research.network.weights import Params
from lstm_research.records.run import Scores
from lstm_research.tasks.task import Batch, Split, Sums
from lstm_research.training.program import Numbers, Program, TrainState
from lstm_research.training.run import Run

_MOST_KEPT_BYTES = 2**26

Chunk = tuple[TrainState, Numbers, Int[np.ndarray, "most_steps batch"], np.int32]
"""One run's arguments to `Program.advance`."""
Scored = tuple[Params, dict[str, Any]]
"""One run's weights, and its model's traced options."""


def check_devices(devices: int) -> None:
    if not 1 <= devices <= jax.local_device_count():
        raise UsageError(f"devices={devices}, and JAX sees {jax.local_device_count()}")


def _row_sharding(devices: int) -> jax.NamedSharding | None:
    check_devices(devices)
    mesh = jax.sharding.Mesh(jax.local_devices()[:devices], ("rows",))
    return jax.NamedSharding(mesh, jax.P("rows")) if devices > 1 else None


@functools.lru_cache(maxsize=32)
def compiled(program: Program, population: bool, devices: int) -> tuple[Any, Any]:
    """The program's `advance` and `evaluate`. A population is split over the devices; a single run, its batch."""
    if population:
        # Under vmap every branch of a switch runs, so buckets would only add work.
        program = dataclasses.replace(program, buckets=())
        return jit(jax.vmap(program.advance, (0, 0, 0, 0, None))), jit(jax.vmap(program.evaluate, (0, 0, 0, None)))
    if program.train.batch_size % devices:
        raise UsageError(f"train.batch_size={program.train.batch_size} is not a multiple of {devices} devices")
    return jit(functools.partial(program.advance, batch_sharding=_row_sharding(devices))), jit(program.evaluate)


class Engine:
    """Advances and scores up to `size` runs of one program on one task. It takes and gives arrays on the host."""

    def __init__(self, run: Run, size: int = 1, devices: int = 1) -> None:
        self.program = Program.of(run)
        self._task = run.task
        self._data = run.data
        self._sharding = _row_sharding(devices)
        self._population = size > 1
        self.size = devices * ceil_div(size, devices) if self._population else 1
        self._advance, self._evaluate = compiled(self.program, self._population, devices)
        self._train_data = jax.device_put(run.data.train)
        self._kept: dict[Split, list[Batch]] = {}

    def advance(self, chunks: Sequence[Chunk]) -> list[TrainState]:
        return self._apart(self._advance(*self._together(chunks), self._train_data), len(chunks))

    def score(self, networks: Sequence[Scored], split: Split) -> list[tuple[Scores, dict[str, dict[int, Any]]]]:
        """Each run's scores on a split, overall and by length."""
        params, options = jax.device_put(self._together(networks))
        carried = None
        totals: Any = None
        for batch in self._batches(split):
            if carried is None and self._task.carries_state:
                carried = self._together([self.program.initial_carry(len(batch.lengths))])
            sums, carried = self._evaluate(params, options, carried, batch)
            sums = jax.tree.map(lambda value: np.asarray(value, np.float64), sums)
            totals = sums if totals is None else jax.tree.map(np.add, totals, sums)
        return [self._scores(sums) for sums in self._apart(totals, len(networks))]

    def bytes_needed(self, chunk: Chunk) -> int:
        """The device memory of one call of `advance`, by the compiler's account."""
        usage = self._advance.lower(*self._together([chunk]), self._train_data).compile().memory_analysis()
        return usage.temp_size_in_bytes + 2 * usage.output_size_in_bytes

    def _batches(self, split: Split) -> Iterator[Batch]:
        """A small split stays on the device, since drawing it again can cost more than scoring it."""
        if split in self._kept:
            yield from self._kept[split]
            return
        kept = []
        size = 0
        for batch in map(jax.device_put, self._task.evaluation_batches(self._data, split)):
            size += sum(leaf.nbytes for leaf in jax.tree.leaves(batch))
            if size <= _MOST_KEPT_BYTES:
                kept.append(batch)
            yield batch
        if size <= _MOST_KEPT_BYTES:
            self._kept[split] = kept

    def _scores(self, sums: Sums) -> tuple[Scores, dict[str, dict[int, Any]]]:
        with np.errstate(all="ignore"):
            scores = self._task.metrics(sums, self._data), self._task.metrics_by_length(sums)
        return jax.tree.map(finite_or_none, scores)

    def _together(self, trees: Sequence[Any]) -> Any:
        """Spare places repeat the first run, so that the shapes stay the same as runs finish."""
        if not self._population:
            return trees[0]
        filled = [*trees, *[trees[0]] * (self.size - len(trees))]
        return jax.device_put(jax.tree.map(lambda *leaves: np.stack(leaves), *filled), self._sharding)

    def _apart(self, tree: Any, count: int) -> list[Any]:
        tree = jax.device_get(tree)
        # Copies, since a view would keep the whole population's array alive.
        return (
            [jax.tree.map(lambda leaf, i=i: leaf[i].copy(), tree) for i in range(count)] if self._population else [tree]
        )


def finite_or_none(value: Any) -> float | None:
    return float(value) if math.isfinite(value) else None
