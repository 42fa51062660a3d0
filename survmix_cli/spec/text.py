"""Files to bytes, and bytes to text."""

from collections.abc import Callable
from pathlib import Path

from ftfy import guess_bytes

from survmix_cli.errors import InputError, quoted, suggestion


def read_bytes(path: Path, most: int, complain: Callable[[str], InputError]) -> bytes:
    try:
        with path.open("rb") as file:
            size = path.stat().st_size
            raw = b"" if size > most else file.read(size + 1 if size else most + 1)
    except FileNotFoundError:
        others = sorted(other.name for other in path.parent.glob("*.*"))
        mend = suggestion(path.name, others, "files there") if others else "Check the path."
        raise complain(f"there is no file {quoted(path, 200)}. {mend}") from None
    except (OSError, ValueError) as error:
        reason = getattr(error, "strerror", None) or error
        raise complain(f"cannot read {quoted(path, 200)}: {reason}. Check the path.") from None
    if max(size, len(raw)) > most:
        raise complain(f"the file is over the limit of {most:,} bytes. Is it the right file?")
    return raw


def decode(raw: bytes) -> str:
    return guess_bytes(raw)[0].removeprefix("\ufeff")
