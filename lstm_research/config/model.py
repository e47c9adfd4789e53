"""The options that every model has, and the questions that the rest of the package asks of a model."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal, NamedTuple, Self

import pydantic

from lstm_research.config.registry import Registry
from lstm_research.config.schema import Schema, is_built_in, option
from lstm_research.config.signature import Signature
from lstm_research.errors import UsageError

if TYPE_CHECKING:
    import numpy as np
    from jaxtyping import Float

MAX_WIDTH = 16_384
DROPOUT_OPTIONS = ("dropout", "recurrent_dropout", "spatial_dropout")


@dataclass(frozen=True)
class BlockDesign:
    """What a residual block has around its mixer. The defaults are the common block's."""

    mlp_factor: float = 4 / 3
    """The width of the MLP over `hidden`, unless the user gives another. With 0 there is no MLP."""
    gated_mlp: bool = True
    """Whether the MLP multiplies its GeLU by a second projection."""
    own_conv: bool = False
    """Whether the mixer applies `model.conv` itself, so that the block puts no convolution before it."""


class Place(NamedTuple):
    """Where a layer stands in its stack."""

    depth: int = 0
    is_first: bool = True
    """Whether no layer below it has the same model."""
    project: bool = False
    """Whether a block maps its input to its own width even if the two are equal."""


