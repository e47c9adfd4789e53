"""Sampling text from a character model, and scoring a text with it.

A network that carries state reads each character once. One that does not sees at most `task.window` characters, as it
did in training.
"""

import functools
import math
import unicodedata
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from flax import nnx
from jaxtyping import Array, Float, Int, PRNGKeyArray

from lstm_research.arithmetic import ceil_div
from lstm_research.backends.compiling import jit
from lstm_research.errors import UsageError
from lstm_research.network.network import Network
from lstm_research.tasks.files.text import UNKNOWN, Text, encode
from lstm_research.training.trained import Trained

MAX_SAMPLE = 10_000_000
_CHUNK = 256
"""Characters drawn in one call, so that samples of every length share a compiled program."""

_Reader = Callable[[Network, Int[Array, " 1"], Any], tuple[Float[Array, "1 symbols"], Any]]
"""Reads one more symbol after a context. It returns the next symbol's logits and the new context."""


def sample(run: Trained, task: Text, prompt: str, length: int, temperature: float, seed: int) -> str:
    """Returns `length` characters that continue `prompt`."""
    if not 1 <= length <= MAX_SAMPLE or not 0 <= temperature < math.inf or not 0 <= seed < 2**31:
        raise UsageError(f"length should be 1 to {MAX_SAMPLE:,}, temperature 0 or more, and seed 0 to {2**31 - 1}")
    alphabet = run.fitted("alphabet")
    prompt = unicodedata.normalize("NFC", prompt)
    if not prompt:
        raise UsageError("the prompt is empty; give at least one character")
    symbols = encode(prompt, alphabet).astype(np.int32)
    if (unknown := symbols == UNKNOWN).any():
        raise UsageError(f"the prompt has {prompt[unknown.argmax()]!r}, which the training text lacks")

    read, context = _read_prompt(run, task, symbols)
    carry = (context, symbols[-1:])
    chunks = []
    for number in range(ceil_div(length, _CHUNK)):
        key = jax.random.fold_in(jax.random.key(seed), number)
        carry, drawn = _draw(read, *run.parts, carry, key, np.float32(temperature))
        chunks.append(np.asarray(drawn))
    return "".join(alphabet[symbol - 1] for symbol in np.concatenate(chunks)[:length])


def score_lines(run: Trained, task: Text, path: Path) -> pd.DataFrame:
    """Scores each line of a file in bits per character. The file's first character is not predicted."""
    text = task.read(path)
    if len(text) < 2:
        raise UsageError(f"{path} has no text to score")
    state = run.network.initial_state(1) if run.network.carries_state else None
    losses = jit(task.losses)
    nats = [np.zeros(1, np.float32)]
    for batch in task.streamed(encode(text, run.fitted("alphabet")), streams=1):
        outputs, after = run.apply(batch.inputs, batch.lengths, state)
        if run.network.carries_state:
            state = after
        nats.append(np.asarray(losses(outputs, batch))[batch.scored])
    lines = text.removesuffix("\n").split("\n")
    starts = np.cumsum([0, *(len(line) + 1 for line in lines[:-1])])
    scored = np.diff([*starts, len(text)]) - (starts == 0)
    with np.errstate(invalid="ignore"):
        bits = np.add.reduceat(np.concatenate(nats), starts, dtype=np.float64) / np.log(2) / scored
    return pd.DataFrame(
        {"line": np.arange(1, len(lines) + 1), "text": lines, "characters": scored, "bits_per_character": bits}
    )


def _read_prompt(run: Trained, task: Text, symbols: Int[np.ndarray, " prompt"]) -> tuple[_Reader, Any]:
    """Returns the reader that suits the network, and its context after all but the last symbol of the prompt."""
    if not run.network.carries_state:
        recent = symbols[:-1][-task.window :]
        return _read_window_again, (np.pad(recent, (0, task.window - len(recent))), np.int32(len(recent)))
    state = run.network.initial_state(1)
    for batch in task.streamed(symbols, streams=1):
        state = run.apply(batch.inputs, batch.lengths, state)[1]
    return _read_one_step, state


def _read_one_step(network: Network, symbol: Int[Array, " 1"], state: Any) -> tuple[Float[Array, "1 symbols"], Any]:
    return network.step(symbol, state)


def _read_window_again(
    network: Network, symbol: Int[Array, " 1"], context: tuple[Int[Array, " window"], Int[Array, ""]]
) -> tuple[Float[Array, "1 symbols"], Any]:
    """The context is the latest symbols and their number. Until they fill the window, padding follows them."""
    window, length = context
    window = jnp.where(length == len(window), jnp.roll(window, -1), window)
    length = jnp.minimum(length + 1, len(window))
    window = window.at[length - 1].set(symbol[0])
    logits, _ = network(window[None], lengths=length[None])
    return logits[:, length - 1], (window, length)


@functools.partial(jit, static_argnums=(0, 1))
def _draw(
    read: _Reader,
    structure: nnx.GraphDef[Network],
    params: nnx.State,
    carry: Any,
    key: PRNGKeyArray,
    temperature: Float[Array, ""],
) -> tuple[Any, Int[Array, " chunk"]]:
    def advance(carry: Any, key: PRNGKeyArray) -> tuple[Any, Int[Array, ""]]:
        context, symbol = carry
        logits, context = read(nnx.merge(structure, params), symbol, context)
        # The largest of logit + T × Gumbel noise is a sample at temperature T, and at T = 0 needs no division.
        noisy = logits + temperature * jax.random.gumbel(key, logits.shape)
        symbol = noisy.at[:, UNKNOWN].set(-jnp.inf).argmax(-1).astype(jnp.int32)
        return (context, symbol), symbol[0]

    return jax.lax.scan(advance, carry, jax.random.split(key, _CHUNK))
