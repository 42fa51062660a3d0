"""Messages on standard error. This module is light, so that a spec error answers at once."""

import sys
import unicodedata


def printable(text: str) -> str:
    """Control characters made visible, so that a label cannot steer the terminal."""
    if text.isprintable():
        return text
    hidden = ("Cc", "Cf", "Cs", "Zl", "Zp")
    return "".join(ascii(c)[1:-1] if unicodedata.category(c) in hidden else c for c in text)


def say(kind: str, message: object) -> None:
    print(f"{kind}: {printable(str(message))}", file=sys.stderr)
