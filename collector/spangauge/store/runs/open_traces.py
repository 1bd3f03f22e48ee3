"""Assembly's shelf: the saved spans of open and provisional runs, beside what it has learned of agents."""

import math
from collections.abc import Collection, Iterable, Mapping
from datetime import UTC, datetime
from typing import Any

import msgspec
import sqlalchemy as sa

from spangauge.base.clock import service_time
from spangauge.store.db.database import Database, chunks
from spangauge.store.db.inserting import insert_rows
from spangauge.store.db.schema import runs, trace_parts
from spangauge.store.runs.buried import buried_parts, loss_key, note_losses
from spangauge.store.runs.learned import Learned, forget_oldest
from spangauge.store.runs.tombstones import ConversationScope, deletion_times, has_tombstones
from spangauge.store.runs.unclaimed_logs import without_unclaimed
from spangauge.traces.assemble import Closing, decode_closing
from spangauge.traces.assemble.shelf import Part, decode_kept
from spangauge_scorers import Run

ANY_INBOX = ""
_ABANDONED_S = 3600.0
"""A trace that is this overdue belongs to an inbox that is gone."""
_COLUMNS = tuple(trace_parts.columns.keys())
_SIZE = sa.func.length(trace_parts.c.body)


def _by_trace(columns: str, table: str, match: str) -> dict[str, sa.TextClause]:
    return {
        "sqlite": sa.text(
            f"SELECT {columns} FROM json_each(:ids) AS trace CROSS JOIN {table} ON {match} LIMIT :most"
        ),
        # OFFSET makes it look each trace up in the index, whatever the planner believes about the table.
        "postgresql": sa.text(
            "SELECT found.* FROM json_array_elements_text(CAST(:ids AS json)) AS trace,"
            f" LATERAL (SELECT {columns} FROM {table} WHERE {match}"
            f" ORDER BY {match.split()[0]} OFFSET 0) AS found LIMIT :most"
        ),
    }


_CLOSINGS = _by_trace("closing", "runs", "runs.id > trace.value AND runs.id < trace.value || '.'")
_PARTS = _by_trace("trace_parts.id, trace_id, due_at, kept", "trace_parts", "trace_id = trace.value")
# For long traces. Only numbers are sorted, and `+ 0` keeps the planner from walking the whole table by `seq`.
_LATEST_SEQS = sa.text(
    "SELECT seq FROM runs WHERE id > :trace AND id < :past ORDER BY seq + 0 DESC LIMIT :most"
)
_LATEST_CLOSINGS = sa.select(runs.c.closing).where(runs.c.seq.in_(_LATEST_SEQS.columns(runs.c.seq)))
_PARTS_OF_ONE = sa.select(*trace_parts.c["id", "trace_id", "due_at", "kept"]).where(
    trace_parts.c.trace_id == sa.bindparam("trace")
)
_OPEN_PARTS = _PARTS_OF_ONE.where(trace_parts.c.kept.is_(None))
_LATEST_KEPT = (
    _PARTS_OF_ONE.where(trace_parts.c.kept.is_not(None))
    .order_by((trace_parts.c.due_at + 0).desc(), trace_parts.c.started_at.desc())
    .limit(sa.bindparam("most"))
)


def _latest(connection: sa.Connection, traces: list[str], most: int) -> tuple[list[bytes], list[Any]]:
    """Traces nearly always have little or nothing stored. If not, they are halved to find the long ones."""
    dialect, asked = connection.dialect.name, {"ids": msgspec.json.encode(traces).decode(), "most": most}
    closings = list(connection.scalars(_CLOSINGS[dialect], asked))
    if len(closings) < most and len(parts := list(connection.execute(_PARTS[dialect], asked))) < most:
        return closings, parts
    if half := len(traces) // 2:
        first, second = _latest(connection, traces[:half], most), _latest(connection, traces[half:], most)
        return first[0] + second[0], first[1] + second[1]
    asked = {"trace": traces[0], "past": f"{traces[0]}.", "most": most}
    parts = [*connection.execute(_OPEN_PARTS, asked), *connection.execute(_LATEST_KEPT, asked)]
    return list(connection.scalars(_LATEST_CLOSINGS, asked)), parts


