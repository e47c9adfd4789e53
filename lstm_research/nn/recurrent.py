"""One cell, run forwards over a sequence."""

from collections.abc import Callable, Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, Float

from lstm_research.backends import dispatch, scan
from lstm_research.backends.cpu.stepper import Stepper
from lstm_research.backends.scan import Inputs
from lstm_research.config.starting_weights import draw_vector
from lstm_research.errors import UsageError
from lstm_research.nn.cell_analysis import reads_training
from lstm_research.nn.cell_step import (
    DROPPED,
    MASK,
    option_unit,
    recurrence_of,
    with_recurrent_dropout,
    without_numbers,
)
from lstm_research.nn.dropout import NO_DROPOUT, Dropout
from lstm_research.nn.layer import Layer, LayerState, Shapes, Trace
from lstm_research.nn.parameters import Initialiser, as_param
from lstm_research.ops.sequences import Lengths, Sequences
from lstm_research.recurrence.cell import CellEquations
from lstm_research.recurrence.description import Recurrence, Weights

Offsets = Callable[[np.random.Generator], Mapping[str, Float[np.ndarray, " _gates"] | float]]


class RecurrentLayer(Layer):
    """Holds `matrices[net][source]`, `biases[net]`, `units[name]` and `scalars[name]`, as the cell names them."""

    skips_padding = True

    def __init__(
        self, cell: CellEquations, in_features: int, *, rngs: nnx.Rngs, offsets: Offsets | None = None
    ) -> None:
        """`offsets` takes the place of the cell's `bias_offsets`."""
        self.cell = cell
        offsets_of = offsets or cell.bias_offsets
        recurrence = without_numbers(cell).recurrence()
        sharing = cell.sharing()
        make = Initialiser(rngs)
        self.needs_key = bool(recurrence.noise) or (not cell.built_in and reads_training(cell))

        names = {net.name for net in recurrence.nets}
        if make.draws and (unknown := sorted(set(offsets_of(np.random.default_rng(0))) - names)):
            raise UsageError(f"the bias_offsets of {cell.name} name {unknown[0]!r}, which is not one of its nets")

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

        def scalar(name: str) -> nnx.Param:
            return make.param(f"scalar/{name}", (), lambda rng: cell.initial_scalar(rng, name))

        nets = recurrence.nets
        self.matrices = nnx.Dict({n.name: nnx.Dict({s: matrix(n.name, s) for s in n.sources}) for n in nets})
        self.biases = nnx.Dict({net.name: bias(net.name) for net in nets if net.bias})
        self.units = nnx.Dict({name: unit(name) for name in recurrence.units})
        self.scalars = nnx.Dict({name: scalar(name) for name in recurrence.scalars})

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

        numbers = {name: value.get_value() for name, value in self.scalars.items()}
        numbers |= {option_unit(name): value for name, value in self.cell.own_numbers().items()}
        return Weights(
            {net: {source: matrix(net, source) for source in sources} for net, sources in self.matrices.items()},
            {net: repeated(net, bias.get_value()) for net, bias in self.biases.items()},
            {name: values.get_value() for name, values in self.units.items()}
            | {name: jnp.full(self.cell.hidden, value, jnp.float32) for name, value in numbers.items()},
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
        recurrence = recurrence_of(self.cell, dropout.training)
        weights = self.weights()
        inputs = {**inputs, **_noise(recurrence, dropout, inputs["x"], self.cell.hidden)}
        mask = dropout.mask("recurrent_dropout", state["h"].shape)
        if mask is None:
            return dispatch.run(recurrence, weights, inputs, state, lengths, self.cell.backend)
        matrices = {
            net: {DROPPED if source == "h" else source: matrix for source, matrix in sources.items()}
            for net, sources in weights.matrices.items()
        }
        y, final = dispatch.run(
            with_recurrent_dropout(recurrence),
            weights._replace(matrices=matrices),
            inputs,
            {**state, MASK: mask, DROPPED: state["h"] * mask},
            lengths,
            self.cell.backend,
        )
        return y, {name: final[name] for name in state}

    def trace_inputs(self, inputs: Inputs, lengths: Lengths | None) -> Trace:
        state = self.initial_state(len(inputs["x"]))
        return dict(scan.trace(recurrence_of(self.cell), self.weights(), inputs, state, lengths)[0])

    def stepper(self, state: LayerState, in_features: int) -> Stepper | None:
        recurrence, weights = recurrence_of(self.cell), self.weights()
        dtype = dispatch.dtype_of(weights)
        if dispatch.resolve(recurrence, state["h"].shape, self.cell.backend, dtype, jax.default_backend()) != "fused":
            return None
        floats = {name: jnp.asarray(values, jnp.float32) for name, values in state.items()}
        return Stepper(recurrence, weights, floats, in_features)


def _noise(recurrence: Recurrence, dropout: Dropout, x: Sequences, hidden: int) -> Inputs:
    """Drawn with time first, so that a step's noise does not depend on how much padding follows it."""
    batch, time, _ = x.shape
    noise = {}
    for index, name in enumerate(recurrence.noise):
        draw = jax.random.uniform if name in recurrence.uniform_noise else jax.random.normal
        noise[name] = draw(dropout.noise_key(index), (time, batch, hidden), jnp.float32).swapaxes(0, 1)
    return noise
