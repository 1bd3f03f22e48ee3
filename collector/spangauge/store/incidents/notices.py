"""The events of which a destination has yet to hear the start or the end."""

import msgspec

from spangauge.store.db.database import Database
from spangauge.store.db.inserting import insert_rows
from spangauge.store.db.leadership import fence
from spangauge.store.db.schema import notices


class Notice(msgspec.Struct):
    """Stored: add fields with defaults."""

    event: str
    noted_at: float
    team: str = ""
    incidents: list[str] = []
    """The ids of those of the event that the destination wants."""
    is_told: bool = False
    """Whether it has heard of the start."""
    has_degradation: bool = False


class Notices:
    def __init__(self, database: Database, destination: str, epoch: int | None = None) -> None:
        """On a shared store, `epoch` is the leader's: once another leads, a change raises Deposed."""
        self._database = database
        self._destination = destination
        self._epoch = epoch

    def all(self) -> list[Notice]:
        """The oldest first."""
        rows = self._database.rows(notices.select().filter_by(destination=self._destination))
        found = [msgspec.json.decode(row.body, type=Notice) for row in rows]
        return sorted(found, key=lambda each: each.noted_at)

    def save(self, notice: Notice) -> None:
        row = self._destination, notice.event, msgspec.json.encode(notice)
        replace = "(destination, event) DO UPDATE SET body = excluded.body"
        with self._database.ingesting() as connection:
            fence(connection, self._epoch)
            insert_rows(connection, notices, ("destination", "event", "body"), [row], replace)

    def remove(self, notice: Notice) -> None:
        with self._database.ingesting() as connection:
            fence(connection, self._epoch)
            connection.execute(notices.delete().filter_by(destination=self._destination, event=notice.event))
