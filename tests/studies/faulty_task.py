"""A plugin: the adding task, with faults that a test switches on through the environment."""

import os
import signal
from pathlib import Path

import lstm_research as lr
from lstm_research.tasks.synthetic.adding import Adding


@lr.register_task("faulty", "The adding task, with faults")
class Faulty(Adding):
    def order(self, data, seed, steps, batch_size):
        if seed == 1 and "FAULT_LOG" in os.environ:
            with Path(os.environ["FAULT_LOG"]).open("a") as log:
                log.write("x")
            if Path(os.environ["FAULT_LOG"]).stat().st_size <= int(os.environ["FAULTS"]):
                os.kill(os.getpid(), signal.SIGKILL)
        return super().order(data, seed, steps, batch_size)
