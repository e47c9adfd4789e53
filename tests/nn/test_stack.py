import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx

import lstm_research as lr
from lstm_research.config.model import MODELS
from lstm_research.nn.dropout import Dropout
from tests.nn.support import assert_close, count, noise, output_and_input_gradient, random_layer

X, LENGTHS = noise(3, 10, 5), [4, 10, 0]
NAMES = [name for name, entry in MODELS.entries().items() if entry.schema.__module__.startswith("lstm_research.")]


def abstract_layer(name, in_features=5, hidden=12, **options):
    return nnx.eval_shape(lambda: lr.layer(name, in_features, hidden, rngs=nnx.Rngs(0), **options))


@pytest.mark.parametrize(
    ("name", "block"), [(name, block) for name in ("gru", "xlstm", "transformer") for block in ("bare", "residual")]
)
def test_any_wrapping_takes_any_length(name, block):
    layer = lr.layer(name, 5, 12, block=block, backend="scan", rngs=nnx.Rngs(0))
    for time in (0, 1000):
        y, _ = jax.eval_shape(layer, jnp.zeros((3, time, 5)))
        assert y.shape == (3, time, 12)


@pytest.mark.parametrize("name", ["xlstm", "transformer"])
def test_a_longer_sequence_starts_as_a_shorter_one(name):
    run, x = jax.jit(random_layer(name, 5, 12)), noise(1, 1000, 5)
    assert_close(run(x)[0][:, :41], run(x[:, :41])[0], 1e-4)