class OpenTraces(Learned):
    """`inbox` names whose traces these are, such as a partition, so that its next reader takes them up."""

    def __init__(self, database: Database, inbox: str = ANY_INBOX) -> None:
        super().__init__(database)
        self._inbox = inbox

    def recall(self, trace_ids: Collection[bytes], most: int) -> tuple[list[Closing], list[Part]]:
        with self._database.reading() as connection:
            closings, rows = _latest(connection, [trace_id.hex() for trace_id in trace_ids], most)
        parts = [
            Part(id_, bytes.fromhex(trace), at, kept and decode_kept(kept)) for id_, trace, at, kept in rows
        ]
        return list(map(decode_closing, closings)), parts

    def lost_until(self, trace_ids: Collection[bytes]) -> dict[bytes, float]:
        with self._database.reading() as connection:
            if not has_tombstones(connection):
                return {}
            by_key = {loss_key(each): each for each in trace_ids}
            return {by_key[key]: at for key, at in deletion_times(connection, by_key).items()}

    def is_provisional(self, run: Run) -> bool:
        """Whether the run's spans are still kept, so that late ones can replace it."""
        column = trace_parts.c
        query = sa.select(column.kept).where(column.trace_id == run.trace_id, column.kept.is_not(None))
        with self._database.reading() as connection:
            return any(decode_kept(kept).run_id == run.id for kept in connection.scalars(query))

    def bodies(self, part_ids: Collection[int]) -> dict[int, bytes]:
        query = sa.select(trace_parts.c.id, trace_parts.c.body)
        with self._database.reading() as connection:
            return {
                part_id: body
                for chunk in chunks(list(part_ids))
                for part_id, body in connection.execute(query.where(trace_parts.c.id.in_(chunk)))
            }

    def open_traces(self) -> dict[bytes, float]:
        column = trace_parts.c
        is_ours = column.inbox.in_([self._inbox, ANY_INBOX]) | (column.due_at < service_time() - _ABANDONED_S)
        query = sa.select(column.trace_id, sa.func.min(column.due_at)).where(column.kept.is_(None), is_ours)
        with self._database.reading() as connection:
            return {
                bytes.fromhex(trace): at for trace, at in connection.execute(query.group_by(column.trace_id))
            }

    def add(self, parts: Iterable[Part], rewritten: Mapping[int, bytes]) -> None:
        """Leaves out the parts of what was deleted. Adding a part twice does no harm."""
        parts = list(parts)
        with self._database.ingesting() as connection:
            buried: set[int] = set()
            if has_tombstones(connection):
                buried, parts = buried_parts(connection, parts), without_unclaimed(connection, parts)
            rows = [self._row(part) for part in parts if part.id not in buried]
            insert_rows(connection, trace_parts, _COLUMNS, rows)
            note_losses(connection, [part for part in parts if part.id in buried])
            for part_id, body in sorted(rewritten.items()):
                connection.execute(trace_parts.update().filter_by(id=part_id).values(body=body))

    def remove(self, part_ids: list[int]) -> None:
        with self._database.ingesting() as connection:
            for chunk in chunks(part_ids):
                connection.execute(trace_parts.delete().where(trace_parts.c.id.in_(chunk)))

    def _row(self, part: Part) -> tuple[object, ...]:
        kept = part.kept and msgspec.msgpack.encode(part.kept)
        due_at = part.due_at if math.isfinite(part.due_at) else service_time()
        owner = part.service_name, part.environment, part.session_id
        return part.id, part.trace_id.hex(), self._inbox, due_at, kept, *owner, part.started_at, part.body


