"""Work in copies of this process, which start at once with its libraries and data.

Only on Linux is a fork safe without an exec. Elsewhere, and whenever a copy fails, the work is done
here, where any error can be reported.
"""

import os
import pickle
import signal
import sys
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from multiprocessing.connection import Connection, Pipe
from typing import Any

MOST_PROCESSES = 8
MOST_SHARED = 256  # each task is claimed by reading one byte

Performer = Callable[[Callable[[], Any]], Any]


def processes(jobs: int | None) -> int:
    wanted = jobs or os.process_cpu_count() or 1
    return min(wanted, MOST_PROCESSES) if sys.platform == "linux" else 1


def in_forks[Result](tasks: Sequence[Callable[[], Result]], jobs: int | None) -> list[Result]:
    """Each task's result. This process and its copies take the next task as they come free."""
    copies = min(processes(jobs), len(tasks)) - 1
    done = dict(_shared(tasks[:MOST_SHARED], copies)) if copies > 0 else {}
    return [done[place] if place in done else task() for place, task in enumerate(tasks)]


def _shared[Result](
    tasks: Sequence[Callable[[], Result]], copies: int
) -> Iterator[tuple[int, Result]]:
    with ExitStack() as stack:
        queue, filling = os.pipe()
        stack.callback(os.close, queue)
        os.write(filling, bytes(range(len(tasks))))
        os.close(filling)
        claimed = ((byte[0], tasks[byte[0]]()) for byte in iter(lambda: os.read(queue, 1), b""))
        lines = [_fork(lambda line: line.send(list(claimed)), stack) for _ in range(copies)]
        yield from claimed
        for line in lines:
            with suppress(EOFError, OSError):
                yield from line.recv()


@contextmanager
def standby(prepare: Callable[[], object]) -> Iterator[Performer]:
    """A copy that runs `prepare` while this process goes on, and then any tasks that it is given."""
    import cloudpickle

    def serve(line: Connection) -> None:
        prepare()
        while True:
            line.send(pickle.loads(line.recv_bytes())())

    def perform(task: Callable[[], Any]) -> Any:
        with suppress(EOFError, OSError):
            line.send_bytes(cloudpickle.dumps(task))
            return line.recv()
        return task()

    with ExitStack() as stack:
        line = _fork(serve, stack)
        yield perform


def _fork(serve: Callable[[Connection], None], stack: ExitStack) -> Connection:
    """Start a copy that ends with the stack. Either side's line closes if the other has gone."""
    ours, theirs = map(stack.enter_context, Pipe())
    # Any other threads are idle in the libraries' pools, and a copy needs none of their locks.
    with suppress(OSError), warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        if pid := os.fork():
            stack.callback(_end, pid)
        else:
            try:
                ours.close()
                serve(theirs)
            finally:
                os._exit(0)
    theirs.close()
    return ours


def _end(pid: int) -> None:
    with suppress(ProcessLookupError, ChildProcessError):  # where SIGCHLD is ignored
        os.kill(pid, signal.SIGKILL)
        os.waitpid(pid, 0)
