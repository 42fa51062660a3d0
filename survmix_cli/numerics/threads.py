"""Long array operations release the interpreter, so the big members of a batch can share the cores."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextvars import ContextVar, copy_context

THREADS: ContextVar[int | None] = ContextVar("threads", default=1)  # None is one for each core
LEAST_ROWS, MOST_ROWS = 20_000, 400_000  # at once; beyond this the memory matters more


def in_threads[Item, Result](
    task: Callable[[Item], Result], items: Sequence[Item], rows: int
) -> list[Result]:
    count = min(THREADS.get() or os.cpu_count() or 1, len(items), MOST_ROWS // rows)
    if rows < LEAST_ROWS or count < 2:
        return [task(item) for item in items]
    with ThreadPoolExecutor(count) as pool:
        futures = [pool.submit(copy_context().run, task, item) for item in items]
        return [future.result() for future in futures]
