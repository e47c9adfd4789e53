import json

import numpy as np
import pytest
import scipy.io
import scipy.special

import lstm_research as lr
from lstm_research.errors import UsageError
from lstm_research.tasks.files.piano_roll import read_rolls
from lstm_research.tasks.task import TASKS
from lstm_research.training.trained import read_trained
from tests import tiny


def test_the_public_files(data_dir):
    mat, text = (read_rolls(data_dir / "jsb" / name) for name in ("JSB_Chorales.mat", "jsb-chorales-quarter.json"))
    np.testing.assert_equal(mat, text)
    assert [(len(pieces), sum(map(len, pieces))) for pieces in mat.values()] == [(229, 13807), (76, 4602), (77, 4725)]
    assert TASKS.parse({"name": "jsb"}).load().trivial["loss"] == pytest.approx(11.09, abs=0.005)
    assert TASKS.parse({"name": "nottingham"}).load().examples == 694


def test_the_score_is_the_mean_over_predicted_frames_and_test_pieces_change_no_weight(tmp_path):
    file = tmp_path / "rolls.json"
    config = {
        "task": {"name": "jsb", "path": tiny.write_rolls(file)},
        "model": "rnn",
        "train": {"epochs": 2, "batch_size": 3},
    }
    record = lr.train(config, tmp_path / "first")
    network, losses = read_trained(tmp_path / "first").network, []
    for piece in read_rolls(file)["test"]:
        logits = network(np.pad(piece, [(0, 13 - len(piece)), (0, 0)]).astype(np.float32)[None])[0][0, : len(piece) - 1]
        losses += list(-scipy.special.log_expit(np.where(piece[1:], logits, -logits)).sum(-1))
    assert record.steps == 2 * 4 and record.test["loss"] == pytest.approx(np.mean(losses), rel=1e-5)

    file.write_text(json.dumps(json.loads(file.read_text()) | {"test": [[[60], [], [62]]]}))
    assert lr.train(config, tmp_path / "second").test != record.test
    np.testing.assert_equal(tiny.weights(tmp_path / "second"), tiny.weights(tmp_path / "first"))


@pytest.mark.parametrize(
    "content, message",
    [
        ('{"train": [[[60], [200]]]}', "train, piece 1, frame 2: 200 is not a piano's MIDI number"),
        ('{"train": [[[60]]]}', "at least 2 frames"),
        ('{"train": [[[60], [61]]]}', "under 'valid'"),
        ('{"train": [[[60], [6', "not a readable"),
    ],
)
def test_bad_json_is_named(tmp_path, content, message):
    (tmp_path / "rolls.json").write_text(content)
    with pytest.raises(UsageError, match=message):
        read_rolls(tmp_path / "rolls.json")


def test_bad_matrices_are_named(tmp_path):
    pieces = np.empty((1, 2), object)
    pieces[0, 0], pieces[0, 1] = np.zeros((5, 88)), np.zeros((88, 5))
    scipy.io.savemat(tmp_path / "rolls.mat", {"traindata": pieces})
    with pytest.raises(UsageError, match=r"traindata, piece 2 .* its shape is \(88, 5\)"):
        read_rolls(tmp_path / "rolls.mat")