M, N = 5, 12
GATE = N * (M + N + 1)
AROUND_A_BLOCK = (M + 1) * N + N  # the input's projection, and the closing norm
COUNTS = {
    "rnn": GATE,
    "lstm": 4 * GATE,
    **dict.fromkeys(["peephole", "niaf", "noaf"], 4 * GATE + 3 * N),
    **dict.fromkeys(["nig", "nfg", "nog", "cifg"], 3 * GATE + 2 * N),
    "fgr": 4 * GATE + 3 * N + 9 * N * N,
    "gru": 3 * GATE + N,
    "lstm1997": 3 * N * (M + 3 * N + 1),
    "multiplicative_lstm": 4 * GATE + N * (M + N),
    "slstm": AROUND_A_BLOCK + (8 * N * N // 4 + 4 * N) + 5 * N + 3 * N + 4 * N * N,
    "mlstm": AROUND_A_BLOCK + N + 6 * N * N + 2 * N * (5 + 3 * 4 + 2) + 8 * (6 * N + 1),
    "transformer": AROUND_A_BLOCK + 12 * N * N + 2 * N,
}
COUNTS["hybrid"] = COUNTS["mlstm"] + COUNTS["transformer"] - AROUND_A_BLOCK
COUNTS["xlstm"] = COUNTS["slstm"] + COUNTS["mlstm"] - AROUND_A_BLOCK


@pytest.mark.parametrize("name", NAMES)
def test_the_count_equals_the_formula(name):
    assert count(lr.layer(name, M, N, rngs=nnx.Rngs(0))) == COUNTS[name]


def test_a_pattern_sets_the_order_and_the_depth():
    for options, expected in [({"pattern": "smm"}, "smm"), ({"pattern": "ms", "layers": 4}, "msms")]:
        states = abstract_layer("xlstm", **options).initial_state(1)
        assert "".join("s" if "h" in state else "m" for state in states) == expected


def test_traces_hold_the_values_that_make_the_output():
    layer = random_layer("lstm", 5, 6, layers=2, bidirectional=True, backend="scan")
    y, traces = jax.jit(lambda x: (layer(x, lengths=LENGTHS)[0], layer.trace(x, LENGTHS)))(X)
    assert len(traces) == 4
    assert_close(np.concatenate([trace["o"] * np.tanh(trace["c"]) for trace in traces[2:]], axis=-1), y)


def test_traces_of_matrix_memory_and_attention():
    mlstm = random_layer("mlstm", 5, 8, block="bare", heads=2)
    y, (trace,) = jax.jit(lambda x: (mlstm(x, lengths=LENGTHS)[0], mlstm.trace(x, LENGTHS)))(X)
    assert trace["f"].shape == trace["i"].shape == (3, 10, 2)
    assert_close(trace["h"], y)

    transformer = random_layer("transformer", 5, 8, heads=2, bidirectional=True)
    forwards, backwards = (np.asarray(trace["attention"]) for trace in jax.jit(transformer.trace)(X, np.array(LENGTHS)))
    active = np.broadcast_to(np.arange(10) < np.array(LENGTHS)[:, None, None], (3, 2, 10))
    assert_close([forwards.sum(-1), backwards.sum(-1)], [active, active])
    assert not np.triu(forwards, 1).any() and not np.tril(backwards, -1).any()


@pytest.mark.parametrize("name", ["lstm", "xlstm", "transformer"])
def test_bfloat16_is_near_float32_and_not_equal(name):
    layers = [random_layer(name, 5, 12, dtype=dtype, backend="scan") for dtype in ("float32", "bfloat16")]
    exact, rounded = jax.jit(lambda x: [layer(x)[0] for layer in layers])(X)
    assert 1e-5 < np.abs(exact - rounded).mean() < 0.02


def test_a_bfloat16_cell_counts_past_256():
    layer = lr.layer("nfg", 1, 1, dtype="bfloat16", rngs=nnx.Rngs(0))
    for gate in "iz":
        layer.layers[0].biases[gate].set_value(jnp.full(1, 30.0))
    assert jax.jit(layer)(np.zeros((1, 1000, 1)))[1][0]["c"].item() == pytest.approx(1000)


@pytest.mark.parametrize("name", ["lstm", "xlstm"])
def test_remat_changes_no_result(name):
    def results(**options):
        layer = random_layer(name, 5, 12, recurrent_dropout=0.3, backend="scan", **options)
        dropout = Dropout(jax.random.key(0), {"recurrent_dropout": 0.3})
        return output_and_input_gradient(lambda x: layer(x, lengths=LENGTHS, dropout=dropout)[0], X)

    assert_close(results(remat=3), results(), 1e-4)


def gradient_memory(name, time, **options):
    layer = lr.layer(name, 16, 16, rngs=nnx.Rngs(0), **options)
    gradient = jax.jit(jax.grad(lambda x: jnp.square(layer(x)[0]).sum()))
    return gradient.lower(jnp.zeros((2, time, 16))).compile().memory_analysis().temp_size_in_bytes


def test_remat_saves_memory():
    assert gradient_memory("lstm", 4096, remat=64) < gradient_memory("lstm", 4096) / 2


@pytest.mark.parametrize("name", ["mlstm", "transformer"])
def test_memory_is_linear_in_length(name):
    assert gradient_memory(name, 8192, block="bare") < 8.5 * gradient_memory(name, 1024, block="bare")


@pytest.mark.parametrize("kind", ["dropout", "recurrent_dropout", "spatial_dropout"])
def test_dropout_draws_afresh_until_eval(kind):
    layer = random_layer("gru", 5, 6, layers=2, **{kind: 0.5})
    assert not np.allclose(layer(X)[0], layer(X)[0])
    layer.eval()
    assert_close(layer(X)[0], random_layer("gru", 5, 6, layers=2)(X)[0])


def test_recurrent_dropout_is_one_mask_on_the_recurrent_weights():
    dropout = Dropout(jax.random.key(1), {"recurrent_dropout": 0.5})
    dropped, masked = random_layer("gru", 5, 6), random_layer("gru", 5, 6)
    mask = dropout.fold_in(0).mask("recurrent_dropout", (1, 6))
    assert set(np.unique(mask)) == {0, 2}
    for net in "rzu":
        matrix = masked.layers[0].matrices[net]["h"]
        matrix.set_value(matrix[...] * mask.T)
    assert_close(dropped(X[:1], dropout=dropout), masked(X[:1]))


def test_spatial_dropout_drops_a_feature_for_a_whole_sequence():
    kept = np.asarray(
        Dropout(jax.random.key(0), {"spatial_dropout": 0.5}).apply("spatial_dropout", jnp.ones((3, 10, 5)))
    )
    assert (kept == kept[:, :1]).all() and set(np.unique(kept)) == {0, 2}


def test_each_segment_has_its_own_dropout_between_layers():
    dropout = Dropout(jax.random.key(0), {"dropout": 0.5})
    assert not np.array_equal(*(dropout._replace(segment=index).mask("dropout", (64,)) for index in range(2)))


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda layer: layer(X[0]), r"shape \(batch, time, 5\)"),
        (lambda layer: layer("text"), "real numbers"),
        (lambda layer: layer([[[1.0], [1.0, 2.0]]]), "array of numbers"),
        (lambda layer: layer(X, lengths=[1, 2, 11]), "one is 11"),
        (lambda layer: layer(X, lengths=np.array([1, -2, 3])), "one is -2"),
        (lambda layer: layer(X, lengths=[1.0, 2.0, 3.0]), "3 integers"),
        (lambda layer: layer(X, lengths=[1, 2]), "3 integers"),
        (lambda layer: layer(X, (np.zeros((3, 6)), np.zeros((3, 6)))), "a dict for each layer"),
        (lambda layer: layer(X, ({"h": np.zeros((3, 6))},)), r"should hold \['c', 'h'\]"),
        (lambda layer: layer(X, layer.initial_state(2)), r"shape \(3, 6\), not \(2, 6\)"),
        (lambda layer: layer.step(X), r"shape \(batch, 5\)"),
        (lambda layer: abstract_layer("gru", bidirectional=True).step(X[:, 0]), "no single step"),
    ],
)
def test_a_bad_call_is_refused(call, cause):
    with pytest.raises(lr.UsageError, match=cause):
        call(lr.layer("lstm", 5, 6, rngs=nnx.Rngs(0)))


@pytest.mark.parametrize(
    ("name", "options", "cause"),
    [
        ("slstm", {"heads": 5}, "not a multiple of model.heads=5"),
        ("slstm", {"heads": 12}, "too few"),
        ("slstm", {"block": "bare", "conv": 4}, "model.conv needs a block"),
        ("mlstm", {"recurrent_dropout": 0.1}, "feeds no output back"),
        ("mlstm", {"backend": "fused"}, "no recurrent weights"),
        ("xlstm", {"pattern": "mx"}, "letters m and s"),
        ("xlstm", {"layers": 3}, "2 blocks of model.pattern"),
        ("transformer", {"forget_bias": 1}, "not an option of transformer"),
        ("transformer", {"positions": "learned"}, "needs model.window"),
        ("transformer", {"positions": "sinusoidal", "block": "bare"}, "bare attention"),
        ("lstm", {"mlp_factor": 2}, "needs a block"),
        ("lstm", {"readout": "mean"}, "option of a network"),
        ("lstm", {"params": 1000}, "not both"),
        ("lstm", {"backend": "fused", "dtype": "bfloat16"}, "backend=fused cannot run"),
        ("lstm", {"in_features": 2.5}, "whole number"),
    ],
)
def test_an_option_that_does_not_apply_is_refused(name, options, cause):
    with pytest.raises(lr.UsageError, match=cause):
        abstract_layer(name, **options)
