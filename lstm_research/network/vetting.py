"""The checks that protect results, which a user's model must pass before it first trains."""

import contextlib
import hashlib
import logging
from typing import NamedTuple

import jax

from lstm_research.backends.cache import cache_folder
from lstm_research.backends.cpu.targets import generator_version
from lstm_research.caching import cached
from lstm_research.config.model import Model
from lstm_research.config.signature import Signature
from lstm_research.errors import UsageError
from lstm_research.network import conformance
from lstm_research.network.blueprint import Blueprint
from lstm_research.network.conformance import ConformanceError, Subject, run_checks
from lstm_research.network.fingerprint import as_reference, probe_model, smallest_equivalent
from lstm_research.records.files import write_atomically
from lstm_research.records.fingerprint import changed_parts, to_store

_ANY_TASK = Signature(5, 3)


class _Needs(NamedTuple):
    """What the checks depend on, besides the model."""

    backend: str
    causal: bool
    carries_state: bool
    longest: int


@cached(4096)
def vetted_backend(blueprint: Blueprint, carries_state: bool) -> str:
    """The back end on which the model is known to be right. Raises `UsageError` if there is none."""
    model, signature = blueprint.model, blueprint.signature
    backend = model.backend_on(jax.default_backend())
    if model.built_in:
        return backend
    needs = _Needs(backend, signature.causal, carries_state, min(signature.length, conformance.LONGEST))
    return _verdict(Blueprint(smallest_equivalent(model), _ANY_TASK).shared_form(), needs)


@cached(256)
def _verdict(blueprint: Blueprint, needs: _Needs) -> str:
    """Kept on disk for this very code: the model's traced program, the kernel's generator and JAX."""
    model = blueprint.model
    code = probe_model(model, _ANY_TASK).program(), generator_version(), jax.__version__, jax.default_backend()
    name = hashlib.sha256(repr((vars(model.shared_form()), needs, code)).encode()).hexdigest()[:32]
    folder = cache_folder("checks")
    if (
        folder
        and (folder / name).is_file()
        and (stored := (folder / name).read_text("utf-8")) in (needs.backend, "scan")
    ):
        return stored
    verdict = _run_checks(model, needs)
    if folder:
        with contextlib.suppress(OSError):
            write_atomically(folder / name, verdict)
    return verdict


def _run_checks(model: Model, needs: _Needs) -> str:
    checks = [conformance.padding_does_not_leak]
    if needs.causal:
        checks.insert(0, conformance.no_step_sees_the_future)
    if needs.carries_state:
        checks.append(conformance.a_cut_sequence_continues)

    fault = None
    if needs.backend == "fused":
        try:
            run_checks(Subject(model, True, needs.longest), [conformance.the_back_ends_agree, *checks])
        except Exception as error:  # whatever went wrong on the kernel, `scan` is the judge of the model
            fault = str(error).strip().partition("\n")[0]
        else:
            return "fused"
    try:
        run_checks(Subject(as_reference(model), True, needs.longest), checks)
    except ConformanceError as error:
        raise UsageError(f"{error}; its scores would be wrong, so it is not trained") from None
    if fault is not None:
        if any(layer.backend == "fused" for layer in model.layer_models()):
            raise UsageError(f"backend=fused cannot run this model ({fault}); use backend=auto")
        logging.getLogger(__name__).warning("%s will train on the scan back end: %s", model.name, fault)
    return "scan"


def refuse_idle_options(model: Model) -> None:
    """A user's model can inherit an option and never use it, which would fake an ablation."""
    for layer in model.layer_models():
        for option, changed in () if layer.built_in else layer.ablations().items():
            one, other = (probe_model(each, _ANY_TASK).fingerprint for each in (layer, changed))
            if not changed_parts(to_store(one), other):
                raise UsageError(
                    f"model.{option} has no effect on {layer.name}; give forget_offset to a gate in bias_offsets"
                )
