"""A user's module, made to behave as a stack expects of a layer."""

import inspect
from typing import Any

import jax
import jax.numpy as jnp
from flax import nnx

from lstm_research.config.model import Model
from lstm_research.config.schema import is_built_in
from lstm_research.errors import UsageError
from lstm_research.nn.dropout import NO_DROPOUT, Dropout
from lstm_research.nn.layer import Layer, LayerState, Shapes, Trace
from lstm_research.ops.sequences import Lengths, Sequences, fill_padding


def as_layer(module: Any, model: Model, in_features: int) -> Layer:
    if not isinstance(module, nnx.Module):
        raise UsageError(f"the build method of {model.name} should return an nnx.Module, not a {type(module).__name__}")
    if isinstance(module, Layer) and is_built_in(type(module)):
        return module
    return Adapter(module, model.name, in_features, model.hidden)


class Adapter(Layer):
    """Wraps a plain module or a user's `Layer`.

    Each call runs a copy of the module, in training or evaluation mode, whose random streams come from the call's key.
    So `nnx.Dropout` works as usual, and a run stays a function of its seed.
    """

    def __init__(self, module: nnx.Module, name: str, in_features: int, hidden: int) -> None:
        self.module = module
        self.name = name
        self.in_features = in_features
        self.hidden = hidden
        self.carries_state = isinstance(module, Layer)
        self.runs_in_segments = isinstance(module, Layer) and module.runs_in_segments
        call = type(module).__call__
        named = () if call is Layer.__call__ else inspect.signature(call).parameters
        self.takes_lengths = self.carries_state or "lengths" in named
        self.takes_dropout = "dropout" in named
        self.needs_key = self.takes_dropout or bool(jax.tree.leaves(nnx.state(module, nnx.RngState)))

    def state_shapes(self) -> Shapes:
        return self.module.state_shapes() if isinstance(self.module, Layer) else {}

    def state_dtype(self, name: str) -> Any:
        return self.module.state_dtype(name) if isinstance(self.module, Layer) else jnp.float32

    def initial_state(self, batch: int) -> LayerState:
        return self.module.initial_state(batch) if isinstance(self.module, Layer) else {}

    def memory_products(self, length: int) -> int:
        return self.module.memory_products(length) if isinstance(self.module, Layer) else 0

    def __call__(
        self, x: Sequences, state: LayerState | None, lengths: Lengths | None = None, dropout: Dropout = NO_DROPOUT
    ) -> tuple[Sequences, LayerState]:
        module, x = self._copy(dropout), fill_padding(x, lengths)
        before = _variables(module)
        options = {"dropout": dropout} if self.takes_dropout else {}
        if self.carries_state:
            y, after = module(x, state or self.initial_state(len(x)), lengths, **options)
        elif self.takes_lengths:
            y, after = module(x, lengths=jnp.full(len(x), x.shape[1]) if lengths is None else lengths, **options), {}
        else:
            y, after = module(x, **options), {}
        self._check(x, y, after, before, _variables(module))
        return fill_padding(y.astype(x.dtype), lengths), dict(after)

    def trace(self, x: Sequences, lengths: Lengths | None = None) -> Trace:
        if not self.carries_state:
            return {"h": self(x, None, lengths)[0]}
        values = self._copy(NO_DROPOUT).trace(fill_padding(x, lengths), lengths)
        return values if "h" in values else values | {"h": self(x, None, lengths)[0]}

    def _copy(self, dropout: Dropout) -> Any:
        module = nnx.clone(self.module)
        if not dropout.training:
            module.eval()
            return module
        module.train()
        for number, (_, stream) in enumerate(nnx.to_flat_state(nnx.state(module, nnx.RngKey))):
            stream.set_value(jax.random.split(dropout.noise_key(number), stream.get_value().shape))
        return module

    def _check(self, x: Sequences, y: Any, state: Any, before: dict[str, Any], after: dict[str, Any]) -> None:
        expected = (*x.shape[:2], self.hidden)
        if getattr(y, "shape", None) != expected:
            raise UsageError(
                f"the module of {self.name} should map an input of shape {x.shape} to one array of shape {expected}, "
                f"not to {getattr(y, 'shape', f'a {type(y).__name__}')}; a module with state subclasses Layer"
            )
        if set(state) != set(self.state_shapes()):
            raise UsageError(f"{self.name} should return the state {sorted(self.state_shapes())}, not {sorted(state)}")
        if changed := [name for name, value in before.items() if after.get(name) is not value]:
            raise UsageError(
                f"{self.name} changes its variable {changed[0]} when it is called, as batch normalisation does, and "
                "the trainer would lose that; use a layer norm, or keep the value in the state of a Layer"
            )


def _variables(module: nnx.Module) -> dict[str, Any]:
    leaves = jax.tree.leaves_with_path(nnx.to_pure_dict(nnx.state(module, nnx.Not(nnx.RngState))))
    return {jax.tree_util.keystr(path, simple=True, separator="/"): value for path, value in leaves}
