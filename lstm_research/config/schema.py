"""The base of every config section, and validation that fails in one clear line."""

from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, Self, TypeVar, get_args, get_origin

import pydantic
from pydantic.fields import FieldInfo

from lstm_research.errors import UsageError, suggestion

T = TypeVar("T")
_LARGEST_FLOAT32, _LARGEST_INT64 = 3e38, 2**63 - 1


def option(default: T, description: str, **limits: Any) -> T:
    """Declares a config field: its default, its help line and pydantic's limits (`ge`, `lt`, ...)."""
    return pydantic.Field(default, description=description, **limits)


def types_of(field: FieldInfo) -> tuple[Any, ...]:
    """The members of a field's union, or else its one type."""
    members = get_args(field.annotation) or (field.annotation,)
    return tuple(get_args(member)[0] if get_origin(member) is Annotated else member for member in members)


def is_built_in(schema: type) -> bool:
    """Whether a model or task is this package's own, and not a user's."""
    return schema.__module__.startswith("lstm_research.")


class Schema(pydantic.BaseModel):
    """A frozen, hashable set of options. Checks across fields go in `check`."""

    model_config = pydantic.ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)
    section: ClassVar[str] = ""

    def check(self) -> None:
        """Raises `UsageError` if the options contradict each other."""

    @pydantic.model_validator(mode="after")
    def _checked(self) -> Self:
        self.check()
        return self

    @pydantic.field_validator("*", mode="before")
    @classmethod
    def _read_as_typed(cls, value: Any, info: pydantic.ValidationInfo) -> Any:
        types = types_of(cls.model_fields[info.field_name or ""])
        if isinstance(value, bool) and bool not in types and (int in types or float in types):
            raise ValueError("should be a number")
        if isinstance(value, str) and int in types and "e" in value.lower():
            # People write `steps: 1e5`, which YAML and flags both deliver as text.
            try:
                return float(value)
            except ValueError:
                return value
        return value

    @pydantic.field_validator("*")
    @classmethod
    def _within_machine_range(cls, value: Any) -> Any:
        for number in value if isinstance(value, tuple) else (value,):
            limit = {float: _LARGEST_FLOAT32, int: _LARGEST_INT64}.get(type(number))
            if limit and abs(number) > limit:
                raise ValueError(f"should be at most {limit:.0e} in size")
        return value

    @classmethod
    def parse(cls, options: Mapping[str, Any], owner: str = "") -> Self:
        """Validates `options`. `owner` names the model or task that they are for, in messages."""
        prefix = f"{cls.section}." if cls.section else ""
        if not isinstance(options, Mapping):
            raise UsageError(f"{cls.section or 'the config'} should map options to values, not be {options!r}")
        for name in options:
            if name not in cls.model_fields:
                hint = suggestion(str(name), cls.model_fields)
                raise UsageError(f"{prefix}{name} is not an option{f' of {owner}' if owner else ''}; {hint}")
        try:
            return cls.model_validate(options)
        except pydantic.ValidationError as error:
            raise UsageError(_first_problem(error, prefix)) from None

    def replace(self, **changes: Any) -> Self:
        """A validated copy with some options changed."""
        return self.parse({**dict(self), **changes})


def _first_problem(error: pydantic.ValidationError, prefix: str) -> str:
    problem = error.errors()[0]
    cause = problem.get("ctx", {}).get("error")
    if isinstance(cause, UsageError):
        return str(cause)
    # Pydantic also names the member of a union that it tried, as in `constrained-int`.
    place = prefix + ".".join(str(part) for part in problem["loc"] if not str(part).startswith("constrained-"))
    if problem["type"] == "missing":
        return f"{place} is required"
    if problem["type"] == "extra_forbidden":
        return f"{place} is not an option"
    reason = str(cause or problem["msg"]).removeprefix("Input ")
    return f"{place}={problem['input']!r:.80}: {reason}"
