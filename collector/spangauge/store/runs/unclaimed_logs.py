"""Saved log records that name no conversation. They may be any deleted one's, so each deletion takes them.

Their part stays with blank records, or their run would be scored as if they had never been sent. A trace that
is in memory still has them, and replaces that part once their span has shown whose they are.
"""

from collections.abc import Iterator

import sqlalchemy as sa

from spangauge.base.metrics.labels import label_value
from spangauge.base.sqlite.free_space import STEP_BYTES, TIGHT_STEP_BYTES
from spangauge.store.db.database import Database, chunks
from spangauge.store.db.schema import tombstones, trace_parts
from spangauge.store.runs.tombstones import ConversationScope, bury, digest_of, starts_with
from spangauge.traces.assemble.packing import with_blank_logs
from spangauge.traces.assemble.shelf import Part, decode_kept

_KEY = "unclaimed:"
_BODIES_PER_QUERY = 32
_PAGE_BYTES = 4096


def bury_unclaimed(connection: sa.Connection, scope: ConversationScope, now: float) -> None:
    """Assembly may still hold such records, and save them later."""
    bury(connection, [_KEY + ":".join("" if name is None else digest_of(name) for name in scope)], now)


def without_unclaimed(connection: sa.Connection, parts: list[Part]) -> list[Part]:
    """For parts that are about to be saved."""
    deletions = _deletions(connection)
    return [
        part._replace(body=with_blank_logs(part.body) or part.body) if _may_go(part, deletions) else part
        for part in parts
    ]


def empty_unclaimed(database: Database) -> None:
    """In steps that fit on a nearly full disk."""
    column = trace_parts.c
    query = sa.select(*column["id", "kept", "service_name", "environment", "started_at"])
    with database.reading() as connection:
        deletions = _deletions(connection)
        rows = connection.execute(query.where(column.session_id.is_(None)))
        unnamed = (
            Part(id_, b"", 0.0, kept and decode_kept(kept), service, environment, None, at)
            for id_, kept, service, environment, at in rows
        )
        part_ids = sorted(part.id for part in unnamed if _may_go(part, deletions))
    update = trace_parts.update().where(column.id == sa.bindparam("part"))
    for step in _emptied_bodies(database, part_ids):
        with database.writing() as connection:
            connection.execute(update, [{"part": id_, "body": body} for id_, body in step.items()])


def _emptied_bodies(database: Database, part_ids: list[int]) -> Iterator[dict[int, bytes]]:
    query = sa.select(trace_parts.c.id, trace_parts.c.body)
    most = TIGHT_STEP_BYTES if database.is_short_of_room() else STEP_BYTES
    step: dict[int, bytes] = {}
    size = 0
    for ids in chunks(part_ids, _BODIES_PER_QUERY):
        with database.reading() as connection:
            rows = connection.execute(query.where(trace_parts.c.id.in_(ids))).all()
        for part_id, body in rows:
            if emptied := with_blank_logs(body):
                step[part_id] = emptied
                size += max(len(body), _PAGE_BYTES)
            if size >= most:
                yield step
                step, size = {}, 0
    if step:
        yield step


def _deletions(connection: sa.Connection) -> list[tuple[list[str], float]]:
    rows = connection.execute(tombstones.select().where(starts_with(_KEY)))
    return [(key.split(":")[1:], at) for key, at in rows]


def _may_go(part: Part, deletions: list[tuple[list[str], float]]) -> bool:
    """A part that states no service or environment may be of any."""
    if part.session_id or (part.kept and not part.kept.only_logs):
        return False
    return any(
        part.started_at <= at
        and all(
            not (name and asked) or digest_of(label_value(name)) == asked
            for name, asked in zip((part.service_name, part.environment), scope, strict=True)
        )
        for scope, at in deletions
    )
