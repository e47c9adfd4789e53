"""The one entry to the back ends: checks the arguments, and chooses."""

import functools
from collections.abc import Callable, Mapping
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from lstm_research import caching
from lstm_research.backends import scan
from lstm_research.backends.compiling import nested_jit
from lstm_research.backends.cpu import call as fused
from lstm_research.backends.scan import Inputs, Lengths
from lstm_research.backends.varying import vary_together
from lstm_research.errors import UsageError
from lstm_research.recurrence.description import Recurrence, Values, Weights
from lstm_research.recurrence.graph import UnsupportedError


def dtype_of(arrays: Any) -> str:
    """The dtype of a tree's arrays, as `resolve` takes it. Several are joined, and so match none."""
    return "/".join(sorted({leaf.dtype.name for leaf in jax.tree.leaves(arrays)}))


def resolve(recurrence: Recurrence, shape: tuple[int, ...], backend: str, dtype: str, platform: str) -> str:
    """The back end, `scan` or `fused`, that `run` takes on `platform` at (batch, hidden), with matrices of `dtype`."""
    if backend == "scan":
        return "scan"
    try:
        if platform != "cpu":
            raise UnsupportedError(f"the kernel is for CPUs, and this is a {platform}")
        if dtype != "float32":
            raise UnsupportedError(f"the kernel computes in float32, not {dtype}")
        fused.lower(recurrence, shape)
    except UnsupportedError as reason:
        if backend == "fused":
            raise UsageError(f"backend=fused cannot run this model: {reason}; use backend=auto") from None
        return "scan"
    return "fused"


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


caching.register("model", run.clear_cache)


def _run_checked(
    recurrence: Recurrence, backend: str, weights: Weights, inputs: Inputs, state: Values, lengths: Lengths | None
) -> tuple[Float[Array, "batch time hidden"], Values]:
    arguments = vary_together((weights, inputs, state, lengths))
    dtype = dtype_of((weights, inputs, state))
    empty = any(x.size == 0 for x in inputs.values())
    on_scan, on_kernel = functools.partial(scan.run, recurrence), functools.partial(fused.run, recurrence)
    if empty or resolve(recurrence, state["h"].shape, backend, dtype, "cpu") == "scan":
        return on_scan(*arguments)
    if backend == "fused":
        return on_kernel(*arguments)
    return jax.lax.platform_dependent(*arguments, cpu=on_kernel, default=on_scan)


def _check_shapes(
    recurrence: Recurrence, weights: Weights, inputs: Inputs, state: Values, lengths: Lengths | None
) -> None:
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
    for name, width in [("hidden", hidden), *(item for item in widths.items() if item[0] in recurrence.headwise)]:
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
