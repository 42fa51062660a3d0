"""Reading any kind of data file. Its first bytes tell the kind, so a wrong suffix or a pipe does no harm."""

import hashlib
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from survmix_cli.data.files.delimited import read_delimited
from survmix_cli.data.files.sheet import Sheet
from survmix_cli.data.names import Request, UnknownSheet
from survmix_cli.errors import InputError
from survmix_cli.spec.source import read_bytes

MOST_BYTES = 4_000_000_000
WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


def read_sheet(
    origin: Path | tuple[str, bytes], request: Request, complain: Callable[[str, str], InputError]
) -> tuple[Sheet, str]:
    """The table and its SHA-256, from a file or from named bytes.

    `complain` is given the key at fault, and the message.
    """
    if isinstance(origin, Path):
        origin = str(origin), read_bytes(origin, MOST_BYTES, lambda fault: complain("path", fault))
    name, raw = origin
    with ThreadPoolExecutor(1) as background:
        digest = background.submit(hashlib.sha256, raw)
        try:
            return _reader(raw)(raw, name, request), digest.result().hexdigest()
        except UnknownSheet as fault:
            raise complain("sheet", str(fault)) from None


def _reader(raw: bytes) -> Callable[[bytes, str, Request], Sheet]:
    if raw.startswith(WORKBOOKS):
        from survmix_cli.data.files.workbook import read_workbook

        return read_workbook
    if raw.startswith(b"PAR1") and b"\0" in raw[:1000]:
        from survmix_cli.data.files.parquet import read_parquet

        return read_parquet
    return read_delimited
