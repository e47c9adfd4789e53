"""One cell, run forwards over a sequence."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any

import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, Float

from lstm_research.backends import dispatch, scan
from lstm_research.backends.scan import Inputs, Lengths
from lstm_research.caching import cached
from lstm_research.errors import UsageError
from lstm_research.models.cell import Cell, draw_vector
from lstm_research.nn.dropout import NO_DROPOUT, Dropout
from lstm_research.nn.layer import Layer, LayerState, Shapes, Trace
from lstm_research.nn.parameters import Initialiser, as_param
from lstm_research.ops.sequences import Sequences
from lstm_research.recurrence.description import Recurrence, Stage, Values, Weights

_MASK, _DROPPED = "dropout_mask", "dropped_h"

Offsets = Callable[[np.random.Generator], Mapping[str, Float[np.ndarray, " hidden"] | float]]


@cached("model", 1024)
def recurrence_of(cell: Cell) -> Recurrence:
    """Cached, because JAX reuses a compiled program only for the very same functions."""
    return cell.recurrence()


@cached("model", 1024)
def _with_recurrent_dropout(recurrence: Recurrence) -> Recurrence:
    """Products read h times a mask, which rides along as state. The cell's own use of h is untouched."""

    def last_step(net: Values, prev: Values, unit: Values) -> Values:
        results = recurrence.stages[-1].pointwise(net, prev, unit)
        return {**results, _MASK: prev[_MASK], _DROPPED: results["h"] * prev[_MASK]}

    def renamed(sources: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(_DROPPED if source == "h" else source for source in sources)

    stages = [
        Stage(tuple(dataclasses.replace(net, sources=renamed(net.sources)) for net in stage.nets), stage.pointwise)
        for stage in recurrence.stages
    ]
    return dataclasses.replace(
        recurrence,
        stages=(*stages[:-1], Stage(stages[-1].nets, last_step)),
        state=(*recurrence.state, _MASK, _DROPPED),
        headwise=renamed(recurrence.headwise),
        detached=renamed(recurrence.detached),
    )


class RecurrentLayer(Layer):
    """Holds `matrices[net][source]`, `biases[net]` and `units[name]`, under the names that the cell gives them."""

    def __init__(self, cell: Cell, in_features: int, *, rngs: nnx.Rngs, offsets: Offsets | None = None) -> None:
        """`offsets` takes the place of the cell's `bias_offsets`."""
        self.cell = cell
        offsets_of = offsets or cell.bias_offsets
        recurrence, sharing, make = recurrence_of(cell), cell.sharing(), Initialiser(rngs)

        biased = {net.name for net in recurrence.nets if net.bias}
        if unknown := sorted(set(offsets_of(np.random.default_rng(0))) - biased):
            raise UsageError(f"the bias_offsets of {cell.name} name {unknown[0]!r}, which is not a net with a bias")

        def width(name: str) -> int:
            return cell.hidden // sharing.get(name, 1)

        def matrix(net: str, source: str) -> nnx.Param:
            shape = recurrence.matrix_shape(
                source, in_features if source in recurrence.inputs else width(source), width(net)
            )
            return make.param(f"{net}/{source}", shape, lambda rng: cell.initial_matrix(rng, net, source, shape))

        def bias(net: str) -> nnx.Param:
            shape = (width(net),)
            drawn = make.values(f"bias/{net}", shape, lambda rng: draw_vector(cell, rng, width(net)))
            # One stream for all nets, so that offsets can agree: chrono's b_i is −b_f.
            return as_param(drawn + make.values("offsets", shape, lambda rng: offsets_of(rng).get(net, 0.0)))

        def unit(name: str) -> nnx.Param:
            return make.param(f"unit/{name}", (cell.hidden,), lambda rng: cell.initial_unit(rng, name))

        nets = recurrence.nets
        self.matrices = nnx.Dict({n.name: nnx.Dict({s: matrix(n.name, s) for s in n.sources}) for n in nets})
        self.biases = nnx.Dict({net.name: bias(net.name) for net in nets if net.bias})
        self.units = nnx.Dict({name: unit(name) for name in recurrence.units})

    def state_shapes(self) -> Shapes:
        return dict.fromkeys(recurrence_of(self.cell).state, (self.cell.hidden,))

    def weights(self) -> Weights:
        """The parameters with a column for every unit: a gate that several units share is repeated for each."""
        sharing = self.cell.sharing()

        def repeated(net: str, values: Array) -> Array:
            return jnp.repeat(values, sharing[net], axis=-1) if sharing.get(net, 1) > 1 else values

        def matrix(net: str, source: str) -> Array:
            values, copies = repeated(net, self.matrices[net][source].get_value()), sharing.get(source, 1)
            values = values.astype(jnp.bfloat16) if self.cell.dtype == "bfloat16" else values
            # A shared gate feeds back through its first copy alone.
            return (
                jnp.pad(values[:, None], [(0, 0), (0, copies - 1), (0, 0)]).reshape(self.cell.hidden, -1)
                if copies > 1
                else values
            )

        return Weights(
            {net: {source: matrix(net, source) for source in sources} for net, sources in self.matrices.items()},
            {net: repeated(net, bias.get_value()) for net, bias in self.biases.items()},
            {name: values.get_value() for name, values in self.units.items()},
        )

    def __call__(
        self, x: Sequences, state: LayerState | None, lengths: Lengths | None = None, dropout: Dropout = NO_DROPOUT
    ) -> tuple[Sequences, LayerState]:
        # NumPy's zeros, since outside `jit` each of JAX's would be a call of its own.
        zeros: Any = np.zeros((len(x), self.cell.hidden), np.float32)
        return self.run({"x": x}, state or dict.fromkeys(self.state_shapes(), zeros), lengths, dropout)

    def trace(self, x: Sequences, lengths: Lengths | None = None) -> Trace:
        return self.trace_inputs({"x": x}, lengths)

    def run(
        self, inputs: Inputs, state: LayerState, lengths: Lengths | None, dropout: Dropout
    ) -> tuple[Sequences, LayerState]:
        """As a call, for a cell that may have several inputs."""
        recurrence, weights = recurrence_of(self.cell), self.weights()
        mask = dropout.mask("recurrent_dropout", state["h"].shape)
        if mask is None:
            return dispatch.run(recurrence, weights, inputs, state, lengths, self.cell.backend)
        matrices = {
            net: {_DROPPED if source == "h" else source: matrix for source, matrix in sources.items()}
            for net, sources in weights.matrices.items()
        }
        y, final = dispatch.run(
            _with_recurrent_dropout(recurrence),
            weights._replace(matrices=matrices),
            inputs,
            {**state, _MASK: mask, _DROPPED: state["h"] * mask},
            lengths,
            self.cell.backend,
        )
        return y, {name: final[name] for name in state}

    def trace_inputs(self, inputs: Inputs, lengths: Lengths | None) -> Trace:
        state = self.initial_state(len(inputs["x"]))
        return dict(scan.trace(recurrence_of(self.cell), self.weights(), inputs, state, lengths)[0])
