import jax
import jax.numpy as jnp

import lstm_research as lr


@lr.register_model("zoneout", "An LSTM whose units sometimes keep their last values")
class ZoneoutLSTM(lr.ForgettingCell):
    """Krueger et al. (2017). In training each unit keeps its value at random, and otherwise it takes the mean."""

    zone_c: float = lr.option(0.5, "The probability that a cell state stays as it was.", role="traced", ge=0, lt=1)
    zone_h: float = lr.option(0.05, "The probability that an output stays as it was.", role="traced", ge=0, lt=1)

    def recurrence(self) -> lr.Recurrence:
        stage = lr.Stage(tuple(lr.Net(name) for name in "zifo"), self.step)
        return lr.Recurrence((stage,), state=("h", "c"), uniform_noise=("draw_c", "draw_h"))

    def step(self, net: dict, prev: dict, unit: dict) -> dict:
        i, f, o = (jax.nn.sigmoid(net[name]) for name in "ifo")
        c = f * prev["c"] + i * jnp.tanh(net["z"])
        h = o * jnp.tanh(c)
        keep_c = unit["draw_c"] < self.zone_c if self.training else self.zone_c
        keep_h = unit["draw_h"] < self.zone_h if self.training else self.zone_h
        return {"c": keep_c * prev["c"] + (1.0 - keep_c) * c, "h": keep_h * prev["h"] + (1.0 - keep_h) * h, "f": f}

    def bias_offsets(self, rng: object) -> dict:
        return {"f": self.forget_offset(rng)}
