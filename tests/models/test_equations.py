"""Each cell against its paper's equations, transcribed in float64 NumPy without stabilisers or shared code."""

import jax
import numpy as np
import pytest
from flax import nnx
from hypothesis import given
from hypothesis import strategies as st
from scipy.linalg import block_diag
from scipy.special import expit as sigmoid

from lstm_research.network.weights import flat_params
from tests.nn.support import assert_close, noise, output_and_input_gradient, random_layer

BATCH, TIME, FEATURES, HIDDEN = 2, 7, 5, 12
X = noise(BATCH, TIME, FEATURES)


class Paper:
    """A layer's weights in float64."""

    def __init__(self, layer):
        self.weights = {name: np.float64(value) for name, value in flat_params(nnx.state(layer.layers[0])).items()}

    def times(self, net, source, value):
        matrix = self.weights[f"matrices/{net}/{source}"]
        return value @ (block_diag(*matrix) if matrix.ndim == 3 else matrix)

    def net(self, name, **sources):
        return sum(self.times(name, *source) for source in sources.items()) + self.weights.get(f"biases/{name}", 0)


def zeros(width=HIDDEN):
    return np.zeros((BATCH, width))


def check(name, equations, *arguments, **options):
    layer = random_layer(name, FEATURES, HIDDEN, **options)
    expected = np.stack(list(equations(Paper(layer), np.float64(X).swapaxes(0, 1), *arguments)), axis=1)
    assert_close(jax.jit(lambda x: layer(x)[0])(X), expected)


def elman(paper, xs, squash):
    h = zeros()
    for x in xs:
        yield (h := squash(paper.net("h", x=x, h=h)))


def greff(paper, xs, changes):
    h, c = zeros(), zeros()
    absent = {"i": {"NIG"}, "f": {"NFG", "CIFG"}, "o": {"NOG"}}
    previous = {gate: zeros() for gate in "ifo" if not absent[gate] & changes}

    def gate(name, x, h, c):
        if name not in previous:
            return 1
        peephole = 0 if "NP" in changes else paper.weights[f"units/{name}"] * c
        return sigmoid(paper.net(name, x=x, h=h, **(previous if "FGR" in changes else {})) + peephole)

    for x in xs:
        z = paper.net("z", x=x, h=h)
        i = gate("i", x, h, c)
        f = 1 - i if "CIFG" in changes else gate("f", x, h, c)
        c = (z if "NIAF" in changes else np.tanh(z)) * i + c * f
        o = gate("o", x, h, c)
        previous = {name: value for name, value in {"i": i, "f": f, "o": o}.items() if name in previous}
        yield (h := o * (c if "NOAF" in changes else np.tanh(c)))


def cho(paper, xs, reset):
    h = zeros()
    for x in xs:
        r, z = (sigmoid(paper.net(gate, x=x, h=h)) for gate in "rz")
        n = paper.net("n", x=x, reset_h=r * h) if reset == "before" else paper.net("n", x=x) + r * paper.net("u", h=h)
        yield (h := z * h + (1 - z) * np.tanh(n))


