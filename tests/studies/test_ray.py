import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from lstm_research.records.study import read_study, run_folder
from tests import tiny

# Its own network, with loopback alone, and its own process ids, so that the cluster cannot outlive the test.
ISOLATED = ["unshare", "--map-root-user", "--net", "--pid", "--fork", "--kill-child", "--mount-proc"]


@pytest.mark.peers
def test_a_two_node_cluster_that_loses_a_node_gives_the_same_bits(finished, tmp_path):
    if not (shutil.which("unshare") and shutil.which("ip")) or subprocess.run([*ISOLATED, "true"]).returncode:
        pytest.skip("needs `unshare`, `ip` and the right to make a network namespace")
    (tmp_path / "study.json").write_text(json.dumps(tiny.STUDY))
    script = [
        sys.executable,
        Path(__file__).with_name("two_node_cluster.py"),
        tmp_path / "study.json",
        tmp_path / "out",
    ]
    environment = os.environ | {"RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
    environment["PYTHONPATH"] = str(Path(__file__).parents[2])
    command = [*ISOLATED, "sh", "-c", 'ip link set lo up && exec "$@"', "sh", *script]
    result = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=400)
    assert result.returncode == 0, result.stderr[-3000:]
    assert "killed a node" in result.stdout

    study = read_study(tmp_path / "out")
    assert tiny.outcomes(study) == tiny.outcomes(finished[1])
    assert tiny.weights(run_folder(tmp_path / "out", study.slots[-1].id))

    own, edited = (read_study(tmp_path / name) for name in ("own", "edited"))
    assert len(own.records) == len(edited.records) == 2
    assert all(own.records[run_id].test != edited.records[run_id].test for run_id in own.records)
