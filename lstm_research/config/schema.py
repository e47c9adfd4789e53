"""The base of every config section, and validation that fails in one clear line."""

import enum
import functools
from collections.abc import Collection, Mapping
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal, Self, TypeVar, get_args, get_origin

import pydantic
from pydantic.fields import FieldInfo

from lstm_research.arithmetic import ceil_div
from lstm_research.errors import UsageError, suggestion

T = TypeVar("T")
Role = Literal["static", "traced", "init", "length", "host"]
_LARGEST_FLOAT32, _LARGEST_INT64 = 3e38, 2**63 - 1


def option(default: T, description: str, *, role: Role = "static", off: float | None = None, **limits: Any) -> T:
    """Declares an option of a model or a task, which becomes a flag.

    Args:
        default: The value when the option is not given.
        description: The option's line in `--help` and `list`.
        role: How the option reaches the compiled program. Runs that differ only in options that are not static share
            one program, and train as one population.

            - `static`: a constant of the program. This is always right.
            - `traced`: a model's number that arrives as a JAX scalar, so Python cannot branch on it.
            - `init`: a model's option that only chooses starting weights.
            - `length`: a generated task's length. It is rounded up on `self`, and its true value arrives in `sizes`.
            - `host`: a task's option that compiled code never reads, such as how to parse a file.
        off: A value of a traced option that stays a Python number, so that code can leave a part out.
        **limits: Pydantic's limits, such as `ge=0` or `lt=1`.

    Example:
        >>> class Leaky(lr.Mixer):
        ...     leak: float = lr.option(0.1, "The share that leaks at each step.", role="traced", ge=0, le=1)
    """
    if role not in get_args(Role):
        raise UsageError(f"role={role!r} is not a role of an option; {suggestion(str(role), get_args(Role))}")
    return pydantic.Field(default, description=description, json_schema_extra={"role": role, "off": off}, **limits)


def padded_length(length: int) -> int:
    """Rounds up by less than a quarter, to one of four sizes for each doubling."""
    grain = 1 << max(0, length.bit_length() - 3)
    return ceil_div(length, grain) * grain


class _Traced(enum.Enum):
    """Marks the place of a number that a program takes as an argument. Arithmetic on it fails."""

    NUMBER = "traced"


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
    allowed_roles: ClassVar[tuple[Role, ...]] = get_args(Role)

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
        """Returns a validated copy with some options changed.

        Args:
            **changes: The new values, by the names of their options.
        """
        return self.parse(self.option_values() | changes)

    def option_values(self) -> dict[str, Any]:
        """Every option's value. `dict(schema)` would fail for a schema that has an option named `keys`."""
        return dict(iter(self))

    @classmethod
    def __pydantic_init_subclass__(cls, **options: Any) -> None:
        # Not the cached roles: a class that was pickled for a worker is made empty, and only then gets its options.
        for name, role in cls._declared_roles().items():
            if role not in cls.allowed_roles:
                allowed = ", ".join(cls.allowed_roles)
                raise UsageError(f"{cls.section}.{name} cannot have role={role!r}; a {cls.section} has {allowed}")
            if role == "traced" and not set(types_of(cls.model_fields[name])) <= {float, type(None)}:
                raise UsageError(f"{cls.section}.{name} is traced, so its type should be float")

    @classmethod
    @functools.cache
    def roles(cls) -> Mapping[str, Role]:
        """The role of each option; see `option`."""
        return cls._declared_roles()

    @classmethod
    def _declared_roles(cls) -> dict[str, Role]:
        return {name: _declared(field).get("role", "static") for name, field in cls.model_fields.items()}

    @property
    def built_in(self) -> bool:
        """Whether all of its code is this package's, which the package's tests have checked."""
        return is_built_in(type(self))

    def traced_values(self) -> dict[str, Any]:
        """The numbers that a compiled program takes as arguments. An option that is unset or off is not among them."""
        values = {name: vars(self).get(name) for name, role in self.roles().items() if role == "traced"}

        def is_on(name: str, value: Any) -> bool:
            is_off = isinstance(value, int | float) and value == _declared(type(self).model_fields[name])["off"]
            return value is not None and not is_off

        return {name: value for name, value in values.items() if is_on(name, value)}

    def shared_form(self, keep: Collection[str] = ()) -> Self:
        """The options as a compiled program sees them. Runs whose forms are equal can share a program.

        Lengths are rounded up, traced numbers are only marked as present, and the options for the host and for starting
        weights are absent, so that code which reads one of them fails. The options in `keep` stay as they are.
        """
        form, traced = self.model_copy(), self.traced_values()
        values = vars(form)
        for name, role in self.roles().items():
            if name in keep or name not in values:
                continue
            if role in ("init", "host"):
                del values[name]
            elif role == "length":
                length = values[name]
                values[name] = tuple(map(padded_length, length)) if isinstance(length, tuple) else padded_length(length)
            elif name in traced:
                values[name] = _Traced.NUMBER
        # Pydantic's equality also compares which options were given.
        form.model_fields_set.clear()
        return form

    if not TYPE_CHECKING:  # a checker would take every misspelt attribute for valid

        def __getattr__(self, name: str) -> Any:
            if role := type(self).roles().get(name):
                raise AttributeError(f"{self.section}.{name} has role={role!r}, so compiled code cannot read it")
            return super().__getattr__(name)


def _declared(field: FieldInfo) -> dict[str, Any]:
    return field.json_schema_extra if isinstance(field.json_schema_extra, dict) else {}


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
