"""The loop on the host: advance, validate, checkpoint. A single run is a population of one."""

import contextlib
import itertools
import signal
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from lstm_research.errors import StoppedError
from lstm_research.records.run import RunRecord
from lstm_research.training.engine import Engine
from lstm_research.training.member import MOST_STEPS, Assignment, Member

# Long enough to hide the host's work, short enough to answer Ctrl-C. Results do not depend on where chunks end.
_CHUNK_SECONDS = 0.5


@dataclass(frozen=True)
class Controls:
    """How training is watched and stopped. None of it changes a result."""

    checkpoint_seconds: float = 60
    stop: threading.Event = field(default_factory=threading.Event)
    on_chunk: Callable[[Member], None] = lambda member: None


@contextlib.contextmanager
def stop_on_signals(stop: threading.Event) -> Iterator[None]:
    """Turns Ctrl-C and SIGTERM into a request to stop. Only the main thread can; in another, this does nothing."""
    numbers = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    before = {number: signal.signal(number, lambda *_: stop.set()) for number in numbers}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def train_together(engine: Engine, assignments: Iterable[Assignment], controls: Controls) -> Iterator[RunRecord]:
    """Trains runs of the engine's program, as many at a time as it holds. One that finishes makes room for the next."""
    waiting = iter(assignments)
    members: list[Member] = []
    most_steps = 1
    checkpointed = time.monotonic()
    compiled = False
    while True:
        members += [Member(new, engine.program) for new in itertools.islice(waiting, engine.size - len(members))]
        if not members:
            return

        if due := [member for member in members if member.due]:
            with _timed(due, "evaluate" if compiled else "compile"):
                scores = engine.score([(member.state.params, member.numbers.model) for member in due], "valid")
                for member, (valid, _) in zip(due, scores, strict=True):
                    member.validated(valid)
        for member in members:
            controls.on_chunk(member)

        if finished := [member for member in members if member.finished]:
            with _timed(finished, "evaluate"):
                scores = engine.score([(member.best_params, member.numbers.model) for member in finished], "test")
            members = [member for member in members if member not in finished]
            for member, test in zip(finished, scores, strict=True):
                yield member.finish(*test)
            continue

        stopping = controls.stop.is_set()
        if stopping or time.monotonic() - checkpointed >= controls.checkpoint_seconds:
            for member in members:
                if member.step:
                    member.checkpoint()
            checkpointed = time.monotonic()
        if stopping:
            raise StoppedError

        chunks = [member.chunk(most_steps) for member in members]
        started = time.perf_counter()
        with _timed(members, "train" if compiled else "compile"):
            for member, state in zip(members, engine.advance(chunks), strict=True):
                member.state = state
        rate = max(int(steps) for *_, steps in chunks) / (time.perf_counter() - started)
        most_steps = max(1, min(MOST_STEPS, int(rate * _CHUNK_SECONDS)))
        compiled = True


@contextlib.contextmanager
def _timed(members: Sequence[Member], activity: str) -> Iterator[None]:
    """Members of a population share its time equally."""
    started = time.perf_counter()
    yield
    share = (time.perf_counter() - started) / len(members)
    for member in members:
        member.progress.timings[activity] += share
