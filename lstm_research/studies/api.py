"""Running a study."""

import contextlib
import logging
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import jax
import loky

from lstm_research.backends.compiling import in_float32
from lstm_research.caching import look_afresh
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
from lstm_research.studies import estimate, transfer
from lstm_research.studies.execution import ATTEMPTS, Crash, Executor, Progress, Setting
from lstm_research.studies.growth import grown
from lstm_research.studies.plan import Job, Plan
from lstm_research.studies.populations import Populations
from lstm_research.studies.processes import Processes, Worker
from lstm_research.training.api import require_extra
from lstm_research.training.engine import check_devices
from lstm_research.training.folder import RUN_FILE, WEIGHTS_FILE
from lstm_research.training.loop import stop_on_signals

_MANIFEST_WAIT_SECONDS = 600
Config = Mapping[str, Any] | str | Path


@in_float32
def sweep(config: Config, workdir: str | Path, *, progress: Progress = lambda *_: None, **options: Any) -> StudyRecords:
    """Trains the runs of a study that `workdir` lacks, and packs its records.

    Args:
        config: The study: a mapping, a YAML or JSON file, or the name of a shipped study.
        workdir: The study's folder. If it holds a study already, that study grows by what is new.
        progress: Called with the number of finished runs, the number of all runs, and a note.
        **options: Where the runs train, as in the flags of `sweep`: `executor`, `workers`, `population`, `devices`,
            `shard`, `ray_address`, `ray_cpus`, `ray_gpus`, `checkpoint_seconds` and `tensorboard`.

    Returns:
        The folder's whole `study`, each run's place in it (`slots`), and the `records` by id.

    Raises:
        UsageError: Before any training, if an option is wrong or the folder holds something else.
        IncompleteError: At the end, if some runs crashed at every attempt.
    """
    resources = Resources.parse(options)
    path = local_path(workdir)
    plan = _plan(config, path)
    setting = Setting(path.resolve(), resources.checkpoint_seconds, resources.tensorboard)
    lock = "shard-{}-of-{}".format(*resources.shard_numbers) if resources.shard else ""
    with (
        contextlib.closing(_executor(resources, setting, plan)) as executor,
        exclusive(path, lock),
        stop_on_signals(setting.stop),
    ):
        study, crashes = _train_missing(path, plan, executor, resources.shard_numbers, progress)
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
    if not resources.shard and (undecided := plan.undecided(study.slots)):
        logging.getLogger(__name__).warning(
            "%s has no final runs yet: they wait for trials that the folder's study has and this command leaves out",
            undecided[0].model,
        )
    return study


@in_float32
def dry_run(config: Config, workdir: str | Path | None = None, **options: Any) -> str:
    """The runs of a study, their sizes and an estimate of the time. It writes nothing."""
    resources = Resources.parse(options)
    path = local_path(workdir) if workdir else None
    plan = _plan(config, path)
    records = _records_in(path, plan.stored) if path else {}
    if resources.executor_on(jax.default_backend()) == "population" or jax.default_backend() != "cpu":
        return estimate.describe(plan, records, estimate.time_job, workers=1)
    with contextlib.closing(Worker(_user_code(plan))) as worker:
        workers = resources.workers or loky.cpu_count()
        return estimate.describe(plan, records, lambda job: worker.submit(estimate.time_job, job).result(), workers)


def _train_missing(
    path: Path, plan: Plan, executor: Executor, shard: tuple[int, int], progress: Progress
) -> tuple[StudyRecords, dict[str, Crash]]:
    """Trains in rounds until nothing is left: first the trials, and then the final runs that they choose."""
    crashes: dict[str, Crash] = {}
    seen: set[str] = set()
    size = plan.size
    while True:
        study = _update_manifest(path, plan)
        selected = [slot for slot in study.slots if plan.selects(slot)]
        new = [job for job in _share_of(plan, selected, *shard) if job.id not in seen]
        seen.update(job.id for job in new)
        jobs = [job for job in new if job.id not in study.records or _weights_damaged(path, job)]
        if not jobs:
            return study, crashes
        # Two rows with the same options share a run, which then fills two slots.
        slots_of = Counter(slot.id for slot in selected)
        done = sum(slots_of[run_id] for run_id in study.records.keys() - {job.id for job in jobs})
        progress(done, size, "")
        for outcome in executor.run(jobs):
            if isinstance(outcome, Crash):
                crashes[outcome.id] = outcome
            else:
                done += slots_of[outcome.id]
            progress(done, size, f"{len(crashes)} crashed" if crashes else "")


def _plan(config: Config, path: Path | None) -> Plan:
    """Plans the given study, joined with the one that the folder holds."""
    given = Study.parse(config if isinstance(config, Mapping) else read_config(str(config)))
    stored = _stored_study(path) if path else None
    look_afresh()
    if path is None or stored is None:
        return Plan(given)
    whole, selected = grown(path, stored, given)
    return Plan(whole, stored, selected)


def _stored_study(path: Path) -> StudyRecords | None:
    """Reads the folder's study, if it has one, and refuses a folder that belongs to something else."""
    if path.is_file():
        raise UsageError(f"{path} is a file; to extend a packed study, put it in a folder as {PACKED_FILE}")
    if (path / RUN_FILE).exists() or (path / RESULT_FILE).exists():
        raise UsageError(f"{path} holds a single run; give the study another workdir")
    return read_study(path) if holds_study(path) else None


def _records_in(path: Path, stored: StudyRecords | None) -> Mapping[str, RunRecord]:
    """A folder may hold runs that were copied into it before it holds a study."""
    return stored.records if stored else read_runs(path)


def _update_manifest(path: Path, plan: Plan) -> StudyRecords:
    """Lists the runs that the records on disk decide. Shards take turns, so that none writes an older list."""
    with exclusive(path, "manifest", _MANIFEST_WAIT_SECONDS):
        stored = _stored_study(path)
        if stored and grown(path, stored, plan.study)[0].size > plan.study.size:
            raise UsageError(f"another command has added to the study in {path}; run this one again")
        records = _records_in(path, stored)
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
    study = plan.study
    owners: dict[str, int] = {}
    rows = {label: number for number, label in enumerate(study.models)}
    for slot in slots:
        cell = slot.column * len(rows) + rows[slot.model]
        if study.search and slot.phase == "search":
            place = cell * study.search.trials + (slot.trial or 0)
        else:
            place = cell * study.seeds + slot.seed
        owners.setdefault(slot.id, place % shares)
    return [plan.jobs[run_id] for run_id, owner in owners.items() if owner == share]


def _user_code(plan: Plan) -> transfer.UserCode:
    return transfer.pack(job.config for job in plan.jobs.values())


def _executor(resources: Resources, setting: Setting, plan: Plan) -> Executor:
    if resources.tensorboard:
        require_extra("tensorboardX", "tensorboard")
    kind = resources.executor_on(jax.default_backend())
    if kind == "processes":
        return Processes(setting, _user_code(plan), resources.workers)
    if kind == "population":
        devices = resources.devices or jax.local_device_count()
        check_devices(devices)
        return Populations(setting, plan.loader, resources.population, devices)
    require_extra("ray", "ray")
    from lstm_research.studies.ray_cluster import RayCluster

    return RayCluster(setting, _user_code(plan), resources)
