"""The options that every model has, and what a task asks of a model."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, ClassVar, Literal

import pydantic

from lstm_research.config.registry import Registry
from lstm_research.config.schema import Schema, option
from lstm_research.errors import UsageError

if TYPE_CHECKING:
    import numpy as np
    from jaxtyping import Float

MAX_WIDTH = 16_384
DROPOUT_OPTIONS = ("dropout", "recurrent_dropout", "spatial_dropout")


class Model(Schema):
    """An architecture with its sizes. Subclasses add their own options and their equations."""

    section = "model"
    revision: ClassVar[int] = 1
    """Part of a run's identity: raise it when the same options give other numbers."""
    init_options: ClassVar[tuple[str, ...]] = ("weight_init", "weight_scale")
    """Options that only choose starting weights. Runs that differ in these share a compiled program."""
    has_own_block: ClassVar[bool] = False
    """Whether the model was published inside a block. The classic cells were published bare."""
    gate_meanings: ClassVar[Mapping[str, str]] = {"i": "input gate", "f": "forget gate", "o": "output gate"}
    """What `inspect` calls the gates in a trace, by name."""
    value_meanings: ClassVar[Mapping[str, str]] = {"c": "cell state", "h": "output"}
    """What `inspect` calls the other values in a trace, by name."""

    name: str = option("", "The model's name.")
    hidden: int = option(64, "Units in a layer, in each direction.", ge=1, le=MAX_WIDTH)
    params: int | None = option(None, "Parameter budget. Sets `hidden` to the width that comes nearest.", ge=1)
    layers: int = option(1, "Layers in the stack.", ge=1, le=256)
    bidirectional: bool = option(False, "Also run each layer backwards, and join the two outputs.")
    block: Literal["published", "bare", "residual"] = option(
        "published", "What wraps each cell: its paper's block (none for the classic cells), nothing, or a common block."
    )
    mlp_factor: float | None = option(
        None,
        "Width of a block's MLP over `hidden`; 0 leaves it out. Unset: 4/3, but 4 in the published transformer and 0 "
        "in the published mLSTM.",
        ge=0,
        le=64,
    )
    embedding: Annotated[int, pydantic.Field(ge=1, le=MAX_WIDTH)] | Literal["hidden", "one_hot"] | None = option(
        None,
        "Width of token embeddings: a number, or a word. Unset: `hidden`, but on generated tasks bare cells read up to "
        "128 symbols one-hot.",
    )
    readout: Literal["last", "mean"] | None = option(
        None, "What a task with one answer a sequence reads: the last output or the mean. Unset: `last`."
    )
    dropout: float = option(
        0.0, "Dropout between layers (in a block, on its branches) and before the readout.", ge=0, lt=1
    )
    recurrent_dropout: float = option(0.0, "Dropout on the fed-back output, one mask a sequence.", ge=0, lt=1)
    spatial_dropout: float = option(0.0, "Dropout of whole input features, one mask a sequence.", ge=0, lt=1)
    weight_init: Literal["uniform", "normal", "orthogonal"] | None = option(
        None, "Distribution of starting weights. Unset: uniform in cells, and as published in blocks."
    )
    weight_scale: float | None = option(
        None,
        "Bound (uniform), deviation (normal) or gain (orthogonal) of starting weights. When it is given, biases and "
        "peepholes are drawn too. Unset: 1/sqrt(hidden), or a gain of 1, and zero biases.",
        gt=0,
    )
    backend: Literal["auto", "scan", "fused"] = option("auto", "How cells run: `auto` is `fused` on a CPU.")
    dtype: Literal["float32", "bfloat16"] = option(
        "float32", "Type of the operands of matrix products. Weights, sums and state stay float32."
    )
    remat: int | None = option(
        None, "Save memory: keep the state every this many steps, and recompute the rest for the gradient.", ge=1
    )

    @property
    def wrapping(self) -> Literal["published", "bare", "residual"]:
        """`block`, with `bare` for a cell that was published so."""
        return "bare" if self.block == "published" and not self.has_own_block else self.block

    @property
    def published_weights(self) -> bool:
        """Whether blocks start from their papers' weights, since the user has asked for no others."""
        return self.weight_init is None and self.weight_scale is None

    @property
    def biased_readout(self) -> bool:
        return True

    def width_step(self) -> tuple[int, str]:
        """What `hidden` must be a multiple of, and the option that says so."""
        return 1, ""

    def narrowest(self) -> int:
        """The least `hidden` that works. In a block, the norm of a single unit would be zero."""
        return 1 if self.wrapping == "bare" else 2

    def at_depth(self, depth: int) -> "Model":
        """The model of one layer, for stacks that mix several."""
        return self

    def kept_shares(
        self, trace: "Mapping[str, Float[np.ndarray, 'time units']]"
    ) -> "Float[np.ndarray, 'steps units'] | None":
        """The share of its memory that each unit keeps at each step of a trace, or None if no gate sets that."""
        return trace.get("f")

    def check(self) -> None:
        step, source = self.width_step()
        # Under a budget the width is still to be solved.
        if self.params is None and self.hidden % step:
            raise UsageError(f"model.hidden={self.hidden} is not a multiple of model.{source}={step}")
        if self.params is None and self.hidden < self.narrowest():
            raise UsageError(f"model.hidden={self.hidden} is too few for this {self.name}; it needs {self.narrowest()}")
        if self.mlp_factor is not None and self.wrapping == "bare":
            raise UsageError(f"model.mlp_factor needs a block, and {self.name} is bare here; set model.block=residual")


@dataclass(frozen=True)
class Signature:
    """The network that a task needs."""

    inputs: int
    """Features a step, or the size of the vocabulary if `tokens`."""
    outputs: int
    tokens: bool = False
    per_step: bool = True
    """An output at every step, or one for the sequence."""
    causal: bool = True
    """Later inputs give the targets away, so a bidirectional model is refused."""
    time_scale: int = 100
    """The longest dependency, in steps: the default range of chrono initialisation."""
    max_length: int | None = None
    """The longest sequence of any split, if it is known; with `open_ended`, the longest in training."""
    padding_index: int | None = None
    """A token whose embedding is zero and stays so."""
    open_ended: bool = False
    """Sequences longer than `max_length` may come, in a held-out part or after training."""


MODELS: Registry[Model] = Registry("model", "lstm_research.models")
