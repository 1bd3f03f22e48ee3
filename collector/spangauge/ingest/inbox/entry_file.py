"""The SQLite file behind the embedded inbox."""

import errno
import logging
import sqlite3
import threading
from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple, get_args

import zstandard

from spangauge.base.errors import UserError
from spangauge.base.private_files import create_private
from spangauge.base.sqlite import sqlite_pages
from spangauge.base.sqlite.damage import KEPT_ADVICE, Damaged, draft_of, is_damage, remove, replace_and_keep
from spangauge.base.sqlite.free_space import STEP_BYTES, give_back, is_nearly_full
from spangauge.traces.otlp.records import Signal

log = logging.getLogger(__name__)

FORMAT_VERSION = 1
ROW_OVERHEAD_BYTES = 64
DISK_ERRORS = (sqlite3.Error, OSError)

_PROBE_BYTES = 2**20
_SPARE_BYTES = 4 * 2**20
"""Free pages kept for reuse. The rest go back to the file system."""
_SHRINK_EVERY_S = 10.0
_SETTINGS = """
    PRAGMA locking_mode = EXCLUSIVE;
    PRAGMA auto_vacuum = INCREMENTAL;
    PRAGMA journal_mode = WAL;
    PRAGMA synchronous = FULL;
    PRAGMA fullfsync = ON;
    PRAGMA secure_delete = ON;
    PRAGMA journal_size_limit = 8388608;
"""
_SCHEMA = f"""
    BEGIN;
    CREATE TABLE entries (
        position INTEGER PRIMARY KEY, received_at REAL NOT NULL, signal TEXT NOT NULL, zstd BLOB NOT NULL
    );
    -- How far positions and time had come, for when the entries that showed it are gone.
    CREATE TABLE high_water (position INTEGER NOT NULL, time REAL NOT NULL);
    INSERT INTO high_water VALUES (0, 0);
    PRAGMA user_version = {FORMAT_VERSION};
    COMMIT;
"""
_SIZE = f"coalesce(sum(length(zstd) + {ROW_OVERHEAD_BYTES}), 0)"
_WIPED_ROWS = """
    SELECT 1 FROM entries WHERE typeof(received_at) != 'real'
    UNION ALL SELECT 1 FROM high_water WHERE typeof(time) != 'real'
"""
"""SQLite reads zeros in a page with a sound header as rows of nulls, and reports no damage."""


class StoredEntry(NamedTuple):
    position: int
    received_at: float
    signal: Signal
    zstd: bytes


class Contents(NamedTuple):
    entries: int
    size_bytes: int
    first_position: int | None
    last_position: int
    last_time: float


def check_format(path: Path, version: int) -> None:
    if version not in (0, FORMAT_VERSION):
        raise UserError(
            f"The inbox {path} was written by a newer spangauge (format {version}; this one reads "
            f"{FORMAT_VERSION}). Upgrade spangauge, or choose another data directory."
        )


