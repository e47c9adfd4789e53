"""Stacks whose layers are different models."""

from __future__ import annotations

import abc
import json
import math
from collections.abc import Callable, Mapping
from typing import Annotated, Any, ClassVar, Literal, Self

import pydantic

from lstm_research.caching import per_command
from lstm_research.config.files import parse_yaml, section
from lstm_research.config.model import MODELS, Model
from lstm_research.config.plugins import revision_of
from lstm_research.config.schema import option
from lstm_research.config.signature import Signature
from lstm_research.errors import UsageError
from lstm_research.models.mixer import register_model

_OF_THE_STACK = (
    "hidden",
    "params",
    "layers",
    "bidirectional",
    "embedding",
    "readout",
    "dropout",
    "spatial_dropout",
    "remat",
)


class Stacked(Model):
    """A list of models, repeated to fill `layers`. Each takes the stack's options, unless it has its own."""

    listed_by: ClassVar[str]
    """The option that lists the models."""

    @abc.abstractmethod
    def block_options(self) -> list[dict[str, Any]]:
        """The name and the own options of each model in the list, from the bottom."""

    @pydantic.model_validator(mode="before")
    @classmethod
    def _one_layer_for_each(cls, options: Any) -> Any:
        if isinstance(options, dict) and (listed := options.get(cls.listed_by)):
            listed = cls._as_list(listed)
            return {"layers": len(listed), **options, cls.listed_by: listed} if hasattr(listed, "__len__") else options
        return options

    @classmethod
    def _as_list(cls, listed: Any) -> Any:
        return listed

    def check(self) -> None:
        count = len(self.block_options())
        if self.layers % count:
            raise UsageError(
                f"model.layers={self.layers} is not a multiple of the {count} blocks of model.{self.listed_by}"
            )
        _listed(self)
        super().check()

    def at_depth(self, depth: int) -> Model:
        models = _listed(self)
        return models[depth % len(models)]

    def layer_models(self) -> tuple[Model, ...]:
        return tuple(dict.fromkeys(_listed(self)))

    def width_step(self) -> tuple[int, str]:
        steps = [model.width_step() for model in _listed(self)]
        return math.lcm(*(step for step, _ in steps)), max(steps)[1]

    def narrowest(self) -> int:
        return max(model.narrowest() for model in _listed(self))

    def backend_on(self, platform: str) -> str:
        return "fused" if "fused" in [model.backend_on(platform) for model in self.layer_models()] else "scan"

    def options_in_equations(self) -> frozenset[str] | None:
        found = [model.options_in_equations() for model in self.layer_models()]
        return None if None in found else frozenset({"hidden"}).union(*filter(None, found))


@per_command(1024)
def _listed(stack: Stacked) -> tuple[Model, ...]:
    entries = [(own, MODELS.entry(own.get("name"))) for own in stack.block_options()]
    any_recurrent = any(entry.schema.has_recurrent_weights for _, entry in entries)
    models = []
    for own, entry in entries:
        if issubclass(entry.schema, Stacked):
            raise UsageError(f"{own['name']} is itself a stack; list its blocks in model.blocks")
        if misplaced := [name for name in own if name in _OF_THE_STACK]:
            raise UsageError(f"{misplaced[0]} is an option of the whole stack; give it as model.{misplaced[0]}")
        inherited = {
            name: value for name, value in stack if name in entry.schema.model_fields and name not in entry.preset
        }
        # What only a cell can take goes to the cells. If there is none, the first model refuses it.
        if any_recurrent and not entry.schema.has_recurrent_weights:
            inherited |= {"recurrent_dropout": 0.0, "backend": "auto" if stack.backend == "fused" else stack.backend}
        models.append(MODELS.parse(inherited | own))
    return tuple(models)


def _as_text(block: Any) -> str:
    """A block's options as JSON, since a model must be hashable."""
    if isinstance(block, str) and block.startswith("{"):
        return block
    return json.dumps(section(block, "each of model.blocks"), sort_keys=True, default=str)


_Block = Annotated[str, pydantic.BeforeValidator(_as_text), pydantic.PlainSerializer(json.loads)]


@register_model("hybrid", "A stack of any models, each with its own options")
class Hybrid(Stacked):
    """Each layer is what its model is on its own, bare or in its block, at the stack's width.

    The stack ends with a norm if its last layer is a block.
    """

    listed_by = "blocks"

    layers: int = option(2, "Layers in the stack. Unset: one for each of `blocks`.", ge=1, le=256)
    blocks: tuple[_Block, ...] = option(
        (_as_text("mlstm"), _as_text("transformer")),
        "The models from the bottom, repeated to fill `layers`: names, or options such as {name: gru, init: chrono}.",
        min_length=1,
    )

    @classmethod
    def _as_list(cls, listed: Any) -> Any:
        """A flag gives text: `lstm,transformer`, with or without brackets."""
        if isinstance(listed, str):
            return parse_yaml(listed if listed.lstrip().startswith("[") else f"[{listed}]", "model.blocks")
        return listed

    def block_options(self) -> list[dict[str, Any]]:
        return [json.loads(block) for block in self.blocks]

    @property
    def wrapping(self) -> Literal["published", "bare", "residual"]:
        """That of the first layer, which reads the network's input."""
        return self.at_depth(0).wrapping

    def fitted(self, signature: Signature) -> Self:
        return self.with_each_layer(lambda model: model.fitted(signature))

    def with_each_layer(self, change: Callable[[Any], Any]) -> Self:
        def changed_options(model: Model) -> dict[str, Any]:
            before, after = model.model_dump(mode="json"), change(model).model_dump(mode="json")
            return {name: value for name, value in after.items() if value != before[name] and name not in _OF_THE_STACK}

        blocks = [own | changed_options(model) for own, model in zip(self.block_options(), _listed(self), strict=True)]
        return self.model_copy(update={"blocks": tuple(map(_as_text, blocks))})

    def rates_at(self, depth: int) -> Mapping[str, float]:
        own = self.block_options()[depth % len(self.blocks)]
        return {"recurrent_dropout": self.at_depth(depth).recurrent_dropout} if "recurrent_dropout" in own else {}

    def layer_revisions(self) -> list[Any]:
        return [revision_of(type(model)) for model in self.layer_models()]
