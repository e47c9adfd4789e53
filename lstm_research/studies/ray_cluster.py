"""The executor for a Ray cluster. Workers train in a folder of their own and send its files back."""

import shutil
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import ray

from lstm_research.config.resources import Resources
from lstm_research.errors import StoppedError, UsageError
from lstm_research.records.files import write_atomically
from lstm_research.records.run import RESULT_FILE, RunRecord, read_record
from lstm_research.records.study import run_folder
from lstm_research.studies import worker
from lstm_research.studies.execution import POLL_SECONDS, Crash, JobQueue, Setting
from lstm_research.studies.plan import Job
from lstm_research.studies.transfer import TransferError, UserCode, install

# Ray takes tasks in order, so a short backlog keeps nodes busy and lets a stop take effect at once.
_BACKLOG = 2
_installed: set[str] = set()


def train_remotely(job: Job, code: UserCode, tensorboard: bool) -> dict[str, bytes]:
    """The files of the finished run, by relative path."""
    if code.digest not in _installed:
        install(code)
        _installed.add(code.digest)
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch, "run")
        # No checkpoints: they would be lost with the node, and a retry starts afresh on another.
        worker.train_job(job, path, float("inf"), tensorboard)
        files = [file for file in path.rglob("*") if file.is_file() and file.suffix != ".lock"]
        return {file.relative_to(path).as_posix(): file.read_bytes() for file in files}


class RayCluster:
    def __init__(self, setting: Setting, code: UserCode, resources: Resources) -> None:
        self._setting = setting
        self._workers = resources.workers
        address = resources.ray_address
        cpus, gpus = resources.ray_cpus, resources.ray_gpus
        self._connected_here = not ray.is_initialized()
        if self._connected_here:
            try:
                ray.init(address, log_to_driver=False, logging_level="ERROR")
            except ConnectionError as error:
                raise UsageError(f"no Ray cluster answers at {address}: {error}") from None
        self._needs = {"CPU": cpus, "GPU": gpus}
        if not self._capacity():
            self.close()
            raise UsageError(f"the Ray cluster has no room for a run that needs {cpus:g} CPUs and {gpus:g} GPUs")
        devices = {"XLA_PYTHON_CLIENT_PREALLOCATE": "false"} if gpus else {"JAX_PLATFORMS": "cpu"}
        # Ray reuses a process only for the same environment, so none keeps the modules of an earlier study.
        variables = {"JAX_ENABLE_X64": "0", "LSTM_RESEARCH_USER_CODE": code.digest}
        environment = {"env_vars": worker.SINGLE_THREADED | devices | variables}
        # By default Ray starts a process for each GPU task, which would compile every run anew.
        options = {"num_cpus": cpus, "num_gpus": gpus, "max_retries": 0, "max_calls": 0, "runtime_env": environment}
        self._train = ray.remote(**options)(train_remotely)
        self._code = ray.put(code)

    def run(self, jobs: Sequence[Job]) -> Iterator[RunRecord | Crash]:
        queue = JobQueue(jobs)
        running: dict[Any, Job] = {}
        try:
            while queue or running:
                if self._setting.stop.is_set():
                    raise StoppedError
                room = self._workers or _BACKLOG * max(1, self._capacity())
                while queue and len(running) < room:
                    job = queue.take()
                    running[self._train.remote(job, self._code, self._setting.tensorboard)] = job
                for done in ray.wait(list(running), timeout=POLL_SECONDS)[0]:
                    job = running.pop(done)
                    try:
                        files = ray.get(done)
                    except ray.exceptions.RayError as error:
                        cause = getattr(error, "cause", error)
                        if isinstance(cause, TransferError):
                            raise cause from None
                        # A node's full disk is not ours, so it must not end the study.
                        yield from queue.failed(job, RuntimeError(repr(cause)))
                    else:
                        yield self._store(job, files)
        finally:
            for task in running:
                ray.cancel(task, force=True)

    def close(self) -> None:
        if self._connected_here:
            ray.shutdown()

    def _capacity(self) -> int:
        nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
        return sum(min(int(node.get(kind, 0) / need) for kind, need in self._needs.items() if need) for node in nodes)

    def _store(self, job: Job, files: Mapping[str, bytes]) -> RunRecord:
        path = run_folder(self._setting.workdir, job.id)
        shutil.rmtree(path, ignore_errors=True)  # what another executor began
        for name in sorted(files, key=lambda name: name == RESULT_FILE):
            (path / name).parent.mkdir(parents=True, exist_ok=True)
            write_atomically(path / name, files[name])
        return read_record(path)
