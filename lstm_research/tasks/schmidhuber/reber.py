"""The embedded Reber grammar: as separate strings (1997), and as an endless stream (2000)."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from lstm_research.config.schema import option
from lstm_research.config.signature import Signature
from lstm_research.lazy import jax, jnp
from lstm_research.tasks.generated import MAX_LENGTH, GeneratedTask, fixed_keys
from lstm_research.tasks.schmidhuber.tolerance import ToleranceTask, accuracy_solved_when
from lstm_research.tasks.task import Batch, Data, Split, register_task

if TYPE_CHECKING:
    from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

    from lstm_research.tasks.generated import Sizes, Stream
    from lstm_research.tasks.schmidhuber.tolerance import Outputs

_NAMES = "BTPSXVE"
_REBER = {0: {"B": 1}, 1: {"T": 2, "P": 3}, 2: {"S": 2, "X": 4}, 3: {"T": 3, "V": 5}, 4: {"X": 3, "S": 6}}
_REBER |= {5: {"P": 4, "V": 6}, 6: {"E": 7}}
_START = 0
_LONGEST_STRING = 64
_EVALUATION_WINDOW = 1000


def _automaton() -> tuple[Int[np.ndarray, "states 2"], Int[np.ndarray, "states 2"]]:
    """Tabulates the symbol and the next state, by state and coin toss. The end of a string leads to the start."""
    edges = {"start": {"B": "branch"}, "branch": {"T": "T0", "P": "P0"}, "last": {"E": "start"}}
    for branch in "TP":
        for node, ways in _REBER.items():
            edges[f"{branch}{node}"] = {symbol: f"{branch}{after}" for symbol, after in ways.items()}
        edges[f"{branch}7"] = {branch: "last"}
    sides = [([*ways.items()] * 2)[:2] for ways in edges.values()]
    table = np.array([[(_NAMES.index(symbol), [*edges].index(after)) for symbol, after in both] for both in sides])
    return table[..., 0], table[..., 1]


_SYMBOLS, _NEXT = _automaton()
_LEGAL = np.eye(len(_NAMES), dtype=bool)[_SYMBOLS].any(1)


def _walk(key: PRNGKeyArray, state: Int[Array, ""], steps: int) -> tuple[Int[Array, " time"], Int[Array, " time"]]:
    """Walks the automaton at random. Returns the symbols, and the state after each."""

    def step(state: Array, side: Array) -> tuple[Array, tuple[Array, Array]]:
        after = jnp.asarray(_NEXT)[state, side]
        return after, (jnp.asarray(_SYMBOLS)[state, side], after)

    return jax.lax.scan(step, state, jax.random.bernoulli(key, shape=(steps,)).astype(jnp.int32))[1]


class _Reber(ToleranceTask):
    """A step's target is the automaton's state, which tells the legal next symbols."""

    def legal(self, batch: Batch) -> Bool[Array, "batch time symbols"]:
        return jnp.asarray(_LEGAL)[batch.targets]

    def token_names(self) -> Sequence[str]:
        return _NAMES

    def target_label(self, target: np.ndarray) -> str:
        return "/".join(name for name, legal in zip(_NAMES, _LEGAL[target], strict=True) if legal)


@functools.lru_cache(maxsize=4)
def _held_out(task: _Reber, split: Split) -> list[Batch]:
    """The batches are cached, since walking the grammar takes longer than running the paper's small networks."""
    return jax.device_get(list(GeneratedTask.evaluation_batches(task, task.load(), split)))


@register_task("reber", "1997, experiment 1: predict the next symbol of the embedded Reber grammar")
class EmbeddedReber(_Reber):
    """A string is B, T or P, a Reber string, the same T or P, and E. The loss is against the actual next symbol.

    A step is right when the legal next symbols hold the highest outputs. Training draws from one fixed set of strings.
    The paper's criterion covers that set and 256 other strings, so here validation does; the test set is a third.
    Departures: weights change after each string, not each symbol; strings of over 64 symbols are drawn again.
    """

    metric = accuracy_solved_when("every training and validation string right")

    eval_examples: int = option(256, "Strings outside the training set, to validate and to test.", ge=1, le=100_000)
    strings: int = option(256, "Strings in the training set.", ge=1, le=4096)

    def signature(self) -> Signature:
        return Signature(len(_NAMES), len(_NAMES), tokens=True, time_scale=16, max_length=_LONGEST_STRING)

    def trivial(self) -> Mapping[str, float]:
        return {"accuracy": 0.0}

    def example(self, key: PRNGKeyArray, sizes: Sizes, split: Stream) -> Batch:
        known = _training_set(self.strings)
        if split == "train":
            number = jax.random.randint(key, (), 0, self.strings)
            return jax.tree.map(lambda values: jnp.asarray(values)[number], known)
        return _draw_string(key, known.inputs)

    def evaluation_batches(self, data: Data, split: Split) -> Iterable[Batch]:
        batches = list(_held_out(self, split))
        if split == "valid":
            batches.append(_training_set(self.strings))
        return batches

    def wanted(self, batch: Batch) -> Outputs:
        return jax.nn.one_hot(jnp.roll(batch.inputs, -1, axis=1), len(_NAMES))

    def right(self, outputs: Outputs, batch: Batch) -> Bool[Array, "batch time"]:
        legal = self.legal(batch)
        return jnp.where(legal, outputs, jnp.inf).min(-1) > jnp.where(legal, -jnp.inf, outputs).max(-1)


