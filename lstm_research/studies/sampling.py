"""A search's trials. Each follows from the study's seed and its number, so a search can grow, and all rows share it."""

import itertools
import math
import zlib
from collections.abc import Mapping
from typing import Any

import numpy as np
from jaxtyping import Float, Int

from lstm_research.config.schema import Schema, types_of
from lstm_research.config.study import Search
from lstm_research.records.run import EDITION

# Final runs take the seeds below this, so they never repeat a trial's luck.
_FIRST_TRIAL_SEED = 2**30


def trial_seed(study_seed: int, trial: int) -> int:
    return _FIRST_TRIAL_SEED + (zlib.crc32(str(study_seed).encode()) + trial) % _FIRST_TRIAL_SEED


def draw_trials(search: Search, study_seed: int, edition: int = EDITION) -> list[dict[str, Any]]:
    """The values of each trial, by dotted name. The order of the names in the file makes no difference."""
    names = sorted(search.space)
    if search.sampler == "sobol":
        from scipy.stats import qmc

        points = qmc.Sobol(len(names), rng=study_seed).random_base2((search.trials - 1).bit_length())[: search.trials]
    else:
        streams = [np.random.default_rng([study_seed, zlib.crc32(name.encode())]) for name in names]
        points = np.stack([stream.random(search.trials) for stream in streams], axis=1)
    sizes = {place: len(listed) for place, name in enumerate(names) if (listed := search.space[name].choice)}
    if sizes and edition > 1:
        places = list(sizes)
        chosen = _without_early_repeats(points[:, places], list(sizes.values()), distinct=len(sizes) == len(names))
        points[:, places] = (chosen + 0.5) / list(sizes.values())
    return [
        {name: search.space[name].at(point[names.index(name)]) for name in search.space} for point in points.tolist()
    ]


def _without_early_repeats(
    points: Float[np.ndarray, "trials options"], sizes: list[int], distinct: bool
) -> Int[np.ndarray, "trials options"]:
    """Each trial's place in each list. A draw stands unless another value of its list has been tried less often.

    With `distinct`, the lists are the whole space, so a combination does not come again until all have come.
    """
    counts = [np.zeros(size, int) for size in sizes]
    trials = []
    tried: set[tuple[int, ...]] = set()
    for point in points:
        rarest = [np.flatnonzero(count == count.min()).tolist() for count in counts]
        drawn = [divmod(quantile * size, 1) for quantile, size in zip(point, sizes, strict=True)]
        trial = tuple(
            int(place) if place in allowed else allowed[int(rest * len(allowed))]
            for (place, rest), allowed in zip(drawn, rarest, strict=True)
        )
        if distinct:
            by_use = [np.argsort(count, kind="stable").tolist() for count in counts]
            others = itertools.chain([trial], itertools.product(*rarest), itertools.product(*by_use))
            trial = next(other for other in others if other not in tried)
            tried.add(trial)
            if len(tried) == math.prod(sizes):
                tried.clear()
        for count, place in zip(counts, trial, strict=True):
            count[place] += 1
        trials.append(trial)
    return np.array(trials)


def as_options(values: Mapping[str, Any], search: Search, schemas: Mapping[str, type[Schema]]) -> dict[str, Any]:
    """Rounds the draws for whole-number options, and keeps ten digits of others, which all machines agree on."""

    def converted(name: str, value: Any) -> Any:
        section, _, option = name.partition(".")
        field = schemas[section].model_fields.get(option)
        if field is None or search.space[name].choice is not None:
            return value
        return round(value) if int in types_of(field) else float(f"{value:.10g}")

    return {name: converted(name, value) for name, value in values.items()}