class EntryFile:
    """Thread-safe. A method that meets a disk error raises it, and the next call opens the file afresh."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._lock = threading.Lock()
        self._db: sqlite3.Connection | None = None
        self._closed = False
        self._shrunk_at = 0.0
        self.damage: str | None = None
        """While this is set, only `rebuild` works."""
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            try:
                self.found = self._open()
            except sqlite3.DatabaseError:
                if not self.damage:
                    raise
                self.rebuild()
                self.damage = None
                self.found = self._open()
        except DISK_ERRORS as error:
            if getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_BUSY:
                raise UserError(f"The inbox {path} is in use. Is another spangauge running there?") from None
            raise UserError(f"Cannot open the inbox {path}: {error}") from None

    def _open(self) -> Contents:
        wal = self._path.with_name(f"{self._path.name}-wal")
        # SQLite would take an empty or missing file for a new one, and delete its write-ahead log.
        if self._path.exists() and not self._path.stat().st_size:
            self.damage = "it is empty"
        elif wal.exists() and not self._path.exists():
            self.damage = "it is missing"
        with self._connection() as db:
            (version,) = db.execute("PRAGMA user_version").fetchone()
            check_format(self._path, version)
            if version == 0:
                db.executescript(_SCHEMA)
            self._inode = self._path.stat().st_ino
            if db.execute(_WIPED_ROWS).fetchone():
                self.damage = "a part of a page is blank"
                raise Damaged(self.damage)
            return _contents(db)

    def check_in_place(self) -> None:
        """The connection would go on writing to a file that no restart could find."""
        with suppress(FileNotFoundError):
            if (status := self._path.stat()).st_ino == self._inode and status.st_size:
                return
        self.damage = self.damage or "it was deleted, emptied or replaced while in use"

    def rebuild(self, wanted: range | None = None) -> int:
        """Moves the whole entries to a new file, and returns their size. The caller then clears `damage`."""
        with self._lock:
            draft = draft_of(self._path)
            if self._db and not self._path.exists():  # only the connection still has it
                create_private(draft)
                with closing(sqlite3.connect(draft)) as copy:
                    self._db.backup(copy)
                self._disconnect()
                remove(self._path)
                draft.rename(self._path)
            self._disconnect()
            if self._path.exists():
                self.check_room(self._path.stat().st_size)
            saved, size_bytes = _copy_whole_entries(self._path, draft, wanted)
            kept = replace_and_keep(self._path, draft)
            self._inode = self._path.stat().st_ino
        log.error(
            "The inbox %s was damaged (%s) and is rebuilt with the %d%s requests that could be read. Any "
            "others were acknowledged and may be lost. Check the disk. The damaged file is kept as %s. %s",
            *(self._path, self.damage, saved, f" of {len(wanted)}" if wanted else "", kept, KEPT_ADVICE),
        )
        return size_bytes

    def empty_log(self) -> None:
        with self._connection() as db:
            db.executescript("PRAGMA wal_checkpoint(TRUNCATE)")

    def check_room(self, wanted_bytes: int = 0) -> None:
        if is_nearly_full(self._path.parent, wanted_bytes):
            raise OSError(errno.ENOSPC, "the disk is nearly full")

    def probe(self) -> None:
        """Makes a trial write, and raises the disk error that a large request would meet."""
        self.check_room(_PROBE_BYTES)
        with self._connection() as db:
            db.executescript(
                f"CREATE TABLE IF NOT EXISTS probe AS SELECT zeroblob({_PROBE_BYTES}); DROP TABLE probe"
            )

    def add(self, rows: list[StoredEntry]) -> None:
        self.check_room(sum(len(row.zstd) for row in rows))
        with self._connection() as db, db:
            # A commit that reported failure may still have reached the disk. It was never acknowledged.
            db.execute("DELETE FROM entries WHERE position >= ?", (rows[0].position,))
            db.executemany("INSERT INTO entries VALUES (?, ?, ?, ?)", rows)

    def rows(self, first: int, last: int) -> Generator[StoredEntry, None, None]:
        """Holds the file until the iterator is exhausted or closed."""
        query = "SELECT * FROM entries WHERE position BETWEEN ? AND ? ORDER BY position"
        with self._connection() as db, closing(db.execute(query, (first, last))) as cursor:
            yield from map(StoredEntry._make, cursor)

    def received_at(self, position: int) -> float | None:
        with self._connection() as db:
            row = db.execute("SELECT received_at FROM entries WHERE position = ?", (position,)).fetchone()
        return row[0] if row else None

    def delete_some_before(self, position: int, now: float) -> tuple[int, int]:
        """Deletes one step's worth of the oldest entries. Returns the first position left, and their size."""
        query = "SELECT position, length(zstd) FROM entries WHERE position < ? ORDER BY position"
        size = 0
        with self._connection() as db, db:
            with closing(db.execute(query, (position,))) as rows:
                for at, length in rows:
                    if size >= STEP_BYTES:
                        position = at
                        break
                    size += length + ROW_OVERHEAD_BYTES
            db.execute("DELETE FROM entries WHERE position < ?", (position,))
            db.execute("UPDATE high_water SET position = ?, time = ?", (position - 1, now))
        return position, size

    def note_time(self, now: float) -> None:
        """It need only outlast the process, so it does not wait for the disk."""
        with self._connection() as db:  # after an error, the next connection has the usual settings
            db.execute("PRAGMA synchronous = NORMAL")
            with db:
                db.execute("UPDATE high_water SET time = max(time, ?)", (now,))
            db.execute("PRAGMA synchronous = FULL")

    def shrink_if_due(self, now: float) -> None:
        with self._connection() as db:
            # A busy inbox would only grow again.
            if now - self._shrunk_at < _SHRINK_EVERY_S and db.execute("SELECT 1 FROM entries").fetchone():
                return
        self.shrink(spare_bytes=_SPARE_BYTES)
        self._shrunk_at = now

    def shrink(self, spare_bytes: int) -> None:
        """Also empties the write-ahead log, where deleted requests are still readable."""
        give_back(self._connection, spare_bytes)
        self.empty_log()

    def close(self) -> None:
        with self._lock:
            self._closed = True
            self._disconnect()

    @contextmanager
    def _connection(self) -> Iterator[sqlite3.Connection]:
        if self.damage:  # without waiting for a rebuild to end
            raise Damaged(self.damage)
        with self._lock:
            if self.damage:
                raise Damaged(self.damage)
            if self._closed:
                raise sqlite3.ProgrammingError("the inbox is closed")
            try:
                if self._db is None:
                    create_private(self._path)
                    self._db = sqlite3.connect(self._path, timeout=0.5, check_same_thread=False)
                    self._db.executescript(_SETTINGS)
                yield self._db
            except Exception as error:
                if is_damage(error):
                    self.damage = str(error)
                self._disconnect()
                raise

    def _disconnect(self) -> None:
        db, self._db = self._db, None
        if db is not None:
            db.close()


def _copy_whole_entries(path: Path, draft: Path, wanted: range | None) -> tuple[int, int]:
    """Copies the readable entries of a damaged file to `draft`, and returns their number and size."""
    create_private(draft)
    with sqlite_pages.opened(path) as pages, closing(sqlite3.connect(draft)) as db:
        db.executescript(_SETTINGS + _SCHEMA)
        with db:
            for row in pages.rows(db, "entries"):
                with suppress(zstandard.ZstdError, KeyError, TypeError):
                    if (wanted is None or row["position"] in wanted) and row["signal"] in get_args(Signal):
                        zstandard.decompress(row["zstd"])  # it has a checksum
                        sqlite_pages.insert(db, "entries", row)
        count, size_bytes = db.execute(f"SELECT count(*), {_SIZE} FROM entries").fetchone()
    return count, size_bytes


def _contents(db: sqlite3.Connection) -> Contents:
    query = f"""
        SELECT count(*), {_SIZE}, min(position),
            max(coalesce(max(position), 0), (SELECT position FROM high_water)),
            max(coalesce(max(received_at), 0), (SELECT time FROM high_water))
        FROM entries
    """
    return Contents._make(db.execute(query).fetchone())
