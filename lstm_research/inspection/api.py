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
    """Entry d is the norm of ∂(last output)/∂(input d steps before), as a root mean square over the rows.

    `source` is a layer from `lstm_research.layer`, or a finished run's folder. For a run, `inputs` default to the
    first 16 validation examples.
    """
    return measure_flow(*_resolved(source, inputs, lengths, FLOW_EXAMPLES))


def traces(source: Source, inputs: Inputs | None = None, lengths: Lengths | None = None) -> list[Trace]:
    """For each layer and direction, every value that its cell names: (batch, time, units), zero past each length.

    A transformer's `attention` is (batch, heads, query, key). For a run, `inputs` default to the first validation
    example.
    """
    return measure_traces(*_resolved(source, inputs, lengths, 1))


def _resolved(
    source: Source, inputs: Inputs | None, lengths: Lengths | None, count: int
) -> tuple[Module, Inputs, Lengths | None]:
    if not isinstance(source, Source):
        raise UsageError(f"give a layer from lstm_research.layer or a run's folder, not a {type(source).__name__}")
    if inputs is not None and isinstance(source, Module):
        return source, inputs, lengths
    if inputs is not None and not isinstance(source, Module):
        run = read_trained(source)
        return subjects.standard(run.network, run.task), inputs, lengths
    if isinstance(source, Module) or lengths is not None:
        raise UsageError("give inputs; only a run's folder has its own, and those bring their lengths")
    network, task, data = subjects.trained(source)
    batch = examples.take(task, data, "valid", 0, count)
    return network, batch.inputs[:, : batch.lengths.max()], batch.lengths
