"""Brings the text index up to date, behind the writers."""

import sqlalchemy as sa

from spangauge.store.db.database import Database
from spangauge.store.db.inserting import insert_rows
from spangauge.store.db.schema import kept_entries, kept_runs, run_entries, runs, unindexed_pages
from spangauge.store.db.turns import try_turn
from spangauge.store.runs.bodies import unpack_runs
from spangauge.store.runs.catalogue import SearchRow, mark_entries, start_of
from spangauge.store.runs.text_index import RUNS_PER_PAGE, index_page

ROWS_PER_READ = 8

_waiting = unindexed_pages.c
_FIRST_PAGE, _LAST_PAGE = (
    sa.select(end(run_entries.c.seq) // RUNS_PER_PAGE).scalar_subquery() for end in (sa.func.min, sa.func.max)
)
# The ends wait, or the last page would be indexed again with every commit, and the first with every sweep.
_DUE = (
    sa.select(_waiting.page)
    .where(((_waiting.page > _FIRST_PAGE) & (_waiting.page < _LAST_PAGE)) | _waiting.is_outdated)
    .order_by(_waiting.page.desc())
    .limit(1)
)


class TextIndexer:
    """Indexes the pages that writers have listed. Searches are right without it, but slower.

    >>> while TextIndexer(database).step(): ...
    """

    def __init__(self, database: Database) -> None:
        self._database = database

    def step(self) -> bool:
        """Indexes the latest page that is due. True if more may be waiting."""
        with self._database.reading() as connection:
            if (page := connection.scalar(_DUE)) is None:
                return False
        with self._database.ingesting() as connection:
            if not try_turn(connection, "index"):  # another worker is at it
                return False
            # The list goes first: a run that commits after this is listed again.
            taken = unindexed_pages.delete().where(_waiting.page == page)
            if any(connection.scalars(taken.returning(_waiting.is_outdated)).all()):
                _renew_entries(connection, page * RUNS_PER_PAGE)
            index_page(connection, page)
        return True


def _renew_entries(connection: sa.Connection, first: int) -> None:
    """Fills in from the bodies what entries of an earlier release lack."""
    for low in range(first, first + RUNS_PER_PAGE, ROWS_PER_READ):
        high = low + ROWS_PER_READ - 1
        live = sa.select(*runs.c["seq", "body", "closed_at"]).where(runs.c.seq.between(low, high))
        rows = connection.execute(live).all()
        found = unpack_runs(connection, rows, with_history=False)
        entries = [SearchRow.of(seq, found[seq], closed_at) for seq, _, closed_at in rows if seq in found]
        for each in entries:
            added = {
                name: getattr(each, name) for name in SearchRow._fields[SearchRow._fields.index("text") :]
            }
            connection.execute(run_entries.update().filter_by(seq=each.seq).values(added))
        mark_entries(connection, entries)

        kept = sa.select(kept_runs.c.seq, kept_runs.c.body).where(kept_runs.c.seq.between(low, high))
        expired = connection.execute(kept.where(kept_runs.c.seq.not_in(list(found))).distinct()).all()
        copies = [
            (*SearchRow.of(seq, run, start_of(run)), run.session_id)
            for seq, run in unpack_runs(connection, expired, with_history=False).items()
        ]
        insert_rows(connection, kept_entries, (*SearchRow._fields, "session_id"), copies)
