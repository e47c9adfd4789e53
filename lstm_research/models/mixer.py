"""The slot that every model fills."""

from __future__ import annotations

import abc
from typing import TYPE_CHECKING, Any

from lstm_research.config.model import MODELS, BlockDesign, Model, Place
from lstm_research.config.starting_weights import draw_block_matrix
from lstm_research.errors import UsageError

if TYPE_CHECKING:
    from flax import nnx

    from lstm_research.nn.layer import Layer
    from lstm_research.nn.parts import Linear


register_model = MODELS.register


class Mixer(Model):
    """A model made of any Flax NNX module from a sequence to a sequence. A subclass writes `build`.

    It gets flags, parameter budgets, FLOP counts, stacking, the common block, both directions, lengths and populations.
    If its module is a `Layer`, it also carries state, and so streams and traces.

    Example:
        >>> @lr.register_model("filtered", "A projection, and a causal filter for each unit")
        ... class Filtered(lr.Mixer):
        ...     steps: int = lr.option(4, "Steps in the filter.", ge=1)
        ...
        ...     def build(self, in_features, *, rngs):
        ...         projection = self.linear(in_features, self.hidden, rngs=rngs)
        ...         return nnx.Sequential(projection, lr.CausalConv(self.hidden, self.steps, rngs=rngs))
        >>> lr.layer("filtered", 3, 8, rngs=nnx.Rngs(0))(np.ones((2, 5, 3)))[0].shape
        (2, 5, 8)
    """

    @abc.abstractmethod
    def build(self, in_features: int, *, rngs: nnx.Rngs) -> nnx.Module:
        """Returns one layer: a module that maps (batch, time, in_features) to (batch, time, hidden).

        Args:
            in_features: The width of the layer's input. In a block it is `hidden`.
            rngs: The random streams for the module's starting weights.
        """

    def build_published(self, depth: int, *, rngs: nnx.Rngs) -> nnx.Module:
        """Returns the mixer of the model's `published_block`, if that differs from what `build` gives.

        Args:
            depth: The block's place in the stack, from 0.
            rngs: The random streams for the module's starting weights.
        """
        return self.build(self.hidden, rngs=rngs)

    def build_positions(self, *, rngs: nnx.Rngs) -> nnx.Module | None:
        """Returns a module that adds positions to the stream of the model's first block, or None.

        It is called as `module(x, state)`, with the mixer's state, which is None at the start of a sequence.

        Args:
            rngs: The random streams for the module's starting weights.
        """
        return None

    def linear(self, inputs: int, outputs: int, *, rngs: nnx.Rngs, closing: bool = False) -> Linear:
        """Returns a `Linear` without a bias, as the built-in blocks have it. It follows `dtype` and `weight_init`.

        Args:
            inputs: The width of its input.
            outputs: The width of its output.
            rngs: The random streams for its starting weights.
            closing: Whether it writes to the residual stream, and so starts smaller in a deeper stack.
        """
        from lstm_research.nn.parts import Linear

        def weight(rng: Any) -> Any:
            return draw_block_matrix(self, rng, (inputs, outputs), closing=closing)

        return Linear(inputs, outputs, rngs=rngs, weight=weight, bias=False, dtype=self.dtype)

    def check(self) -> None:
        super().check()
        if self.wrapping == "bare" and (self.conv or self.mlp_factor is not None):
            name = "conv" if self.conv else "mlp_factor"
            raise UsageError(f"model.{name} needs a block, and {self.name} is bare here; set model.block=residual")
        if self.recurrent_dropout and not self.has_recurrent_weights:
            raise UsageError(f"model.recurrent_dropout does not apply: {self.name} feeds no output back")
        if self.backend == "fused" and not self.has_recurrent_weights:
            raise UsageError(f"model.backend=fused does not apply: {self.name} has no recurrent weights; use auto")

    def make_layer(self, in_features: int, place: Place, *, rngs: nnx.Rngs) -> Layer:
        from lstm_research.nn.adapter import as_layer
        from lstm_research.nn.block import Block, input_projection
        from lstm_research.nn.parts import MLP, CausalConv

        if self.wrapping == "bare":
            return as_layer(self.build(in_features, rngs=rngs), self, in_features)

        # The order in which the parts are built fixes their starting weights.
        design = self.published_block if self.wrapping == "published" and self.published_block else BlockDesign()
        projects = place.project or in_features != self.hidden
        projection = input_projection(in_features, self.hidden, self.dtype, rngs=rngs) if projects else None
        positions = self.build_positions(rngs=rngs) if place.is_first else None
        if self.wrapping == "published":
            mixer = self.build_published(place.depth, rngs=rngs)
        else:
            mixer = self.build(self.hidden, rngs=rngs)
        mlp = conv = None
        if factor := design.mlp_factor if self.mlp_factor is None else self.mlp_factor:
            width = max(1, round(factor * self.hidden))
            mlp = MLP(self.hidden, width, gated=design.gated_mlp, linear=self.linear, rngs=rngs)
        if self.conv and not design.own_conv:
            conv = CausalConv(self.hidden, self.conv, rngs=rngs, silu=True)
        return Block(self.hidden, as_layer(mixer, self, self.hidden), projection, positions, conv, mlp)
