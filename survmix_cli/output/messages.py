"""Plain text on the two streams. This module is light, so that a spec error answers at once."""

import sys
import unicodedata
from contextlib import suppress


def printable(text: str) -> str:
    """Make control characters visible, so that a label cannot steer the terminal."""
    if text.isprintable():
        return text
    hidden = ("Cc", "Cf", "Cs", "Zl", "Zp")
    return "".join(ascii(c)[1:-1] if unicodedata.category(c) in hidden else c for c in text)


def say(kind: str, message: object, *more: str) -> None:
    """Print on standard error, with any further lines indented. If the stream is closed, the work goes on."""
    text = "\n  ".join(printable(str(line)) for line in (message, *more))
    if sys.stderr:
        with suppress(OSError):
            print(f"{kind}: {text}", file=sys.stderr, flush=True)


def emit(text: str) -> None:
    """Print on standard output, replacing characters that it cannot encode."""
    encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
    print(text.encode(encoding, "replace").decode(encoding), flush=True)
