import numpy as np
import pytest
from flax import nnx
from scipy.special import expit as sigmoid

import lstm_research as lr
from lstm_research.network.weights import flat_params
from tests.nn.support import assert_close


def weights(name, hidden=12, **options):
    return flat_params(nnx.state(lr.layer(name, 5, hidden, rngs=nnx.Rngs(0), **options)))


@pytest.mark.parametrize("name", ["lstm", "nig", "nfg", "nog", "niaf", "noaf", "cifg", "fgr"])
def test_a_gate_starts_alike_in_every_variant(name):
    vanilla, variant = weights("peephole"), weights(name)
    shared = [key for key in variant if key in vanilla and "matrices" in key]
    assert len(shared) >= 6
    assert_close([variant[key] for key in shared], [vanilla[key] for key in shared], 0)


@pytest.mark.parametrize(
    ("name", "gate"),
    [
        ("lstm", "f"),
        ("cifg", "f"),
        ("gru", "z"),
        ("multiplicative_lstm", "f"),
        ("slstm", "f_plain"),
        ("mlstm", "f_plain"),
    ],
)
def test_the_forget_bias_sets_the_share_kept(name, gate):
    layer = lr.layer(name, 5, 12, rngs=nnx.Rngs(0), forget_bias=2.5, block="bare")
    kept = nnx.jit(lambda layer: layer.trace(np.zeros((1, 1, 5)))[0][gate])(layer)
    assert_close(kept, np.full(kept.shape, sigmoid(2.5)))


def test_an_exponential_forget_gate_starts_at_the_sigmoid_s_value():
    plain, exponential = weights("xlstm"), weights("xlstm", forget_activation="exp")
    for key, part in [("layers/0/mixer/gate_bias", slice(4, None)), ("layers/1/mixer/cell/biases/f", slice(None))]:
        assert_close(np.exp(exponential[key])[part], sigmoid(np.asarray(plain[key]))[part])


def test_chrono_spreads_time_scales_and_closes_the_input_gate():
    start = weights("lstm", 200, init="chrono", t_max=50)
    scales = np.exp(start["layers/0/biases/f"])
    assert 1 <= scales.min() < 3 and 47 < scales.max() <= 49
    assert_close(start["layers/0/biases/i"], -start["layers/0/biases/f"], 0)


def test_each_gate_is_orthogonal_on_its_own():
    start = weights("lstm", weight_init="orthogonal")
    for gate in "zifo":
        matrix = np.asarray(start[f"layers/0/matrices/{gate}/h"])
        assert_close(matrix.T @ matrix, np.eye(12))


def test_asking_for_weights_overrides_the_published_ones():
    published, normal = weights("slstm"), weights("slstm", weight_init="normal")
    key = "layers/0/mixer/cell/matrices/f/h"
    assert not published[key].any() and normal[key].all()
