"""Checks type annotations, with their array shapes, while models run and train.

jaxtyping's hook has to be in place before a package is imported, so this runs in a process of its own. To try other
packages than those listed: `python -m tests.test_shapes tasks data`. Of a mapping or a list, beartype checks one item.
"""

import builtins
import collections.abc
import subprocess
import sys
import tempfile
import typing
from pathlib import Path
from unittest import mock

PACKAGES = ["recurrence", "backends", "ops", "nn", "models", "network", "training"]
MODELS = {
    "peephole": {},
    "gru": {"reset": "before"},
    "slstm": {"heads": 2},
    "mlstm": {"heads": 2},
    "transformer": {"heads": 2},
    "hybrid": {"blocks": ["fast_weights", "zoneout"], "block": "residual", "conv": 2},
}
# No two are equal, so that one axis cannot pass for another.
BATCH, TIME, FEATURES, HIDDEN = 3, 7, 5, 8


def install_checks(packages):
    import beartype  # it lists the built-in types when imported, and `Array` must not be among them
    import jaxtyping

    # jaxtyping skips an annotation that it cannot resolve. A module that must load without JAX imports these names
    # only for mypy, and an alias in quotes is resolved in whichever module uses it.
    for name in ("Array", "Bool", "Float", "Int", "Shaped"):
        setattr(builtins, name, getattr(jaxtyping, name))
    builtins.Mapping = collections.abc.Mapping
    # As in mypy, an int is a float. beartype resolves `Self` only where it has decorated a whole class.
    overrides = beartype.FrozenDict({typing.Self: typing.Any})
    beartype.checker = beartype.beartype(conf=beartype.BeartypeConf(is_pep484_tower=True, hint_overrides=overrides))
    checker = "beartype.checker"
    jaxtyping.install_import_hook([f"lstm_research.{package}" for package in packages], checker)


def run_model(name, options):
    """Shapes are checked when JAX traces a function, so nothing has to be compiled."""
    import jax
    import numpy as np
    from flax import nnx

    import lstm_research as lr

    layer = lr.layer(name, FEATURES, HIDDEN, rngs=nnx.Rngs(0), **options)
    x = np.ones((BATCH, TIME, FEATURES), np.float32)
    lengths = np.array([TIME, 2, 0])

    def every_use(layer, x, lengths):
        gradients = nnx.grad(lambda layer, x: layer(x, lengths=lengths)[0].sum(), argnums=(0, 1))(layer, x)
        _, state = layer(x)
        return gradients, layer.step(x[:, 0], state), layer.trace(x, lengths=lengths)

    structure, variables = nnx.split(layer)
    jax.eval_shape(lambda variables, *data: every_use(nnx.merge(structure, variables), *data), variables, x, lengths)
    return layer


def run_noisy_cell():
    import jax

    from tests.backends import cases

    recurrence = cases.NOISY_HEADS_AND_STAGES
    arguments = cases.arguments(recurrence, BATCH, TIME, FEATURES, 3 * HIDDEN)
    jax.eval_shape(jax.grad(cases.objective(recurrence, "auto"), has_aux=True), *arguments)


def wrong_shapes_are_refused():
    """Shows that the hook works. Unchecked, `scan` would fail on these with another error."""
    import jax
    import jaxtyping
    import pytest

    from lstm_research.backends import scan
    from tests.backends import cases

    recurrence = cases.recurrence("rnn")
    weights, inputs, state = jax.device_put(cases.arguments(recurrence, BATCH, TIME, FEATURES, HIDDEN))
    for arguments in [(state, jax.numpy.ones(BATCH + 1, int)), ({"h": state["h"].astype(int)}, None)]:
        with pytest.raises(jaxtyping.TypeCheckError, match=r"parameters of lstm_research\.backends\.scan\.run"):
            scan.run(recurrence, weights, inputs, *arguments)


def main(packages):
    install_checks(packages)
    import numpy as np

    import lstm_research as lr
    from tests import tiny

    wrong_shapes_are_refused()
    for example in ("fast_weights", "zoneout_lstm"):
        lr.load_plugin(f"examples/{example}.py")
    # These are only traced, and writing their kernels under the checker is slow.
    with mock.patch("lstm_research.backends.cpu.targets._register", return_value="never_run"):
        layers = {name: run_model(name, options) for name, options in MODELS.items()}
        run_noisy_cell()
    stream = lr.Stream(layers["peephole"], BATCH)
    assert stream(np.ones((BATCH, FEATURES))).shape == stream.state[0]["h"].shape
    with tempfile.TemporaryDirectory() as folder:
        assert lr.train(tiny.changed(tiny.RUN, train__steps=2), folder).status == "completed"


def test_annotations_hold_at_run_time():
    root = Path(__file__).parents[1]
    done = subprocess.run([sys.executable, "-m", "tests.test_shapes"], cwd=root, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


if __name__ == "__main__":
    main([*PACKAGES, *sys.argv[1:]])
