"""Writes docs/api.md from the docstrings of the names that `lstm_research` exports. Run it with `make docs`.

An object is imported only to find where it is defined. Signatures and docstrings are read from the source, so that the
page is the same under every version of Python and JAX.
"""

import ast
import functools
import importlib
import inspect
import itertools
import re
import sys
import textwrap
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

import lstm_research

PAGE = Path(__file__).with_name("api.md")
INTRODUCTION = """\
<!-- Written by `make docs` from the docstrings. Edit those, and not this page. -->

# API reference

These are all the public names of the package. The examples assume these imports:

```py
import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx

import lstm_research as lr
```"""
INTERNAL_METHODS = {
    "parse",
    "roles",
    "shared_form",
    "traced_values",
    "standard_name",
    "backend_on",
    "with_each_layer",
    "make_layer",
    "rates_at",
    "stepper",
    "at_depth",
    "layer_models",
    "layer_revisions",
    "own_numbers",
    "option_values",
    "options_in_equations",
    "is_plain",
    "pads_exactly",
    "ablations",
    "step_recurrence",
    "state_dtype",
    "built_in",
    "faster_in_segments",
    "published_weights",
    "published_forget_bias",
    "biased_readout",
    "with_rates",
    "parts",
    "time_axes",
    "cropped",
    "label_scored",
    "by_step",
    "tally",
    "entry_for",
    "budget",
    "uses",
    "validation_interval",
}
"""Methods that the package calls between its own modules, and that users neither call nor override."""

_LINE_WIDTH = 100
_SECTION_HEADING = re.compile(r"^(Args|Attributes|Returns|Yields|Raises|Note|Examples?):\n", re.MULTILINE)
_NAMED_ITEM = re.compile(r"^\*{0,2}(\w+):\s", re.MULTILINE)


class Docstring(NamedTuple):
    """A docstring in Google's style."""

    text: str
    arguments: dict[str, str]
    """The descriptions under `Args:` and `Attributes:`, by name."""
    sections: dict[str, str]
    """The other sections, by heading."""


class Argument(NamedTuple):
    """An argument of a function, or a field of a class."""

    name: str
    declaration: str
    """As in the source, with its type and default."""
    description: str


@dataclass(frozen=True)
class Definition:
    """A function, a method, a property or a class, as the reference shows it."""

    name: str
    signature: str
    docstring: Docstring
    arguments: list[Argument]
    is_class: bool = False
    attributes: list[Argument] = field(default_factory=list)
    """The documented attributes of a class that its constructor does not take."""
    methods: list["Definition"] = field(default_factory=list)
    public_bases: list[str] = field(default_factory=list)


def definitions_by_topic() -> dict[str, list[Definition]]:
    """Every export, each followed by the class that it returns if that class is not exported itself."""
    topics: dict[str, list[Definition]] = {}
    returned_classes = set()
    for topic, exports in lstm_research._EXPORTS_BY_TOPIC.items():
        topics[topic] = []
        for name, module in exports.items():
            value = getattr(lstm_research, name)
            if inspect.isclass(value):
                topics[topic].append(_read_class(f"lr.{name}", value))
                continue
            topics[topic].append(_read_exported_function(name, f"lstm_research.{module}"))
            returned = _returned_class(value)
            if returned and returned not in returned_classes:
                returned_classes.add(returned)
                topics[topic].append(_read_class(returned.__name__, returned))
    return topics


def page() -> str:
    topics = definitions_by_topic()
    contents = ["| topic | names |", "|---|---|"]
    for topic, definitions in topics.items():
        links = ", ".join(_link(definition.name, definition.is_class) for definition in definitions)
        contents.append(f"| {topic} | {links} |")
    blocks = [INTRODUCTION, "\n".join(contents)]
    for topic, definitions in topics.items():
        blocks.append(f"## {topic}")
        for definition in definitions:
            blocks += _markdown(definition, level=3)
    return "\n\n".join(block for block in blocks if block) + "\n"


# Reading the source


@functools.cache
def _source(module: str) -> tuple[str, ast.Module]:
    text = Path(inspect.getfile(importlib.import_module(module))).read_text("utf-8")
    return text, ast.parse(text)


def _node(value: Any) -> Any:
    """The statement that defines a class or a function. Of several overloads, that is the last."""
    node: Any = _source(value.__module__)[1]
    for name in value.__qualname__.split("."):
        node = [child for child in node.body if getattr(child, "name", None) == name][-1]
    return node


def _code(module: str, node: ast.AST) -> str:
    """The source of an expression, on one line."""
    code = ast.get_source_segment(_source(module)[0], node) or ""
    code = re.sub(r"(?<=[(\[{])\n\s*|,?\n\s*(?=[)\]}])", "", code)
    return re.sub(r"\n\s*", " ", code)


