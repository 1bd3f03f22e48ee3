"""Rewrites the text index and the file after a deletion, at once or when the disk has room again."""

from spangauge.store.db.database import Database
from spangauge.store.db.schema import tombstones
from spangauge.store.runs.text_index import purge_index, unindex_listed
from spangauge.store.runs.tombstones import bury, deletion_times

_POSTPONED = "rewrite postponed"
"""A tombstone, so that a restart does not forget it."""


def rewrite(database: Database, now: float) -> bool | None:
    """Tells whether what was deleted is gone from the disk, or None if that cannot be known."""
    if database.is_short_of_room():  # each step makes the files grow first
        with database.writing() as connection:
            bury(connection, [_POSTPONED], now)
        return False
    postponed_at = _postponed_at(database)
    unindex_listed(database)
    purge_index(database)
    is_overwritten = database.drop_old_copies()
    if postponed_at is not None and is_overwritten is not False:
        with database.writing() as connection:  # another deletion may have postponed it anew
            connection.execute(tombstones.delete().filter_by(key=_POSTPONED, deleted_at=postponed_at))
    return is_overwritten


def rewrite_if_postponed(database: Database, now: float) -> None:
    if _postponed_at(database) is not None and not database.is_short_of_room():
        rewrite(database, now)


def _postponed_at(database: Database) -> float | None:
    with database.reading() as connection:
        return deletion_times(connection, [_POSTPONED]).get(_POSTPONED)
