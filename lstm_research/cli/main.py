"""The `lstm-research` command."""

import importlib
import io
import logging
import os
import pkgutil
import sys
from collections.abc import Sequence
from types import ModuleType

from absl import flags as absl_flags

from lstm_research.cli import options, verbs
from lstm_research.errors import IncompleteError, StoppedError, UsageError, is_out_of_memory, suggestion

PROGRAM = "lstm-research"
_HELP = {"--help", "-h", "-help", "--helpfull", "--helpshort"}
FAILED = 1
BAD_USAGE = 2
STOPPED = 130


def _verbs() -> dict[str, ModuleType]:
    names = [module.name for module in pkgutil.iter_modules(verbs.__path__)]
    return {name: importlib.import_module(f"{verbs.__name__}.{name}") for name in names}


def _dispatch(arguments: Sequence[str]) -> None:
    modules = _verbs()
    if not arguments or arguments[0] in _HELP:
        rows = "\n".join(f"  {name:9}{module.__doc__}" for name, module in modules.items())
        print(f"Usage: {PROGRAM} VERB [--flag=value ...]\n\n{rows}\n\n`{PROGRAM} VERB --help` lists a verb's flags.")
        return
    name, *rest = arguments
    if name not in modules:
        raise UsageError(f"unknown verb {name!r}; {suggestion(name, modules)}")
    flags = absl_flags.FlagValues()
    options.load_plugins(flags, rest)
    modules[name].define(flags)
    if _HELP.intersection(rest):
        print(f"Usage: {PROGRAM} {name} [--flag=value ...]\n\n{modules[name].__doc__}\n\n{options.help_text(flags)}")
        return
    options.parse(flags, rest)
    modules[name].run(flags)


def main(arguments: Sequence[str]) -> int:
    """Runs a command, and returns its exit status."""
    try:
        _dispatch(arguments)
    except (KeyboardInterrupt, StoppedError):
        return _fail("stopped; the same command resumes", STOPPED)
    except UsageError as error:
        return _fail(error, BAD_USAGE)
    except (IncompleteError, OSError) as error:
        return _fail(error, FAILED)
    except Exception as error:
        if not is_out_of_memory(error):
            raise
        return _fail(f"out of memory; lower model.hidden, train.batch_size or the length ({error})"[:400], FAILED)
    return 0


def _fail(message: object, status: int) -> int:
    print(f"{PROGRAM}: {' '.join(str(message).split())}", file=sys.stderr)
    return status


def run() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # tables and users' text, in any locale
    # Every model computes in float32, and workers inherit this.
    os.environ.pop("JAX_ENABLE_X64", None)
    logging.basicConfig(format=f"{PROGRAM}: %(message)s")
    sys.exit(main(sys.argv[1:]))
