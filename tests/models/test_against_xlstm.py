"""The xLSTM blocks against the authors' package, and the transformer against torch, with every weight randomised."""

import jax
import numpy as np
import pytest
from flax import nnx

import lstm_research as lr
from lstm_research.network.weights import flat_params
from tests.nn.support import (
    assert_close,
    noise,
    output_and_input_gradient,
    random_layer,
    torch_output_and_input_gradient,
)

pytestmark = pytest.mark.peers

BATCH, TIME, WIDTH, HEADS = 2, 13, 24, 3
X = noise(BATCH, TIME, WIDTH)


def official(pattern, conv=4, width=WIDTH):
    import xlstm

    unrounded = {"round_proj_up_to_multiple_of": 1}
    cell = xlstm.sLSTMLayerConfig(backend="vanilla", dtype="float32", num_heads=HEADS, conv1d_kernel_size=conv)
    config = xlstm.xLSTMBlockStackConfig(
        mlstm_block=xlstm.mLSTMBlockConfig(mlstm=xlstm.mLSTMLayerConfig(num_heads=HEADS, **unrounded)),
        slstm_block=xlstm.sLSTMBlockConfig(
            slstm=cell, feedforward=xlstm.FeedForwardConfig(proj_factor=4 / 3, **unrounded)
        ),
        slstm_at=[index for index, letter in enumerate(pattern) if letter == "s"],
        num_blocks=len(pattern),
        embedding_dim=width,
        context_length=TIME,
    )
    return xlstm.xLSTMBlockStack(config)


def in_official_layout(stack, pattern):
    """Our weights under the package's names."""
    ours = {name: np.asarray(value) for name, value in flat_params(nnx.state(stack)).items()}
    theirs = {"post_blocks_norm.weight": ours["norm/gain"]}
    for index, letter in enumerate(pattern):
        prefix = f"layers/{index}/"
        w = {
            name.removeprefix(prefix).removeprefix("mixer/cell/"): v
            for name, v in ours.items()
            if name.startswith(prefix)
        }
        block = {"xlstm_norm.weight": w["norm/gain"], **(slstm_weights(w) if letter == "s" else mlstm_weights(w))}
        if "mixer/conv/weight" in w:
            block["xlstm.conv1d.conv.weight"] = w["mixer/conv/weight"].T[:, None]
            block["xlstm.conv1d.conv.bias"] = w["mixer/conv/bias"]
        theirs |= {f"blocks.{index}.{name}": value for name, value in block.items()}
    return theirs


def slstm_weights(w):
    # The package's modules for the input and forget gates have each other's names.
    modules = {"i": "fgate", "f": "igate", "z": "zgate", "o": "ogate"}
    return {
        **{
            f"xlstm.{module}.weight": w.get(f"matrices/{gate}/convolved", w.get(f"matrices/{gate}/x")).swapaxes(1, 2)
            for gate, module in modules.items()
        },
        "xlstm.slstm_cell._recurrent_kernel_": np.hstack([w[f"matrices/{gate}/h"].swapaxes(1, 2) for gate in "ifzo"]),
        "xlstm.slstm_cell._bias_": np.concatenate([w[f"biases/{gate}"] for gate in "ifzo"]),
        "xlstm.group_norm.weight": w["mixer/norm/gain"],
        "ffn_norm.weight": w["mlp/norm/gain"],
        "ffn.proj_up.weight": np.hstack([w["mlp/up/weight"], w["mlp/gated/weight"]]).T,
        "ffn.proj_down.weight": w["mlp/down/weight"].T,
    }


def mlstm_weights(w):
    gates = {"igate": slice(HEADS), "fgate": slice(HEADS, None)}
    return {
        "xlstm.proj_up.weight": np.hstack([w["mixer/up/weight"], w["mixer/o/weight"]]).T,
        **{f"xlstm.{name}_proj.weight": w[f"mixer/{name}"].swapaxes(1, 2) for name in "qkv"},
        **{f"xlstm.mlstm_cell.{gate}.weight": w["mixer/gate_weight"].T[part] for gate, part in gates.items()},
        **{f"xlstm.mlstm_cell.{gate}.bias": w["mixer/gate_bias"][part] for gate, part in gates.items()},
        "xlstm.mlstm_cell.outnorm.weight": w["mixer/norm/gain"],
        "xlstm.learnable_skip": w["mixer/skip"],
        "xlstm.proj_down.weight": w["mixer/down/weight"].T,
    }


def load(module, weights):
    import torch

    module.load_state_dict({name: torch.tensor(np.array(value)) for name, value in weights.items()})
    return module


@pytest.mark.parametrize(("pattern", "conv"), [("s", 4), ("s", 0), ("m", 4), ("msm", 4)])
def test_blocks_and_their_layers_match(pattern, conv):
    ours = random_layer("xlstm", WIDTH, WIDTH, pattern=pattern, heads=HEADS, conv=conv, chunk=5)
    theirs = load(official(pattern, conv), in_official_layout(ours, pattern))
    pairs = [(lambda x: ours(x)[0], theirs), (lambda x: ours.layers[0].mixer(x, None)[0], theirs.blocks[0].xlstm)]
    for our_function, their_function in pairs:
        assert_close(
            output_and_input_gradient(our_function, X), torch_output_and_input_gradient(their_function, X), 1e-4
        )


def test_starting_weights_are_distributed_as_the_package_s():
    import torch

    torch.manual_seed(0)
    theirs = official("sms", width=192)
    theirs.reset_parameters()
    ours = in_official_layout(lr.layer("xlstm", 192, 192, pattern="sms", heads=HEADS, rngs=nnx.Rngs(0)), "sms")
    for name, expected in theirs.state_dict().items():
        if name.endswith(("_bias_", "fgate.bias", "skip")) or not expected.any():
            assert_close(ours[name], expected.numpy())
        elif expected.numel() > 100:
            assert ours[name].std() == pytest.approx(expected.std().item(), rel=0.15), name


@pytest.mark.parametrize("time", [TIME, 150])
def test_the_transformer_matches_one_on_torch_s_attention(time):
    from experiments.benchmarks.blocks import torch_transformer

    ours = random_layer("transformer", WIDTH, WIDTH, heads=HEADS)
    w = {name.removeprefix("layers/0/"): value for name, value in flat_params(nnx.state(ours.layers[0])).items()}
    forward, parts = torch_transformer(WIDTH, HEADS, time)
    maps = {
        "qkv": np.hstack([w[f"mixer/{name}/weight"] for name in "qkv"]).T,
        **{name.split("/")[1]: w[f"{name}/weight"].T for name in ("mixer/out", "mlp/up", "mlp/down")},
        **{"first": 1 + w["norm/gain"], "second": 1 + w["mlp/norm/gain"], "last": 1 + ours.norm.gain[...]},
    }
    load(parts, {f"{name}.weight": value for name, value in jax.device_get(maps).items()})
    x = noise(BATCH, time, WIDTH)
    assert_close(output_and_input_gradient(lambda x: ours(x)[0], x), torch_output_and_input_gradient(forward, x), 1e-4)
