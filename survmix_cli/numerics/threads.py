"""Kernels release the interpreter's lock, so threads can share them out among the cores."""

import os
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextvars import ContextVar, copy_context
from typing import Any

THREADS: ContextVar[int | None] = ContextVar("threads", default=1)  # None is one for each core
AHEAD = 4  # items in hand for each worker
LEAST_ROWS, MOST_ROWS = 2000, 2_000_000  # at once; beyond this the memory matters more


def in_order[Item](
    submit: Callable[[Item], Any], items: Sequence[Item], ahead: int
) -> Iterator[Any]:
    futures = deque[Any]()
    for item in items:
        futures.append(submit(item))
        if len(futures) > ahead:
            yield futures.popleft().result()
    while futures:
        yield futures.popleft().result()


def each_in_threads[Item, Result](
    task: Callable[[Item], Result], items: Sequence[Item], most: int
) -> Iterator[Result]:
    """In order. A task starts no threads of its own."""
    count = min(THREADS.get() or os.process_cpu_count() or 1, len(items), most)
    if count < 2:
        yield from map(task, items)
        return
    context = copy_context()
    context.run(THREADS.set, 1)
    pool = ThreadPoolExecutor(count)
    try:
        yield from in_order(
            lambda x: pool.submit(context.copy().run, task, x), items, AHEAD * count
        )
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def in_threads[Item, Result](
    task: Callable[[Item], Result], items: Sequence[Item], rows: int
) -> list[Result]:
    """For tasks that each work on so many rows. With few, most of the time is Python's."""
    return list(each_in_threads(task, items, MOST_ROWS // rows if rows >= LEAST_ROWS else 1))
