"""Does attention help a small GNMT? German to English on Multi30k.

python -m experiments.translation --cells=lstm,gru
"""

from collections.abc import Mapping, Sequence
from pathlib import Path

import lstm_research as lr
from experiments import comparison

plugin = lr.load_plugin(Path(__file__).with_name("task.py"))
STUDY = {
    "title": "Translation with and without attention",
    "task": {"name": "translation"},
    "model": {"hidden": 96, "layers": 2, "dropout": 0.0},
    "train": {"steps": 1200, "batch_size": 64, "lr": 6e-3, "schedule": "linear", "warmup": 0.05, "eval_every": 400},
    "models": {"LSTM": {"name": "lstm"}},
    "grid": {"task.attention": [True, False]},
    "seeds": 3,
}
EXAMPLES = 5


def write_examples(runs: Mapping[str, Path], workdir: Path) -> None:
    """Writes the first test sentences, as each run translates them."""
    trained = {column: lr.read_trained(folder) for column, folder in runs.items()}
    sources, references = next(iter(trained.values())).task.load().held_out["test"]["text"]
    texts = {"source": sources[:EXAMPLES], "reference": references[:EXAMPLES]}
    for column, (task, network, known, _) in trained.items():
        texts[column or "translation"] = task.translate(network, known, texts["source"])
    blocks = [
        "".join(f"{name + ':':17}{lines[row]}\n" for name, lines in texts.items())
        for row in range(len(texts["source"]))
    ]
    (workdir / "examples.txt").write_text("\n".join(blocks), encoding="utf-8")


def main(arguments: Sequence[str]) -> str:
    return comparison.compare(STUDY, plugin.Translation, write_examples, arguments)


if __name__ == "__main__":
    comparison.run(main)
