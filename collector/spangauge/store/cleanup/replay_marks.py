"""How far back each worker on a shared store could read again. Retention spares the runs closed since."""

import math
import uuid

import sqlalchemy as sa

from spangauge.store.db.database import Database
from spangauge.store.db.inserting import insert_rows
from spangauge.store.db.schema import replay_marks

MARGIN_S = 300.0
"""Covers a position that Kafka has not yet stored, and a request that its sender repeats."""
HANDOVER_S = 60.0
"""A mark trails by this long, so that a partition's next owner has time to set its own."""
ABANDONED_S = 3600.0
"""A mark this old is a dead worker's, unless every worker was cut off."""


class ReplayMark:
    """The mark of one process. It outlives a crash, and so protects what the successor will read."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._owner = uuid.uuid4().hex
        self._recent: dict[float, float] = {}
        self._steady_since = math.inf
        self._listening_since: float | None = None
        self.unwatched: tuple[float, float] | None = None
        """From the last mark that the first `take_over` found, until then."""

    def take_over(self, now: float) -> float:
        """Since when the cluster has been reading: now, unless a worker has lately been up to date."""
        is_fresh = replay_marks.c.replay_from > now - 2 * HANDOVER_S
        with self._database.reading() as connection:
            since = connection.scalar(sa.select(sa.func.max(replay_marks.c.listening_since)).where(is_fresh))
            noted_at = connection.scalar(sa.select(sa.func.max(replay_marks.c.noted_at)))
        if self._listening_since is None and noted_at is not None:
            self.unwatched = noted_at, now
        self._listening_since = now if since is None else min(since, now)
        return self._listening_since

    def note(self, replay_from: float, now: float) -> None:
        if replay_from == -math.inf:  # it has no partition, or one that is unread: earlier marks stand
            return
        recent = {at: earlier for at, earlier in self._recent.items() if at >= now - HANDOVER_S}
        if not recent:
            self._steady_since = now
        obsolete = replay_marks.c.owner == self._owner
        if now - self._steady_since >= HANDOVER_S:
            obsolete |= replay_marks.c.noted_at < now - ABANDONED_S
        mark = (self._owner, min([replay_from, *recent.values()]), now, self._listening_since)
        with self._database.ingesting() as connection:
            connection.execute(replay_marks.delete().where(obsolete))
            insert_rows(connection, replay_marks, tuple(replay_marks.columns.keys()), [mark])
        self._recent = recent | {now: replay_from}


def earliest_replay(database: Database, now: float) -> float:
    with database.reading() as connection:
        earliest: float | None = connection.scalar(sa.select(sa.func.min(replay_marks.c.replay_from)))
    return (now if earliest is None else earliest) - MARGIN_S
