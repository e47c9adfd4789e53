"""Rules for the package's structure, checked on its syntax trees without importing it."""

import ast
import functools
import graphlib
import importlib.util
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
MODELS_PACKAGE = "lstm_research.models."


@functools.cache
def package_trees():
    """The syntax tree of each module, by dotted name. That of a package ends in `.__init__`."""
    return {
        ".".join(path.relative_to(ROOT).with_suffix("").parts): ast.parse(path.read_bytes())
        for path in sorted((ROOT / "lstm_research").rglob("*.py"))
    }


def imported_modules(module, trees):
    """The modules among `trees` that any statement of a module imports, however deeply it is nested."""
    for node in ast.walk(trees[module]):
        if isinstance(node, ast.Import):
            names = [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            origin = importlib.util.resolve_name("." * node.level + (node.module or ""), module.rpartition(".")[0])
            names = [f"{origin}.{alias.name}" for alias in node.names]
        else:
            continue
        for name in names:
            # The name is a module or a package, or else something that one of them defines.
            parent = name.rpartition(".")[0]
            candidates = (name, f"{name}.__init__", parent, f"{parent}.__init__")
            if found := next((candidate for candidate in candidates if candidate in trees), None):
                yield found


def import_cycle(trees):
    """The modules of one cycle, each of which imports the next, or an empty list."""
    try:
        graphlib.TopologicalSorter({module: sorted(imported_modules(module, trees)) for module in trees}).prepare()
    except graphlib.CycleError as error:
        return error.args[1][::-1]
    return []


def names_in(*nodes):
    """Every name in some expressions. `cell.Cell` gives both `cell` and `Cell`."""
    parts = [part for node in nodes for part in ast.walk(node) if isinstance(part, ast.Name | ast.Attribute)]
    return {part.id if isinstance(part, ast.Name) else part.attr for part in parts}


def model_classes(trees):
    """The names of the subclasses of `Model`, of the layer that runs a cell, and of the layers under `models/`."""
    classes = [
        (module, node) for module, tree in trees.items() for node in ast.walk(tree) if isinstance(node, ast.ClassDef)
    ]

    def subclasses(*roots):
        found = set()
        while more := {node.name for _, node in classes if names_in(*node.bases) & {*roots, *found}} - found:
            found |= more
        return found

    under_models = {node.name for module, node in classes if module.startswith(MODELS_PACKAGE)}
    return subclasses("Model") | (subclasses("Module", "Layer") & under_models) | {"RecurrentLayer"}


def is_class_of_a_value(node):
    match node:
        case ast.Call(func=ast.Name(id="type"), args=[_]) | ast.Attribute(attr="__class__"):
            return True
    return False


def classes_tested_by(node):
    """The expressions against which a node tests a value's class."""
    match node:
        case ast.Call(func=ast.Name(id="isinstance" | "issubclass"), args=[_, classes]) | ast.MatchClass(cls=classes):
            return [classes]
        case ast.Compare(left=left, comparators=others) if any(map(is_class_of_a_value, [left, *others])):
            return [side for side in [left, *others] if not is_class_of_a_value(side)]
    return []


def class_tests_outside_models(trees):
    forbidden = model_classes(trees) | {"MODELS"}  # the registry gives a model's class by its name
    found = []
    for module, tree in trees.items():
        if module.startswith(MODELS_PACKAGE):
            continue
        nodes = list(ast.walk(tree))
        aliases = {node.asname for node in nodes if isinstance(node, ast.alias) and node.name in forbidden}
        for node in nodes:
            if names := names_in(*classes_tested_by(node)) & (forbidden | aliases):
                found.append(f"{module}:{node.lineno} tests for {', '.join(sorted(names))}")
    return found


def test_no_modules_import_each_other_in_a_cycle():
    cycle = import_cycle(package_trees())
    assert not cycle, " imports ".join(cycle)


def test_no_code_outside_the_models_tests_a_models_class():
    found = class_tests_outside_models(package_trees())
    assert not found, "\n".join(found)


@pytest.mark.parametrize(
    "source",
    [
        "import p.a",
        "from p import a",
        "from .a import name",
        "if TYPE_CHECKING:\n    from p.a import Name",
        "def function():\n    from . import a",
    ],
)
def test_every_form_of_import_can_close_a_cycle(source):
    trees = {"p.__init__": ast.parse(""), "p.a": ast.parse("from p import b"), "p.b": ast.parse(source)}
    assert set(import_cycle(trees)) == {"p.a", "p.b"}
    assert import_cycle(trees | {"p.a": ast.parse("import p")}) == []


@pytest.mark.parametrize(
    ("source", "count"),
    [
        ("isinstance(model, int | GRU)", 1),
        ("issubclass(schema, (cell.Cell, int))", 1),
        ("isinstance(layer, Attention)", 1),
        ("type(model) is not GRU", 1),
        ("model.__class__ in (GRU, Cell)", 1),
        ("type(model) is MODELS.entry(name).schema", 1),
        ("match model:\n    case GRU(): pass", 1),
        ("from somewhere import GRU as Other\nisinstance(model, Other)", 1),
        ("isinstance(value, Model | Layer) and type(value) is int and GRU.revision == 1", 0),
    ],
)
def test_every_form_of_class_test_is_found(source, count):
    family = f"class Cell(Model): pass\nclass GRU(Cell): pass\nclass Attention(Layer): pass\n{source}"
    trees = {f"{MODELS_PACKAGE}family": ast.parse(family), "lstm_research.other": ast.parse(source)}
    assert len(class_tests_outside_models(trees)) == count
