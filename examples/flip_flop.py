"""A task of your own: give the bit that was written last.

lstm-research list --plugin=examples/flip_flop.py --task=flip_flop --task.length=20
lstm-research train --plugin=examples/flip_flop.py --task=flip_flop --model=gru --workdir=runs/flip-flop
"""

from collections.abc import Mapping

import jax
import jax.numpy as jnp
from jaxtyping import Array, Int, PRNGKeyArray

import lstm_research as lr

WAIT = 2


@lr.register_task("flip_flop", "At every step, give the bit that was written last")
class FlipFlop(lr.SymbolTask):
    length: int = lr.option(50, "Steps in a sequence.", role="length", ge=2, le=100_000)
    writes: float = lr.option(0.1, "The share of steps that write a bit.", gt=0, le=1)

    def signature(self) -> lr.Signature:
        return lr.Signature(inputs=3, outputs=2, tokens=True, time_scale=self.length)

    def trivial(self) -> Mapping[str, float]:
        return self.guessing(2)

    def example(self, key: PRNGKeyArray, sizes: Mapping[str, Int[Array, ""]], split: str) -> lr.Batch:
        # Here self.length is the padded length, and sizes["length"] the true one.
        steps = jnp.arange(self.length)
        bit_key, write_key = jax.random.split(key)
        bits = jax.random.randint(bit_key, steps.shape, 0, 2)
        written = jax.random.bernoulli(write_key, self.writes, steps.shape) | (steps == 0)
        last_write = jax.lax.cummax(jnp.where(written, steps, 0))
        return lr.Batch(
            inputs=jnp.where(written, bits, WAIT),
            lengths=sizes["length"],
            targets=bits[last_write],
            scored=steps < sizes["length"],
        )

    def token_names(self) -> list[str]:
        return ["0", "1", "·"]
