"""The main cases at XLA's normal optimisation level, which users get and the rest of the suite turns off.

XLA reads its flags once, so they run in a process of their own.
"""

import os
import subprocess
import sys
from pathlib import Path


def main(folder):
    import numpy as np

    from tests.backends import cases
    from tests.training import test_revisions

    assert "optimization_level" not in os.environ["XLA_FLAGS"]
    # The first is large enough for XLA to hand its matmuls to a library, and for the kernel to use two threads.
    for recurrence, batch, steps, hidden in [
        (cases.recurrence("peephole"), 16, 40, 70),
        (cases.NOISY_HEADS_AND_STAGES, 5, 23, 57),
    ]:
        lengths = np.linspace(steps, 0, batch).astype(int)
        cases.assert_backends_agree(recurrence, *cases.arguments(recurrence, batch, steps, 7, hidden), lengths)
    test_revisions.test_the_same_revision_gives_the_same_outputs("trainer adam", folder)


def test_the_kernels_match_scan_and_the_trainer_gives_its_stored_outputs(tmp_path):
    command = [sys.executable, "-m", "tests.backends.test_optimised", tmp_path]
    root = Path(__file__).parents[2]
    done = subprocess.run(command, cwd=root, env=os.environ | {"XLA_FLAGS": ""}, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


if __name__ == "__main__":
    main(Path(sys.argv[1]))
