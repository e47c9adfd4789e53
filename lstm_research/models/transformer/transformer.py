"""The opponent without recurrence."""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal, Self

from lstm_research.arithmetic import ceil_div
from lstm_research.config.model import BlockDesign
from lstm_research.config.schema import option
from lstm_research.config.signature import Signature
from lstm_research.errors import UsageError
from lstm_research.models.mixer import Mixer, register_model

if TYPE_CHECKING:
    from flax import nnx

MAX_WINDOW = 10_000_000


@register_model("transformer", "A small causal transformer: pre-norm, with rotary positions")
class Transformer(Mixer):
    """Vaswani et al. (2017), decoder only. For each head, with d units, over the steps s ≤ t within the window:

        h_t = Σ_s softmax_s(q_t · k_s / √d) v_s

    Departures, all common since: the norm comes before each branch; the MLP uses GeLU; no map in a block has a bias;
    positions are rotary (Su et al., 2021) by default; weights start as in the xLSTM blocks. d is hidden / heads
    rounded up, so that any width will do and a parameter budget is met closely.
    """

    published_block = BlockDesign(mlp_factor=4, gated_mlp=False)

    heads: int = option(4, "Heads in a layer.", ge=1, le=1024)
    positions: Literal["rotary", "learned", "sinusoidal", "none"] = option("rotary", "How the model knows the order.")
    window: int | None = option(
        None,
        "Steps that a step attends to, itself included. Unset: all, but a task that carries state from batch to batch "
        "slides a window of one batch's length.",
        ge=1,
        le=MAX_WINDOW,
    )
    learned_positions: int | None = option(
        None,
        "Rows in the table of learned positions. Unset: `window`, or else the longest training sequence.",
        ge=1,
        le=MAX_WINDOW,
    )

    @property
    def head_width(self) -> int:
        return ceil_div(self.hidden, self.heads)

    def narrowest(self) -> int:
        # A rotation takes two units of a head.
        return self.heads + 1 if self.positions == "rotary" else super().narrowest()

    def check(self) -> None:
        super().check()
        if self.positions in ("learned", "sinusoidal") and self.wrapping == "bare":
            raise UsageError(f"model.positions={self.positions} are added to a block's stream; bare attention has none")
        if self.learned_positions is not None and self.positions != "learned":
            raise UsageError("model.learned_positions applies only with model.positions=learned")

    def fitted(self, signature: Signature) -> Self:
        if self.window is not None:
            return self
        if not signature.open_ended:
            return self.replace(window=signature.length)
        if self.positions == "learned":
            return self.replace(learned_positions=self.learned_positions or signature.length)
        return self

    def build(self, in_features: int, *, rngs: nnx.Rngs) -> nnx.Module:
        from lstm_research.models.transformer.attention import Attention, AttentionDesign

        design = AttentionDesign(self.heads, self.head_width, self.window, self.positions == "rotary", self.dtype)
        return Attention(design, in_features, self.hidden, self.linear, rngs=rngs)

    def build_positions(self, *, rngs: nnx.Rngs) -> nnx.Module | None:
        from lstm_research.models.transformer.positions import AbsolutePositions

        if self.positions == "sinusoidal":
            return AbsolutePositions(self.hidden, None, rngs=rngs)
        if self.positions != "learned":
            return None
        if (rows := self.learned_positions or self.window) is None:
            raise UsageError("model.positions=learned needs model.window or model.learned_positions, the table's rows")
        return AbsolutePositions(self.hidden, rows, rngs=rngs)
