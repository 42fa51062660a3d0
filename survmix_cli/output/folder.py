"""The results folder. Its `run.json` says which files survmix wrote, and how."""

import hashlib
import json
import shutil
import signal
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import Any

from survmix_cli.errors import InputError, Problem

RECORD, LOCK, STAGING = "run.json", ".survmix.lock", ".survmix-staging"
FORMAT = 1
MEND = "Move or rename it, or choose another folder with --out."


def save(folder: Path, command: str, files: dict[str, bytes], provenance: dict[str, Any]) -> None:
    """Replace this command's earlier files with these, all or none."""
    check(folder, list(files))
    with _failing_to_write(folder):
        folder.mkdir(parents=True, exist_ok=True)
        with _lock(folder):
            runs = _earlier_runs(folder, list(files))
            earlier = runs.pop(command, {"files": {}})["files"]
            stale = [n for n in earlier if n not in files and _digest(folder / n) == earlier[n]]
            for run in runs.values():
                run["files"] = {n: digest for n, digest in run["files"].items() if n not in files}
            digests = {name: hashlib.sha256(content).hexdigest() for name, content in files.items()}
            runs[command] = provenance | {"files": digests}
            record = json.dumps({"survmix_format": FORMAT, "runs": runs}, indent=1).encode()
            _commit(folder, files | {RECORD: record}, stale)


def check(folder: Path, names: list[str]) -> None:
    """Refuse an unusable folder early, without creating anything. Another run may be saving there just now."""
    with _failing_to_write(folder), _lock(folder) if (folder / LOCK).exists() else nullcontext():
        _earlier_runs(folder, names)


def _lock(folder: Path) -> AbstractContextManager[Any]:
    from filelock import FileLock

    return FileLock(folder / LOCK)


@contextmanager
def _failing_to_write(folder: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        message = f"cannot write here: {error.strerror}. Choose another folder with --out."
        raise InputError(Problem(str(folder), None, message)) from None


def _earlier_runs(folder: Path, names: list[str]) -> dict[str, Any]:
    """Return the earlier runs, after checking that none of these names is a file that survmix did not write."""
    if folder.exists() and not folder.is_dir():
        raise InputError(Problem(str(folder), None, f"this is a file, not a folder. {MEND}"))
    runs = _read(folder / RECORD)
    # A run killed while it moved its files in has left its record in the staging folder.
    lists = [run["files"] for record in (runs, _staged(folder)) for run in record.values()]
    for path in (folder / name for name in names):
        taken = path.exists() or path.is_symlink()
        if taken and not any(files.get(path.name, "") == _digest(path) for files in lists):
            message = f"survmix did not write this file, or it has been edited since. {MEND}"
            raise InputError(Problem(str(path), None, message))
    return runs


def _read(path: Path) -> dict[str, Any]:
    if not path.exists():
        return {}
    try:
        record = json.loads(path.read_bytes())
        version, runs = record["survmix_format"], record["runs"]
        if version > FORMAT:
            message = "a newer survmix wrote this. Upgrade, or choose another folder with --out."
            raise InputError(Problem(str(path), None, message))
        if all(Path(name).name == name for run in runs.values() for name in run["files"].keys()):  # noqa: SIM118
            return runs
    except ValueError, KeyError, TypeError, AttributeError, OSError:
        pass
    raise InputError(Problem(str(path), None, f"survmix did not write this file. {MEND}"))


def _staged(folder: Path) -> dict[str, Any]:
    try:
        return _read(folder / STAGING / RECORD)
    except InputError:
        return {}


def _digest(path: Path) -> str | None:
    plain = path.is_file() and not path.is_symlink()
    return hashlib.sha256(path.read_bytes()).hexdigest() if plain else None


def _commit(folder: Path, files: dict[str, bytes], stale: list[str]) -> None:
    staging = folder / STAGING
    shutil.rmtree(staging, ignore_errors=True)
    staging.mkdir()
    try:
        for name, content in files.items():
            (staging / name).write_bytes(content)
        for path in (folder / name for name in files):
            if path.exists():
                path.open("r+b").close()  # fails now, not midway, if Excel has it open
        with _uninterrupted():
            for name in stale:
                (folder / name).unlink()
            for name in files:
                (staging / name).replace(folder / name)
    finally:
        shutil.rmtree(staging, ignore_errors=True)


@contextmanager
def _uninterrupted() -> Iterator[None]:
    """Hold back Ctrl-C and kill until the block is done."""
    main = threading.current_thread() is threading.main_thread()
    received: list[int] = []
    numbers = (signal.SIGINT, signal.SIGTERM) if main else ()
    handlers = {n: signal.signal(n, lambda number, _: received.append(number)) for n in numbers}
    try:
        yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
        for caught in received:
            signal.raise_signal(caught)
