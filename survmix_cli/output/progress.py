"""A progress bar on standard error, for work that takes long enough to need one."""

import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from survmix_cli.output.messages import say
from survmix_cli.results import Progress

DELAY = 0.7  # seconds
QUIET = 15.0  # seconds between lines, when standard error is a file or a pipe


@contextmanager
def _progress_lines() -> Iterator[Progress]:
    state, finished, began = ["Reading"], threading.Event(), time.monotonic()

    def record(task: str, done: int, total: int | None) -> None:
        state[0] = f"{task}, {done:,} of {total:,}" if total else task

    def report() -> None:
        while not finished.wait(QUIET):
            say("working", f"{state[0]} ({time.monotonic() - began:.0f} s)")

    threading.Thread(target=report, daemon=True).start()
    try:
        yield record
    finally:
        finished.set()


@contextmanager
def progress_bar() -> Iterator[Progress]:
    if not (sys.stderr and sys.stderr.isatty()):
        with _progress_lines() as record:
            yield record
        return
    from rich import progress
    from rich.console import Console

    bar = progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.TimeElapsedColumn(),
        progress.TimeRemainingColumn(),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
    )
    current = {"": bar.add_task("Reading", total=None)}

    def update(task: str, done: int, total: int | None) -> None:
        if task not in current:
            bar.remove_task(current.popitem()[1])
            current[task] = bar.add_task(task, total=total)
        bar.update(current[task], completed=done)

    timer = threading.Timer(DELAY, bar.start)
    timer.start()
    try:
        yield update
    finally:
        timer.cancel()
        timer.join()
        if bar.live.is_started:
            bar.stop()
