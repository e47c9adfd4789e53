"""Whether a stored result may stand for a run, and where a run goes if it may not."""

import itertools
from collections.abc import Container, Mapping
from typing import Any

from lstm_research.records.fingerprint import Fingerprint, Stored, changed_parts
from lstm_research.records.run import RunRecord
from lstm_research.training import format1, identity

_IN_WORDS = {
    "outputs": "the model's outputs",
    "training_outputs": "the model's outputs in training",
    "gradients": "the model's gradients",
    "width": "the ways in which the model uses its width",
    "starting_weights": "the starting weights",
    "examples": "the task's examples",
    "losses": "the task's losses",
    "scores": "the task's scores",
    "optimizer": "the optimiser's steps",
}


def code_changes(stored: Stored, fingerprint: Fingerprint) -> str:
    """Says how today's code differs from the code that made a result. The text is empty if they agree."""
    changed = changed_parts(stored, fingerprint) if stored else []
    if not changed:
        return ""
    return f"the code has changed, and so have {next(words for name, words in _IN_WORDS.items() if name in changed)}"


def why_outdated(record: RunRecord, config: Mapping[str, Any], fingerprint: Fingerprint) -> str:
    """Says why a record does not stand for the run that has its id. The text is empty if it does."""
    if record.fingerprint:
        return code_changes(record.fingerprint, fingerprint)
    return format1.flaw_of_record(record, config)


def id_in_study(
    ids: tuple[str, str],
    config: Mapping[str, Any],
    fingerprint: Fingerprint,
    records: Mapping[str, RunRecord],
    started: Container[str],
) -> str:
    """The id of a record that stands for a run, or else the first that is free, so that no record is replaced.

    `ids` are the digests of the run's identity, today and in format 1.
    """
    plain, former = ids
    later = (identity.digest([plain, version]) for version in itertools.count(1))
    candidates = itertools.chain([former] if former in records or former in started else [], [plain], later)
    return next(id_ for id_ in candidates if id_ not in records or not why_outdated(records[id_], config, fingerprint))
