"""Plain text on the two streams. This module is light, so that a spec error answers at once."""

import sys
import unicodedata
from contextlib import suppress

from survmix_cli.errors import InputError, Problem


def printable(text: str) -> str:
    """Control characters made visible, so that a label cannot steer the terminal."""
    if text.isprintable():
        return text
    hidden = ("Cc", "Cf", "Cs", "Zl", "Zp")
    return "".join(ascii(c)[1:-1] if unicodedata.category(c) in hidden else c for c in text)


def say(kind: str, message: object) -> None:
    """On standard error. If nobody is listening there, the work goes on."""
    if sys.stderr:
        with suppress(OSError):
            print(f"{kind}: {printable(str(message))}", file=sys.stderr, flush=True)


def emit(text: str) -> None:
    """On standard output, in whatever characters it can take."""
    encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
    try:
        print(text.encode(encoding, "replace").decode(encoding), flush=True)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise InputError(Problem("standard output", None, f"{error.strerror}.")) from None
