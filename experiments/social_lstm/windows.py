"""Tracks cut into windows of observed and future steps, and packed into rows of one size."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

_MIN_PLACES = 64


class Window(NamedTuple):
    """Everyone who is in view at the last observed step, whether or not they stay: that would tell of the future."""

    start: int
    end: int
    """The first frame and the last."""
    paths: Float[np.ndarray, "people steps 2"]
    """NaN where a person is not in view."""

    @property
    def complete(self) -> Bool[np.ndarray, " people"]:
        """Who is seen at every step, and so is scored."""
        return ~np.isnan(self.paths).any((1, 2))


def usual_gap(tracks: Any) -> int:
    """Returns the most common number of frames between two sightings of a person."""
    gaps, counts = np.unique(np.diff(tracks.frames)[np.diff(tracks.people) == 0], return_counts=True)
    return int(gaps[counts.argmax()]) if len(gaps) else 1


def cut(tracks: Any, gap: int, observed: int, predicted: int) -> list[Window]:
    """Cuts a window around each frame, and keeps those in which someone is seen at every step."""
    seen: dict[int, dict[int, Float[np.ndarray, " 2"]]] = {}
    for frame, person, position in zip(tracks.frames.tolist(), tracks.people.tolist(), tracks.positions, strict=True):
        seen.setdefault(frame, {})[person] = position
    windows = []
    absent = np.full(2, np.nan)
    for now in sorted(seen):
        frames = range(now - (observed - 1) * gap, now + (predicted + 1) * gap, gap)
        paths = np.array([[seen.get(frame, {}).get(person, absent) for frame in frames] for person in seen[now]])
        if (window := Window(frames[0], frames[-1], paths)).complete.any():
            windows.append(window)
    return windows


def split_in_time(windows: Sequence[Window], share: float) -> tuple[list[Window], list[Window]]:
    """Returns the earlier windows and the last `share` of them. Those that overlap the later ones are dropped."""
    later = list(windows[len(windows) - round(share * len(windows)) :])
    return [window for window in windows if not later or window.end < later[0].start], later


def complete_paths(windows: Sequence[Window]) -> Float[np.ndarray, "paths steps 2"]:
    return np.concatenate([window.paths[window.complete] for window in windows])


def centre(window: Window, observed: int) -> Float[np.ndarray, " 2"]:
    """Returns the origin that positions are measured from, so that map coordinates lose nothing in float32."""
    return window.paths[:, observed - 1].mean(0)


def pack(windows: Sequence[Window], observed: int, scale: float) -> dict[str, np.ndarray]:
    """Packs several windows into a row, since most hold far fewer people than the fullest. `group` 0 is padding."""
    places = max(_MIN_PLACES, *(len(window.paths) for window in windows))
    paths: list[Float[np.ndarray, "places steps 2"]] = []
    groups: list[Int[np.ndarray, " places"]] = []
    used = places
    for number, window in enumerate(windows, 1):
        if used + len(window.paths) > places:
            paths.append(np.full((places, *window.paths.shape[1:]), np.nan, np.float32))
            groups.append(np.zeros(places, np.int32))
            used = 0
        span = slice(used, used + len(window.paths))
        paths[-1][span] = (window.paths - centre(window, observed)) / scale
        groups[-1][span] = number
        used = span.stop
    return {"paths": np.nan_to_num(paths), "present": ~np.isnan(paths).any(-1), "group": np.array(groups)}
