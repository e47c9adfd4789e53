"""Predicting people's paths as a task: a plugin."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, PRNGKeyArray

import lstm_research as lr

tracks, windows, networks = (
    lr.load_plugin(Path(__file__).with_name(f"{name}.py")) for name in ("tracks", "windows", "network")
)
_HELD_OUT_SHARE = 0.15
_HELD_OUT_ROWS = 8
_PUBLIC_TEST_SCENE = "crowds_zara01"


@lr.register_task("social_lstm", "Predict people's paths from tracks; the ETH and UCY crowds unless given files")
class Paths(lr.Task):
    """One scene is held out to test on, and the end of each other scene to validate on. A lone scene is cut in three.

    The average displacement error (ADE) is the distance from the predicted mean to the true position, averaged over
    the predicted steps of everyone who is seen throughout a window. The final one (FDE) is that at the last step. Both
    are in the files' unit, and from one guess, not the best of several. The network and the loss measure in strides,
    where a stride is the root mean square of one step's move in the training split.
    """

    metric = lr.Metric(name="ade", label="ADE")
    revision = " ".join(module.__name__ for module in (tracks, windows, networks))

    path: str | None = lr.option(
        None, "A file of frame, id, x, y, or a folder with one per scene. Unset: ETH and UCY.", role="host"
    )
    test_scene: str | None = lr.option(
        None,
        f"The scene to test on: its file's name, without the suffix. For ETH and UCY: {_PUBLIC_TEST_SCENE}.",
        role="host",
    )
    frame_step: int | None = lr.option(
        None, "Frames in one step. Unset: each file's most common gap.", role="host", ge=1
    )
    observed: int = lr.option(8, "Steps that are given.", ge=2, le=1000)
    predicted: int = lr.option(12, "Steps to predict.", ge=1, le=1000)
    pooling: bool = lr.option(True, "Whether a person's cell reads the neighbours' outputs.")
    squares: int = lr.option(4, "Squares along one side of the grid of neighbours.", ge=1, le=32)
    square_size: float = lr.option(3.0, "The side of a square, in strides.", gt=0)

    def splits(self, files: Mapping[str, Path]) -> dict[str, list[Any]]:
        """Returns the windows of `train`, `valid` and `test`."""
        scenes = {}
        steps = self.observed + self.predicted
        for name, file in files.items():
            found = tracks.read_tracks(file)
            gap = self.frame_step or windows.usual_gap(found)
            scenes[name] = windows.cut(found, gap, self.observed, self.predicted)
            if not scenes[name]:
                raise lr.UsageError(f"no one in {file} is seen at {steps} steps in a row, with task.frame_step={gap}")
        held_out = self.test_scene or (_PUBLIC_TEST_SCENE if self.path is None else None)
        if len(scenes) == 1 and held_out is None:
            scenes[name], test = windows.split_in_time(scenes[name], _HELD_OUT_SHARE)
        elif len(scenes) == 1:
            raise lr.UsageError(f"{self.path} has one scene, whose end is the test split; leave task.test_scene unset")
        elif held_out in scenes:
            test = scenes.pop(held_out)
        else:
            raise lr.UsageError(f"task.test_scene should be one of {', '.join(scenes)}")
        earlier, later = zip(*(windows.split_in_time(scene, _HELD_OUT_SHARE) for scene in scenes.values()), strict=True)
        splits = {"train": [w for scene in earlier for w in scene], "valid": [w for scene in later for w in scene]}
        if not all([*splits.values(), test]):
            raise lr.UsageError(f"{self.path} has too few frames for three splits with windows of {steps} steps")
        return splits | {"test": test}

    def load(self) -> lr.Data:
        files = tracks.scene_files(self.path)
        splits = self.splits(files)
        stride = float(np.sqrt((np.diff(windows.complete_paths(splits["train"]), axis=1) ** 2).sum(-1).mean()))
        if not stride:
            raise lr.UsageError(f"no one moves in the training split of {self.path}")
        # They are shuffled, since windows that follow each other are nearly the same, and would fill a row.
        shuffled = [splits["train"][place] for place in np.random.default_rng(0).permutation(len(splits["train"]))]
        train = windows.pack(shuffled, self.observed, stride)
        seen, future = np.split(windows.complete_paths(splits["test"]), [self.observed], axis=1)
        design = networks.Design(self.predicted, self.pooling, self.squares, self.square_size)
        return lr.Data(
            lr.Signature(2, 5, time_scale=self.observed + self.predicted),
            network=design,
            trivial=_errors(seen[:, -1:], future),
            train=train,
            examples=len(train["group"]),
            held_out={split: windows.pack(splits[split], self.observed, stride) for split in ("valid", "test")},
            checksum=" ".join(f"{name}:{lr.checksum(file)}" for name, file in files.items()),
            baselines={"constant velocity": _errors(constant_velocity(seen, self.predicted), future)},
            preprocessing={
                "stride": stride,
                "paths": {name: len(windows.complete_paths(split)) for name, split in splits.items()},
            },
        )

    def training_batch(self, train: Any, key: PRNGKeyArray, rows: Int[Array, " batch"], memory: Any) -> lr.Batch:
        """Each row is turned by a random angle, since a new scene has its own directions."""
        arrays = {name: values[rows] for name, values in train.items()}
        angle = jax.random.uniform(key, rows.shape, maxval=2 * jnp.pi)
        turn = jnp.array([[jnp.cos(angle), -jnp.sin(angle)], [jnp.sin(angle), jnp.cos(angle)]])
        return self.as_batch(arrays | {"paths": jnp.einsum("ijb,bptj->bpti", turn, arrays["paths"])})

    def evaluation_batches(self, data: lr.Data, split: str) -> Iterator[lr.Batch]:
        return map(self.as_batch, lr.fixed_batches(data.held_out[split], _HELD_OUT_ROWS))

    def as_batch(self, arrays: Mapping[str, Any]) -> lr.Batch:
        paths = arrays["paths"]
        present = arrays["present"]
        now = self.observed
        crowd = networks.Crowd(paths[:, :, :now], present[:, :, :now], arrays["group"])
        scored = present[:, :, now:] & present.all(-1, keepdims=True)
        return lr.Batch(crowd, np.full(len(paths), paths.shape[2], np.int32), paths[:, :, now:], scored)

    def losses(self, outputs: Any, batch: lr.Batch) -> Float[Array, "batch people predicted"]:
        return -outputs.log_density(batch.targets)

    def sums(self, outputs: Any, batch: lr.Batch) -> dict[str, Array]:
        distances = jnp.where(batch.scored, jnp.linalg.norm(outputs.mean - batch.targets, axis=-1), 0)
        return {**super().sums(outputs, batch), "distances": distances.sum((0, 1))}

    def metrics(self, sums: Mapping[str, Any], data: lr.Data) -> dict[str, float]:
        by_step = sums["distances"] * data.preprocessing["stride"] / (sums["count"] / self.predicted)
        return super().metrics(sums, data) | _summary(by_step)

    def predict(self, network: Any, stride: float, window: Any) -> Float[np.ndarray, "people predicted 2"]:
        """Predicts the mean paths of a window's people, in the file's coordinates."""
        guess, _ = network(self.as_batch(windows.pack([window], self.observed, stride)).inputs)
        return np.asarray(guess.mean[0, : len(window.paths)], float) * stride + windows.centre(window, self.observed)


def constant_velocity(seen: Float[np.ndarray, "paths observed 2"], steps: int) -> Float[np.ndarray, "paths steps 2"]:
    """Repeats the last observed move."""
    return seen[:, -1:] + np.arange(1, steps + 1)[:, None] * (seen[:, -1:] - seen[:, -2:-1])


def _errors(guess: Float[np.ndarray, "paths #steps 2"], truth: Float[np.ndarray, "paths steps 2"]) -> dict[str, float]:
    return _summary(np.linalg.norm(guess - truth, axis=-1).mean(0))


def _summary(by_step: Sequence[float]) -> dict[str, float]:
    return {"ade": float(np.mean(by_step)), "fde": float(by_step[-1])}
