"""Seeded batches of replicates, on one core, many, or a cluster. The seed alone decides the results."""

import gc
import os
import pickle
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import partial
from typing import Any

import numpy as np

from survmix_cli.arrays import keep_freed_memory, slices
from survmix_cli.numerics.threads import AHEAD, each_in_threads, in_order

type Task[Result] = Callable[[int, np.random.Generator], Result]

WORTH_WORKERS = 2.0  # seconds of work left; starting the workers takes about half that
ONE_THREAD = dict.fromkeys(("OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "OMP_NUM_THREADS"), "1")

CLUSTER: ContextVar[Any] = ContextVar("cluster", default=None)  # a Dask client

_worker_task: Callable[[Any], Any]


class WorkerLost(Exception):
    """A process that was doing part of the work has gone."""


def replicate[Result](
    task: Task[Result],
    total: int,
    batch: int,
    seed: np.random.SeedSequence,
    jobs: int | None,
    compiled: bool,
) -> Iterator[Result]:
    """`task(count, rng)` for each batch, in order. Each batch has its own random stream."""
    counts = [piece.stop - piece.start for piece in slices(total, batch)]
    items = list(zip(counts, seed.spawn(len(counts)), strict=True))
    return run_each(partial(_seeded, task), items, jobs, compiled)


def _seeded[Result](task: Task[Result], item: tuple[int, np.random.SeedSequence]) -> Result:
    return task(item[0], np.random.default_rng(item[1]))


def run_each[Item, Result](
    task: Callable[[Item], Result], items: list[Item], jobs: int | None, compiled: bool
) -> Iterator[Result]:
    """In order. `compiled` tasks share threads. Others need processes, if the first items take long enough."""
    if (client := CLUSTER.get()) is not None:
        yield from _on_cluster(client, task, items)
        return
    if compiled:
        yield from each_in_threads(task, items, len(items))
        return
    began = time.perf_counter()
    for done, item in enumerate(items):
        left = (time.perf_counter() - began) / max(done, 1) * (len(items) - done) * bool(done)
        if jobs != 1 and left > WORTH_WORKERS and len(items) - done > 1:
            yield from _in_workers(task, items[done:], jobs)
            return
        yield task(item)


def _on_cluster[Item, Result](
    client: Any, task: Callable[[Item], Result], items: list[Item]
) -> Iterator[Result]:
    """The task is sent as a computation and not scattered, so that it outlives any worker."""
    import cloudpickle
    from distributed import KilledWorker

    shared = client.submit(bytes, cloudpickle.dumps(task), pure=False)
    pickled = partial(client.submit, _unpickled)
    ahead = AHEAD * max(sum(client.nthreads().values()), 16)
    try:
        yield from in_order(lambda item: pickled(shared, item, pure=False), items, ahead)
    except KilledWorker, CancelledError, OSError:
        raise WorkerLost from None


def _unpickled(task: bytes, item: object) -> Any:
    """Each call has a copy of its own, since a worker's threads must not share a likelihood."""
    with np.errstate(all="ignore"):
        return pickle.loads(task)(item)


def _in_workers[Item, Result](
    task: Callable[[Item], Result], items: list[Item], jobs: int | None
) -> Iterator[Result]:
    import loky

    workers = min(jobs or loky.cpu_count(), len(items))
    pool = loky.ProcessPoolExecutor(
        workers, initializer=_adopt, initargs=(task, os.getpid()), env=ONE_THREAD
    )

    def submit(item: Item) -> Any:
        with _interrupts_held():
            return pool.submit(_run, item)

    try:
        yield from in_order(submit, items, AHEAD * workers)
    except loky.BrokenProcessPool:
        raise WorkerLost from None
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


def _adopt(task: Callable[[Any], Any], parent: int) -> None:
    import psutil

    global _worker_task
    _worker_task = task
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle
    np.seterr(all="ignore")
    keep_freed_memory()
    gc.freeze()  # the libraries' objects need not be searched again and again
    gc.set_threshold(20_000)

    def leave_with_parent() -> None:
        with suppress(psutil.Error):  # on Windows, an orphan keeps its parent's number
            process = psutil.Process(parent)
            while process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                time.sleep(0.2)
        os._exit(1)

    threading.Thread(target=leave_with_parent, daemon=True).start()


def _run(item: object) -> Any:
    return _worker_task(item)
