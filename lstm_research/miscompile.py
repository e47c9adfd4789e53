"""A fault of jaxlib before 0.12.1, and how this package avoids it.

On a CPU, those versions return garbage for a large matmul with a constant operand once YNNPACK fuses it with a later
reduction. A matmul that YNNPACK computes on its own is right.
"""

import functools
import importlib.metadata
import os
import re

_FIXED_IN = (0, 12, 1)
_OPTION = "xla_cpu_experimental_ynn_fusion_type"


@functools.cache
def affected() -> bool:
    version = re.findall(r"\d+", importlib.metadata.version("jaxlib"))
    return tuple(map(int, version[:3])) < _FIXED_IN


def avoid_in_this_process() -> None:
    """Turns the fusion off for every program, unless the user has chosen. XLA reads this when JAX first computes."""
    flags = os.environ.get("XLA_FLAGS", "")
    if affected() and _OPTION not in flags:
        os.environ["XLA_FLAGS"] = f"{flags} --{_OPTION}=individual_dot".strip()


def compiler_options() -> dict[str, str]:
    """What turns the fusion off for one program on a CPU, even if JAX had started before this package was imported."""
    return {_OPTION: "LIBRARY_FUSION_TYPE_INDIVIDUAL_DOT"} if affected() else {}
