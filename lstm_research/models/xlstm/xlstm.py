"""Stacks that mix the two xLSTM cells."""

from __future__ import annotations

from typing import Any

import pydantic

from lstm_research.config.model import Model
from lstm_research.config.schema import option
from lstm_research.errors import UsageError
from lstm_research.models.cell import refuse_cell_options, register_model
from lstm_research.models.xlstm.mlstm import MLSTM, MatrixMemoryOptions
from lstm_research.models.xlstm.slstm import SLSTM


@register_model("xlstm", "A stack of mLSTM and sLSTM blocks, in any ratio and order")
class XLSTM(MatrixMemoryOptions):
    """Beck et al. (2024), "xLSTM". The paper's xLSTM[a:b] has a mLSTM blocks for every b sLSTM blocks.

    The default is xLSTM[1:1]. `SLSTM` and `MLSTM` give the equations and the departures.
    """

    layers: int = option(2, "Layers in the stack. Unset: one for each letter of `pattern`.", ge=1, le=256)
    pattern: str = option(
        "ms", "The blocks from the bottom, `m` for mLSTM and `s` for sLSTM, repeated to fill `layers`."
    )

    @pydantic.model_validator(mode="before")
    @classmethod
    def _one_layer_a_letter(cls, options: Any) -> Any:
        pattern = options.get("pattern") if isinstance(options, dict) else None
        return {"layers": len(pattern), **options} if pattern and isinstance(pattern, str) else options

    def width_step(self) -> tuple[int, str]:
        return (self.heads, "heads") if "s" in self.pattern or self.wrapping != "published" else (1, "")

    def check(self) -> None:
        if not self.pattern or set(self.pattern) - set("ms"):
            raise UsageError(f"model.pattern={self.pattern!r} should be the letters m and s, such as mmms")
        if self.layers % len(self.pattern):
            raise UsageError(
                f"model.layers={self.layers} is not a multiple of the length of model.pattern={self.pattern}"
            )
        super().check()
        if "s" not in self.pattern:
            refuse_cell_options(self)
        if "m" not in self.pattern and self.expansion is not None:
            raise UsageError(f"model.expansion is for mLSTM blocks, and model.pattern={self.pattern} has none")

    def at_depth(self, depth: int) -> Model:
        if self.pattern[depth % len(self.pattern)] == "s":
            return SLSTM.parse({name: value for name, value in self if name in SLSTM.model_fields})
        options = {name: value for name, value in self if name in MLSTM.model_fields}
        return MLSTM.parse(options | {"recurrent_dropout": 0.0, "backend": "auto"})
