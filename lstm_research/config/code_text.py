"""A user's method as text, for code that a fingerprint cannot run. It is the same in a worker as in its parent."""

import ast
import dis
import inspect
import operator
import sys
from collections.abc import Iterator
from types import CodeType, FunctionType
from typing import Any

from lstm_research.config.modules import SOURCES

_received: dict[str, str | None] = {}


def main_script() -> str | None:
    """The text of the main script, or None in a notebook or a shell."""
    if "__main__" in _received:
        return _received["__main__"]
    try:
        return inspect.getsource(sys.modules["__main__"])
    except (OSError, TypeError):
        return None


def receive_main_script(script: str | None) -> None:
    """A worker has a main script of its own, which is not the one that defined the user's classes."""
    _received["__main__"] = script


def code_text(owner: type, method: str) -> str:
    """The code of the file that defines a class, without comments. In a notebook, the method and what it refers to."""
    function = vars(owner)[method]
    if text := _module_text(owner.__module__, inspect.unwrap(function)):
        return ast.unparse(ast.parse(text))
    return "".join(_bytecode(function, owner, set()))


def _module_text(module: str, function: FunctionType) -> bytes | str | None:
    if module == "__main__":
        # A script may also run code that is not in its file, as a notebook's kernel does.
        script = main_script()
        return script if script and _defines(script, function.__code__) else None
    if module in SOURCES:
        return SOURCES[module].text
    try:
        return inspect.getsource(sys.modules[module])
    except (KeyError, OSError, TypeError):
        return None


def _defines(script: str, code: CodeType) -> bool:
    """The file's name cannot tell, since cloudpickle leaves it out."""
    key = operator.attrgetter("co_qualname", "co_firstlineno", "co_code")
    return key(code) in map(key, _nested(compile(script, "script", "exec", dont_inherit=True)))


def _bytecode(value: Any, owner: type, seen: set[Any]) -> Iterator[str]:
    """The bytecode of a function, and of the functions, methods and plain values that it names in its own module."""
    if _is_plain(value):
        yield repr(value)
        return
    function = inspect.unwrap(value) if callable(value) or isinstance(value, staticmethod | classmethod) else None
    if not isinstance(function, FunctionType) or function.__module__ != owner.__module__ or function in seen:
        return
    seen.add(function)
    for code in _nested(function.__code__):
        constants = [constant for constant in code.co_consts if not inspect.iscode(constant)]
        # The order of a set's members differs from process to process.
        constants = [sorted(map(repr, each)) if isinstance(each, frozenset) else each for each in constants]
        yield repr((code.co_code, code.co_names, constants))
        loaded = {each.argval for each in dis.get_instructions(code) if each.opname == "LOAD_GLOBAL"}
        for name in code.co_names:
            found = function.__globals__ if name in loaded else vars(owner)
            if name in found:
                yield from _bytecode(found[name], owner, seen)
    for held in [*(function.__defaults__ or ()), *(cell.cell_contents for cell in function.__closure__ or ())]:
        yield from _bytecode(held, owner, seen)


def _is_plain(value: Any) -> bool:
    if isinstance(value, tuple):
        return all(map(_is_plain, value))
    return isinstance(value, int | float | str)


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if inspect.iscode(constant):
            yield from _nested(constant)
