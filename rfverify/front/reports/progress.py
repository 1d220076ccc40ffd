"""Show that a command is at work: a bar in a terminal, and in a log a line now and then."""

import os
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

LOG_SECONDS = 20.0


class Display:
    """Call it with the work done and the work in all. Work that has long steps also says which one it is at."""

    def __init__(self, step: str, changed: Callable[["Display"], None] = lambda display: None) -> None:
        self.done, self.total, self.step, self._changed = 0, 0, step, changed

    def __call__(self, done: int, total: int) -> None:
        self.done, self.total = done, total
        self._changed(self)

    def say(self, step: str) -> None:
        self.step = step
        self._changed(self)


@contextmanager
def progress_display(step: str) -> Iterator[Display]:
    """`step` names the work until it says more, so that no command is silent."""
    can_redraw = sys.stderr is not None and sys.stderr.isatty() and os.environ.get("TERM") != "dumb"
    with _bar(step) if can_redraw else _log(step) as display:
        yield display


@contextmanager
def _bar(step: str) -> Iterator[Display]:
    from rich import progress
    from rich.console import Console

    columns = progress.SpinnerColumn(), progress.BarColumn(), progress.MofNCompleteColumn()
    words = progress.TextColumn("{task.description}", markup=False)
    with progress.Progress(
        *columns, progress.TimeElapsedColumn(), words, console=Console(stderr=True), transient=True
    ) as bar:
        task = bar.add_task(step, total=None)
        yield Display(
            step,
            lambda now: bar.update(task, completed=now.done, total=now.total or None, description=now.step),
        )


@contextmanager
def _log(step: str) -> Iterator[Display]:
    """CI servers end a job that is silent for long, and a single tool can run for minutes."""
    display, over, start = Display(step), threading.Event(), time.monotonic()

    def speak() -> None:
        while sys.stderr is not None and not over.wait(LOG_SECONDS):
            minutes, seconds = divmod(round(time.monotonic() - start), 60)
            share = f" ({display.done:,} of {display.total:,} done)" if display.total > 1 else ""
            with suppress(OSError):  # A log that is closed is no reason to stop the work.
                print(f"[{minutes}:{seconds:02}] {display.step}{share}", file=sys.stderr, flush=True)

    (speaker := threading.Thread(target=speak, daemon=True)).start()
    try:
        yield display
    finally:
        over.set()
        speaker.join()
