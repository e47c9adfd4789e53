"""How time and memory grow when a sequence is ten times as long."""

import functools

from benchmarks import layers, timing


def lengths() -> None:
    timing.header("model", "length", "ms", "peak MB", "10 × the length: time", "memory")
    for name in ("lstm", "gru", "slstm", "mlstm"):
        builds = {
            steps: functools.partial(layers.ours, name, layers.Shape(8, steps, 64, 64)) for steps in (4000, 40_000)
        }
        short, long = builds
        steps = {length: build() for length, build in builds.items()}
        for step in steps.values():
            step()
        times = timing.in_turn(steps, 1.0)
        peaks = {length: timing.peak_megabytes(build) for length, build in builds.items()}
        growth = (f"{costs[long] / costs[short]:.1f}" for costs in (times, peaks))
        timing.row(name, f"{short:,}", f"{1e3 * times[short]:.4g}", f"{peaks[short]:.0f}", *growth)
