"""xLSTM's cell with matrix memory."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np

from lstm_research.config.model import BlockDesign
from lstm_research.models.mixer import Mixer, register_model
from lstm_research.models.xlstm.mlstm_options import MatrixMemoryOptions

if TYPE_CHECKING:
    from flax import nnx
    from jaxtyping import Float


@register_model("mlstm", "xLSTM's mLSTM: exponential gates, matrix memory, parallel in time")
class MLSTM(MatrixMemoryOptions, Mixer):
    """Beck et al. (2024), "xLSTM". For each head, with d units; i and f are scalars; primes mark the previous step.

        i = exp(i~)      f = σ(f~) or exp(f~)
        C = f C' + i k vᵀ / √d
        n = f n' + i k / √d
        h = o ⊙ Cᵀ q / max(|nᵀq|, 1)

    C and n are stored divided by exp(m), with m as in sLSTM, starting from 0. Bare, q, k, v, i~, f~ and o~ are affine
    maps of x and o = σ(o~), as in the paper. The published block follows the authors' code: the gates read q, k and
    v, and o is a SiLU applied after the norm and the skip. A trace's `i` and `f` are the stabilised gates, which
    multiply what is stored, and its `f_plain` is the f above.

    Departures from that code: the denominator has no epsilon, which would make results depend on m; its floor
    exp(−m) is held within [e⁻³⁰, e³⁰] instead. The gradient is the true one, denominator included. The inner width is
    rounded up only as far as the heads need, not to a multiple of 64, which would distort small models.
    """

    published_block = BlockDesign(mlp_factor=0, own_conv=True)

    def width_step(self) -> tuple[int, str]:
        return (1, "") if self.wrapping == "published" else (self.heads, "heads")

    def build(self, in_features: int, *, rngs: nnx.Rngs) -> nnx.Module:
        from lstm_research.models.xlstm.mlstm_layers import BareMLSTM

        return BareMLSTM(self, in_features, rngs=rngs)

    def build_published(self, depth: int, *, rngs: nnx.Rngs) -> nnx.Module:
        from lstm_research.models.xlstm.mlstm_layers import PublishedMLSTM

        return PublishedMLSTM(self, self.linear, rngs=rngs)

    def kept_shares(self, trace: Mapping[str, Float[np.ndarray, "time heads"]]) -> Float[np.ndarray, "time heads"]:
        """The output does not depend on m, so a stabilised gate of 1 can hide a memory that fades as m falls."""
        return trace["f_plain"]
