"""Translation as a task: a plugin."""

import functools
import math
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
import sacrebleu
from jaxtyping import Array, Float, Int, PRNGKeyArray

import lstm_research as lr

corpus, networks, beam = (
    lr.load_plugin(Path(__file__).with_name(f"{name}.py")) for name in ("corpus", "network", "beam")
)
_HELD_OUT_ROWS = 64


@lr.register_task("translation", "Translate sentences with an encoder and a decoder; Multi30k unless given a folder")
class Translation(lr.Task):
    """The score is sacrebleu's corpus BLEU, in lower case, against the references as the file has them."""

    metric = lr.Metric(name="bleu", label="BLEU", higher_is_better=True)
    # A plugin's name is a digest of its text, so an edit of these files never takes old results.
    revision = " ".join(module.__name__ for module in (corpus, networks, beam))

    path: str | None = lr.option(
        None, "A folder of train, valid and test files, such as train.de. Unset: Multi30k.", role="host"
    )
    source: str = lr.option("de", "The language to translate from.", role="host")
    target: str = lr.option("en", "The language to translate into.", role="host")
    source_words: int = lr.option(4000, "The size of the source vocabulary.", role="host", ge=3)
    target_words: int = lr.option(2000, "The size of the target vocabulary.", role="host", ge=3)
    longest: int = lr.option(
        30, "Pairs with more words than this on either side are not trained on.", role="host", ge=1
    )
    attention: bool = lr.option(True, "Attend to the source, or read its mean.")
    sampling: float = lr.option(
        0.0, "Scheduled sampling: the final probability of feeding back a sampled word.", ge=0, le=1
    )
    sampling_steps: int = lr.option(1000, "Updates over which that probability rises from zero.", ge=1)
    beam: int = lr.option(4, "The width of the beam.", role="host", ge=1, le=256)
    length_penalty: float = lr.option(
        1.0, "The exponent of the length penalty; 0 ranks by probability.", role="host", ge=0, le=5
    )

    def load(self) -> lr.Data:
        files = {
            split: [corpus.locate(self.path, split, language) for language in (self.source, self.target)]
            for split in ("train", "valid", "test")
        }
        texts = {split: corpus.read_aligned(*paths) for split, paths in files.items()}
        pairs = [pair for pair in zip(*texts.pop("train"), strict=True) if _steps(pair) <= self.longest + 1]
        if not pairs:
            raise lr.UsageError(f"every training pair has more than task.longest={self.longest} words")
        sources, targets = zip(*pairs, strict=True)
        known = {
            "source": corpus.vocabulary(sources, self.source_words),
            "target": corpus.vocabulary(targets, self.target_words),
        }
        train = _arrays(sources, targets, known)
        held_out = {split: {"text": text, "arrays": _arrays(*text, known)} for split, text in texts.items()}
        return lr.Data(
            lr.Signature(
                len(known["source"]),
                len(known["target"]),
                tokens=True,
                time_scale=int(np.median(train["lengths"])),
                max_length=int(train["lengths"].max()),
            ),
            network=networks.Design(self.attention),
            trivial={"loss": _frequency_loss(train, held_out["test"]["arrays"], len(known["target"]))},
            train=train,
            examples=len(pairs),
            held_out=held_out,
            buckets=lr.quantile_buckets(train["lengths"], [0.5, 0.85]),
            checksum=" ".join(lr.checksum(path) for paths in files.values() for path in paths),
            baselines={"copy the source": {"bleu": bleu(*texts["test"])}},
            preprocessing=known,
        )

    def order(self, data: lr.Data, seed: int, steps: range, batch_size: int) -> Int[np.ndarray, "steps batch"]:
        """Makes shuffled batches of pairs from one bucket, since one long pair would pad all the others."""
        buckets = np.searchsorted(data.buckets, data.train["lengths"])
        per_epoch = math.ceil(data.examples / batch_size)

        @functools.cache
        def batches(epoch: int) -> Int[np.ndarray, "steps batch"]:
            rng = np.random.default_rng([seed, epoch])
            rows = np.lexsort((rng.permutation(data.examples), buckets))
            return rng.permutation(np.resize(rows, (per_epoch, batch_size)))

        return np.array([batches(step // per_epoch)[step % per_epoch] for step in steps], np.int32)

    def initial_memory(self, batch_size: int) -> Int[np.ndarray, ""]:
        """The memory is the number of updates so far, for the schedule of sampling."""
        return np.zeros((), np.int32)

    def remember(self, memory: Int[Array, ""], outputs: Array, batch: lr.Batch) -> Int[Array, ""]:
        return memory + 1

    def training_batch(self, train: Any, key: PRNGKeyArray, rows: Int[Array, " batch"], memory: Any) -> lr.Batch:
        probability = jnp.full(len(rows), self.sampling * jnp.minimum(memory / self.sampling_steps, 1))
        return _as_batch({name: values[rows] for name, values in train.items()}, probability if self.sampling else None)

    def crop(self, batch: lr.Batch, steps: int) -> lr.Batch:
        return jax.tree.map(lambda values: values[:, :steps] if values.ndim > 1 else values, batch)

    def evaluation_batches(self, data: lr.Data, split: str) -> Iterator[lr.Batch]:
        return map(_as_batch, lr.fixed_batches(data.held_out[split]["arrays"], _HELD_OUT_ROWS))

    def losses(self, outputs: Float[Array, "batch time words"], batch: lr.Batch) -> Float[Array, "batch time"]:
        return optax.softmax_cross_entropy_with_integer_labels(outputs, batch.targets)

    def final_metrics(self, network: Any, data: lr.Data, split: str) -> dict[str, float]:
        sources, references = data.held_out[split]["text"]
        return {"bleu": bleu(self.translate(network, data.preprocessing, sources), references)}

    def translate(self, network: Any, known: Mapping[str, Sequence[str]], sentences: Sequence[str]) -> list[str]:
        """Translates by beam search. A translation has at most 10 more words than the longest that was trained on."""
        # The length is rounded up, so that the validation and test splits are likely to share a compiled search.
        source, lengths = corpus.encode(sentences, known["source"], 16 * math.ceil(_steps(sentences) / 16))
        order = np.argsort(lengths, kind="stable")
        # Spare rows get a length of one, since attention needs a word to attend to.
        batches = lr.fixed_batches({"source": source[order], "lengths": lengths[order]}, _HELD_OUT_ROWS, filler=1)
        found = [
            _search(network, batch["source"], batch["lengths"], self.beam, self.longest + 11, self.length_penalty)
            for batch in batches
        ]
        return [corpus.decode(row, known["target"]) for row in np.concatenate(found)[np.argsort(order)]]


def bleu(translations: Sequence[str], references: Sequence[str]) -> float:
    return sacrebleu.corpus_bleu(translations, [references], lowercase=True).score


@functools.partial(lr.jit, static_argnums=(3, 4, 5))
def _search(
    network: Any, source: Int[Array, "batch time"], lengths: Int[Array, " batch"], width: int, steps: int, alpha: float
) -> Int[Array, "batch steps"]:
    encoded = network.encode(source, lengths)
    batch = len(source)

    def step(previous: Int[Array, "batch width"], state: Any) -> tuple[Float[Array, "batch width words"], Any]:
        logits, state = network.decode(encoded, previous.reshape(-1, 1), state)
        # The mark of an unknown word matches no reference, where another word might.
        return jax.nn.log_softmax(logits).at[..., corpus.UNKNOWN].set(-jnp.inf).reshape(batch, width, -1), state

    state = network.initial_state(batch * width)
    return beam.beam_search(step, state, batch=batch, width=width, steps=steps, end=corpus.END, alpha=alpha)[0]


def _steps(sentences: Sequence[str]) -> int:
    return 1 + max(len(corpus.words(sentence)) for sentence in sentences)


def _arrays(sources: Sequence[str], targets: Sequence[str], known: Mapping[str, Sequence[str]]) -> dict[str, Any]:
    arrays = {}
    steps = _steps([*sources, *targets])
    for side, sentences in (("source", sources), ("target", targets)):
        arrays[side], arrays[f"{side}_lengths"] = corpus.encode(sentences, known[side], steps)
    return arrays | {"lengths": np.maximum(arrays["source_lengths"], arrays["target_lengths"])}


def _scored(arrays: Mapping[str, Any]) -> Any:
    return np.arange(arrays["target"].shape[1])[None] < arrays["target_lengths"][:, None]


def _as_batch(arrays: Mapping[str, Any], sampling: Float[Array, " batch"] | None = None) -> lr.Batch:
    previous = jnp.pad(arrays["target"][:, :-1], [(0, 0), (1, 0)], constant_values=corpus.END)
    inputs = networks.Pairs(arrays["source"], arrays["source_lengths"], previous, sampling)
    return lr.Batch(inputs, arrays["lengths"], arrays["target"], _scored(arrays))


def _frequency_loss(train: Mapping[str, Any], test: Mapping[str, Any], size: int) -> float:
    """Scores the words' frequencies. Each gets half a count more, since training may have no unknown word."""
    counts = np.bincount(train["target"][_scored(train)], minlength=size) + 0.5
    return float(-np.log(counts / counts.sum())[test["target"][_scored(test)]].mean())
