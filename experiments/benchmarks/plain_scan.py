"""A peer: Greff's variants, the GRU and the RNN as a JAX user would write them, with the input projection hoisted."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

Params = dict[str, Float[Array, "..."]]
_GATES = {"nig": "fo", "nfg": "io", "nog": "if", "cifg": "io", "gru": "ru", "rnn": ""}


def init(variant: str, features: int, hidden: int, scale: float, rng: np.random.Generator) -> Params:
    gates = len(_GATES.get(variant, "ifo"))
    nets = (gates + 1) * hidden
    shapes = {"W": (features, nets), "R": (hidden, nets), "b": (nets,)}
    if variant not in ("lstm", "gru", "rnn"):
        shapes["p"] = (gates, hidden)
    if variant == "fgr":
        shapes["G"] = (gates * hidden, gates * hidden)
    return {name: jnp.asarray(rng.normal(0, scale, shape), jnp.float32) for name, shape in shapes.items()}


def apply(variant: str, params: Params, x: Float[Array, "time batch features"]) -> Float[Array, "time batch hidden"]:
    gates = _GATES.get(variant, "ifo")
    hidden = len(params["R"])

    def rnn(h: Array, projected: Array) -> tuple[Array, Array]:
        h = jnp.tanh(projected + h @ params["R"])
        return h, h

    def gru(h: Array, projected: Array) -> tuple[Array, Array]:
        (xr, xu, xn), (hr, hu, hn) = jnp.split(projected, 3, -1), jnp.split(h @ params["R"], 3, -1)
        update = jax.nn.sigmoid(xu + hu)
        h = update * h + (1 - update) * jnp.tanh(xn + jax.nn.sigmoid(xr + hr) * hn)
        return h, h

    def lstm(state: tuple[Array, ...], projected: Array) -> tuple[tuple[Array, ...], Array]:
        h, c, *fed_back = state
        z, nets = jnp.split(projected + h @ params["R"], [hidden], -1)
        nets = jnp.split(nets + fed_back[0] @ params["G"] if fed_back else nets, len(gates), -1)

        def gate(name: str, c: Array) -> Array | float:
            if name not in gates:
                return 1.0
            index = gates.index(name)
            return jax.nn.sigmoid(nets[index] + params["p"][index][None] * c if "p" in params else nets[index])

        i = gate("i", c)
        f = 1 - i if variant == "cifg" else gate("f", c)
        c = i * (z if variant == "niaf" else jnp.tanh(z)) + f * c
        o = gate("o", c)
        h = o * (c if variant == "noaf" else jnp.tanh(c))
        return ((h, c, jnp.concatenate([i, f, o], -1)) if fed_back else (h, c)), h

    zeros = jnp.zeros((x.shape[1], hidden))
    start = (zeros, zeros, jnp.tile(zeros, (1, 3))) if variant == "fgr" else (zeros, zeros)
    step, start = {"rnn": (rnn, zeros), "gru": (gru, zeros)}.get(variant, (lstm, start))
    return jax.lax.scan(step, start, x @ params["W"] + params["b"][None, None])[1]
