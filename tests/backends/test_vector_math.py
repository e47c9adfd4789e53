"""The kernel's elementary functions against NumPy's in float64."""

import jax
import jax.numpy as jnp
import numpy as np
import scipy.special

from lstm_research.backends import dispatch
from lstm_research.recurrence.description import Net, Recurrence, Stage
from tests.backends import cases

FUNCTIONS = {
    "h": (jnp.tanh, np.tanh),
    "exp": (jnp.exp, np.exp),
    "expm1": (jnp.expm1, np.expm1),
    "log": (jnp.log, np.log),
    "log1p": (jnp.log1p, np.log1p),
    "logistic": (jax.nn.sigmoid, scipy.special.expit),
    "log_sigmoid": (jax.nn.log_sigmoid, scipy.special.log_expit),
    "rsqrt": (jax.lax.rsqrt, lambda x: 1 / np.sqrt(x)),
    "cube": (lambda x: x**-3, lambda x: x**-3),
    "sign": (jnp.sign, np.sign),
    "clip": (lambda x: jnp.clip(x, -1, 2), lambda x: np.clip(x, -1, 2)),
    "window": (lambda x: ((x > 0) & ~(x >= 1)).astype(jnp.float32), lambda x: 1.0 * ((x > 0) & ~(x >= 1))),
}


def test_relative_accuracy_and_special_values():
    def step(net, prev, unit):
        return {name: ours(prev["h"]) for name, (ours, _) in FUNCTIONS.items()}

    magnitudes = np.concatenate([np.geomspace(1e-12, 86, 600), [0, 1, 100, 1e4, 1e12, np.inf, np.nan]])
    points = np.concatenate([magnitudes, -magnitudes]).astype(np.float32)
    recurrence = Recurrence((Stage((Net("unused", ("x",)),), step),), state=tuple(FUNCTIONS))
    weights, inputs, state = cases.arguments(recurrence, 1, 1, 1, len(points))
    _, results = dispatch.run(recurrence, weights, inputs, state | {"h": points[None]}, None, "fused")
    for name, (_, exact) in FUNCTIONS.items():
        with np.errstate(all="ignore"):
            expected = exact(points.astype(np.float64)).astype(np.float32)
        np.testing.assert_allclose(results[name][0], expected, rtol=4e-7, atol=1e-37, err_msg=name)
