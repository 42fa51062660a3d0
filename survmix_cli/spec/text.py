"""Files to bytes, and bytes to text."""

from collections.abc import Callable
from pathlib import Path

from ftfy import guess_bytes

from survmix_cli.errors import InputError, quoted, suggestion


def read_bytes(path: Path, most: int, complain: Callable[[str], InputError]) -> bytes:
    try:
        with path.open("rb") as file:
            size = path.stat().st_size
            pieces = [] if size > most else [file.read(size)]
            # A pipe does not tell its size beforehand.
            while pieces and size <= most and (piece := file.read(1 << 24)):
                pieces.append(piece)
                size += len(piece)
    except FileNotFoundError:
        others = sorted(other.name for other in path.parent.glob("*.*"))
        mend = suggestion(path.name, others, "files there") if others else "Check the path."
        raise complain(f"there is no file {quoted(path, 200)}. {mend}") from None
    except (OSError, ValueError) as error:
        reason = getattr(error, "strerror", None) or error
        raise complain(f"cannot read {quoted(path, 200)}: {reason}. Check the path.") from None
    if size > most:
        raise complain(f"the file is over the limit of {most:,} bytes. Is it the right file?")
    return b"".join(pieces)


def decode(raw: bytes, encoding: str | None = None) -> tuple[str, str]:
    """The text, and the encoding that it was read in."""
    text, encoding = (raw.decode(encoding), encoding) if encoding else guess_bytes(raw)
    return text.removeprefix("\ufeff"), encoding.removeprefix("sloppy-")
