"""Does pooling the neighbours' states help to predict where people walk? One of the ETH and UCY scenes is held out.

python -m experiments.social_lstm --task.path=tracks/ --task.test_scene=lobby
"""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

import lstm_research as lr
from experiments import comparison

plugin = lr.load_plugin(Path(__file__).with_name("task.py"))
STUDY = {
    "title": "People's paths with and without social pooling",
    "task": {"name": "social_lstm"},
    "model": {"hidden": 32},
    "train": {"steps": 1000, "batch_size": 4, "lr": 5e-3, "schedule": "cosine", "warmup": 0.05, "eval_every": 250},
    "models": {"LSTM": {"name": "lstm"}},
    "grid": {"task.pooling": [True, False]},
    "seeds": 3,
}
PANELS = 4
_COLOURS = ("#0072B2", "#D55E00")


def plot_paths(runs: Mapping[str, Path], workdir: Path) -> None:
    """Plots evenly spaced test windows, so that none is chosen for its result."""
    trained = {column: lr.read_trained(folder) for column, folder in runs.items()}
    task = next(iter(trained.values())).task
    test = task.splits(plugin.tracks.scene_files(task.path))["test"]
    now = task.observed
    figure = Figure(figsize=(9, 6.5), layout="constrained")
    for panel, axes in enumerate(figure.subplots(2, PANELS // 2).flat):
        window = test[len(test) * (2 * panel + 1) // (2 * PANELS)]
        seen = window.paths[:, :now]
        futures = {
            "true": (window.paths[:, now:], {"color": "black"}),
            "constant velocity": (plugin.constant_velocity(seen, task.predicted), {"color": "#009E73", "ls": ":"}),
        }
        for (column, run), colour in zip(trained.items(), _COLOURS, strict=False):
            guess = run.task.predict(run.network, run.preprocessing["stride"], window)
            futures[column or "predicted"] = guess, {"color": colour, "ls": "--"}
        legend = {"observed": axes.plot(*seen[window.complete].T, color="#999999", marker=".", ms=4)[0]}
        for name, (future, look) in futures.items():
            joined = np.concatenate([seen[:, -1:], future], 1)[window.complete]
            legend[name] = axes.plot(*joined.T, lw=1.2, marker="o", ms=3, markevery=[-1], **look)[0]
        legend["neighbour, not scored"] = axes.plot(*seen[~window.complete, -1].T, "x", color="#999999")[0]
        axes.set(title=f"Frames {window.start} to {window.end}", xlabel="x", ylabel="y")
        axes.set_aspect("equal", "datalim")
    figure.legend(legend.values(), legend, loc="outside lower center", ncols=3, frameon=False)
    figure.savefig(workdir / "paths.png", dpi=110)


def main(arguments: Sequence[str]) -> str:
    return comparison.compare(STUDY, plugin.Paths, plot_paths, arguments)


if __name__ == "__main__":
    comparison.run(main)
