"""A character model that writes, and that scores a text."""

import functools
import math
import unicodedata
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from flax import nnx
from jaxtyping import Array, Float, Int, PRNGKeyArray

from lstm_research.backends.compiling import jit
from lstm_research.errors import UsageError
from lstm_research.network.network import Network
from lstm_research.tasks.files.text import UNKNOWN, Text, encode
from lstm_research.training.trained import Trained

MAX_SAMPLE = 10_000_000
_CHUNK = 256
"""Characters drawn in one call, so that every length shares a compiled program."""


def sample(run: Trained, task: Text, prompt: str, length: int, temperature: float, seed: int) -> str:
    if not 1 <= length <= MAX_SAMPLE or not 0 <= temperature < math.inf or not 0 <= seed < 2**31:
        raise UsageError(f"length should be 1 to {MAX_SAMPLE:,}, temperature 0 or more, and seed 0 to {2**31 - 1}")
    alphabet, prompt = run.fitted("alphabet"), unicodedata.normalize("NFC", prompt)
    if not prompt:
        raise UsageError("the prompt is empty; give at least one character")
    symbols = encode(prompt, alphabet)
    if (unknown := symbols == UNKNOWN).any():
        raise UsageError(f"the prompt has {prompt[unknown.argmax()]!r}, which the training text lacks")

    state = run.network.initial_state(1)
    for batch in task.streamed(symbols, streams=1):
        state = run.apply(batch.inputs, batch.lengths, state)[1]
    carry, chunks = (state, symbols[-1:].astype(np.int32)), []
    for number in range(-(-length // _CHUNK)):
        carry, drawn = _draw(
            *run.parts, carry, jax.random.fold_in(jax.random.key(seed), number), np.float32(temperature)
        )
        chunks.append(np.asarray(drawn))
    return "".join(alphabet[symbol - 1] for symbol in np.concatenate(chunks)[:length])


@functools.partial(jit, static_argnums=0)
def _draw(
    structure: nnx.GraphDef[Network], params: nnx.State, carry: Any, key: PRNGKeyArray, temperature: Float[Array, ""]
) -> tuple[Any, Int[Array, " chunk"]]:
    def advance(carry: Any, key: PRNGKeyArray) -> tuple[Any, Int[Array, ""]]:
        state, symbol = carry
        logits, state = nnx.merge(structure, params).step(symbol, state)
        # The largest of logit + T × Gumbel noise is a draw at temperature T, and at T = 0 needs no division.
        noisy = logits + temperature * jax.random.gumbel(key, logits.shape)
        symbol = noisy.at[:, UNKNOWN].set(-jnp.inf).argmax(-1).astype(jnp.int32)
        return (state, symbol), symbol[0]

    return jax.lax.scan(advance, carry, jax.random.split(key, _CHUNK))


def score_lines(run: Trained, task: Text, path: Path) -> pd.DataFrame:
    """How surprising each line is, after all the text above it. The file's first character is not predicted."""
    text = task.read(path)
    if len(text) < 2:
        raise UsageError(f"{path} has no text to score")
    symbols, state, nats = encode(text, run.fitted("alphabet")), run.network.initial_state(1), [np.zeros(1, np.float32)]
    losses = jit(task.losses)
    for batch in task.streamed(symbols, streams=1):
        outputs, state = run.apply(batch.inputs, batch.lengths, state)
        nats.append(np.asarray(losses(outputs, batch))[batch.scored])
    lines = text.removesuffix("\n").split("\n")
    starts = np.cumsum([0, *(len(line) + 1 for line in lines[:-1])])
    scored = np.diff([*starts, len(text)]) - (starts == 0)
    with np.errstate(invalid="ignore"):
        bits = np.add.reduceat(np.concatenate(nats), starts, dtype=np.float64) / np.log(2) / scored
    return pd.DataFrame(
        {"line": np.arange(1, len(lines) + 1), "text": lines, "characters": scored, "bits_per_character": bits}
    )
