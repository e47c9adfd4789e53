"""A finished run's network, read from its folder."""

import functools
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from flax import nnx
from jaxtyping import Array, ArrayLike, Float, Int, Shaped

from lstm_research.backends.compiling import jit
from lstm_research.caching import look_afresh
from lstm_research.config.files import local_path
from lstm_research.config.model import MODELS
from lstm_research.config.signature import Signature
from lstm_research.errors import UsageError
from lstm_research.network.blueprint import Blueprint
from lstm_research.network.fingerprint import PREDICTING
from lstm_research.network.network import Network
from lstm_research.network.weights import load_weights
from lstm_research.records.run import RESULT_FILE, DamagedError, RunRecord, read_json, read_record
from lstm_research.tasks.task import TASKS, Data, Task
from lstm_research.training import fingerprint
from lstm_research.training.folder import RUN_FILE, WEIGHTS_FILE
from lstm_research.training.reuse import code_changes


@dataclass(frozen=True, eq=False, repr=False)
class Trained:
    """A finished run in memory. It also unpacks as `task, network, preprocessing, record`."""

    task: Task
    """The task, with the options that the run had."""
    network: Network
    """The NNX module, with the weights of the checkpoint that validation chose."""
    preprocessing: dict[str, Any]
    """What the task fitted on the training split, such as scales or a vocabulary."""
    record: RunRecord
    """The run's config, scores and provenance."""

    def __iter__(self) -> Iterator[Any]:
        return iter((self.task, self.network, self.preprocessing, self.record))

    def __repr__(self) -> str:
        return f"<{self.record.config['model']['name']} trained on {self.task.name}>"

    def fitted(self, name: str) -> Any:
        """Returns one value of `preprocessing`. A missing one means that the run's folder is damaged.

        Args:
            name: The value's key.
        """
        if name not in self.preprocessing:
            raise DamagedError(f"the run's preprocessing is damaged: it has no {name}")
        return self.preprocessing[name]

    @functools.cached_property
    def parts(self) -> tuple[nnx.GraphDef[Network], nnx.State]:
        """The network's structure and its parameters, as JAX's transforms take them."""
        return nnx.split(self.network)

    def apply(
        self, inputs: Shaped[ArrayLike, "batch time *features"], lengths: Int[ArrayLike, " batch"], state: Any = None
    ) -> tuple[Float[Array, "batch *time outputs"], Any]:
        """Runs the network as a compiled program, without dropout.

        Args:
            inputs: Tokens or features that are already preprocessed.
            lengths: The number of steps in each row.
            state: The state that an earlier call returned, to continue its sequences.

        Returns:
            The outputs, and the state after each row's last step.
        """
        return _apply(*self.parts, inputs, lengths, state)


@functools.partial(jit, static_argnums=0)
def _apply(structure: nnx.GraphDef[Network], params: nnx.State, inputs: Any, lengths: Any, state: Any) -> Any:
    return nnx.merge(structure, params)(inputs, state, lengths=lengths)


def load_unchanged_data(task: Task, record: RunRecord, workdir: str | Path) -> Data:
    """Loads a finished run's data, and refuses files that are not the ones that it was trained on."""
    data = task.load()
    if data.checksum != record.data_checksum:
        raise UsageError(f"the data of {workdir} has changed since it was trained")
    return data


def read_trained(workdir: str | Path) -> Trained:
    """Reads a finished run's network, at the checkpoint that validation chose.

    It runs no stored code. It reads no data either, unless the task has a network of its own, which only the task can
    describe. It refuses weights whose model's equations have changed since they were trained.

    Args:
        workdir: The run's folder. For a run in a study, `run_folder` gives it.

    Returns:
        The run's task, network, preprocessing and record.
    """
    folder = local_path(workdir)
    for name in (RUN_FILE, RESULT_FILE, WEIGHTS_FILE):
        if not (folder / name).is_file():
            raise UsageError(f"{folder} is not a finished run with weights: it has no {name}")
    stored, record = read_json(folder / RUN_FILE), read_record(folder)
    look_afresh()
    try:
        task, model = TASKS.parse(stored["config"]["task"]), MODELS.parse(stored["config"]["model"])
        signature, preprocessing = Signature(**stored["signature"]), stored["preprocessing"]
        batch_size = stored["config"]["train"]["batch_size"]
    except (KeyError, TypeError) as error:
        raise DamagedError(f"{folder / RUN_FILE} is damaged: {error}") from None
    data = None
    if stored.get("own_network"):
        # A run from before fingerprints is loaded without checks, as it always was.
        data = load_unchanged_data(task, record, folder) if record.fingerprint else task.load()
    blueprint = Blueprint(model, signature, (data and data.network) or Network)
    if record.fingerprint:
        parts = fingerprint.network_probe(task, data, blueprint, batch_size).fingerprint
        if changed := code_changes(record.fingerprint, {name: parts[name] for name in PREDICTING}):
            raise UsageError(
                f"the weights in {folder} were trained under other equations ({changed}); "
                f"restore the code of {model.name}, or train it again"
            )
    return Trained(task, load_weights(folder / WEIGHTS_FILE, *blueprint.abstract()), preprocessing, record)
