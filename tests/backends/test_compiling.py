"""The matmul with a constant that jaxlib before 0.12.1 gets wrong. Each case needs a process of its own."""

import os
import subprocess
import sys

import pytest

from lstm_research import miscompile

FLAG = "--xla_cpu_experimental_ynn_fusion_type"
PRODUCT = """
import jax, jax.numpy as jnp, numpy as np
a, b = np.random.default_rng(0).normal(size=(2, 9216, 32)).astype(np.float32)
result = jit(lambda a, b: ((a * b) @ jnp.ones((32, 32)) + b).sum(-1))(a, b)
np.testing.assert_allclose(result, 32 * (a * b).sum(-1) + b.sum(-1), atol=1e-3)
"""
HELD_OUT = """
class Energy(lr.SymbolTask):
    def signature(self): return lr.Signature(8, 2)
    def trivial(self): return self.guessing(2)
    def example(self, key, sizes, split):
        x = jax.random.normal(key, (10, 8))
        return lr.Batch(x, jnp.int32(10), (x @ jnp.full((8, 8), 0.125)).sum(-1), jnp.ones(10, bool))

(batch,) = Energy().evaluation_batches(Energy().load(), "test")
np.testing.assert_allclose(batch.targets, np.sum(np.asarray(batch.inputs), -1), atol=1e-4)
"""


def run(script, flags=""):
    environment = os.environ | {"XLA_FLAGS": flags}
    done = subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def test_importing_the_package_guards_the_users_own_programs():
    run("from jax import jit; import lstm_research" + PRODUCT)


def test_our_programs_are_guarded_even_if_jax_had_started():
    run("import jax; jax.numpy.ones(2) + 1; import lstm_research as lr; jit = lr.jit" + PRODUCT + HELD_OUT)


@pytest.mark.parametrize("flags", ["--xla_dump_to=", f"{FLAG}=dot"])
def test_the_users_flags_stand(flags):
    added = f" {FLAG}=individual_dot" if miscompile.affected() and FLAG not in flags else ""
    assert run("import lstm_research, os; print(os.environ['XLA_FLAGS'])", flags) == flags + added
