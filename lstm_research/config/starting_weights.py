"""Starting weights, by a model's `weight_init` and `weight_scale`."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from lstm_research.config.model import Model

if TYPE_CHECKING:
    from jaxtyping import Float


def draw_matrix(model: Model, rng: np.random.Generator, shape: tuple[int, ...]) -> Float[np.ndarray, "*shape"]:
    """Starting weights in a cell or a readout: uniform within 1/sqrt(hidden), unless the options say otherwise."""
    if model.weight_init == "orthogonal":
        *heads, rows, columns = shape
        q, r = np.linalg.qr(rng.normal(size=(*heads, max(rows, columns), min(rows, columns))))
        q *= np.sign(np.diagonal(r, axis1=-2, axis2=-1))[..., None, :]
        return (model.weight_scale or 1.0) * (q if rows >= columns else q.swapaxes(-1, -2))
    scale = model.weight_scale or model.hidden**-0.5
    return rng.normal(0, scale, shape) if model.weight_init == "normal" else rng.uniform(-scale, scale, shape)


def draw_block_matrix(
    model: Model, rng: np.random.Generator, shape: tuple[int, ...], *, closing: bool = False
) -> Float[np.ndarray, "*shape"]:
    """Starting weights in a block, as in xLSTM and GPT-NeoX. A `closing` matrix writes to the residual stream."""
    if not model.published_weights:
        return draw_matrix(model, rng, shape)
    return rng.normal(0, (2 / model.layers if closing else 0.4**0.5) / model.hidden**0.5, shape)


def draw_vector(model: Model, rng: np.random.Generator, size: int) -> Float[np.ndarray, " size"]:
    """A starting bias or per-unit parameter: zero, unless the model gives one scale for all of its parameters."""
    if model.weight_scale is None or model.weight_init == "orthogonal":
        return np.zeros(size)
    return draw_matrix(model, rng, (size,))
