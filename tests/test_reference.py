"""The API reference, and the examples in the package's docstrings."""

import ast
import doctest
import functools
import inspect
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx

import lstm_research as lr
from docs import write_reference

PACKAGE = Path(lr.__file__).parent


def docstrings_with_examples():
    """Read from the source, which also has the docstrings of fields and aliases."""
    for path in sorted(PACKAGE.rglob("*.py")):
        source = path.read_text("utf-8")
        if ">>> " not in source:
            continue
        for node in ast.walk(ast.parse(source)):
            match node:
                case ast.Expr(value=ast.Constant(value=str(text))) if ">>> " in text:
                    yield pytest.param(path, node.lineno, text, id=f"{path.relative_to(PACKAGE)}:{node.lineno}")


@functools.cache
def definitions():
    return {found.name: found for topic in write_reference.definitions_by_topic().values() for found in topic}


def faults(definition):
    if not definition.docstring.text:
        yield f"{definition.name} has no docstring"
    for argument in definition.arguments:
        if not argument.description:
            yield f"{definition.name} does not describe {argument.name}"
    names = {argument.name for argument in definition.arguments + definition.attributes}
    for name in definition.docstring.arguments.keys() - names:
        yield f"{definition.name} describes {name}, which it does not take"
    for method in definition.methods:
        yield from faults(method)


def test_the_committed_reference_is_current():
    is_current = write_reference.PAGE.read_text("utf-8") == write_reference.page()
    assert is_current, "docs/api.md is out of date; run `make docs`"


def test_every_public_name_describes_itself_and_its_arguments():
    found = [fault for definition in definitions().values() for fault in faults(definition)]
    advice = "A method that is not for users belongs in INTERNAL_METHODS, in docs/write_reference.py."
    assert not found, "\n".join([*found, advice])


def test_the_reference_has_every_export_with_the_arguments_that_python_reports():
    for name in lr.__all__:
        definition, value = definitions()[f"lr.{name}"], getattr(lr, name)
        if not inspect.isclass(value):
            assert [argument.name for argument in definition.arguments] == list(inspect.signature(value).parameters)


def test_a_class_shows_our_own_members_once_and_those_of_other_libraries_never():
    def members(name):
        definition = definitions()[name]
        return {member.name.rpartition(".")[2] for member in definition.arguments + definition.methods}

    assert members("lr.Metric") == set(lr.Metric.model_fields)
    assert "hidden" in members("lr.Model") - members("lr.Cell") and "lr.Model" in definitions()["lr.Cell"].public_bases
    assert {"forget_bias", "forget_offset"} <= members("lr.ForgettingCell")
    assert "step" in members("lr.Stack") and "eval" not in members("lr.Stack")
    assert "predict" in members("Predictor")


@pytest.mark.parametrize(("path", "line", "text"), list(docstrings_with_examples()))
def test_the_examples_in_a_docstring_run(path, line, text, tmp_path, monkeypatch, registries):
    monkeypatch.chdir(tmp_path)
    names = {"__name__": "__main__", "lr": lr, "np": np, "jax": jax, "jnp": jnp, "nnx": nnx}
    examples = doctest.DocTestParser().get_doctest(text, names, path.name, str(path), line - 1)
    runner = doctest.DocTestRunner(verbose=False, optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE)
    messages = []
    outcome = runner.run(examples, out=messages.append)
    assert outcome.attempted and not outcome.failed, "".join(messages)
