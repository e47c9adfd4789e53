"""What a network is built from, and which networks can share a compiled program."""

import dataclasses
import hashlib
from collections.abc import Callable, Hashable, Mapping
from typing import Any, Self

import jax
from flax import nnx

from lstm_research.arithmetic import ceil_div
from lstm_research.backends.compiling import nested_jit
from lstm_research.caching import cached
from lstm_research.config.model import Model
from lstm_research.config.signature import Signature
from lstm_research.network.network import Network
from lstm_research.network.weights import Params, abstract_module, flat_params, set_params, with_params
from lstm_research.nn.dropout import NO_DROPOUT, Dropout, rates_of
from lstm_research.nn.parameters import without_draws

WIDTH_STEP = 16
"""The widest vector of any CPU. It is the same on every machine, because dropout's draws depend on it."""


@dataclasses.dataclass(frozen=True, eq=False)
class Blueprint:
    """A model, what a task asks of it, and the function that builds the network: ours, or the task's own."""

    model: Model
    signature: Signature
    builder: Callable[..., Any] = Network
    key: Hashable = None
    """Set by `shared_form`. Blueprints with the same key are equal, and any one of them can stand for the others."""

    def _identity(self) -> Hashable:
        return self.key or (self.model, self.signature, self.builder)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Blueprint) and self._identity() == other._identity()

    def __hash__(self) -> int:
        return hash(self._identity())

    @property
    def is_standard(self) -> bool:
        return self.builder is Network

    @property
    def built_in(self) -> bool:
        return self.is_standard and self.model.built_in

    def with_model(self, model: Model) -> "Blueprint":
        return Blueprint(model, self.signature, self.builder)

    def build(self, rngs: nnx.Rngs) -> Network:
        return self.builder(self.model, self.signature, rngs=rngs)

    def abstract(self) -> tuple[nnx.GraphDef[Network], nnx.State]:
        """The network's structure and the shapes of its arrays, without allocating them."""
        return _abstract(self)

    def with_weights(self, params: Params, numbers: Mapping[str, Any]) -> Network:
        """The network with these weights, and these values of the model's own traced options."""
        if not numbers:
            return with_params(*self.abstract(), params)
        # A module may keep an option, or anything computed from it, so it is built again from the traced values.
        with without_draws():
            network = self.with_model(self.model.model_copy(update=numbers)).build(nnx.Rngs(0))
        set_params(network, params)
        return network

    def shared_form(self, pad: bool = False) -> Self:
        """A blueprint that equals that of every run which can train on the same program.

        With `pad`, it is wider where that is exact, and a run's weights are padded with zeros to fit it.
        """
        return _shared_form(self, pad)  # type: ignore[return-value]


@cached(1024)
def _abstract(blueprint: Blueprint) -> tuple[nnx.GraphDef[Network], nnx.State]:
    return abstract_module(lambda: blueprint.build(nnx.Rngs(0)))


@cached(4096)
def _shared_form(blueprint: Blueprint, pad: bool) -> Blueprint:
    model, signature = blueprint.model, blueprint.signature
    if not blueprint.is_standard:
        # We cannot see what a task's own network reads, so all that it could read is a constant of the program.
        keep = set(model.roles()) - set(model.own_numbers())
        return dataclasses.replace(blueprint, key=(model.shared_form(keep), signature, blueprint.builder))
    if pad and model.hidden % WIDTH_STEP and model.pads_exactly():
        model = model.model_copy(update={"hidden": WIDTH_STEP * ceil_div(model.hidden, WIDTH_STEP)})
    reads = model.options_in_equations()
    equations = _traced_equations(model) if reads is None else None
    task = dataclasses.replace(signature, time_scale=Signature.time_scale)
    return Blueprint(model, signature, key=(model.shared_form(reads or ()), task, equations))


def _traced_equations(model: Model) -> str:
    """A digest of what a user's module computes, in training and outside it, from its weights and traced numbers.

    Such a module may keep an option that was declared to be for starting weights, or a dropout rate. If it computes
    with one, runs that differ in it have different digests.
    """
    constants = model.shared_form(keep=set(model.roles()) - set(model.own_numbers()))
    return _digest(Blueprint(model, Signature(5, 3), key=("digest", constants)))


@cached(1024)
def _digest(blueprint: Blueprint) -> str:
    def run(params: Params, numbers: dict[str, Any], x: jax.Array, rates: dict[str, Any]) -> list[jax.Array]:
        network = blueprint.with_weights(params, numbers)
        return [network(x, dropout=noise)[0] for noise in (NO_DROPOUT, Dropout(jax.random.key(0), rates))]

    model = blueprint.model
    x = jax.ShapeDtypeStruct((2, 3, blueprint.signature.inputs), "float32")
    lowered = nested_jit(run).lower(flat_params(blueprint.abstract()[1]), model.own_numbers(), x, rates_of(model))
    return hashlib.sha256(lowered.as_text().encode()).hexdigest()
