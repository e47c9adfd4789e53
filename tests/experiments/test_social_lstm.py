import itertools

import jax
import numpy as np
import pandas as pd
import pytest
from flax import nnx
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import multivariate_normal

import lstm_research as lr
from experiments.social_lstm.__main__ import main, plugin

networks, read_tracks = plugin.networks, plugin.tracks.read_tracks
DESIGN = networks.Design(predicted=3, pooling=True, squares=4, square_size=0.5)
SEEDS = st.integers(0, 2**31)


def write_scene(path, seed=0, unit=1.0, origin=0.0, acceleration=0.0):
    """Someone new every second step, who walks straight for 22 steps of 10 frames."""
    rng, rows = np.random.default_rng(seed), []
    for person in range(60):
        start, velocity = rng.uniform(-3, 3, 2), rng.normal(0, 0.3, 2)
        for step in range(22):
            x, y = origin + unit * (start + step * velocity + [acceleration * step**2 / 2, 0])
            rows.append(f"{10 * (2 * person + step)},{person},{x},{y}\n")
    path.write_text("".join(rows))
    return str(path)


@given(SEEDS)
def test_the_density_is_scipys(seed):
    rng = np.random.default_rng(seed)
    (mean, point), deviation, correlation = rng.normal(size=(2, 2)), rng.uniform(0.1, 3, 2), rng.uniform(-0.99, 0.99)
    covariance = np.outer(deviation, deviation) * [[1, correlation], [correlation, 1]]
    found = jax.jit(networks.Gaussians.log_density)(networks.Gaussians(mean, deviation, correlation), point)
    assert found == pytest.approx(multivariate_normal(mean, covariance).logpdf(point), rel=1e-4)


@given(SEEDS)
def test_pooling_is_a_weighted_histogram_of_the_others_in_a_group(seed):
    rng = np.random.default_rng(seed)
    outputs, positions, group = rng.normal(size=(12, 2)), rng.normal(0, 0.6, (12, 2)), rng.integers(2, size=12)
    pooled = np.asarray(jax.jit(networks.pool, static_argnums=3)(outputs[None], positions[None], group[None], DESIGN))
    for person, unit in itertools.product(range(12), range(2)):
        others = (group == group[person]) & (np.arange(12) != person)
        offsets = positions[others] - positions[person]
        expected = np.histogram2d(*offsets.T, 4, [(-1, 1)] * 2, weights=outputs[others, unit])[0]
        np.testing.assert_allclose(pooled[0, person, :, unit], expected.ravel(), atol=1e-5)


def test_a_neighbour_matters_only_when_in_view_and_in_the_same_window():
    model = lr.layer("lstm", 1, 8, backend="scan", rngs=nnx.Rngs(0)).model
    network = DESIGN(model, None, rngs=nnx.Rngs(0))
    network.readout.kernel[...] += 0.1
    paths = np.random.default_rng(0).normal(0, 0.1, (1, 2, 4, 2))
    guess = jax.jit(lambda *crowd: network(networks.Crowd(*crowd))[0].mean[0, 0])

    def first_path(in_view, group, shift=0.0):
        present = np.array([[[True] * 4, [in_view] * 4]])
        return guess(paths + np.array([0, shift])[:, None, None], present, np.array([[1, group]]))

    alone = first_path(False, 1)
    assert (first_path(True, 1) != alone).all()
    np.testing.assert_array_equal(first_path(True, 2), alone)
    np.testing.assert_array_equal(first_path(True, 1, shift=50.0), alone)


def test_inputs_do_not_tell_where_people_go_or_whether_they_stay():
    def inputs(rows):
        frames, people, *position = np.array(rows).T
        (window,) = plugin.windows.cut(plugin.tracks.Tracks(frames, people, np.stack(position, 1) * 1.0), 1, 8, 12)
        return plugin.Paths().as_batch(plugin.windows.pack([window], 8, 1.0))

    stays = inputs([(frame, person, frame, person) for person in (0, 1) for frame in range(20)])
    leaves = inputs([(frame, p, min(frame, 7), p) for p in (0, 1) for frame in range(8 if p else 20)])
    jax.tree.map(np.testing.assert_array_equal, stays.inputs, leaves.inputs)
    assert (stays.scored.sum(), leaves.scored.sum()) == (24, 12)


def test_the_parts_of_a_lone_scene_share_no_frame(tmp_path):
    task = plugin.Paths(path=write_scene(tmp_path / "lobby.csv"))
    parts = task.splits(plugin.tracks.scene_files(task.path))
    assert parts["train"][-1].end < parts["valid"][0].start
    assert parts["valid"][-1].end < parts["test"][0].start


