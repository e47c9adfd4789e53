"""Stacks that mix the two xLSTM cells."""

from __future__ import annotations

from typing import Any

from lstm_research.config.schema import option
from lstm_research.errors import UsageError
from lstm_research.models.hybrid import Stacked
from lstm_research.models.mixer import register_model
from lstm_research.models.xlstm.mlstm_options import MatrixMemoryOptions

_NAMES = {"m": "mlstm", "s": "slstm"}


@register_model("xlstm", "A stack of mLSTM and sLSTM blocks, in any ratio and order")
class XLSTM(Stacked, MatrixMemoryOptions):
    """Beck et al. (2024), "xLSTM". The paper's xLSTM[a:b] has a mLSTM blocks for every b sLSTM blocks.

    It is a hybrid whose blocks share their options. The default is xLSTM[1:1]. `SLSTM` and `MLSTM`
    give the equations and the departures.
    """

    layers: int = option(2, "Layers in the stack. Unset: one for each letter of `pattern`.", ge=1, le=256)
    pattern: str = option(
        "ms", "The blocks from the bottom, `m` for mLSTM and `s` for sLSTM, repeated to fill `layers`."
    )

    listed_by = "pattern"

    def block_options(self) -> list[dict[str, Any]]:
        return [{"name": _NAMES[letter]} for letter in self.pattern]

    def check(self) -> None:
        if not self.pattern or set(self.pattern) - set(_NAMES):
            raise UsageError(f"model.pattern={self.pattern!r} should be the letters m and s, such as mmms")
        super().check()
        if "m" not in self.pattern and self.expansion is not None:
            raise UsageError(f"model.expansion is for mLSTM blocks, and model.pattern={self.pattern} has none")