class Model(Schema):
    """An architecture with its sizes: the options that every model has. To add a model, subclass `Mixer` or `Cell`."""

    section = "model"
    allowed_roles = ("static", "traced", "init", "host")
    revision: ClassVar[int] = 1
    """Part of a run's identity. Raise it for a change of behaviour that a fingerprint cannot show."""
    published_block: ClassVar[BlockDesign | None] = None
    """The block that the model was published in. None means that it was published bare, as the classic cells were."""
    causal: ClassVar[bool] = True
    """Whether each output depends only on the inputs so far. A model that says no is refused on next-step tasks."""
    has_recurrent_weights: ClassVar[bool] = False
    """Whether a matmul reads the model's own state, as `recurrent_dropout` and the fused kernel need."""
    gate_meanings: ClassVar[Mapping[str, str]] = {"i": "input gate", "f": "forget gate", "o": "output gate"}
    """What `inspect` calls the gates in a trace, by name."""
    value_meanings: ClassVar[Mapping[str, str]] = {"c": "cell state", "h": "output"}
    """What `inspect` calls the other values in a trace, by name."""

    name: str = option("", "The model's name.")
    hidden: int = option(64, "Units in a layer, in each direction.", ge=1, le=MAX_WIDTH)
    params: int | None = option(
        None, "A budget of parameters. It sets `hidden` to the width that comes nearest.", role="host", ge=1
    )
    layers: int = option(1, "Layers in the stack.", ge=1, le=256)
    bidirectional: bool = option(False, "Also run each layer backwards, and join the two outputs.")
    block: Literal["published", "bare", "residual"] = option(
        "published",
        "What wraps each layer: its paper's block (none for the classic cells), nothing, or a common block.",
    )
    mlp_factor: float | None = option(
        None,
        "Width of a block's MLP over `hidden`; 0 leaves it out. Unset: 4/3, but 4 in the published transformer and 0 "
        "in the published mLSTM.",
        ge=0,
        le=64,
    )
    conv: int | None = option(
        None,
        "Steps in a block's short causal convolution; 0 leaves it out. Unset: 0, but 4 in the published xLSTM blocks.",
        ge=0,
        le=256,
    )
    embedding: Annotated[int, pydantic.Field(ge=1, le=MAX_WIDTH)] | Literal["hidden", "one_hot"] | None = option(
        None,
        "Width of token embeddings: a number, or a word. Unset: `hidden`, but on generated tasks bare layers read up "
        "to 128 symbols one-hot.",
    )
    readout: Literal["last", "mean"] | None = option(
        None, "What a task with one answer a sequence reads: the last output or the mean. Unset: `last`."
    )
    dropout: float = option(
        0.0,
        "Dropout between layers (in a block, on its branches) and before the readout.",
        role="traced",
        off=0,
        ge=0,
        lt=1,
    )
    recurrent_dropout: float = option(
        0.0, "Dropout on the fed-back output, with one mask for a sequence.", role="traced", off=0, ge=0, lt=1
    )
    spatial_dropout: float = option(
        0.0, "Dropout of whole input features, with one mask for a sequence.", role="traced", off=0, ge=0, lt=1
    )
    weight_init: Literal["uniform", "normal", "orthogonal"] | None = option(
        None, "Distribution of the starting weights. Unset: uniform in cells, and as published in blocks.", role="init"
    )
    weight_scale: float | None = option(
        None,
        "Bound (uniform), standard deviation (normal) or gain (orthogonal) of the starting weights. When it is given, "
        "biases and peepholes are drawn too. Unset: 1/sqrt(hidden), or a gain of 1, and zero biases.",
        role="init",
        gt=0,
    )
    backend: Literal["auto", "scan", "fused"] = option("auto", "How cells run. On a CPU, `auto` is `fused`.")
    dtype: Literal["float32", "bfloat16"] = option(
        "float32", "Type of the operands of matmuls. Weights, sums and state stay float32."
    )
    remat: int | None = option(
        None, "Save memory: keep the state every this many steps, and recompute the rest for the gradient.", ge=1
    )

    def check(self) -> None:
        """Raises `UsageError` if the options contradict each other. An override calls `super().check()`."""
        step, source = self.width_step()
        # Under a budget the width is still to be solved.
        if self.params is None and self.hidden % step:
            raise UsageError(f"model.hidden={self.hidden} is not a multiple of model.{source}={step}")
        if self.params is None and self.hidden < self.narrowest():
            raise UsageError(f"model.hidden={self.hidden} is too few for this {self.name}; it needs {self.narrowest()}")

    def width_step(self) -> tuple[int, str]:
        """Returns what `hidden` must be a multiple of, and the name of the option that says so."""
        return 1, ""

    def narrowest(self) -> int:
        """Returns the least `hidden` that works. In a block, the norm of a single unit would be zero."""
        return 1 if self.wrapping == "bare" else 2

    def fitted(self, signature: Signature) -> Self:
        """Returns the model with the options filled in that depend on the task. Doing it twice changes nothing.

        Args:
            signature: What the task needs.
        """
        return self

    def kept_shares(
        self, trace: Mapping[str, Float[np.ndarray, "time units"]]
    ) -> Float[np.ndarray, "steps units"] | None:
        """Returns the share of its memory that each unit keeps at each step, or None if no gate sets that.

        Args:
            trace: One example's named values.
        """
        return trace.get("f")

    # The rest is what the package asks of a model. `Mixer`, `Cell` and `Hybrid` answer it.

    @property
    def wrapping(self) -> Literal["published", "bare", "residual"]:
        """`block`, with `bare` for a model that was published so."""
        return "bare" if self.block == "published" and self.published_block is None else self.block

    @property
    def published_weights(self) -> bool:
        """Whether blocks start from their papers' weights, since the user has asked for no others."""
        return self.weight_init is None and self.weight_scale is None

    @property
    def biased_readout(self) -> bool:
        return True

    @property
    def faster_in_segments(self) -> bool:
        """Whether one call on a CPU is faster if it recomputes its activations a segment at a time."""
        return False

    @property
    def built_in(self) -> bool:
        return all(is_built_in(type(model)) for model in (self, *self.layer_models()))

    def at_depth(self, depth: int) -> Model:
        """The model of one layer, which differs from this one in a stack that mixes several."""
        return self

    def layer_models(self) -> tuple[Model, ...]:
        """The distinct models of the layers."""
        return (self,)

    def with_each_layer(self, change: Callable[[Any], Any]) -> Self:
        """Applies `change` to the models of the layers."""
        return change(self)

    def rates_at(self, depth: int) -> Mapping[str, float]:
        """The dropout rates that one layer sets for itself, in place of the stack's."""
        return {}

    def layer_revisions(self) -> list[Any]:
        """The revisions of other models that this one is made of."""
        return []

    def own_numbers(self) -> dict[str, Any]:
        """The traced options that the model's own code reads. Dropout rates reach it through a `Dropout`."""
        return {name: value for name, value in self.traced_values().items() if name not in DROPOUT_OPTIONS}

    def make_layer(self, in_features: int, place: Place, *, rngs: Any) -> Any:
        """One `Layer` of the stack, in its block if it has one."""
        raise UsageError(f"the model {self.name} should be a subclass of Mixer or Cell")

    def backend_on(self, platform: str) -> str:
        """The back end that the model takes on `platform`. A model without a cell is plain JAX, which is `scan`."""
        return "scan"

    def options_in_equations(self) -> frozenset[str] | None:
        """The options that the outputs depend on, other than through weights and masks. None if we cannot see that."""
        return frozenset({"hidden"}) if self.built_in else None

    @property
    def is_plain(self) -> bool:
        """Whether the model is a bare cell in one direction, whose units form no groups."""
        return False

    def pads_exactly(self) -> bool:
        """Whether spare units with zero weights are shown to change nothing."""
        return False

    def ablations(self) -> Mapping[str, Model]:
        """For each inherited option that is set, and that a subclass could ignore: the model with another value."""
        return {}

    def step_recurrence(self) -> Any:
        """The `Recurrence` of a model that is a cell, outside training, and else None."""
        return None


MODELS: Registry[Model] = Registry("model", "lstm_research.models")
