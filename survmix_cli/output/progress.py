"""A progress bar on standard error, for work that takes long enough to need one."""

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from survmix_cli.results import Progress, no_progress

DELAY = 0.7  # seconds


@contextmanager
def progress_bar() -> Iterator[Progress]:
    if not sys.stderr.isatty():
        yield no_progress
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
