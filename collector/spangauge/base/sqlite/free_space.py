"""Gives a SQLite file's free pages back to the file system, also on a disk that is nearly full."""

import sqlite3
from collections.abc import Callable
from contextlib import AbstractContextManager

STEP_BYTES = 2**20
"""Pages that are wiped or moved pass through the write-ahead log, so a commit needs the room it frees."""


def give_back(
    connect: Callable[[], AbstractContextManager[sqlite3.Connection]], spare_bytes: int = 0
) -> None:
    """Leaves up to twice `spare_bytes` for reuse. Other writers get a turn between two steps."""
    with connect() as db:
        free_pages, page_size = db.execute("SELECT * FROM pragma_freelist_count, pragma_page_size").fetchone()
    if free_pages * page_size > 2 * spare_bytes:
        for _ in range(spare_bytes, free_pages * page_size, STEP_BYTES):
            with connect() as db:
                # A script runs the pragma to its end; as a statement it would free one page.
                db.executescript(f"PRAGMA incremental_vacuum({STEP_BYTES // page_size})")
        with connect() as db:  # only a checkpoint shortens the file
            db.executescript("PRAGMA wal_checkpoint(PASSIVE)")
