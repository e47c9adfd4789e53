"""Does a small character model learn a sentiment unit? The method of Radford et al. (2017), with controls.

python -m experiments.sentiment_neuron --task.corpus=reviews --task.path=labelled.txt --task.unlabelled_path=more.txt
"""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import jinja2
import matplotlib as mpl

import lstm_research as lr
from experiments import comparison

plugin = lr.load_plugin(Path(__file__).with_name("task.py"))
STUDY = {
    "title": "Probing a character model for sentiment",
    "task": {"name": "sentiment_neuron"},
    "model": {"hidden": 128, "embedding": "one_hot"},
    "train": {"steps": 1000, "batch_size": 16, "lr": 1e-2, "schedule": "cosine", "eval_every": 100},
    "models": {
        "Multiplicative LSTM": {"name": "multiplicative_lstm"},
        "LSTM": {"name": "lstm"},
        # The control: a probe also finds something in random features. A run takes at least one update.
        "Multiplicative LSTM, untrained": {"name": "multiplicative_lstm", "train": {"steps": 1, "lr": 1e-12}},
    },
    "grid": {"task.corpus": ["reviews", "planted"]},
    "seeds": 3,
}
EXAMPLES = 6
_CREDIT = "Sentences from Amazon and Yelp, labelled by Kotzias, Denil, de Freitas and Smyth (KDD 2015)."


def write_coloured_text(runs: Mapping[str, Path], workdir: Path) -> None:
    text = Path(__file__).with_name("coloured.html").read_text(encoding="utf-8")
    page = jinja2.Template(text, autoescape=True, trim_blocks=True, keep_trailing_newline=True)
    (workdir / "coloured.html").write_text(page.render(sections=map(_section, runs.values())), encoding="utf-8")


def _section(folder: Path) -> dict[str, Any]:
    task, network, preprocessing, record = lr.read_trained(folder)
    data = task.load()
    probe = task.probe(network, data)
    rows = []
    for sentence, label in list(data.held_out["test"].items())[:EXAMPLES]:
        prefixes = [sentence[: end + 1] for end in range(min(len(sentence), task.longest))]
        probabilities = probe.unit_probabilities(task.states(network, preprocessing["alphabet"], prefixes))
        # Only the middle of the colour scale is used, so that black text can be read on it.
        colours = map(mpl.colors.to_hex, mpl.colormaps["RdBu"](0.2 + 0.6 * probabilities))
        rows.append((label, zip(sentence, colours, strict=False)))
    credit = _CREDIT if task.corpus == "reviews" and task.path is None else ""
    accuracy = record.test["unit_accuracy"]
    return {"corpus": task.corpus, "unit": probe.unit, "accuracy": accuracy, "credit": credit, "rows": rows}


def main(arguments: Sequence[str]) -> str:
    return comparison.compare(STUDY, plugin.SentimentNeuron, write_coloured_text, arguments)


if __name__ == "__main__":
    comparison.run(main)
