"""Tells when a disk is nearly full, and gives a SQLite file's free pages back to it, also then."""

import shutil
import sqlite3
from collections.abc import Callable
from contextlib import AbstractContextManager
from pathlib import Path

_RESERVE_BYTES, _RESERVE_SHARE = 64 * 2**20, 0.25
"""The lesser of these is left free, so that the store can empty the inbox and delete old runs."""
STEP_BYTES = 2**20
"""Pages that are wiped or moved pass through the write-ahead log, so a commit needs the room it frees."""
TIGHT_STEP_BYTES = 2**16
"""For a disk that may not have room for a usual step."""


def is_nearly_full(directory: Path, wanted_bytes: int = 0) -> bool:
    disk = shutil.disk_usage(directory)
    return disk.free - wanted_bytes < min(_RESERVE_BYTES, disk.total * _RESERVE_SHARE)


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
