"""The one entry to the back ends: it checks the arguments, and chooses a back end from a table."""

import functools
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from lstm_research.backends import scan
from lstm_research.backends.compiling import nested_jit
from lstm_research.backends.cpu import call as cpu
from lstm_research.backends.scan import Inputs, Lengths
from lstm_research.backends.varying import vary_together
from lstm_research.errors import UsageError
from lstm_research.recurrence.description import Recurrence, Values, Weights


class Backend(NamedTuple):
    """One way to run a recurrence."""

    name: str
    """The value of the option `backend` that asks for it."""
    platform: str | None
    """Where it runs, as `jax.default_backend` names it. None means anywhere."""
    branch: str
    """The same, as `jax.lax.platform_dependent` names it: that takes `cuda` and not `gpu`."""
    refusal: Callable[[Recurrence, tuple[int, ...], str], str | None]
    """Why it cannot run a cell at (batch, hidden) with arrays of a dtype, or None if it can."""
    run: Callable[[Recurrence, Weights, Inputs, Values, Lengths | None], tuple[Array, Values]]


BACKENDS = (
    Backend("fused", "cpu", "cpu", cpu.refusal, cpu.run),
    Backend("scan", None, "default", lambda recurrence, shape, dtype: None, scan.run),
)
"""In order of preference: `auto` takes the first that runs on the platform and does not refuse the cell."""


def dtype_of(arrays: Any) -> str:
    """The dtype of a tree's arrays, as `resolve` takes it. Mixed dtypes are joined into a name that no kernel takes."""
    return "/".join(sorted({leaf.dtype.name for leaf in jax.tree.leaves(arrays)}))


def resolve(recurrence: Recurrence, shape: tuple[int, ...], backend: str, dtype: str, platform: str) -> str:
    """The back end, `scan` or `fused`, that `run` takes on `platform` at (batch, hidden), with matrices of `dtype`."""
    return _candidates(recurrence, shape, backend, dtype, platform)[0].name


def _candidates(
    recurrence: Recurrence, shape: tuple[int, ...], backend: str, dtype: str, platform: str | None
) -> list[Backend]:
    """The back ends that `backend` allows and that can run the cell, best first. With no `platform`, on any."""
    allowed = [row for row in BACKENDS if backend in ("auto", row.name)]
    present = [row for row in allowed if platform is None or row.platform in (None, platform)]
    reasons = [row.refusal(recurrence, shape, dtype) for row in present]
    if None not in reasons:
        reason = reasons[0] if reasons else f"there is no such back end for a {platform or 'device of any kind'}"
        raise UsageError(f"backend={backend} cannot run this model: {reason}; use backend=auto")
    return [row for row, reason in zip(present, reasons, strict=True) if reason is None]


@functools.partial(nested_jit, static_argnames=("recurrence", "backend"))
def run(
    recurrence: Recurrence, weights: Weights, inputs: Inputs, state: Values, lengths: Lengths | None, backend: str
) -> tuple[Float[Array, "batch time hidden"], Values]:
    """The outputs, which are zero past each row's length, and each row's state at its length."""
    _check_shapes(recurrence, weights, inputs, state, lengths)
    run_checked: Callable[..., Any] = functools.partial(_run_checked, recurrence, backend)
    sharding = jax.typeof(inputs[recurrence.inputs[0]]).sharding
    if sharding.mesh.explicit_axes:
        # The compiler places everything inside, and the results come back split as the batch is.
        by_row = jax.NamedSharding(sharding.mesh, jax.P(sharding.spec[0]))
        run_checked = jax.sharding.auto_axes(run_checked, axes=sharding.mesh.explicit_axes, out_sharding=by_row)
    return run_checked(weights, inputs, state, lengths)


def _run_checked(
    recurrence: Recurrence, backend: str, weights: Weights, inputs: Inputs, state: Values, lengths: Lengths | None
) -> tuple[Float[Array, "batch time hidden"], Values]:
    arguments = vary_together((weights, inputs, state, lengths))
    if any(x.size == 0 for x in inputs.values()):
        return scan.run(recurrence, *arguments)
    # The platform is not known until the program is lowered, so the program gets the best back end for each.
    branches: dict[str, Callable[..., Any]] = {}
    for row in _candidates(recurrence, state["h"].shape, backend, dtype_of((weights, inputs, state)), None):
        branches.setdefault(row.branch, functools.partial(row.run, recurrence))
    if len(branches) == 1:
        (only,) = branches.values()
        return only(*arguments)
    return jax.lax.platform_dependent(*arguments, **branches)


def _check_shapes(
    recurrence: Recurrence, weights: Weights, inputs: Inputs, state: Values, lengths: Lengths | None
) -> None:
    """Raises `UsageError` unless every array fits the recurrence. A kernel would read past the end of a short one."""

    def expect(kind: str, given: Mapping[str, Array], shapes: Mapping[str, tuple[int, ...]]) -> None:
        if set(given) != set(shapes):
            raise UsageError(f"the {kind} should hold {sorted(shapes)}, not {sorted(given)}")
        for name, shape in shapes.items():
            if given[name].shape != shape:
                raise UsageError(f"{name} in the {kind} should have the shape {shape}, not {given[name].shape}")

    first = inputs[recurrence.inputs[0]]
    if first.ndim != 3:
        raise UsageError(f"the input should have the shape (batch, time, features), not {first.shape}")
    batch, steps, _ = first.shape
    net = next(net for net in recurrence.nets if net.sources)
    matrix = weights.matrices[net.name][net.sources[0]]
    hidden = matrix.shape[-1] * (recurrence.heads if net.sources[0] in recurrence.headwise else 1)
    widths = {name: x.shape[-1] for name, x in inputs.items()}
    split_by_head = {name: width for name, width in widths.items() if name in recurrence.headwise}
    for name, width in {"hidden": hidden, **split_by_head}.items():
        if width % recurrence.heads:
            raise UsageError(f"the width of {name}, {width}, is not a multiple of {recurrence.heads} heads")

    input_shapes = {name: (batch, steps, widths.get(name, 0)) for name in recurrence.inputs}
    expect("inputs", inputs, input_shapes | dict.fromkeys(recurrence.noise, (batch, steps, hidden)))
    expect("state", state, dict.fromkeys(recurrence.state, (batch, hidden)))
    expect("biases", weights.biases, {net.name: (hidden,) for net in recurrence.nets if net.bias})
    expect("per-unit parameters", weights.units, dict.fromkeys(recurrence.units, (hidden,)))
    for net in recurrence.nets:
        shapes = {source: recurrence.matrix_shape(source, widths.get(source, hidden), hidden) for source in net.sources}
        expect(f"matrices of {net.name}", weights.matrices[net.name], shapes)
    if lengths is not None and (lengths.shape != (batch,) or not jnp.issubdtype(lengths.dtype, jnp.integer)):
        raise UsageError(f"lengths should be {batch} integers, not {lengths.dtype} of shape {lengths.shape}")
