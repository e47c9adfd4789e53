"""Progress on standard error: a bar in a terminal, and a line now and then in a log file."""

import contextlib
import datetime
import time
from collections.abc import Callable, Iterator

import rich.console
import rich.progress

from lstm_research.records.run import Scores

_SECONDS_BETWEEN_LINES = 15


def scores_line(scores: Scores) -> str:
    return ", ".join(f"{name} {'not finite' if value is None else f'{value:.4g}'}" for name, value in scores.items())


@contextlib.contextmanager
def progress_bar(unit: str) -> Iterator[Callable[[int, int, str], None]]:
    """Gives `show(done, total, note)`. Work that was done before the first call does not count towards the rate."""
    console = rich.console.Console(stderr=True)
    text = rich.progress.TextColumn("{task.description}", markup=False)
    bar = rich.progress.Progress(
        rich.progress.BarColumn(24), text, console=console, transient=True, disable=not console.is_terminal
    )
    task = bar.add_task("starting", total=None)
    printed = time.monotonic()
    first: tuple[int, float] | None = None

    def show(done: int, total: int, note: str) -> None:
        nonlocal first, printed
        now = time.monotonic()
        first = first or (done, now)
        line = f"{done:,}/{total:,} {unit}"
        if done > first[0]:
            line += f", {datetime.timedelta(seconds=round((total - done) * (now - first[1]) / (done - first[0])))} left"
        if note:
            line += f"; {note}"
        bar.update(task, completed=done, total=total, description=line)
        if not console.is_terminal and now - printed >= _SECONDS_BETWEEN_LINES:
            console.out(line, highlight=False)
            printed = now

    with bar if console.is_terminal else contextlib.nullcontext():
        yield show
