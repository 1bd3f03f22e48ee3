"""Stored incidents. The monitor writes them; anyone may read them, or ask it to accept one."""

from collections.abc import Sequence
from operator import attrgetter
from typing import Any, NamedTuple

import msgspec
import sqlalchemy as sa

from spangauge.detection.incidents.incident import Explanation, Incident
from spangauge.detection.incidents.slices import RELEASE_DIMENSIONS, Slice, is_in_slice
from spangauge.store.db.database import Database
from spangauge.store.db.inserting import insert_rows
from spangauge.store.db.schema import incidents
from spangauge_scorers import Run

COLUMNS = ("id", "agent", "kind", "body")


class StoredIncident(NamedTuple):
    seq: int
    incident: Incident
    explanation: Explanation | None
    """None until the causes have been looked for."""
    accept_asked: bool

    @property
    def slice(self) -> Slice | None:
        """The part of the traffic that is to blame: the one that was watched, or else the top cause."""
        causes = self.explanation.causes if self.explanation else []
        return self.incident.slice or next(((each.dimension, each.value) for each in causes), None)

    def is_of_new_release(self, run: Run) -> bool:
        """The start is an estimate, so the first runs of a release that is to blame can lie before it."""
        causes = self.explanation.causes if self.explanation else []
        new = (each for each in causes if each.change == "new" and each.dimension in RELEASE_DIMENSIONS)
        return any(is_in_slice(run, (each.dimension, each.value)) for each in new)


def write_incidents(connection: sa.Connection, changed: Sequence[Incident], now: float) -> None:
    if not changed:
        return
    bodies = [msgspec.json.encode(each) for each in changed]
    rows = [(each.id, each.agent, each.kind, b"") for each in changed]
    insert_rows(connection, incidents, COLUMNS, rows)
    connection.execute(
        incidents.update().where(incidents.c.id == sa.bindparam("wanted")),
        [
            {"wanted": each.id, "body": body, "ended_at": now if each.state == "resolved" else None}
            for each, body in zip(changed, bodies, strict=True)
        ],
    )


def earlier_incidents(connection: sa.Connection, incident: Incident) -> list[Incident]:
    """The incidents of the same agent and scorer that started before this one, the latest first."""
    query = sa.select(incidents.c.body).filter_by(agent=incident.agent, kind=incident.kind)
    found = (msgspec.json.decode(body, type=Incident) for body in connection.scalars(query))
    subject = attrgetter("service_name", "environment", "scorer")
    alike = (each for each in found if subject(each) == subject(incident))
    earlier = (each for each in alike if each.started_at < incident.started_at)
    return sorted(earlier, key=attrgetter("started_at"), reverse=True)


class IncidentStore:
    def __init__(self, database: Database) -> None:
        self._database = database

    def find(
        self,
        *,
        state: str | None = None,
        kind: str | None = None,
        agent: str | None = None,
        limit: int | None = None,
        before_seq: int | None = None,
    ) -> list[StoredIncident]:
        """The most recently opened first."""
        query = incidents.select().order_by(incidents.c.seq.desc()).limit(limit)
        if state:
            is_open = incidents.c.ended_at.is_(None)
            query = query.where(is_open if state == "open" else ~is_open)
        if kind:
            query = query.where(incidents.c.kind == kind)
        if agent:
            query = query.where(incidents.c.agent == agent)
        if before_seq is not None:
            query = query.where(incidents.c.seq < before_seq)
        return self._read(query)

    def open_or_after(self, seq: int) -> list[StoredIncident]:
        """The open incidents, and any that were stored after this one. The oldest first."""
        is_wanted = incidents.c.ended_at.is_(None) | (incidents.c.seq > seq)
        return sorted(self._read(incidents.select().where(is_wanted)), key=attrgetter("seq"))

    def get(self, incident_id: str) -> StoredIncident | None:
        return next(iter(self._read(incidents.select().where(incidents.c.id == incident_id))), None)

    def due_for_explaining(
        self, explained_before: float, but_not: Sequence[str] = ()
    ) -> list[StoredIncident]:
        """The incidents never explained, and the open ones whose explanation is older than this."""
        is_stale = incidents.c.ended_at.is_(None) & (incidents.c.explained_at < explained_before)
        query = incidents.select().where(incidents.c.explained_at.is_(None) | is_stale)
        query = query.where(incidents.c.id.not_in(but_not))
        return self._read(query.order_by(incidents.c.explained_at.nulls_first(), incidents.c.kind).limit(20))

    def explain(self, incident_id: str, explanation: Explanation, now: float) -> None:
        self._update(incident_id, explanation=msgspec.json.encode(explanation), explained_at=now)

    def due_for_export(self, ended_after: float) -> list[StoredIncident]:
        """Explained first, since the explanation names the runs that show a drift."""
        is_recent = incidents.c.ended_at.is_(None) | (incidents.c.ended_at >= ended_after)
        is_due = incidents.c.exported.is_(None) & incidents.c.explained_at.is_not(None)
        return self._read(incidents.select().where(is_recent, is_due).order_by(incidents.c.seq))

    def mark_exported(self, incident_id: str) -> None:
        self._update(incident_id, exported=True)

    def ask_to_accept(self, incident_id: str) -> None:
        self._update(incident_id, accept_asked=True)

    def _update(self, incident_id: str, **values: Any) -> None:
        with self._database.ingesting() as connection:
            connection.execute(incidents.update().where(incidents.c.id == incident_id).values(values))

    def _read(self, query: sa.Select[Any]) -> list[StoredIncident]:
        return [
            StoredIncident(
                row.seq,
                msgspec.json.decode(row.body, type=Incident),
                row.explanation and msgspec.json.decode(row.explanation, type=Explanation),
                bool(row.accept_asked),
            )
            for row in self._database.rows(query)
        ]