def _parse_docstring(text: str | None) -> Docstring:
    prose, *rest = _SECTION_HEADING.split(inspect.cleandoc(text or ""))
    arguments = {}
    sections = {}
    for heading, body in zip(rest[::2], rest[1::2], strict=True):
        # A section ends at the first line that is not indented.
        indented, *later_prose = re.split(r"^(?=\S)", body, maxsplit=1, flags=re.MULTILINE)
        prose += "".join(later_prose)
        content = textwrap.dedent(indented).strip()
        if heading in ("Args", "Attributes"):
            _, *items = _NAMED_ITEM.split(content)
            arguments |= dict(zip(items[::2], map(inspect.cleandoc, items[1::2]), strict=True))
        else:
            sections[heading] = content
    return Docstring(prose.strip(), arguments, sections)


def _assignments(body: list[ast.stmt]) -> Iterator[tuple[str, ast.Assign | ast.AnnAssign, str]]:
    """Each assignment's name and statement, and the docstring that follows it, which may be empty."""
    for statement, following in itertools.zip_longest(body, body[1:]):
        match statement:
            case ast.Assign(targets=[ast.Name(id=name)]) | ast.AnnAssign(target=ast.Name(id=name)):
                match following:
                    case ast.Expr(value=ast.Constant(value=str(text))):
                        yield name, statement, inspect.cleandoc(text)
                    case _:
                        yield name, statement, ""


def _declaration(module: str, name: str, annotation: ast.AST | None, default: ast.AST | None) -> str:
    if annotation:
        name += f": {_code(module, annotation)}"
    return f"{name} = {_code(module, default)}" if default else name


def _signature(name: str, declarations: list[str], ending: str = "") -> str:
    line = f"{name}({', '.join(declarations)}){ending}"
    if len(line) <= _LINE_WIDTH or not declarations:
        return line
    return "\n".join([f"{name}(", *(f"    {declaration}," for declaration in declarations), f"){ending}"])


def _read_function(name: str, module: str, node: ast.FunctionDef, docstring: Docstring) -> Definition:
    given = node.args
    positional = [*given.posonlyargs, *given.args]
    defaults = [None] * (len(positional) - len(given.defaults)) + given.defaults
    parameters = [("", argument, default) for argument, default in zip(positional, defaults, strict=True)]
    if given.vararg:
        parameters.append(("*", given.vararg, None))
    parameters += [("", *pair) for pair in zip(given.kwonlyargs, given.kw_defaults, strict=True)]
    if given.kwarg:
        parameters.append(("**", given.kwarg, None))

    arguments = []
    declarations = []
    for stars, argument, default in parameters:
        if argument.arg in ("self", "cls"):
            continue
        if given.kwonlyargs and argument is given.kwonlyargs[0] and not given.vararg:
            declarations.append("*")
        declarations.append(_declaration(module, stars + argument.arg, argument.annotation, default))
        arguments.append(Argument(argument.arg, stars + argument.arg, docstring.arguments.get(argument.arg, "")))

    if any(_code(module, decorator).endswith("property") for decorator in node.decorator_list):
        signature = _declaration(module, name, node.returns, None)
    elif node.returns and node.name != "__init__":
        signature = _signature(name, declarations, f" -> {_code(module, node.returns)}")
    else:
        signature = _signature(name, declarations)
    return Definition(name, signature, docstring, arguments)


def _read_exported_function(name: str, module: str) -> Definition:
    """An alias, such as `register = REGISTRY.register`, may have a docstring of its own after the assignment."""
    function = inspect.unwrap(getattr(lstm_research, name))
    node = _node(function)
    of_aliases = {alias: text for alias, _, text in _assignments(_source(module)[1].body)}
    docstring = _parse_docstring(of_aliases.get(name) or ast.get_docstring(node))
    return _read_function(f"lr.{name}", function.__module__, node, docstring)


def _is_ours(value: Any) -> bool:
    return inspect.isclass(value) and value.__module__.startswith("lstm_research.")


def _is_exported(cls: type) -> bool:
    return getattr(lstm_research, cls.__name__, None) is cls


def _returned_class(function: Any) -> type | None:
    function = inspect.unwrap(function)
    annotation = getattr(_node(function).returns, "id", "")
    returned = getattr(sys.modules[function.__module__], annotation, None)
    return returned if _is_ours(returned) and not _is_exported(returned) else None


def _read_fields(cls: type, described: dict[str, str]) -> Iterator[tuple[Argument, bool]]:
    """Each public name that a class's body declares, and whether it is a field and not a class variable."""
    for name, statement, description in _assignments(_node(cls).body):
        if name.startswith("_"):
            continue
        annotation = getattr(statement, "annotation", None)
        default = statement.value
        match default:
            case ast.Call(func=ast.Name(id="option"), args=[value, ast.Constant(value=help_line), *_]):
                default, description = value, help_line

        declaration = _declaration(cls.__module__, name, annotation, default)
        is_field = annotation is not None and "ClassVar" not in declaration
        yield Argument(name, declaration, description or described.get(name, "")), is_field


