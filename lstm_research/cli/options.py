"""A dotted absl flag for every config option, from the schemas."""

import textwrap
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

from absl import flags as absl_flags
from absl.flags import FlagValues
from pydantic.fields import FieldInfo

from lstm_research.config.files import overridden, parse_yaml, read_config
from lstm_research.config.model import MODELS
from lstm_research.config.plugins import load_plugin
from lstm_research.config.registry import Registry
from lstm_research.config.schema import Schema, types_of
from lstm_research.config.train import OPTIMIZERS, Train
from lstm_research.errors import UsageError, suggestion
from lstm_research.tasks.task import TASKS

_PLUGIN_HELP = "A Python file or a folder that registers your own models, tasks or optimisers"


class _OptionFlag(absl_flags.Flag):
    """Reads its value as a config file would, and leaves the checks to the schema."""

    def __init__(self, name: str, field: FieldInfo, help_line: str) -> None:
        types = types_of(field)
        self._is_text = str in types or Path in types or (bool(choices(field)) and int not in types)
        boolean = bool in types
        super().__init__(absl_flags.ArgumentParser(), None, name, None, help_line, boolean=boolean)

    def parse(self, argument: Any) -> None:
        self.present += 1
        if self._is_text:
            self.value = argument
        elif not argument:
            raise UsageError(f"--{self.name} needs a value")
        else:
            self.value = None if argument.lower() == "none" else parse_yaml(argument, f"--{self.name}")


def choices(field: FieldInfo) -> tuple[str, ...]:
    kinds = (field.annotation, *get_args(field.annotation))
    return tuple(str(value) for kind in kinds if get_origin(kind) is Literal for value in get_args(kind))


def describe(field: FieldInfo, default: Any) -> str:
    allowed = f" One of: {', '.join(choices(field))}." if choices(field) else ""
    shown = list(default) if isinstance(default, tuple) else default
    text = f"{field.description or ''}{allowed}"
    return text if default is None or field.is_required() else f"{text} Default: {shown}."


def define_options(flags: FlagValues, schema: type[Schema], names: Sequence[str] = ()) -> None:
    """A flag for each of the schema's options, or for those in `names`."""
    for name in names or schema.model_fields:
        field = schema.model_fields[name]
        define_option(flags, f"{schema.section}.{name}".lstrip("."), field, describe(field, field.default))


def define_option(flags: FlagValues, name: str, field: FieldInfo, help_line: str) -> None:
    absl_flags.DEFINE_flag(_OptionFlag(name, field, help_line), flags, module_name=__name__)


def define_named(flags: FlagValues, kind: str, registry: Registry) -> None:
    """`--task=NAME` or `--model=NAME`, and the options of every task or model. The schema refuses another's."""
    absl_flags.DEFINE_string(kind, None, f"One of: {', '.join(registry.entries())}.", flag_values=flags)
    _define_options_of_all(flags, kind, kind, registry)


def _define_options_of_all(flags: FlagValues, section: str, kind: str, registry: Registry) -> None:
    """A flag for each option of any entry, unless it has one already."""
    entries = registry.entries()
    for option in dict.fromkeys(option for entry in entries.values() for option in entry.schema.model_fields):
        if f"{section}.{option}" in flags:
            continue
        owners = {
            name: entry.schema.model_fields[option]
            for name, entry in entries.items()
            if option in entry.schema.model_fields
        }
        field = next(iter(owners.values()))
        help_line = describe(field, field.default)
        if len({describe(other, other.default) for other in owners.values()}) > 1:
            help_line = f"See `list --{kind}=NAME`."
        if len(owners) < len(entries):
            help_line += f" For {', '.join(owners)}."
        define_option(flags, f"{section}.{option}", field, help_line)


def define_run_options(flags: FlagValues) -> None:
    """`--config`, and a flag for every option of the task, the model and training."""
    absl_flags.DEFINE_string("config", None, "A YAML file, or a shipped study. Flags override it.", flag_values=flags)
    define_named(flags, "task", TASKS)
    define_named(flags, "model", MODELS)
    define_options(flags, Train)
    flags["train.optimizer"].help += f" One of: {', '.join(OPTIMIZERS.entries())}."
    _define_options_of_all(flags, "train", "optimizer", OPTIMIZERS)


def given(flags: FlagValues) -> dict[str, Any]:
    """The options that were given as flags, by dotted name."""
    names = {f"{kind}.name": flags[kind].value for kind in ("task", "model") if kind in flags and flags[kind].present}
    return names | {
        name: flags[name].value for name in flags if isinstance(flags[name], _OptionFlag) and flags[name].present
    }


def config_from(flags: FlagValues, apart: Sequence[str] = ()) -> dict[str, Any]:
    """The config file, if there is one, overridden by every option flag that is not named in `apart`."""
    config = read_config(flags.config) if "config" in flags and flags.config else {}
    return overridden(config, {name: value for name, value in given(flags).items() if name not in apart})


def required(flags: FlagValues, name: str) -> Any:
    if not flags[name].value:
        raise UsageError(f"--{name} is required. {flags[name].help}")
    return flags[name].value


def load_plugins(flags: FlagValues, arguments: Sequence[str]) -> None:
    """Loads each `--plugin` before the other flags are defined, since they bring options of their own."""
    early = FlagValues()
    for values in (early, flags):
        absl_flags.DEFINE_multi_string("plugin", [], _PLUGIN_HELP, flag_values=values)
    _parse(early, arguments, known_only=True)
    for file in early.plugin:
        load_plugin(file)


def parse(flags: FlagValues, arguments: Sequence[str]) -> None:
    for stray in _parse(flags, arguments, known_only=False):
        before = arguments[max(0, list(arguments).index(stray) - 1)] if stray in arguments else ""
        hint = (
            f"write {before}={stray}"
            if before.startswith("-") and "=" not in before
            else "flags look like --name=value"
        )
        raise UsageError(f"unexpected argument {stray!r}; {hint}")


def _parse(flags: FlagValues, arguments: Sequence[str], known_only: bool) -> list[str]:
    try:
        return flags(["", *arguments], known_only=known_only)[1:]
    except absl_flags.UnrecognizedFlagError as error:
        names = [f"--{name}" for name in flags]
        same_ending = [name for name in names if name.endswith(f".{error.flagname}")]
        hint = f"did you mean {same_ending[0]}?" if same_ending else suggestion(f"--{error.flagname}", names)
        raise UsageError(f"unknown flag --{error.flagname}; {hint if len(hint) < 200 else 'see --help'}") from None
    except absl_flags.Error as error:
        raise UsageError(str(error)) from None


def aligned(rows: Mapping[str, str]) -> str:
    """Names on the left, and their wrapped descriptions on the right."""
    width = max(map(len, rows), default=0) + 4
    return "\n".join(
        textwrap.fill(text or " ", 120, initial_indent=f"  {name}".ljust(width), subsequent_indent=" " * width)
        or f"  {name}"
        for name, text in rows.items()
    )


def help_text(flags: FlagValues) -> str:
    def line(flag: absl_flags.Flag) -> str:
        return f"{flag.help} Default: {flag.default}." if flag.default else flag.help

    names = sorted(flags, key=lambda name: name.partition(".")[0] if "." in name else "")
    return aligned({f"--{name}": line(flags[name]) for name in names if not name.endswith(".name")})
