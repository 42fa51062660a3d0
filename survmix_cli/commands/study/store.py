"""Finished batches, kept so that a study that was stopped can go on."""

import json
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from survmix_cli.commands.study.batches import Piece
from survmix_cli.commands.study.runner import Replicate
from survmix_cli.errors import InputError, Problem

FILE = "study.sqlite"


class Store:
    def __init__(self, database: sqlite3.Connection) -> None:
        self.database = database
        database.execute("PRAGMA synchronous = NORMAL")
        database.execute(
            "CREATE TABLE IF NOT EXISTS survmix_batches_1 (key TEXT PRIMARY KEY, replicates TEXT)"
        )

    def keys(self) -> set[str]:
        return {key for (key,) in self.database.execute("SELECT key FROM survmix_batches_1")}

    def get(self, key: str) -> list[Replicate]:
        query = "SELECT replicates FROM survmix_batches_1 WHERE key = ?"
        return json.loads(self.database.execute(query, (key,)).fetchone()[0])

    def put(self, batch: list[Piece], by_piece: list[list[Replicate]]) -> None:
        rows = [(p.key, json.dumps(fits)) for p, fits in zip(batch, by_piece, strict=True)]
        with self.database:
            self.database.executemany("INSERT OR IGNORE INTO survmix_batches_1 VALUES (?, ?)", rows)


@contextmanager
def open_store(folder: Path | None) -> Iterator[Store]:
    """Open the store in this folder, or a temporary one if there is no folder."""
    try:
        if folder:
            folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        message = f"cannot write here: {error.strerror}. Choose another folder."
        raise InputError(Problem(str(folder), None, message)) from None
    try:
        with closing(sqlite3.connect(folder / FILE if folder else "", timeout=60)) as database:
            yield Store(database)
    except sqlite3.Error as error:
        message = f"the study's progress cannot be kept here: {error}. Move this file, or choose another folder."
        raise InputError(Problem(str((folder or Path()) / FILE), None, message)) from None
