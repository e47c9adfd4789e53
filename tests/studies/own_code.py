"""A user's code in every place that it can be: a notebook's cell, an ordinary module and a plugin's folder."""

import shutil
import sys

import lstm_research as lr

FILES = {
    "on_path/own_activations.py": """
import jax.numpy as jnp
def squash(c):
    return jnp.tanh(c / DIVISOR)
""",
    "plugin/cells.py": """
import jax, lstm_research as lr
from own_activations import squash
from . import gates
import parts.mixing  # for a divisor of DIVISOR

@lr.register_model("in_folder", "")
class InFolder(lr.Cell):
    def recurrence(self):
        return lr.Recurrence((lr.Stage((lr.Net("f"), lr.Net("n")), self.step),))

    def step(self, net, prev, unit):
        return {"h": squash(parts.mixing.mix(gates.gate(net["f"]), prev["h"], net["n"]))}
""",
    "plugin/gates.py": "from jax.nn import sigmoid as gate",
    "plugin/parts/mixing.py": "def mix(f, old, new):\n    return f * old + new",
}
CELL = """
import functools, jax, jax.numpy as jnp, optax, lstm_research as lr
import own_activations

BITS = 2

@functools.cache
def symbols(bits):
    return 2 * symbols(bits - 1) if bits else 1

@lr.register_task("inline", "")
class Echo(lr.SymbolTask):
    revision = 1
    length: int = lr.option(9, "Steps.", role="length")

    def signature(self):
        return lr.Signature(symbols(BITS), symbols(BITS), tokens=True)

    def trivial(self):
        return self.guessing(symbols(BITS))

    def example(self, key, sizes, split):
        x = jax.random.randint(key, (self.length,), 0, symbols(BITS))
        return lr.Batch(x, jnp.int32(6), x, jnp.arange(self.length) < 6)

    def final_metrics(self, network, data, split):
        return super().final_metrics(network, data, split) | {"symbols": symbols(BITS)}

@lr.register_model("inline", "")
class Inline(lr.Cell):
    def recurrence(self):
        return lr.Recurrence((lr.Stage((lr.Net("n"),), self.step),))

    def step(self, net, prev, unit):
        return {"h": own_activations.squash(net["n"])}

@lr.register_optimizer("inline", "")
class Heavy(lr.Optimizer):
    inertia: float = lr.option(0.5, "Momentum.", role="traced")

    def build(self, rate):
        return optax.sgd(rate, self.inertia)
"""
STUDY = {
    "task": {"name": "inline", "eval_examples": 8},
    "model": {"hidden": 4, "backend": "scan"},
    "train": {"optimizer": "inline", "inertia": 0.8, "steps": 4, "batch_size": 4, "lr": 0.1},
    "models": ["inline", "in_folder"],
    "seeds": 1,
}


def define(folder, divisor):
    """Registers it all, and leaves neither the plugin's files nor an entry in `sys.path` for a worker to find."""
    for name, text in FILES.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text.replace("DIVISOR", str(divisor)))
    shutil.rmtree(folder / "on_path" / "__pycache__", ignore_errors=True)
    sys.modules.pop("own_activations", None)
    sys.path.append(str(folder / "on_path"))
    try:
        lr.load_plugin(folder / "plugin")
        exec(CELL, {"__name__": "__main__"})
    finally:
        sys.path.pop()
    shutil.rmtree(folder / "plugin")
