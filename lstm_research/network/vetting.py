"""The checks that protect results, which a user's model must pass before it first trains."""

import contextlib
import hashlib
import logging

import jax

from lstm_research.backends.cache import cache_folder
from lstm_research.backends.cpu.targets import generator_version
from lstm_research.caching import cached
from lstm_research.config.model import Model, Signature
from lstm_research.config.schema import is_built_in
from lstm_research.errors import UsageError
from lstm_research.models.cell import Forgetting
from lstm_research.network import conformance
from lstm_research.network.conformance import ConformanceError, Subject, run_checks
from lstm_research.network.fingerprint import probe_model, smallest_equivalent
from lstm_research.network.sharing import without_numbers
from lstm_research.network.sizing import backend_of
from lstm_research.records.files import write_atomically
from lstm_research.records.fingerprint import changed_parts, to_store

_ANY_TASK = Signature(5, 3)


@cached("model", 4096)
def vetted_backend(model: Model, causal: bool, carries_state: bool) -> str:
    """The back end on which the model is known to be right. Raises `UsageError` if there is none."""
    backend = backend_of(model, jax.default_backend())
    if is_built_in(type(model)):
        return backend
    return _verdict(without_numbers(smallest_equivalent(model)), backend, causal, carries_state)


@cached("model", 256)
def _verdict(model: Model, backend: str, causal: bool, carries_state: bool) -> str:
    """Kept on disk for this very code: the model's traced program, the kernel's generator and JAX."""
    code = probe_model(model, _ANY_TASK).program(), generator_version(), jax.__version__, jax.default_backend()
    name = hashlib.sha256(repr((model, backend, causal, carries_state, code)).encode()).hexdigest()[:32]
    folder = cache_folder("checks")
    if folder and (folder / name).is_file() and (stored := (folder / name).read_text("utf-8")) in (backend, "scan"):
        return stored
    verdict = _run_checks(model, backend, causal, carries_state)
    if folder:
        with contextlib.suppress(OSError):
            write_atomically(folder / name, verdict)
    return verdict


def _run_checks(model: Model, backend: str, causal: bool, carries_state: bool) -> str:
    checks = [conformance.padding_does_not_leak]
    if causal:
        checks.append(conformance.no_step_sees_the_future)
    if carries_state:
        checks.append(conformance.a_cut_sequence_continues)
    if backend == "fused":
        try:
            run_checks(Subject(model, near_start=True), [conformance.the_back_ends_agree, *checks])
        except Exception as error:  # whatever went wrong on the kernel, `scan` is the judge of the model
            reason = f"{error}".strip().partition("\n")[0]
            _run_checks(model, "scan", causal, carries_state)
            if model.backend == "fused":
                raise UsageError(f"backend=fused cannot run this model ({reason}); use backend=auto") from None
            logging.getLogger(__name__).warning("%s will train on the scan back end: %s", model.name, reason)
            return "scan"
        return backend
    try:
        run_checks(Subject(model.model_copy(update={"backend": "scan", "dtype": "float32"}), near_start=True), checks)
    except ConformanceError as error:
        raise UsageError(f"{error}; its scores would be wrong, so it is not trained") from None
    return backend


def refuse_idle_options(model: Model) -> None:
    """A cell can inherit the options of a forget gate and never use them, which would fake an ablation."""
    if is_built_in(type(model)) or not isinstance(model, Forgetting):
        return
    if model.init == "standard" and model.forget_bias is None:
        return
    if model.forget_bias is None:
        option, changed = "init", model.model_copy(update={"init": "standard", "t_max": None})
    else:
        option, changed = "forget_bias", model.model_copy(update={"forget_bias": -1 if model.forget_bias > 0 else 1})
    one, other = (probe_model(each, _ANY_TASK).fingerprint for each in (model, changed))
    if not changed_parts(to_store(one), other):
        raise UsageError(
            f"model.{option} has no effect on {model.name}; its bias_offsets should give forget_offset to a gate"
        )