def _draw_string(key: PRNGKeyArray, unlike: Int[Array | np.ndarray, "strings time"]) -> Batch:
    """Draws a string that is not in `unlike`. Its final E is only predicted, so it stands just past the length."""

    def draw(attempt: Array | int) -> Batch:
        symbols, states = _walk(jax.random.fold_in(key, attempt), jnp.int32(_START), _LONGEST_STRING)
        length = (states == _START).argmax()
        steps = jnp.arange(_LONGEST_STRING)
        return Batch(jnp.where(steps <= length, symbols, 0), length, states, steps < length)

    def rejected(loop: tuple[int, Batch]) -> Bool[Array, ""]:
        string = loop[1]
        return (string.lengths == 0) | (string.inputs[None] == unlike).all(1).any()

    return jax.lax.while_loop(rejected, lambda loop: (loop[0] + 1, draw(loop[0])), (1, draw(0)))[1]


@functools.lru_cache(maxsize=8)
def _training_set(strings: int) -> Batch:
    def draw() -> Batch:
        nothing = np.zeros((0, _LONGEST_STRING), np.int32)
        return jax.vmap(lambda key: _draw_string(key, nothing))(fixed_keys("train", jnp.arange(strings)))

    # It is compiled ahead of time, so that it gives arrays even when a training program is being traced.
    from lstm_research.backends.compiling import jit

    return jax.device_get(jit(draw).lower().compile()())


class _Streams(NamedTuple):
    states: Int[Array, " batch"]
    symbols: Int[Array, " batch"]
    """The number of symbols that each stream has read. It is zero for a stream that starts afresh."""


@register_task("continual_reber", "2000: embedded Reber strings in one stream, with no reset between them")
class ContinualReber(_Reber):
    """Gers, Schmidhuber and Cummins (2000). A cell that cannot forget fills up, so this is why the forget gate exists.

    The target is 1 for each legal next symbol, and `accuracy` is the share of symbols, not of streams. A training
    stream ends after an error, or at `length`. Departures: weights change, and a stream ends, only after a window of
    symbols. The tolerance of 0.49 is on the error, not its square, which outputs of 0.5 everywhere would pass.
    """

    metric = accuracy_solved_when("every error < 0.49 in every validation stream")
    tolerance = 0.49
    carries_state = True

    eval_examples: int = option(10, "Streams in the validation set, and in the test set.", ge=1, le=1000)
    length: int = option(10_000, "Symbols in a stream. The paper has 100,000.", ge=1, le=MAX_LENGTH)
    window: int = option(50, "Symbols in an update; the gradient goes no further back.", ge=1, le=MAX_LENGTH)

    def signature(self) -> Signature:
        steps = max(self.window, min(self.length, _EVALUATION_WINDOW))
        return Signature(len(_NAMES), len(_NAMES), tokens=True, time_scale=16, max_length=steps)

    def trivial(self) -> Mapping[str, float]:
        moves = np.eye(len(_NEXT))[_NEXT].mean(1)
        visits = np.linalg.matrix_power(moves, 4096)[_START]
        often_legal = visits @ _LEGAL
        alike = (_LEGAL[:, None] == _LEGAL[None]).all(-1)
        return {"loss": float(often_legal @ (1 - often_legal) / 2), "accuracy": float((alike @ visits).max())}

    def example(self, key: PRNGKeyArray, sizes: Sizes, split: Stream) -> Batch:
        return self._stretch(key, jnp.int32(_START), self.length)

    def training_batch(self, train: Sizes, key: PRNGKeyArray, rows: Int[Array, " batch"], memory: _Streams) -> Batch:
        draw = functools.partial(self._stretch, steps=self.window)
        return jax.vmap(draw)(jax.random.split(key, len(rows)), memory.states)._replace(restart=memory.symbols == 0)

    def evaluation_batches(self, data: Data, split: Split) -> Iterable[Batch]:
        streams = jax.tree.map(lambda *values: np.concatenate(values), *_held_out(self, split))
        for start in range(0, self.length, _EVALUATION_WINDOW):
            inputs, targets, scored = (
                values[:, start : start + _EVALUATION_WINDOW]
                for values in (streams.inputs, streams.targets, streams.scored)
            )
            yield Batch(inputs, scored.sum(1, dtype=np.int32), targets, scored)

    def initial_memory(self, batch_size: int) -> _Streams:
        return _Streams(jnp.full(batch_size, _START, jnp.int32), jnp.zeros(batch_size, jnp.int32))

    def remember(self, memory: _Streams, outputs: Outputs, batch: Batch) -> _Streams:
        symbols = memory.symbols + self.window
        goes_on = self.right(outputs, batch).all(1) & (symbols < self.length)
        return _Streams(jnp.where(goes_on, batch.targets[:, -1], _START), jnp.where(goes_on, symbols, 0))

    def wanted(self, batch: Batch) -> Outputs:
        return self.legal(batch).astype(jnp.float32)

    def verdicts(self, outputs: Outputs, batch: Batch) -> tuple[Bool[Array, " symbols"], Float[Array, " symbols"]]:
        return self.right(outputs, batch).ravel(), abs(self.errors(outputs, batch)).mean(-1).ravel()

    def _stretch(self, key: PRNGKeyArray, state: Int[Array, ""], steps: int) -> Batch:
        symbols, states = _walk(key, state, steps)
        return Batch(symbols, jnp.int32(steps), states, jnp.ones(steps, bool))
