"""The embedded store: one SQLite file."""

import logging
import shutil
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import sqlalchemy as sa
import zstandard

from spangauge.base.private_files import create_private
from spangauge.base.process.loop import Bell
from spangauge.base.sqlite.damage import is_damage
from spangauge.base.sqlite.free_space import give_back, is_nearly_full
from spangauge.store.db.database import Database
from spangauge.store.db.errors import StoreUnavailable, driver_error, typed_errors

log = logging.getLogger(__name__)

BUSY_TIMEOUT_S = 30
WAL_KEPT_BYTES = 32 * 2**20
MOST_REWRITTEN_BYTES = 64 * 2**20
"""A row that once moved between pages can leave a copy, which only rewriting the file removes. That holds up
ingestion, and so is done only while it is quick."""
WRITE_CACHE_KIB = 8000
"""Holds the pages that a busy commit changes. With fewer, SQLite writes some of them twice."""
CHECKPOINT_PAGES = 7000
"""Commits rewrite the same index pages. A checkpoint copies only the last version of each."""


def damage_note(path: Path) -> Path:
    """While this file exists, the next start rebuilds the store. It holds the cause."""
    return path.with_name(f"{path.name}.needs-repair")


class SqliteDatabase(Database):
    is_shared = False
    changed: Bell

    def __init__(self, path: Path) -> None:
        with suppress(OSError):  # connecting says what is wrong
            create_private(path)  # SQLite gives its -wal and -shm the same mode
        engine = sa.create_engine(
            sa.URL.create("sqlite", database=str(path)),
            connect_args={"timeout": BUSY_TIMEOUT_S},
            max_overflow=-1,
            hide_parameters=True,  # an error would quote rationales and comments in the log
            pool_use_lifo=True,  # the connection that was used last has the warmest page cache
        )
        sa.event.listen(engine, "connect", _tune_sqlite)
        super().__init__(engine, str(path))
        self.changed = Bell()
        self._path = path
        self._for_writing: sa.Connection | None = None
        """Always the same one, since a connection loses its page cache whenever another has written."""
        self._inode: int | None = None
        self.on_damage: Callable[[], None] = lambda: None
        self.damage: str | None = None
        """What happened and what to do, once the file was found damaged. Nothing is written from then on."""

    def check_file(self) -> None:
        """A loop's step. Open connections would go on writing to a file that was deleted or replaced."""
        try:
            status = self._path.stat()
        except FileNotFoundError:
            self._note_damage("it was deleted while in use")
            return
        self._inode = self._inode or status.st_ino
        if status.st_ino != self._inode or not status.st_size:
            self._note_damage("it was emptied or replaced while in use")

    @contextmanager
    def _noticing_damage(self) -> Iterator[None]:
        with typed_errors():
            try:
                yield
            except Exception as error:
                if is_damage(cause := driver_error(error)) or isinstance(error, zstandard.ZstdError):
                    self._note_damage(str(cause))
                raise

    @contextmanager
    def _turn_to_write(self) -> Iterator[None]:
        with self._writer, self._noticing_damage():
            try:
                yield
            finally:
                # Otherwise the log grows for many commits, to a size that the disk has no room for.
                if self._is_nearly_full():
                    self._empty_log_unless_read()

    def _is_nearly_full(self) -> bool:
        with suppress(OSError):  # `check_file` reports a directory that is gone
            return is_nearly_full(self._path.parent, WAL_KEPT_BYTES)
        return False

    def is_short_of_room(self) -> bool:
        # At most the whole file passes through the write-ahead log, and the index grows by its own size.
        return self._is_nearly_full() and shutil.disk_usage(self._path.parent).free <= 2 * self.used_bytes()

    def _empty_log_unless_read(self) -> None:
        with suppress(sa.exc.DBAPIError), self.engine.connect() as connection:
            connection.exec_driver_sql("PRAGMA busy_timeout=0")
            try:
                _empty_log(connection)
            finally:
                connection.exec_driver_sql(f"PRAGMA busy_timeout={BUSY_TIMEOUT_S * 1000}")

    def _note_damage(self, cause: str) -> None:
        if self.damage:
            return
        self.damage = (
            f"The store {self._path} is damaged ({cause}). Start `spangauge serve` again: it saves what "
            "can be read, keeps the damaged file, and stores what waits in the inbox."
        )
        self.on_damage()
        log.error("%s", self.damage)
        with suppress(OSError):
            create_private(damage_note(self._path))
            damage_note(self._path).write_text(cause, encoding="utf-8")

    @contextmanager
    def reading(self) -> Iterator[sa.Connection]:
        with self._noticing_damage(), self.engine.connect() as connection:
            yield connection

    @contextmanager
    def writing(self) -> Iterator[sa.Connection]:
        if self.damage:
            raise StoreUnavailable(self.damage)
        with self._turn_to_write():
            connection, self._for_writing = self._for_writing or self._connect_for_writing(), None
            driver: Any = connection.connection.driver_connection
            changes = driver.total_changes
            try:
                with connection.begin():
                    connection.exec_driver_sql("BEGIN IMMEDIATE")
                    yield connection
            except BaseException:
                connection.close()  # this also undoes what a failed commit has left
                raise
            self._for_writing = connection
            if driver.total_changes != changes:
                self.changed.ring()

    def _connect_for_writing(self) -> sa.Connection:
        connection = self.engine.connect()
        with connection.begin():
            connection.exec_driver_sql(f"PRAGMA cache_size=-{WRITE_CACHE_KIB}")
        return connection

    def close(self) -> None:
        if connection := self._for_writing:
            self._for_writing = None
            connection.close()
        super().close()

    def check_rights(self) -> None:
        """A file has no rights by table."""

    def used_bytes(self) -> int:
        with self.reading() as connection:
            pages, free, page_size = (
                int(connection.exec_driver_sql(f"PRAGMA {name}").scalar_one())
                for name in ("page_count", "freelist_count", "page_size")
            )
        return (pages - free) * page_size

    def give_back_space(self) -> None:
        give_back(self._driver_for_writing)

    @contextmanager
    def _driver_for_writing(self) -> Iterator[Any]:
        with self._turn_to_write(), self.engine.connect() as connection:
            yield connection.connection.driver_connection

    def drop_old_copies(self) -> bool | None:
        """Empties the write-ahead log, which holds pages as they were, and rewrites the file.

        False if a reader still needs the log. None if the file is too large to rewrite.
        """
        is_small = self.used_bytes() <= MOST_REWRITTEN_BYTES
        with self._turn_to_write(), self.engine.connect() as connection:
            if not _empty_log(connection):
                return False
            if not is_small:
                return None
            connection.exec_driver_sql("VACUUM")
            return _empty_log(connection)


def _empty_log(connection: sa.Connection) -> bool:
    return not connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").scalar_one()


def _tune_sqlite(connection: sqlite3.Connection, _: object) -> None:
    if connection.execute("PRAGMA page_count").fetchone()[0] == 0:
        connection.execute("PRAGMA auto_vacuum=INCREMENTAL")
        connection.execute("PRAGMA journal_mode=WAL")
    # The inbox lets go of a span once its run has committed, so that commit must survive a power cut.
    connection.execute("PRAGMA synchronous=FULL")
    connection.execute("PRAGMA secure_delete=ON")
    connection.execute(f"PRAGMA wal_autocheckpoint={CHECKPOINT_PAGES}")
    connection.execute(f"PRAGMA journal_size_limit={WAL_KEPT_BYTES}")
