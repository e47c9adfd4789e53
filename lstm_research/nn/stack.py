"""Layers on top of each other, in one direction or both."""

from typing import Any

import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, ArrayLike, Float, Int

from lstm_research.config.model import Model
from lstm_research.errors import UsageError
from lstm_research.nn.arguments import as_floats, checked_lengths, checked_state
from lstm_research.nn.block import make_layer
from lstm_research.nn.dropout import NO_DROPOUT, Dropout, rates_of
from lstm_research.nn.layer import Trace
from lstm_research.nn.parts import Norm
from lstm_research.nn.recurrent import RecurrentLayer
from lstm_research.nn.remat import run_rematerialised, segment_steps_on_cpu
from lstm_research.ops.sequences import Lengths, Sequences, fill_padding, reverse

State = tuple[Any, ...]
"""A dict for each layer and direction, in torch's order. Every array in it has the batch as its first axis."""


class Stack(nnx.Module):
    """What `lstm_research.layer` returns. Dropout is on until `eval()`, as for any NNX module."""

    def __init__(
        self, model: Model, in_features: int, *, rngs: nnx.Rngs, keep_rngs: bool = True, project: bool = False
    ) -> None:
        """Without `keep_rngs`, the stack is part of a network: it holds only parameters, and is given its dropout.

        With `project`, the first block maps its input to its own width even if that is the input's.
        """
        self.in_network = not keep_rngs
        self.model, self.in_features = model, in_features
        self.directions = 2 if model.bidirectional else 1
        self.out_features = self.directions * model.hidden
        self.layers = nnx.List(
            [
                make_layer(model.at_depth(depth), width, depth, project=project and not depth, rngs=rngs)
                for depth, width in enumerate([in_features] + [self.out_features] * (model.layers - 1))
                for _ in range(self.directions)
            ]
        )
        self.norm = None if model.wrapping == "bare" else Norm(self.out_features, self.directions)
        self.deterministic = False
        self.rngs = rngs["dropout"].fork() if keep_rngs and rates_of(model) else None

    def initial_state(self, batch: int) -> State:
        return tuple(layer.initial_state(batch) for layer in self.layers)

    def __call__(
        self,
        x: Float[ArrayLike, "batch time features"],
        state: State | None = None,
        *,
        lengths: Int[ArrayLike, " batch"] | None = None,
        dropout: Dropout | None = None,
    ) -> tuple[Float[Array, "batch time out_features"], State]:
        """The outputs, which are zero past each row's length, and the state after each row's last step."""
        x, lengths = self._checked(x, lengths)
        if state is not None:
            state = checked_state(state, [layer.state_shapes() for layer in self.layers], len(x))
        if dropout is None:
            dropout = (
                NO_DROPOUT if self.deterministic or self.rngs is None else Dropout(self.rngs(), rates_of(self.model))
            )
        y, state, _ = self._run(x, state, lengths, dropout)
        return y, state

    def step(
        self, x: Float[ArrayLike, "batch features"], state: State | None = None, *, dropout: Dropout | None = None
    ) -> tuple[Float[Array, "batch out_features"], State]:
        """One step, for streaming and for loops that feed an output back."""
        if self.model.bidirectional:
            raise UsageError("a bidirectional model needs the whole sequence, so it has no single step")
        x = as_floats(x, "the input")
        if x.ndim != 2 or x.shape[-1] != self.in_features:
            raise UsageError(f"a step's input should have the shape (batch, {self.in_features}), not {x.shape}")
        y, state = self(x[:, None], state, dropout=dropout)
        return y[:, 0], state

    def trace(
        self, x: Float[ArrayLike, "batch time features"], lengths: Int[ArrayLike, " batch"] | None = None
    ) -> list[Trace]:
        """For each layer and direction, every value that its cell names, without dropout and in the input's order.

        Arrays are (batch, time, units) and zero past each length. mLSTM's gates have one unit a head, and
        `attention` is (batch, heads, query, key).
        """
        x, lengths = self._checked(x, lengths)

        def in_order(name: str, values: Array) -> Array:
            if name != "attention":
                return reverse(values, lengths)
            queries_in_order = reverse(values.swapaxes(1, 2), lengths).swapaxes(1, 2)
            return reverse(queries_in_order.swapaxes(1, 3), lengths).swapaxes(1, 3)

        inputs = self._run(x, None, lengths, NO_DROPOUT)[2]
        traces = [layer.trace(given, lengths) for layer, given in zip(self.layers, inputs, strict=True)]
        return [
            {name: in_order(name, values) for name, values in trace.items()} if index % self.directions else trace
            for index, trace in enumerate(traces)
        ]

    def _checked(self, x: Any, lengths: Any) -> tuple[Sequences, Lengths | None]:
        x = as_floats(x, "the input")
        if x.ndim != 3 or x.shape[-1] != self.in_features:
            raise UsageError(f"the input should have the shape (batch, time, {self.in_features}), not {x.shape}")
        return x, checked_lengths(lengths, *x.shape[:2])

    def _run(
        self, x: Sequences, state: State | None, lengths: Lengths | None, dropout: Dropout
    ) -> tuple[Sequences, State, list[Sequences]]:
        """The outputs, the final state, and what each layer was given."""
        # The back ends of cells skip padding themselves. Elsewhere a NaN in it would reach the weights' gradients.
        masked = None if all(isinstance(layer, RecurrentLayer) for layer in self.layers) else lengths
        x, final, inputs = dropout.apply("spatial_dropout", fill_padding(x, masked)), [], []
        remat = self.model.remat or (None if self.in_network else segment_steps_on_cpu(self.model, *x.shape[:2]))
        for depth in range(self.model.layers):
            if depth and self.model.wrapping == "bare":
                x = dropout.fold_in(depth).apply("dropout", x)
            outputs = []
            for backwards in range(self.directions):
                index = depth * self.directions + backwards
                inputs.append(reverse(x, lengths) if backwards else x)
                arguments = (inputs[-1], None if state is None else state[index], lengths, dropout.fold_in(index))
                layer = self.layers[index]
                y, after = run_rematerialised(layer, remat, *arguments) if remat else layer(*arguments)
                outputs.append(reverse(y, lengths) if backwards else y)
                final.append(after)
            x = jnp.concatenate(outputs, axis=-1)
        return fill_padding(x if self.norm is None else self.norm(x), masked), tuple(final), inputs
