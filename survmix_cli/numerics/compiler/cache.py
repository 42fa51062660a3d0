"""Compiled code, kept between runs. A file is named by all that its code came from, so none is ever stale."""

import hashlib
import os
import sys
import tempfile
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path

import numba
from llvmlite import binding as llvm
from platformdirs import user_cache_path

from survmix_cli.numerics.waiting import COMPILING
from survmix_cli.version import VERSION


def folder() -> Path:
    return Path(os.environ.get("SURVMIX_CACHE") or user_cache_path("survmix")) / VERSION


def is_writable() -> bool:
    with suppress(OSError):
        folder().mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryFile(dir=folder()):
            return True
    return False


@cache
def processor() -> tuple[str, str]:
    """Its name and features. numba's variables may name another, for an image that runs elsewhere."""
    name, features = numba.config.CPU_NAME, numba.config.CPU_FEATURES
    features = llvm.get_host_cpu_features().flatten() if features is None else features
    return name or llvm.get_host_cpu_name(), features


@cache
def _toolchain() -> str:
    versions = sys.version, numba.__version__, llvm.llvm_version_info, processor()
    here = Path(__file__).parent
    paths = *sorted(here.glob("*.py")), here.parents[1] / "families" / "special.py"
    return digest(repr(versions) + "".join(path.read_text("utf-8") for path in paths))


def digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:32]


def _path(name: str, source: str) -> Path:
    return folder() / f"{name}-{digest(_toolchain() + source)}"


def load(name: str, source: str) -> bytes | None:
    """The code that was compiled from this source. If there is none, the user is told of the wait."""
    with suppress(OSError):
        stored = _path(name, source).read_bytes()
        if stored[:32] == hashlib.sha256(stored[32:]).digest():  # not cut short by a full disk
            return stored[32:]
    COMPILING.get()()
    return None


def save(name: str, source: str, code: bytes) -> None:
    """Another run sees all of the file or none. If it cannot be written, the next run compiles again."""
    with suppress(OSError):
        folder().mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder()) as scratch:
            (written := Path(scratch, name)).write_bytes(hashlib.sha256(code).digest() + code)
            written.replace(_path(name, source))


def cached(name: str, source: str, make: Callable[[], bytes]) -> bytes:
    if (code := load(name, source)) is None:
        save(name, source, code := make())
    return code
