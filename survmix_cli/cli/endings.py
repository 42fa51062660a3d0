"""Every way in which a command can end early, as a message and an exit code."""

import errno
import os
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from survmix_cli.errors import EstimationError, InputError
from survmix_cli.output.messages import say

BROKEN = 4  # a failure of the machine or of survmix; Python's usual 1 would say that a gate failed
INTERRUPTED, CLOSED_PIPE = 130, 141  # as a shell reports those signals


@contextmanager
def endings(subject: object) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        for problem in error.problems:
            say("question" if problem.choices else "error", problem.headline, *problem.choices)
        sys.exit(error.exit_code)
    except EstimationError as error:
        say("error", f"{subject}: the model could not be estimated: {error}")
        sys.exit(error.exit_code)
    except MemoryError:
        say("error", f"{subject}: out of memory. Use fewer rows, terms or simulations.")
        sys.exit(EstimationError.exit_code)
    except KeyboardInterrupt:
        say("stopped", "interrupted; earlier results are whole.")
        sys.exit(INTERRUPTED)
    except BrokenPipeError:
        _discard_output()
        sys.exit(CLOSED_PIPE)
    except OSError as error:
        _discard_output()
        # The results folder reports its own faults, so a nameless full file is standard output.
        full = error.errno == errno.ENOSPC and not error.filename
        where = "cannot write to standard output" if full else subject
        say("error", f"{where}: {error.strerror or error}")
        sys.exit(BROKEN)
    except Exception as error:
        place = traceback.extract_tb(error.__traceback__)[-1]
        message = f"{subject}: this is a fault in survmix; please report it, with the spec."
        say("error", message, f"{error!r} in {place.name}, line {place.lineno}")
        sys.exit(BROKEN)


def _discard_output() -> None:
    """Drop unwritten output, or Python would try it again at exit, and complain."""
    with suppress(OSError, ValueError, AttributeError):
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
