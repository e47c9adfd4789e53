"""Gradient flow and traces as arrays."""

from pathlib import Path

import numpy as np
from jaxtyping import Float

from lstm_research.errors import UsageError
from lstm_research.inspection import examples, subjects
from lstm_research.inspection.probes import Inputs, Lengths, Module, Trace, measure_flow, measure_traces
from lstm_research.inspection.views import FLOW_EXAMPLES
from lstm_research.training.trained import read_trained

Source = Module | str | Path


def gradient_flow(
    source: Source, inputs: Inputs | None = None, lengths: Lengths | None = None
) -> Float[np.ndarray, " distance"]:
    """Measures how far back in time the gradient of the last output reaches.

    Args:
        source: A layer from `layer`, a trained network, or a finished run's folder.
        inputs: Features of shape (batch, time, features), or tokens of shape (batch, time) for a network that reads
            them. For a run's folder, they default to the first 16 validation examples.
        lengths: The number of steps in each row of `inputs`, if the rows are padded.

    Returns:
        An array whose entry d is the norm of ∂(last output)/∂(input d steps before), as a root mean square over the
        rows.

    Example:
        >>> layer = lr.layer("rnn", 3, 8, backend="scan", rngs=nnx.Rngs(0))
        >>> flow = lr.gradient_flow(layer, np.ones((2, 20, 3)))
        >>> flow.shape, bool(flow[19] < flow[0])
        ((20,), True)
    """
    return measure_flow(*_resolved(source, inputs, lengths, FLOW_EXAMPLES))


def traces(source: Source, inputs: Inputs | None = None, lengths: Lengths | None = None) -> list[Trace]:
    """Records every value that each layer names, such as its gates and its state, at every step.

    Args:
        source: A layer from `layer`, a trained network, or a finished run's folder.
        inputs: Features of shape (batch, time, features), or tokens of shape (batch, time) for a network that reads
            them. For a run's folder, they default to the first validation example.
        lengths: The number of steps in each row of `inputs`, if the rows are padded.

    Returns:
        A dict for each layer and direction. Its arrays have the shape (batch, time, units) and are zero past each
        row's length. A transformer's `attention` has the shape (batch, heads, query, key).

    Example:
        >>> layer = lr.layer("gru", 3, 8, backend="scan", rngs=nnx.Rngs(0))
        >>> (trace,) = lr.traces(layer, np.ones((2, 20, 3)))
        >>> sorted(trace), trace["z"].shape
        (['h', 'n', 'r', 'z'], (2, 20, 8))
    """
    return measure_traces(*_resolved(source, inputs, lengths, 1))


def _resolved(
    source: Source, inputs: Inputs | None, lengths: Lengths | None, count: int
) -> tuple[Module, Inputs, Lengths | None]:
    """The module, inputs and lengths to measure. A run without inputs gives `count` validation examples."""
    if not isinstance(source, Source):
        raise UsageError(f"give a layer from lstm_research.layer or a run's folder, not a {type(source).__name__}")
    if inputs is not None and isinstance(source, Module):
        return source, inputs, lengths
    if inputs is not None and not isinstance(source, Module):
        run = read_trained(source)
        return subjects.standard_network(run.network, run.task), inputs, lengths
    if isinstance(source, Module) or lengths is not None:
        raise UsageError("give inputs; only a run's folder has its own, and those bring their lengths")
    network, task, data = subjects.trained(source)
    batch = examples.take(task, data, "valid", 0, count)
    return network, batch.inputs[:, : batch.lengths.max()], batch.lengths
