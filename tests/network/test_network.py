import jax
import numpy as np
import pytest
from flax import nnx

import lstm_research as lr
from lstm_research.config.model import MODELS
from lstm_research.network.blueprint import Blueprint
from lstm_research.network.network import Network
from lstm_research.network.sizing import fit_to_task
from tests.nn.support import assert_close, noise, randomise, stepped_and_whole

TOKENS, LENGTHS = np.array([[3, 0, 2, 0, 0], [1, 2, 3, 4, 5], [0, 0, 0, 0, 0]]), [3, 5, 0]


def network(signature, name="gru", **options):
    model = fit_to_task(Blueprint(MODELS.parse({"name": name, "hidden": 8, "backend": "scan", **options}), signature))
    return randomise(Network(model, signature, rngs=nnx.Rngs(0)))


@pytest.mark.parametrize(("symbols", "embedding"), [(6, 4), (200, None)])
def test_the_padding_token_is_zero_and_gets_no_gradient(symbols, embedding):
    net = network(lr.Signature(symbols, 2, tokens=True, padding_index=0), embedding=embedding)
    gradient = np.asarray(nnx.jit(nnx.grad(lambda net: net(TOKENS)[0].sum()))(net).embedding[...])
    assert gradient.shape == (symbols, embedding or 8)
    assert not gradient[0].any() and gradient[1:6].all()
    assert not np.asarray(net.embed(TOKENS))[TOKENS == 0].any()


@pytest.mark.parametrize("readout", ["last", "mean"])
def test_a_readout_ends_where_the_padding_starts(readout):
    signature = lr.Signature(6, 2, tokens=True, per_step=False, causal=False, padding_index=0)
    net = network(signature, readout=readout, bidirectional=True)
    outputs, y = jax.device_get(jax.jit(lambda t: (net(t)[0], net.stack(net.embed(t), lengths=LENGTHS)[0]))(TOKENS))
    rows = [y[row, :length] for row, length in enumerate(LENGTHS[:2])]
    read = [row.mean(0) if readout == "mean" else np.concatenate([row[-1, :8], row[0, 8:]]) for row in rows]
    assert_close(
        outputs, np.array([*read, np.zeros(16)]) @ np.array(net.readout[...]) + np.array(net.readout_bias[...])
    )


@pytest.mark.parametrize(("name", "inputs"), [("transformer", TOKENS), ("lstm", noise(3, 5, 6))])
def test_steps_from_a_state_of_fixed_shape_equal_one_call(name, inputs):
    net = network(lr.Signature(6, 2, tokens=inputs.ndim == 2, max_length=5), name)
    assert_close(*stepped_and_whole(net, inputs))


def test_bad_tokens_are_refused():
    net = network(lr.Signature(5, 2, tokens=True))
    for tokens, cause in [(TOKENS, "one is 5"), (TOKENS / 9, "should be integers"), (TOKENS[0], r"\(batch, time\)")]:
        with pytest.raises(lr.UsageError, match=cause):
            net(tokens)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"bidirectional": True}, "see its targets"),
        ({"embedding": 4}, "not tokens"),
        ({"readout": "mean"}, "every step"),
    ],
)
def test_an_option_that_does_not_suit_the_task_is_refused(options, cause):
    with pytest.raises(lr.UsageError, match=cause):
        network(lr.Signature(5, 2), **options)