def test_errors_are_those_of_mechanics_and_the_test_scene_fits_nothing(tmp_path):
    write_scene(tmp_path / "a.csv")
    write_scene(tmp_path / "b.csv", seed=1, acceleration=0.02)
    task = plugin.Paths(path=str(tmp_path), test_scene="b")
    data = task.load()
    misses = [0.02 * step * (step + 1) / 2 for step in range(1, 13)]
    expected = {"ade": np.mean(misses), "fde": misses[-1]}
    assert data.baselines["constant velocity"] == pytest.approx(expected)
    assert data.preprocessing["paths"]["test"] == 60 * 3

    # The same guess, scored as a network's would be.
    sums = []
    for batch in task.evaluation_batches(data, "test"):
        mean = plugin.constant_velocity(batch.inputs.paths.reshape(-1, 8, 2), 12).reshape(batch.targets.shape)
        sums.append(jax.jit(task.sums)(networks.Gaussians(mean, np.ones_like(mean), 0 * mean[..., 0]), batch))
    scores = task.metrics(jax.tree.map(lambda *parts: np.sum(parts, 0), *sums), data)
    assert {name: scores[name] for name in expected} == pytest.approx(expected, rel=1e-4)

    write_scene(tmp_path / "b.csv", seed=2, unit=100)
    jax.tree.map(np.testing.assert_array_equal, task.load().train, data.train)


def test_the_unit_and_the_origin_do_not_matter(tmp_path):
    near = plugin.Paths(path=write_scene(tmp_path / "near.csv")).load()
    far = plugin.Paths(path=write_scene(tmp_path / "far.csv", unit=40, origin=5e8)).load()
    np.testing.assert_allclose(far.train["paths"], near.train["paths"], atol=1e-5)
    assert far.trivial["ade"] == pytest.approx(40 * near.trivial["ade"])


@pytest.mark.parametrize(
    "text",
    [
        "1\t7.0\t0.5\t-2\n2.0\t7\t1.5\t-3\n",
        "  2   7  1.5 -3\n\n  1   7  0.5 -2  ",
        "1,7,0.5,-2,\n2,7,1.5,-3,\n",
        '\ufeffY;"ID";score;X;Frame\r\n-2;car a;0.9;0.5;1\r\n-3;car a;;1.5;2\r\n;;;;\r\n',
    ],
)
def test_tracks_read_the_same_however_they_are_spelt(tmp_path, text):
    (tmp_path / "tracks.txt").write_bytes(text.encode())
    assert [part.tolist() for part in read_tracks(tmp_path / "tracks.txt")] == [[1, 2], [0, 0], [[0.5, -2], [1.5, -3]]]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"frame,id,x,y\n", "has no rows of data"),
        (b"1,7,0,0,30,60\n", "line 1 .* should be the four values"),
        (b"frame,id,x,z\n1,7,0,0\n", "a header that names each of them once"),
        (b"1,7,0,0\n2,7,0\n", "line 2 has fewer fields than the table's 4$"),
        (b"1;7;0,5;0\n", "line 1: x is '0,5'"),
        (b"1,7,0,nan\n", "line 1: y is 'nan'"),
        (b"1,nan,0,0\n1,7,0,0\n", "line 1: id is 'nan'"),
        (b"1,,7,0,0\n2,,7,1,1\n", "should be the four values"),
        (b"0.4,7,0,0\n", "in whole numbers"),
        (b"1,7,0,0\n1,7.0,1,1\n", "line 2: id 7.0 is in frame 1 twice"),
        (b"1,7,0,0\n2,7,1,1\n", "no one in .* is seen at 20 steps in a row"),
        ("1,7,0,0\n".encode("utf-16"), "is not utf-8 text$"),
    ],
)
def test_unfit_tracks_are_refused_with_the_cause(tmp_path, content, message):
    (tmp_path / "tracks.csv").write_bytes(content)
    with pytest.raises(lr.UsageError, match=message):
        plugin.Paths(path=str(tmp_path)).load()


def test_the_program_learns_to_walk_on(tmp_path):
    for seed, name in enumerate(("a", "b")):
        write_scene(tmp_path / f"{name}.csv", seed)
    flags = f"--workdir={tmp_path}/study --task.path={tmp_path} --task.test_scene=b --workers=0 --seeds=1"
    sizes = "--task.pooling=true --task.squares=2 --task.observed=3 --task.predicted=3 --model.hidden=16"
    table = main([*flags.split(), *sizes.split(), "--train.steps=150", "--train.batch_size=1", "--train.lr=2e-2"])
    assert "Constant velocity" in table
    errors = pd.read_csv(tmp_path / "study/scores.csv", index_col="model")["fde"]
    assert errors["constant velocity"] == 0 < errors["LSTM"] < errors["trivial"] / 3
    assert (tmp_path / "study/paths.png").read_bytes().startswith(b"\x89PNG")
