"""Seeded batches of replicates, on one core or many. The seed alone decides the results."""

import os
import signal
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

import numpy as np

from survmix_cli.arrays import slices

Result = TypeVar("Result")
Task = Callable[[int, np.random.Generator], Result]

WORTH_WORKERS = 1.2  # seconds of work left; starting the workers takes about half that
ONE_THREAD = dict.fromkeys(("OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "OMP_NUM_THREADS"), "1")

_worker_task: Task[Any]


def replicate(
    task: Task[Result],
    total: int,
    batch: int,
    seed: np.random.SeedSequence,
    jobs: int | None,
    long: bool | None = None,
) -> Iterator[Result]:
    """`task(count, rng)` for each batch, in order. Each batch has its own random stream.

    Unless the work is known to be `long` or not, the first batches are timed to find out.
    """
    counts = [piece.stop - piece.start for piece in slices(total, batch)]
    work = list(zip(counts, seed.spawn(len(counts)), strict=True))
    if long and jobs != 1:
        yield from _in_workers(task, work, jobs)
        return
    began = time.perf_counter()
    for done, (count, stream) in enumerate(work, start=1):
        yield task(count, np.random.default_rng(stream))
        left = (time.perf_counter() - began) / done * (len(work) - done)
        if long is None and jobs != 1 and left > WORTH_WORKERS and len(work) - done > 1:
            yield from _in_workers(task, work[done:], jobs)
            return


def _in_workers(
    task: Task[Result], work: list[tuple[int, np.random.SeedSequence]], jobs: int | None
) -> Iterator[Result]:
    import loky

    workers = min(jobs or loky.cpu_count(), len(work))
    pool = loky.ProcessPoolExecutor(
        workers, initializer=_adopt, initargs=(task, os.getpid()), env=ONE_THREAD
    )
    try:
        with _interrupts_held():
            futures = deque(pool.submit(_run, *item) for item in work)
        while futures:
            yield futures.popleft().result()
    finally:
        pool.shutdown(kill_workers=True)


@contextmanager
def _interrupts_held() -> Iterator[None]:
    """Workers inherit the mask, so Ctrl-C cannot catch one while it is still starting."""
    if sys.platform == "win32":
        yield
        return
    from multiprocessing import resource_tracker

    resource_tracker.ensure_running()  # its start would lift the mask
    before = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def _adopt(task: Task[Any], parent: int) -> None:
    global _worker_task
    _worker_task = task
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle
    np.seterr(all="ignore")

    def leave_with_parent() -> None:
        while os.getppid() == parent:
            time.sleep(0.2)
        os._exit(1)

    threading.Thread(target=leave_with_parent, daemon=True).start()


def _run(count: int, stream: np.random.SeedSequence) -> Any:
    return _worker_task(count, np.random.default_rng(stream))