def delete_buried_parts(
    connection: sa.Connection, trace_ids: Collection[str], session_ids: Collection[str], now: float
) -> None:
    """Call it once the tombstones are written. `session_ids` are the conversations that lose any turn."""
    column = trace_parts.c
    named = sa.select(column.trace_id).where(column.session_id.in_(session_ids))
    query = sa.select(*(each for each in column if each is not column.body))
    rows = {
        row.id: row
        for match in (column.trace_id.in_(named), *map(column.trace_id.in_, chunks(sorted(trace_ids))))
        for row in connection.execute(query.where(match))
    }
    parts = [
        Part(
            row.id,
            bytes.fromhex(row.trace_id),
            0.0,
            row.kept and decode_kept(row.kept),
            row.service_name,
            row.environment,
            row.session_id,
            row.started_at,
            ended_at=now,
        )
        for row in rows.values()
    ]
    # A provisional run's spans would still hold a deleted turn as history, so that run becomes final.
    spared = _of_other_conversations(connection, [e.kept.run_id for e in parts if e.kept], session_ids)
    final = {
        part.id
        for part in parts
        if part.kept
        and (
            part.session_id in session_ids
            or (part.trace_id.hex() in trace_ids and part.kept.run_id not in spared)
        )
    }
    dropped = buried_parts(connection, parts) | final
    note_losses(connection, [part for part in parts if part.id in dropped])
    for chunk in chunks(sorted(dropped)):
        connection.execute(trace_parts.delete().where(column.id.in_(chunk)))


def _of_other_conversations(
    connection: sa.Connection, run_ids: list[str], session_ids: Collection[str]
) -> set[str]:
    query = sa.select(runs.c.id, runs.c.session_id)
    found = (row for ids in chunks(run_ids) for row in connection.execute(query.where(runs.c.id.in_(ids))))
    return {run_id for run_id, session_id in found if session_id and session_id not in session_ids}


def open_runs_of(
    connection: sa.Connection,
    trace_ids: Collection[str],
    session_ids: Collection[str],
    scope: ConversationScope,
) -> list[Run]:
    """Stand-ins for the saved spans, of these traces or conversations, that are in no stored run."""
    column, names = trace_parts.c, ("trace_id", "service_name", "environment", "session_id")
    query = sa.select(column.kept, column.started_at, *column[names]).order_by(column.started_at.desc())
    earliest = {
        tuple(values): datetime.fromtimestamp(started_at, UTC)
        for match in (column.session_id.in_(session_ids), *map(column.trace_id.in_, chunks([*trace_ids])))
        for kept, started_at, *values in connection.execute(query.where(match))
        if not (kept and decode_kept(kept).run_id)
    }
    stand_ins = (
        Run(started_at=at, **dict(zip(names, values, strict=True))) for values, at in earliest.items()
    )
    return [
        run for run in stand_ins if run.trace_id in trace_ids or scope.includes(ConversationScope.of(run))
    ]


def awaiting_a_parent(connection: sa.Connection, session_ids: Collection[str]) -> set[str]:
    """The ids of these conversations' provisional runs that have a missing span above them."""
    column = trace_parts.c
    query = sa.select(column.kept).where(column.session_id.in_(session_ids), column.kept.is_not(None))
    return {kept.run_id for kept in map(decode_kept, connection.scalars(query)) if kept.awaits}


def is_open(connection: sa.Connection, session_ids: Collection[str], since: float) -> bool:
    """Whether a turn of these conversations that began before `since` is still open."""
    column = trace_parts.c
    return bool(
        connection.scalar(
            sa.select(sa.exists().where(column.session_id.in_(session_ids), column.started_at <= since))
        )
    )


def kept_bytes(connection: sa.Connection) -> int:
    """The size of the provisional runs' spans."""
    query = sa.select(sa.func.sum(_SIZE)).where(trace_parts.c.kept.is_not(None))
    return int(connection.scalar(query) or 0)


def shed_parts(connection: sa.Connection, count: int, size: int) -> int:
    """Makes the oldest provisional runs final, until `size` bytes are free. Returns the bytes freed."""
    column, ids, freed = trace_parts.c, [], 0
    oldest = sa.select(column.id, _SIZE).where(column.kept.is_not(None)).order_by(column.due_at).limit(count)
    for part_id, its_size in connection.execute(oldest).all():
        if freed < size:
            ids.append(part_id)
            freed += its_size
    connection.execute(trace_parts.delete().where(column.id.in_(ids)))
    return freed


def delete_kept_parts(connection: sa.Connection, closed_until: float) -> None:
    """Makes the provisional runs of that time and before final."""
    column = trace_parts.c
    connection.execute(trace_parts.delete().where(column.kept.is_not(None), column.due_at <= closed_until))


def expire_parts(connection: sa.Connection, closed_before: float) -> None:
    """Makes old provisional runs final. What was learned of agents that are long gone goes too."""
    delete_kept_parts(connection, closed_before)
    forget_oldest(connection)
