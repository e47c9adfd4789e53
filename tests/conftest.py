import gc
import importlib.metadata
import os
import tempfile
from pathlib import Path

import hypothesis
import pytest

# Tests compile many tiny programs and run each once, so XLA's optimiser costs more than it saves.
quick_to_compile = ["--xla_backend_optimization_level=0"]
if importlib.metadata.version("jaxlib").startswith("0.10."):
    quick_to_compile.append("--xla_cpu_use_fusion_emitters=false")
os.environ.setdefault("XLA_FLAGS", " ".join(quick_to_compile))
os.environ.setdefault("JAX_NUM_CPU_DEVICES", "2")
os.environ.setdefault("JAX_NUMPY_RANK_PROMOTION", "raise")
# Tracing makes many small objects, and at Python's default the collector takes a tenth of the suite's time.
gc.set_threshold(100_000)

hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=10, database=None)
hypothesis.settings.load_profile("seeded")


def pytest_configure(config):
    """A cache of compiled code for this run alone, shared by its workers and by the commands that tests start."""
    if not hasattr(config, "workerinput"):
        cache = tempfile.TemporaryDirectory(prefix="lstm-research-cache-")
        os.environ["LSTM_RESEARCH_CACHE"] = cache.name
        config.add_cleanup(cache.cleanup)


@pytest.fixture(scope="session")
def data_dir():
    if not os.environ.get("LSTM_RESEARCH_DATA"):
        pytest.skip("LSTM_RESEARCH_DATA does not name a folder of public data sets")
    return Path(os.environ["LSTM_RESEARCH_DATA"]).resolve()


@pytest.fixture
def registries(monkeypatch):
    """Lets a test register models, tasks and optimisers, and load plugins, that no other test sees."""
    from lstm_research.config import plugins
    from lstm_research.config.model import MODELS
    from lstm_research.config.train import OPTIMIZERS
    from lstm_research.tasks.task import TASKS

    def restart():
        for registry in (MODELS, TASKS, OPTIMIZERS):
            built_in = {name: entry for name, entry in registry.entries().items() if entry.origin.is_built_in}
            monkeypatch.setattr(registry, "_entries", built_in)
        monkeypatch.setattr(plugins, "_loaded", {})

    restart()
    return restart
