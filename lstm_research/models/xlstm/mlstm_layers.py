"""The mLSTM cell, bare and with the maps of its published block."""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, Float

from lstm_research.config.starting_weights import draw_block_matrix, draw_matrix, draw_vector
from lstm_research.models.xlstm.mlstm_options import QKV_BLOCK, MatrixMemoryOptions
from lstm_research.nn.dropout import NO_DROPOUT, Dropout
from lstm_research.nn.layer import Layer, LayerState, Shapes, Trace
from lstm_research.nn.parameters import Draw, Initialiser
from lstm_research.nn.parts import CausalConv, Linear, MakeLinear, Norm, per_feature, recomputed
from lstm_research.ops.matmul import matmul
from lstm_research.ops.matrix_memory import Writes, chunkwise, stepwise
from lstm_research.ops.sequences import Lengths, Sequences, fill_padding

_MAX_TILE = 32

Blocks = Float[Array, "blocks 4 4"]


class _MatrixMemoryLayer(Layer):
    model: MatrixMemoryOptions

    def state_shapes(self) -> Shapes:
        heads, units = self.model.heads, self.model.cell_width // self.model.heads
        return {"c": (heads, units, units), "n": (heads, units), "m": (heads,)}

    def memory_products(self, length: int) -> int:
        return 2 * self.model.cell_width * (self.model.cell_width // self.model.heads + 1)

    def _writes(self, q: Sequences, k: Sequences, v: Sequences, gates: Sequences) -> Writes:
        heads, units = self.model.heads, self.model.cell_width // self.model.heads
        q, k, v = (x.reshape(*x.shape[:2], heads, units) for x in (q, k, v))
        return Writes(q, k * units**-0.5, v, gates[..., :heads], self.model.log_forget(gates[..., heads:]))

    def _recall(self, writes: Writes, state: LayerState, lengths: Lengths | None) -> tuple[Sequences, LayerState]:
        writes, memory = writes.within(lengths), {name: state[name] for name in "cnm"}
        if writes.q.shape[1] > 1:
            h, after = chunkwise(writes, memory, self.model.chunk, self.model.dtype)
        else:
            values, after = stepwise(writes, memory)
            h = values["h"]
        return h.reshape(*h.shape[:2], self.model.cell_width), after

    def _trace(self, writes: Writes, lengths: Lengths | None) -> Trace:
        state = self.initial_state(len(writes.q))
        values, _ = stepwise(writes.within(lengths), {name: state[name] for name in "cnm"})
        values["h"] = values["h"].reshape(*writes.q.shape[:2], self.model.cell_width)
        return {name: fill_padding(value, lengths) for name, value in values.items()}


class BareMLSTM(_MatrixMemoryLayer):
    def __init__(self, model: MatrixMemoryOptions, in_features: int, *, rngs: nnx.Rngs) -> None:
        def affine(outputs: int, bias: Draw) -> Linear:
            shape = (in_features, outputs)
            return Linear(
                *shape, rngs=rngs, weight=lambda rng: draw_matrix(model, rng, shape), bias=bias, dtype=model.dtype
            )

        self.model = model
        self.q, self.k, self.v, self.o = (
            affine(model.hidden, lambda rng: draw_vector(model, rng, model.hidden)) for _ in range(4)
        )
        self.gates = affine(2 * model.heads, model.gate_biases)

    def _project(self, x: Sequences) -> tuple[Writes, Sequences]:
        return self._writes(self.q(x), self.k(x), self.v(x), self.gates(x)), jax.nn.sigmoid(self.o(x))

    def __call__(
        self, x: Sequences, state: LayerState | None, lengths: Lengths | None = None, dropout: Dropout = NO_DROPOUT
    ) -> tuple[Sequences, LayerState]:
        writes, o = self._project(x)
        h, state = self._recall(writes, state or self.initial_state(len(x)), lengths)
        return o * h, state

    def trace(self, x: Sequences, lengths: Lengths | None = None) -> Trace:
        writes, o = self._project(x)
        values = self._trace(writes, lengths)
        return values | {"o": fill_padding(o, lengths), "h": o * values["h"]}


def _block_diagonal(
    x: Sequences, maps: Sequence[Blocks], gate_weights: Sequence[Float[Array, "width gates"]], dtype: str
) -> tuple[list[Sequences], Float[Array, "batch time gates"]]:
    """Some block-diagonal maps of `x`, and the sum of their results' products with `gate_weights`.

    Products of 4 by 4 would leave vector units idle, so blocks are laid along the diagonals of larger tiles. The gates
    are linear in x too, and ride along as a few more columns of the same product.
    """
    blocks, gates = len(maps[0]), gate_weights[0].shape[-1]
    per_tile = max(n for n in range(1, _MAX_TILE // QKV_BLOCK + 1) if blocks % n == 0)
    tiles, width = blocks // per_tile, per_tile * QKV_BLOCK
    in_same_block = np.kron(np.eye(per_tile), np.ones((QKV_BLOCK, QKV_BLOCK)))[None] > 0
    dense = [jnp.where(in_same_block, jnp.tile(m.reshape(tiles, width, QKV_BLOCK), (1, 1, per_tile)), 0) for m in maps]
    to_gates = matmul(
        "mtio,mtog->tig", jnp.stack(dense), jnp.stack(gate_weights).reshape(-1, tiles, width, gates), "float32"
    )
    columns = jnp.concatenate([*dense, to_gates], axis=-1)
    y = matmul("tni,tio->tno", x.reshape(-1, tiles, width).swapaxes(0, 1), columns, dtype)
    *mapped, gate_terms = jnp.split(y, width * np.arange(1, len(maps) + 1), axis=-1)
    return [part.swapaxes(0, 1).reshape(x.shape) for part in mapped], gate_terms.sum(0).reshape(*x.shape[:2], gates)


@recomputed
def _skipped_and_gated(h: Sequences, skip: Float[Array, " width"], convolved: Sequences, o: Sequences) -> Sequences:
    return (h + per_feature(skip, h) * convolved) * jax.nn.silu(o)


class PublishedMLSTM(_MatrixMemoryLayer):
    """The branch of the mLSTM block: up, convolution, memory, norm, skip, gate, down."""

    def __init__(self, model: MatrixMemoryOptions, linear: MakeLinear, *, rngs: nnx.Rngs) -> None:
        width = model.cell_width
        self.model = model
        self.up = linear(model.hidden, width, rngs=rngs)
        self.o = linear(model.hidden, width, rngs=rngs)
        self.conv = CausalConv(width, model.conv_steps, rngs=rngs, silu=True)
        make = Initialiser(rngs)
        blocks = (width // QKV_BLOCK, QKV_BLOCK, QKV_BLOCK)
        gates = (3 * width, 2 * model.heads)
        self.q, self.k, self.v = (
            make.param(name, blocks, lambda rng: draw_block_matrix(model, rng, blocks)) for name in "qkv"
        )
        self.gate_weight = make.param(
            "gates", gates, lambda rng: 0.0 if model.published_weights else draw_matrix(model, rng, gates)
        )
        self.gate_bias = make.param("gate_bias", gates[1:], model.gate_biases)
        self.norm = Norm(width, model.heads)
        self.skip = make.param("skip", (width,), lambda rng: 1.0)
        self.down = linear(width, model.hidden, rngs=rngs, closing=True)

    def state_shapes(self) -> Shapes:
        return {**super().state_shapes(), **self.conv.state_shapes()}

    def _project(
        self, x: Sequences, state: LayerState, lengths: Lengths | None
    ) -> tuple[Writes, Sequences, LayerState]:
        up = self.up(x)
        convolved, buffer = self.conv.continued(up, state, lengths)
        of_q, of_k, of_v = jnp.split(self.gate_weight[...], 3)
        (q, k), gates = _block_diagonal(convolved, [self.q[...], self.k[...]], [of_q, of_k], self.model.dtype)
        (v,), more = _block_diagonal(up, [self.v[...]], [of_v], self.model.dtype)
        return self._writes(q, k, v, gates + more + per_feature(self.gate_bias, gates)), convolved, buffer

    def __call__(
        self, x: Sequences, state: LayerState | None, lengths: Lengths | None = None, dropout: Dropout = NO_DROPOUT
    ) -> tuple[Sequences, LayerState]:
        state = state or self.initial_state(len(x))
        writes, convolved, buffer = self._project(x, state, lengths)
        h, memory = self._recall(writes, state, lengths)
        return self.down(_skipped_and_gated(self.norm(h), self.skip[...], convolved, self.o(x))), {**memory, **buffer}

    def trace(self, x: Sequences, lengths: Lengths | None = None) -> Trace:
        return self._trace(self._project(x, self.initial_state(len(x)), lengths)[0], lengths)
