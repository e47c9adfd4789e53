"""Where and how a study's runs are trained. None of it is part of a run's identity."""

import re
from typing import Literal

from lstm_research.config.schema import Schema, option
from lstm_research.errors import UsageError

_EXECUTORS_OF = {
    "workers": ("processes", "ray"),
    "population": ("population",),
    "devices": ("population",),
    "ray_address": ("ray",),
    "ray_cpus": ("ray",),
    "ray_gpus": ("ray",),
}


class Watching(Schema):
    """What a run writes while it trains."""

    checkpoint_seconds: float = option(60, "Seconds between checkpoints.", ge=0)
    tensorboard: bool = option(False, "Also log to TensorBoard, in each run's folder.")


class Resources(Watching):
    executor: Literal["auto", "processes", "population", "ray"] = option(
        "auto", "`auto` is `processes` on a CPU, and `population` on a GPU or TPU."
    )
    workers: int | None = option(
        None, "Runs at a time. Unset: one a core, or all that Ray has room for.", ge=1, le=4096
    )
    population: int | None = option(None, "Runs in a population. Unset: as many as fit in memory.", ge=1)
    devices: int | None = option(None, "Devices to split a population over. Unset: all.", ge=1)
    shard: str | None = option(None, "I/N: train only share I of N, counting from 0, as in a job array.")
    ray_address: str = option("auto", "The address of a running Ray cluster.")
    ray_cpus: float = option(1, "CPUs that Ray sets aside for a run.", gt=0)
    ray_gpus: float = option(0, "GPUs, or a fraction of one, that Ray sets aside for a run.", ge=0)

    @property
    def shard_numbers(self) -> tuple[int, int]:
        match = re.fullmatch(r"(\d+)/(\d+)", self.shard or "0/1")
        if not match or int(match[1]) >= int(match[2]):
            raise UsageError(f"shard={self.shard} should be I/N, with I from 0 to N − 1")
        return int(match[1]), int(match[2])

    def check(self) -> None:
        _ = self.shard_numbers

    def executor_on(self, platform: str) -> str:
        """Chooses the executor for a platform, and refuses the options of other executors."""
        automatic = "processes" if platform == "cpu" else "population"
        kind = automatic if self.executor == "auto" else self.executor
        for name, kinds in _EXECUTORS_OF.items():
            if getattr(self, name) != Resources.model_fields[name].default and kind not in kinds:
                raise UsageError(f"{name} applies to executor={' or '.join(kinds)}, and this is {kind}")
        return kind
