"""Layers by name."""

import numbers
from typing import Any

import jax
from flax import nnx

from lstm_research.caching import look_afresh
from lstm_research.config.model import MODELS, Model
from lstm_research.errors import UsageError
from lstm_research.network.sizing import solve_width
from lstm_research.network.weights import abstract_module, count_params
from lstm_research.nn.stack import Stack


def layer(name: str, in_features: int, hidden: int | None = None, *, rngs: nnx.Rngs, **options: Any) -> Stack:
    """Returns a model's layers as an NNX module, which is called as `y, state = layer(x, state, lengths=lengths)`.

    Args:
        name: The model's name, as in `lstm-research list`.
        in_features: The width of the input.
        hidden: The width of each layer, in each direction.
        rngs: The random streams for the starting weights and for dropout.
        **options: Those of the `--model.*` flags. `params` solves the width for these layers alone.

    Example:
        >>> layer = lr.layer("gru", in_features=3, hidden=8, rngs=nnx.Rngs(0))
        >>> y, state = layer(np.ones((2, 5, 3)), lengths=[5, 2])
        >>> y.shape
        (2, 5, 8)
    """
    if isinstance(in_features, bool) or not isinstance(in_features, numbers.Integral) or in_features < 1:
        raise UsageError(f"in_features should be a whole number of at least 1, not {in_features!r}")
    if not isinstance(rngs, nnx.Rngs):
        raise UsageError(f"rngs should be an nnx.Rngs, such as nnx.Rngs(0), not {type(rngs).__name__}")
    look_afresh()
    model = MODELS.parse({"name": name, **({} if hidden is None else {"hidden": hidden}), **options})
    for option in ("embedding", "readout"):
        if getattr(model, option) is not None:
            raise UsageError(f"{option} is an option of a network on a task; a layer takes and gives features")

    def count(candidate: Model) -> int:
        _, shapes = abstract_module(lambda: Stack(candidate, int(in_features), rngs=nnx.Rngs(0), keep_rngs=False))
        return count_params(shapes)

    if model.params is not None:
        if hidden is not None:
            raise UsageError("params sets the width, so give hidden or params, not both")
        model = model.replace(hidden=solve_width(model, count))
    for each in model.layer_models():
        if each.backend == "fused":
            each.backend_on(jax.default_backend())  # refuses now what the first call would
    return Stack(model, int(in_features), rngs=rngs)
