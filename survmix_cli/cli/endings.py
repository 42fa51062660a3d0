"""Every way in which a command can end early, as a message and an exit code."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from survmix_cli.errors import EstimationError, InputError
from survmix_cli.output.messages import say

INTERRUPTED, CLOSED_PIPE = 130, 141  # as a shell reports those signals


@contextmanager
def endings(subject: object) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        for problem in error.problems:
            say("error", problem)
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
        os.dup2(
            os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno()
        )  # or Python complains at exit
        sys.exit(CLOSED_PIPE)
