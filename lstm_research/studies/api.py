"""Running a study."""

import contextlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import jax
import loky

from lstm_research.backends.compiling import in_float32
from lstm_research.config.files import local_path, read_config
from lstm_research.config.resources import Resources
from lstm_research.config.study import Study
from lstm_research.errors import IncompleteError, StoppedError, UsageError
from lstm_research.network.weights import check_weights
from lstm_research.records.files import exclusive
from lstm_research.records.run import RESULT_FILE, DamagedError, RunRecord
from lstm_research.records.study import (
    PACKED_FILE,
    RUNS_FOLDER,
    Slot,
    StudyRecords,
    holds_study,
    pack,
    read_runs,
    read_study,
    run_folder,
    write_manifest,
)
from lstm_research.studies import estimate
from lstm_research.studies.execution import ATTEMPTS, Crash, Executor, Progress, Setting
from lstm_research.studies.growth import grown
from lstm_research.studies.plan import Job, Plan
from lstm_research.studies.populations import Populations
from lstm_research.studies.processes import Processes, Worker
from lstm_research.training.api import require_extra
from lstm_research.training.engine import check_devices
from lstm_research.training.fingerprint import look_afresh
from lstm_research.training.folder import RUN_FILE, WEIGHTS_FILE
from lstm_research.training.loop import stop_on_signals

_MANIFEST_WAIT_SECONDS = 600
Config = Mapping[str, Any] | str | Path


@in_float32
def sweep(config: Config, workdir: str | Path, *, progress: Progress = lambda *_: None, **options: Any) -> StudyRecords:
    """Trains the runs of a study that `workdir` lacks, and packs its records.

    `config` is a mapping, a file or a shipped study's name. `options` are those of `Resources`, such as `workers`.
    Raises `IncompleteError` at the end if some runs crashed at every attempt.
    """
    resources, path = Resources.parse(options), local_path(workdir)
    plan = _plan(config, path)
    setting = Setting(path.resolve(), resources.checkpoint_seconds, resources.tensorboard)
    share, shares = resources.shard_numbers
    lock = f"shard-{share}-of-{shares}" if resources.shard else ""
    with (
        contextlib.closing(_executor(resources, setting, plan)) as executor,
        exclusive(path, lock),
        stop_on_signals(setting.stop),
    ):
        crashes: dict[str, Crash] = {}
        checked: set[str] = set()
        # The first round holds the trials, and the second the final runs that they choose.
        while True:
            study = _update_manifest(path, plan)
            selected = [slot for slot in study.slots if plan.selects(slot)]
            jobs = [
                job
                for job in _share_of(plan, selected, share, shares)
                if job.id not in crashes
                and (job.id not in study.records or (job.id not in checked and _weights_damaged(path, job)))
            ]
            checked.update(slot.id for slot in selected)
            if not jobs:
                break
            waiting = {job.id for job in jobs}
            done = sum(slot.id in study.records and slot.id not in waiting for slot in selected)
            size = plan.size
            progress(done, size, "")
            for outcome in executor.run(jobs):
                if isinstance(outcome, Crash):
                    crashes[outcome.id] = outcome
                else:
                    done += 1
                progress(done, size, f"{len(crashes)} crashed" if crashes else "")
        if setting.stop.is_set():
            raise StoppedError
        if not resources.shard:
            pack(path / PACKED_FILE, study)
    if crashes:
        first = next(slot for slot in study.slots if slot.id in crashes)
        raise IncompleteError(
            f"{len(crashes)} runs crashed {ATTEMPTS} times each and are missing; the same command tries them again. "
            f"The first is {first.id} ({first.model}, {first.phase}): {crashes[first.id].reason}"
        )
    return study


@in_float32
def dry_run(config: Config, workdir: str | Path | None = None, **options: Any) -> str:
    """The runs of a study, their sizes and an estimate of the time. It writes nothing."""
    resources, path = Resources.parse(options), local_path(workdir) if workdir else None
    plan = _plan(config, path)
    records = _records_in(path) if path else {}
    if jax.default_backend() != "cpu":
        return estimate.describe(plan, records, estimate.time_job, workers=1)
    with contextlib.closing(Worker()) as worker:
        workers = resources.workers or loky.cpu_count()
        return estimate.describe(plan, records, lambda job: worker.submit(estimate.time_job, job).result(), workers)


def _plan(config: Config, path: Path | None) -> Plan:
    """Of the given study, joined with the one that the folder holds."""
    given = Study.parse(config if isinstance(config, Mapping) else read_config(str(config)))
    stored = _stored_study(path) if path else None
    look_afresh()
    if path is None or stored is None:
        return Plan(given)
    whole, selected = grown(path, stored, given)
    return Plan(whole, stored, selected)


def _stored_study(path: Path) -> StudyRecords | None:
    """Refuses a folder that belongs to something else."""
    if path.is_file():
        raise UsageError(f"{path} is a file; to extend a packed study, put it in a folder as {PACKED_FILE}")
    if (path / RUN_FILE).exists() or (path / RESULT_FILE).exists():
        raise UsageError(f"{path} holds a single run; give the study another workdir")
    return read_study(path) if holds_study(path) else None


def _records_in(path: Path) -> Mapping[str, RunRecord]:
    stored = _stored_study(path)
    return stored.records if stored else read_runs(path)


def _update_manifest(path: Path, plan: Plan) -> StudyRecords:
    """Lists the runs that the records on disk decide. Shards take turns, so that none writes an older list."""
    with exclusive(path, "manifest", _MANIFEST_WAIT_SECONDS):
        stored = _stored_study(path)
        if stored and grown(path, stored, plan.study)[0].size > plan.study.size:
            raise UsageError(f"another command has added to the study in {path}; run this one again")
        records = stored.records if stored else read_runs(path)
        started = {folder.name for folder in (path / RUNS_FOLDER).glob("*")}
        study = StudyRecords(plan.study, plan.slots(records, started), records, plan.edition)
        write_manifest(path, study)
    return study


def _weights_damaged(path: Path, job: Job) -> bool:
    """Absent weights are no damage: a packed study has none, and a user may delete them."""
    file = run_folder(path, job.id) / WEIGHTS_FILE
    try:
        if job.keep_weights and file.exists():
            check_weights(file)
    except DamagedError:
        return True
    return False


def _share_of(plan: Plan, slots: list[Slot], share: int, shares: int) -> list[Job]:
    """A slot's shard follows from its place in the study, not from which other slots are listed yet."""
    study, owners = plan.study, dict[str, int]()
    rows = {label: number for number, label in enumerate(study.models)}
    for slot in slots:
        cell = slot.column * len(rows) + rows[slot.model]
        place = cell * study.seeds + slot.seed
        if study.search and slot.phase == "search":
            place = cell * study.search.trials + (slot.trial or 0)
        owners.setdefault(slot.id, place % shares)
    return [plan.jobs[run_id] for run_id, owner in owners.items() if owner == share]


def _executor(resources: Resources, setting: Setting, plan: Plan) -> Executor:
    if resources.tensorboard:
        require_extra("tensorboardX", "tensorboard")
    kind = resources.executor_on(jax.default_backend())
    if kind == "processes":
        return Processes(setting, resources.workers)
    if kind == "population":
        devices = resources.devices or jax.local_device_count()
        check_devices(devices)
        return Populations(setting, plan.loader, resources.population, devices)
    require_extra("ray", "ray")
    from lstm_research.studies.ray_cluster import RayCluster

    return RayCluster(setting, resources.ray_address, resources.ray_cpus, resources.ray_gpus, resources.workers)
