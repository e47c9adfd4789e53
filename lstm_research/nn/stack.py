"""Layers on top of each other, in one direction or both."""

from collections.abc import Sequence
from typing import Any

import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, ArrayLike, Float, Int

from lstm_research.config.model import Model, Place
from lstm_research.errors import UsageError
from lstm_research.nn.arguments import as_floats, checked_lengths, checked_state
from lstm_research.nn.dropout import NO_DROPOUT, Dropout, rates_of
from lstm_research.nn.layer import Trace
from lstm_research.nn.parts import Norm
from lstm_research.nn.remat import run_rematerialised, segment_steps_on_cpu
from lstm_research.ops.sequences import Lengths, Sequences, fill_padding, reverse

State = tuple[Any, ...]
"""A dict for each layer and direction, in torch's order. Every array in it has the batch as its first axis."""


class Stack(nnx.Module):
    """A model's layers on top of each other, which is what `layer` returns. It trains until `eval()`, as in NNX.

    Args:
        model: The model's options.
        in_features: The width of the input.
        rngs: The random streams for the starting weights and for dropout.
        keep_rngs: False for a stack inside a task's own network, which holds only weights and is given its dropout.
        project: Whether the first block maps its input to its own width even if the two are equal.
    """

    def __init__(
        self, model: Model, in_features: int, *, rngs: nnx.Rngs, keep_rngs: bool = True, project: bool = False
    ) -> None:
        self.in_network = not keep_rngs
        self.model = model
        self.in_features = in_features
        self.directions = 2 if model.bidirectional else 1
        self.out_features = self.directions * model.hidden
        models = [model.at_depth(depth) for depth in range(model.layers)]
        layers = []
        for depth, own in enumerate(models):
            place = Place(depth, is_first=own not in models[:depth], project=project and depth == 0)
            width = self.out_features if depth else in_features
            layers += [own.make_layer(width, place, rngs=rngs) for _ in range(self.directions)]
        self.layers = nnx.List(layers)
        self.norm = None if models[-1].wrapping == "bare" else Norm(self.out_features, self.directions)
        self.deterministic = False
        self.is_random = any(map(rates_of, models)) or any(layer.needs_key for layer in layers)
        self.rngs = rngs["dropout"].fork() if keep_rngs and self.is_random else None

    @property
    def carries_state(self) -> bool:
        """Whether a call can continue from the state that another returned. A plain module cannot."""
        return all(layer.carries_state for layer in self.layers)

    def initial_state(self, batch: int) -> State:
        """Returns the state before the first step: a dict for each layer and direction.

        Args:
            batch: The number of rows.
        """
        return tuple(layer.initial_state(batch) for layer in self.layers)

    def __call__(
        self,
        x: Float[ArrayLike, "batch time features"],
        state: State | None = None,
        *,
        lengths: Int[ArrayLike, " batch"] | Sequence[int] | None = None,
        dropout: Dropout | None = None,
    ) -> tuple[Float[Array, "batch time out_features"], State]:
        """Returns the outputs, which are zero past each row's length, and the state after each row's last step.

        Args:
            x: The inputs, of the shape (batch, time, features).
            state: The state to continue from. By default it is the initial one.
            lengths: Each row's number of steps. By default every row is whole.
            dropout: The source of noise, in place of the stack's own.
        """
        x, lengths = self._checked(x, lengths)
        if state is not None:
            self._require_state()
            state = checked_state(state, self.layers, len(x))
        if dropout is None:
            dropout = (
                NO_DROPOUT if self.deterministic or self.rngs is None else Dropout(self.rngs(), rates_of(self.model))
            )
        y, state, _ = self._run(x, state, lengths, dropout)
        return y, state

    def step(
        self, x: Float[ArrayLike, "batch features"], state: State | None = None, *, dropout: Dropout | None = None
    ) -> tuple[Float[Array, "batch out_features"], State]:
        """Returns one step's output and the new state, for streaming and for loops that feed an output back.

        Args:
            x: The step's input, of the shape (batch, features).
            state: The state to continue from. By default it is the initial one.
            dropout: The source of noise, in place of the stack's own.
        """
        self._require_state()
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
        """Returns, for each layer and direction, every value that it names, without dropout and in the input's order.

        Arrays are (batch, time, units) and zero past each length. mLSTM's gates have one unit a head, and
        `attention` is (batch, heads, query, key).

        Args:
            x: The inputs, of the shape (batch, time, features).
            lengths: Each row's number of steps. By default every row is whole.
        """
        x, lengths = self._checked(x, lengths)

        def in_order(name: str, values: Array) -> Array:
            if name != "attention" or values.ndim != 4:
                return reverse(values, lengths)
            queries_in_order = reverse(values.swapaxes(1, 2), lengths).swapaxes(1, 2)
            return reverse(queries_in_order.swapaxes(1, 3), lengths).swapaxes(1, 3)

        inputs = self._run(x, None, lengths, NO_DROPOUT)[2]
        traces = [layer.trace(given, lengths) for layer, given in zip(self.layers, inputs, strict=True)]
        return [
            {name: in_order(name, values) for name, values in trace.items()} if index % self.directions else trace
            for index, trace in enumerate(traces)
        ]

    def _require_state(self) -> None:
        if not self.carries_state:
            raise UsageError(
                f"{self.model.name} has a plain module, which carries no state, so it takes whole sequences only; "
                "to continue a sequence or to stream, make that module a subclass of Layer"
            )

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
        masked = None if all(layer.skips_padding for layer in self.layers) else lengths
        x = dropout.apply("spatial_dropout", fill_padding(x, masked))
        final, inputs = [], []
        remat = self.model.remat or (None if self.in_network else segment_steps_on_cpu(self.model, *x.shape[:2]))
        for depth in range(self.model.layers):
            if depth and self.model.at_depth(depth - 1).wrapping == "bare":
                x = dropout.fold_in(depth).apply("dropout", x)
            outputs = []
            for backwards in range(self.directions):
                index = depth * self.directions + backwards
                inputs.append(reverse(x, lengths) if backwards else x)
                noise = dropout.fold_in(index).with_rates(self.model.rates_at(depth))
                arguments = (inputs[-1], None if state is None else state[index], lengths, noise)
                layer = self.layers[index]
                y, after = run_rematerialised(layer, remat, *arguments) if remat else layer(*arguments)
                outputs.append(reverse(y, lengths) if backwards else y)
                final.append(after)
            x = jnp.concatenate(outputs, axis=-1)
        return fill_padding(x if self.norm is None else self.norm(x), masked), tuple(final), inputs