def hochreiter(paper, xs, size, gate_recurrence, history=None):
    """With `history`, the nets read those past activations, as constants: the truncated gradient's view."""
    c, fed_back = zeros(), {"h": zeros(), "i": zeros(HIDDEN // size), "o": zeros(HIDDEN // size)}
    for step, x in enumerate(xs):
        if history is not None:
            fed_back = history.setdefault(step, fed_back)
        sources = fed_back if gate_recurrence else {"h": fed_back["h"]}
        i, o = (sigmoid(paper.net(gate, x=x, **sources)) for gate in "io")
        c = c + np.repeat(i, size, axis=1) * (4 * sigmoid(paper.net("z", x=x, **sources)) - 2)
        fed_back = {"h": np.repeat(o, size, axis=1) * (2 * sigmoid(c) - 1), "i": i, "o": o}
        yield fed_back["h"]


def krause(paper, xs):
    h, c = zeros(), zeros()
    for x in xs:
        m = paper.times("mx", "x", x) * paper.times("mh", "h", h)
        i, f, o = (sigmoid(paper.net(gate, x=x, m=m)) for gate in "ifo")
        c = f * c + i * np.tanh(paper.net("z", x=x, m=m))
        yield (h := np.tanh(c) * o)


def beck_scalar(paper, xs, forget):
    h, c, n = zeros(), zeros(), zeros()
    for x in xs:
        z, i, f, o = (paper.net(gate, x=x, h=h) for gate in "zifo")
        c, n = forget(f) * c + np.exp(i) * np.tanh(z), forget(f) * n + np.exp(i)
        yield (h := sigmoid(o) * c / n)


def beck_matrix(paper, xs, forget, heads=3, units=4):
    c, n = np.zeros((BATCH, heads, units, units)), np.zeros((BATCH, heads, units))
    for x in xs:
        q, k, v, o, gates = (
            x @ paper.weights[f"{name}/weight"] + paper.weights[f"{name}/bias"] for name in [*"qkvo", "gates"]
        )
        q, k, v = (value.reshape(BATCH, heads, units) for value in (q, k / np.sqrt(units), v))
        i, f = np.exp(gates[:, :heads, None]), forget(gates[:, heads:, None])
        c, n = f[..., None] * c + i[..., None] * np.einsum("bhv,bhk->bhvk", v, k), f * n + i * k
        read = np.einsum("bhvk,bhk->bhv", c, q) / np.maximum(np.abs((n * q).sum(-1, keepdims=True)), 1)
        yield sigmoid(o) * read.reshape(BATCH, HIDDEN)


@pytest.mark.parametrize(("activation", "squash"), [("tanh", np.tanh), ("relu", lambda x: np.maximum(x, 0))])
def test_rnn(activation, squash):
    check("rnn", elman, squash, activation=activation)


@pytest.mark.parametrize("name", ["lstm", "peephole", "nig", "nfg", "nog", "niaf", "noaf", "cifg", "fgr"])
def test_greff_variants(name):
    check(name, greff, {"NP" if name == "lstm" else name.upper()})


CHANGES = {
    "NIG": {"input_gate": False},
    "NFG": {"forget_gate": False},
    "NOG": {"output_gate": False},
    "NIAF": {"input_activation": False},
    "NOAF": {"output_activation": False},
    "CIFG": {"coupled": True},
    "NP": {"peepholes": False},
    "FGR": {"gate_recurrence": True},
}


@given(
    st.sets(st.sampled_from(sorted(CHANGES)), min_size=2).filter(lambda c: "CIFG" not in c or not c & {"NIG", "NFG"})
)
def test_greff_changes_combine(changes):
    options = {name: value for change in changes for name, value in CHANGES[change].items()}
    check("peephole", greff, changes, backend="scan", **options)


@pytest.mark.parametrize("reset", ["before", "after"])
def test_gru(reset):
    check("gru", cho, reset, reset=reset)


@pytest.mark.parametrize(
    ("size", "gate_recurrence", "biased"), [(1, True, "all"), (3, True, "gates"), (4, False, "none")]
)
def test_lstm1997(size, gate_recurrence, biased):
    check(
        "lstm1997", hochreiter, size, gate_recurrence, block_size=size, gate_recurrence=gate_recurrence, biased=biased
    )


@pytest.mark.parametrize("truncated", [True, False])
def test_lstm1997_gradient_against_finite_differences(truncated):
    layer = random_layer("lstm1997", FEATURES, HIDDEN, block_size=3, truncated=truncated)
    paper, history = Paper(layer), {} if truncated else None

    def score(x):
        y = np.stack(list(hochreiter(paper, x.swapaxes(0, 1), 3, True, history)), axis=1)
        return (y * noise(*y.shape, seed=99)).sum()

    score(np.float64(X))
    nudges = 1e-6 * np.eye(X.size).reshape(-1, *X.shape)
    expected = np.reshape([(score(X + nudge) - score(X - nudge)) / 2e-6 for nudge in nudges], X.shape)
    assert_close(output_and_input_gradient(lambda x: layer(x)[0], X)[1], expected)


def test_multiplicative_lstm():
    check("multiplicative_lstm", krause)


@pytest.mark.parametrize(("activation", "forget"), [("sigmoid", sigmoid), ("exp", np.exp)])
@pytest.mark.parametrize(("name", "equations"), [("slstm", beck_scalar), ("mlstm", beck_matrix)])
def test_xlstm_cells(name, equations, activation, forget):
    options = {"chunk": 3} if name == "mlstm" else {}
    check(name, equations, forget, block="bare", heads=3, forget_activation=activation, **options)
