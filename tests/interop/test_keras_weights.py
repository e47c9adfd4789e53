import os

import jax
import numpy as np
import pytest

import lstm_research as lr
from tests.nn.support import assert_close, noise

pytestmark = pytest.mark.peers

X, LENGTHS = noise(3, 9, 5), np.array([4, 9, 1])


@pytest.fixture
def keras():
    os.environ.setdefault("KERAS_BACKEND", "jax")
    with jax.numpy_rank_promotion("allow"):
        yield pytest.importorskip("keras")


def built(layer):
    layer.build(X.shape)
    layer.set_weights([0.3 * noise(*weight.shape, seed=index) for index, weight in enumerate(layer.get_weights())])
    return layer


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("LSTM", {}),
        ("GRU", {}),
        ("GRU", {"reset_after": False}),
        ("SimpleRNN", {"activation": "relu", "use_bias": False}),
    ],
)
# Keras says this of layers that do honour the mask: the backward direction could not match otherwise.
@pytest.mark.filterwarnings("ignore:.*does not support masking")
def test_a_bidirectional_stack_matches_under_a_mask(keras, kind, options):
    def level():
        return keras.layers.Bidirectional(getattr(keras.layers, kind)(7, return_sequences=True, **options))

    model, expected = built(keras.Sequential([level(), level()])), X
    for layer in model.layers:
        expected = layer(expected, mask=np.arange(9) < LENGTHS[:, None])
    ours = lr.from_keras(model)
    assert_close(jax.jit(lambda x: ours(x, lengths=LENGTHS)[0])(X), keras.ops.convert_to_numpy(expected))


def test_one_layer_matches_in_output_and_state(keras):
    layer = built(keras.layers.LSTM(7, return_sequences=True, return_state=True, dropout=0.2))
    with pytest.warns(UserWarning, match="dropout rates are not carried over"):
        y, (state,) = lr.from_keras(layer)(X)
    assert_close([y, state["h"], state["c"]], [keras.ops.convert_to_numpy(value) for value in layer(X)])


def test_what_cannot_be_expressed_is_refused_by_name(keras):
    layers = keras.layers
    refused = {
        "recurrent_activation='hard_sigmoid'": built(layers.LSTM(7, recurrent_activation="hard_sigmoid")),
        "activation='relu'": built(layers.GRU(7, activation="relu")),
        "go_backwards": built(layers.LSTM(7, go_backwards=True)),
        "merge_mode='sum'": built(layers.Bidirectional(layers.LSTM(7), merge_mode="sum")),
        "hidden is 5 and 7": [built(layers.LSTM(5)), built(layers.LSTM(7))],
        "reads 5 features": [built(layers.LSTM(7)), built(layers.LSTM(7))],
        "not Dense": [built(layers.LSTM(7)), layers.Dense(2)],
        "no weights yet": layers.LSTM(7),
        "at least one": [],
    }
    for cause, source in refused.items():
        with pytest.raises(lr.UsageError, match=cause):
            lr.from_keras(source)