def _read_class(name: str, cls: type) -> Definition:
    """Members that the class inherits from an exported class are shown there, and those of other libraries nowhere."""
    public_bases = [base for base in cls.__mro__[1:] if _is_ours(base) and _is_exported(base)]
    owners = [base for base in cls.__mro__ if _is_ours(base)]
    owners = [owner for owner in owners if not any(issubclass(base, owner) for base in public_bases)]
    docstring = _parse_docstring(ast.get_docstring(_node(cls)))
    fields: dict[str, Argument] = {}
    attributes: dict[str, Argument] = {}
    methods: dict[str, Definition] = {}
    constructor = None
    for owner in reversed(owners):
        described = _parse_docstring(ast.get_docstring(_node(owner))).arguments | docstring.arguments
        for member, is_field in _read_fields(owner, described):
            if is_field and (member.description or not any(member.name in _field_names(b) for b in public_bases)):
                fields[member.name] = member
            elif member.description:
                attributes[member.name] = member
        for node in _node(owner).body:
            if not isinstance(node, ast.FunctionDef):
                continue
            own = _parse_docstring(ast.get_docstring(node))
            is_public = node.name == "__call__" or not node.name.startswith("_")
            if node.name == "__init__":
                merged = own._replace(arguments=described | own.arguments)
                constructor = _read_function(name, owner.__module__, node, merged)
            elif is_public and own.text and node.name not in INTERNAL_METHODS:
                methods[node.name] = _read_function(f"{cls.__name__}.{node.name}", owner.__module__, node, own)

    shown = Definition(name, "", docstring, list(fields.values()), is_class=True)
    if constructor:
        text = "\n\n".join(filter(None, [docstring.text, constructor.docstring.text]))
        sections = docstring.sections | constructor.docstring.sections
        shown = replace(
            constructor, docstring=Docstring(text, constructor.docstring.arguments, sections), is_class=True
        )
        attributes |= {member.name: member for member in fields.values() if member.description}
    # What is described under `Attributes:` and declared nowhere is set by the constructor.
    taken = {argument.name for argument in shown.arguments} | set(attributes)
    attributes |= {key: Argument(key, key, text) for key, text in docstring.arguments.items() if key not in taken}
    return replace(
        shown,
        attributes=list(attributes.values()),
        methods=list(methods.values()),
        public_bases=[f"lr.{base.__name__}" for base in public_bases],
    )


def _field_names(cls: type) -> set[str]:
    return {name for base in cls.__mro__ if _is_ours(base) for name, _, _ in _assignments(_node(base).body)}


# Writing Markdown


def _heading(name: str, is_class: bool) -> str:
    # The word keeps apart the anchors of names that differ only in case, such as `layer` and `Layer`.
    return f"class `{name}`" if is_class else f"`{name}`"


def _link(name: str, is_class: bool) -> str:
    anchor = re.sub(r"[^\w -]", "", _heading(name, is_class)).lower().replace(" ", "-")
    return f"[`{name.removeprefix('lr.')}`](#{anchor})"


def _fence_examples(text: str) -> str:
    """Puts each paragraph that opens with `>>>` in a code block."""
    paragraph = re.compile(r"^ *>>> .*(?:\n.+|\n(?=\n *>>> ))*", re.MULTILINE)
    return paragraph.sub(lambda found: f"```pycon\n{textwrap.dedent(found[0])}\n```", text)


def _bullets(title: str, arguments: list[Argument]) -> str:
    items = []
    for argument in arguments:
        description = textwrap.indent(argument.description, "  ").lstrip()
        items.append(f"- `{argument.declaration}`: {description}" if description else f"- `{argument.declaration}`")
    return "\n".join([f"**{title}**", "", *items]) if items else ""


def _markdown(definition: Definition, level: int) -> Iterator[str]:
    yield f"{'#' * level} {_heading(definition.name, definition.is_class)}"
    if definition.signature:
        yield f"```py\n{definition.signature}\n```"
    yield _fence_examples(definition.docstring.text)
    if definition.public_bases:
        yield f"It also has the members of {' and '.join(_link(base, True) for base in definition.public_bases)}."
    yield _bullets("Arguments" if definition.signature else "Fields", definition.arguments)
    yield _bullets("Attributes", definition.attributes)
    for heading, content in definition.docstring.sections.items():
        separator = "\n\n" if heading.startswith("Example") else " "
        yield f"**{heading}:**{separator}{_fence_examples(content)}"
    for method in definition.methods:
        yield from _markdown(method, level + 1)


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8")
