"""A language model of sentences whose state is then probed for their labels: a plugin."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

import numpy as np
import optax
from jaxtyping import Array, Float, Int, PRNGKeyArray
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

import lstm_research as lr

sentences, probes = (lr.load_plugin(Path(__file__).with_name(f"{name}.py")) for name in ("sentences", "probe"))
_EDGE, _UNKNOWN, _RESERVED = range(3)
"""`_EDGE` opens a sentence, closes it and pads it."""
_HELD_OUT_ROWS = 100


@lr.register_task("sentiment_neuron", "Predict sentences' characters, and then probe the cell state for their labels")
class SentimentNeuron(lr.Task):
    """The model reads the training sentences without their labels, and its loss alone chooses its checkpoint.

    The probe reads the top layer's cell state after a sentence's last character, or the output of a cell without one.
    """

    metric = lr.Metric(name="probe_accuracy", label="probe accuracy (%)", higher_is_better=True)
    revision = " ".join(module.__name__ for module in (sentences, probes))

    corpus: Literal["reviews", "planted"] = lr.option(
        "reviews", "Real sentences, or made ones with a known attribute.", role="host"
    )
    path: str | None = lr.option(
        None, "The reviews: lines of a sentence, a tab, and 0 or 1. Unset: Amazon and Yelp.", role="host"
    )
    unlabelled_path: str | None = lr.option(
        None, "More reviews, one per line, for the language model alone.", role="host"
    )
    longest: int = lr.option(160, "Characters of a sentence that are read.", role="host", ge=1, le=100_000)

    def load(self) -> lr.Data:
        splits, unlabelled, files = self._read()
        texts = [*splits["train"], *unlabelled]
        alphabet = "".join(sorted(set("".join(texts))))
        train = self._encode(texts, alphabet)
        size = _RESERVED + len(alphabet)
        labels = {name: list(split.values()) for name, split in splits.items()}
        majority = 100 * float(np.mean(np.equal(labels["test"], np.bincount(labels["train"]).argmax())))
        words = make_pipeline(TfidfVectorizer(token_pattern=r"\w+"), LogisticRegression(C=10))
        words.fit(list(splits["train"]), labels["train"])
        return lr.Data(
            lr.Signature(size, size, tokens=True, time_scale=self.longest, max_length=self.longest + 1),
            trivial={"probe_accuracy": majority, "unit_accuracy": majority},
            train=train,
            examples=len(texts),
            held_out=splits,
            checksum=" ".join(map(lr.checksum, files)),
            baselines={"bag of words": {"probe_accuracy": 100 * words.score(list(splits["test"]), labels["test"])}},
            preprocessing={"alphabet": alphabet},
        )

    def _read(self) -> tuple[dict[str, dict[str, int]], list[str], list[Path]]:
        """Returns the labelled splits, the unlabelled sentences, and the files that they came from."""
        if self.corpus == "planted":
            return sentences.split(sentences.planted()), [], []
        files = [Path(self.path).expanduser()] if self.path else lr.public_files("sentiment")
        splits = sentences.split(sentences.read_labelled(files))
        if self.unlabelled_path is None:
            return splits, [], files
        more = Path(self.unlabelled_path).expanduser()
        held_out = set(map(sentences.gist, [*splits["valid"], *splits["test"]]))
        return splits, [s for _, s in sentences.read_lines(more) if sentences.gist(s) not in held_out], [*files, more]

    def training_batch(self, train: Any, key: PRNGKeyArray, rows: Int[Array, " batch"], memory: Any) -> lr.Batch:
        return lr.Batch.next_step(train["symbols"][rows], train["lengths"][rows])

    def evaluation_batches(self, data: lr.Data, split: str) -> Iterator[lr.Batch]:
        return self._in_batches(list(data.held_out[split]), data.preprocessing["alphabet"])

    def losses(self, outputs: Float[Array, "batch time symbols"], batch: lr.Batch) -> Float[Array, "batch time"]:
        return optax.softmax_cross_entropy_with_integer_labels(outputs, batch.targets)

    def metrics(self, sums: Mapping[str, Any], data: lr.Data) -> dict[str, float]:
        scores = super().metrics(sums, data)
        return scores | {"bits_per_character": scores["loss"] / np.log(2)}

    def final_metrics(self, network: Any, data: lr.Data, split: str) -> dict[str, float]:
        return self.probe(network, data).scores(*self._examples(network, data, split))

    def probe(self, network: Any, data: lr.Data) -> Any:
        return probes.fit_probe(self._examples(network, data, "train"), self._examples(network, data, "valid"))

    def states(self, network: Any, alphabet: str, texts: Sequence[str]) -> Float[np.ndarray, "texts units"]:
        """Returns the state that the probe reads, after each text."""
        found = [_last_state(network, batch.inputs, batch.lengths) for batch in self._in_batches(texts, alphabet)]
        return np.concatenate(found, dtype=float)[: len(texts)]

    def _examples(self, network: Any, data: lr.Data, split: str) -> Any:
        labelled = data.held_out[split]
        return self.states(network, data.preprocessing["alphabet"], list(labelled)), np.array(list(labelled.values()))

    def _encode(self, texts: Sequence[str], alphabet: str) -> dict[str, np.ndarray]:
        vocabulary = lr.Vocabulary(alphabet, first=_RESERVED)
        symbols = np.full((len(texts), self.longest + 2), _EDGE, np.int32)
        lengths = np.zeros(len(texts), np.int32)
        for row, text in enumerate(texts):
            encoded = vocabulary.encode(text[: self.longest])
            symbols[row, 1 : len(encoded) + 1] = encoded
            lengths[row] = len(encoded) + 1
        return {"symbols": symbols, "lengths": lengths}

    def _in_batches(self, texts: Sequence[str], alphabet: str) -> Iterator[lr.Batch]:
        for batch in lr.fixed_batches(self._encode(texts, alphabet), _HELD_OUT_ROWS):
            yield lr.Batch.next_step(batch["symbols"], batch["lengths"])


@lr.jit
def _last_state(
    network: Any, symbols: Int[Array, "batch time"], lengths: Int[Array, " batch"]
) -> Float[Array, "batch units"]:
    outputs, state = network.stack(network.embed(symbols), lengths=lengths)
    # A layer's other arrays, such as mLSTM's matrix memory, have no one value for a unit.
    cell = state[-1].get("c")
    return cell if cell is not None and cell.ndim == 2 else outputs[np.arange(len(lengths)), lengths - 1]
