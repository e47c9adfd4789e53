import jax
import numpy as np
import pytest
from flax import nnx

import lstm_research as lr
from lstm_research.models.cells.rnn import RNN
from tests.nn.support import (
    assert_close,
    noise,
    output_and_input_gradient,
    random_layer,
    torch_output_and_input_gradient,
)

X, LENGTHS = noise(3, 9, 5), [4, 9, 1]
STACKED = {"num_layers": 2, "bidirectional": True}


@pytest.mark.peers
@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("LSTM", STACKED),
        ("GRU", STACKED),
        ("RNN", STACKED),
        ("GRU", {"bias": False}),
        ("RNN", {"nonlinearity": "relu"}),
    ],
)
def test_from_torch_matches_on_packed_sequences_from_a_state(kind, options):
    import torch
    from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

    torch.manual_seed(0)
    module = getattr(torch.nn, kind)(5, 7, **options)
    layer = lr.from_torch(module)
    names = "hc" if kind == "LSTM" else "h"
    start = noise(len(names), len(layer.layers), 3, 7)
    state = tuple(dict(zip(names, start[:, index], strict=True)) for index in range(len(layer.layers)))
    final = []

    def theirs(x):
        packed = pack_padded_sequence(x, LENGTHS, batch_first=True, enforce_sorted=False)
        y, after = module(packed, tuple(torch.tensor(start)) if kind == "LSTM" else torch.tensor(start[0]))
        final.extend(value.detach().numpy() for value in (after if kind == "LSTM" else [after]))
        return pad_packed_sequence(y, batch_first=True)[0]

    got = output_and_input_gradient(lambda x: layer(x, state, lengths=LENGTHS)[0], X)
    assert_close(got, torch_output_and_input_gradient(theirs, X))
    after = jax.jit(lambda x: layer(x, state, lengths=LENGTHS)[1])(X)
    assert_close([np.stack([entry[name] for entry in after]) for name in names], final)


@pytest.mark.peers
@pytest.mark.parametrize("name", ["lstm", "gru", "rnn"])
def test_to_torch_gives_the_same_function(name):
    import torch

    layer = random_layer(name, 5, 7, layers=2, bidirectional=True, backend="scan")
    module = getattr(torch.nn, name.upper())(5, 7, batch_first=True, **STACKED)
    module.load_state_dict(lr.to_torch(layer))
    assert_close(module(torch.tensor(X))[0].detach().numpy(), jax.jit(lambda x: layer(x)[0])(X))


@pytest.mark.peers
def test_dropout_and_the_mode_carry_over():
    import torch

    module = torch.nn.GRU(5, 7, num_layers=2, dropout=0.5)
    training, evaluating = lr.from_torch(module), lr.from_torch(module.eval())
    assert not np.array_equal(training(X)[0], training(X)[0])
    assert_close(evaluating(X)[0], module(torch.tensor(X).swapaxes(0, 1))[0].swapaxes(0, 1).detach().numpy())


@pytest.mark.peers
def test_from_torch_refuses_by_name():
    import torch

    with pytest.raises(lr.UsageError, match="proj_size=3"):
        lr.from_torch(torch.nn.LSTM(5, 7, proj_size=3))
    with pytest.raises(lr.UsageError, match="not LSTMCell"):
        lr.from_torch(torch.nn.LSTMCell(5, 7))
    with pytest.raises(lr.UsageError, match="peepholes cannot be set"):
        lr.from_torch(torch.nn.LSTM(5, 7), peepholes=True)


@pytest.mark.parametrize(
    ("name", "options", "cause"),
    [
        ("peephole", {}, "peepholes=True"),
        ("lstm", {"coupled": True}, "coupled=True"),
        ("gru", {"reset": "before"}, "reset=before"),
        ("gru", {"block": "residual"}, "block=residual"),
        ("multiplicative_lstm", {}, "no module for multiplicative_lstm"),
    ],
)
def test_to_torch_refuses_by_name(name, options, cause):
    with pytest.raises(lr.UsageError, match=cause):
        lr.to_torch(lr.layer(name, 5, 7, rngs=nnx.Rngs(0), **options))


def test_to_torch_refuses_a_model_that_is_no_cell_and_a_subclass_with_other_equations(registries):
    @lr.register_model("negated", "An RNN with other equations and the same options")
    class Negated(RNN):
        def step(self, net, prev, unit):
            return {"h": -jax.nn.tanh(net["h"])}

    for name in ("negated", "transformer"):
        with pytest.raises(lr.UsageError, match=f"no module for {name}"):
            lr.to_torch(lr.layer(name, 5, 8, backend="scan", rngs=nnx.Rngs(0)))
