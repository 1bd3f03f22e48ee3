"""Tells the rest of a turn that was deleted before its root came from the conversation's next turn.

Both begin after the deletion. A tombstone for the conversation in that one trace holds the time until
which runs are the deleted turn's. It is `UNFINISHED` until the turn's root or a new turn is seen.
"""

from collections.abc import Collection, Iterable

import sqlalchemy as sa

from spangauge.store.db.schema import runs
from spangauge.store.runs.catalogue import start_of
from spangauge.store.runs.companions import DeletedInTrace, end_of, trace_keys
from spangauge.store.runs.history import Quote
from spangauge.store.runs.record import RunRecord
from spangauge.store.runs.search import is_of_trace
from spangauge.store.runs.tombstones import digest_of, quotes_of
from spangauge.traces.assemble import Closing, decode_closing
from spangauge.traces.assemble.shelf import KEPT_FOR_S
from spangauge_scorers import Run

UNFINISHED = 1e18
NEIGHBOURS = 100
"""So many stored runs of a trace tell whether it is a batch."""


def unfinished_key(run: Run) -> str:
    """It names no service, since the turn may go on in another."""
    return digest_of("unfinished", run.trace_id, run.session_id or "")


def may_lack_its_root(closing: Closing) -> bool:
    """A whole run whose parent was overdue may be one sub-agent of a pipeline."""
    return not closing.complete or bool(closing.parent_id and closing.lacked_a_parent)


def unfinished_among(connection: sa.Connection, stored: Iterable[Run]) -> list[Run]:
    """Those of these runs that may be a piece of a turn that is still going on."""
    found = []
    for run in stored:
        packed = connection.scalar(sa.select(runs.c.closing).where(runs.c.id == run.id))
        closing = decode_closing(packed) if packed else None
        if closing and may_lack_its_root(closing) and not _is_a_turn(connection, run, closing, ()):
            found.append(run)
    return found


def is_new_turn(
    connection: sa.Connection, record: RunRecord, arriving: Collection[RunRecord], deleted: DeletedInTrace
) -> bool:
    """For a run that began after the deletion. In doubt it is not: deleted words must not come back."""
    run = record.run
    if start_of(run) > deleted.asked_at + KEPT_FOR_S or _is_a_turn(connection, run, record.closing, arriving):
        return True
    if not record.closing.complete:  # any stage of a pipeline then goes by the pipeline's name
        return False
    # A chat may run under one long span. Its agent is then asked something new, after earlier turns.
    if not (run.history and run.input and trace_keys(run)[1] in deleted.deleted_at):
        return False
    return Quote.of(run.input.strip()) not in quotes_of(connection, run)


def end_of_turn(
    connection: sa.Connection, record: RunRecord, arriving: Collection[RunRecord], deleted: DeletedInTrace
) -> float:
    """When a deleted turn ended, if this run of it shows that."""
    run = record.run
    if _is_a_turn(connection, run, record.closing, arriving):
        return end_of(run)
    pieces = deleted.ended + deleted.unended
    is_around = any(each.is_beside(run) and each.began_during(run) for each in pieces)
    # Its parent has come or is remote. Other runs under that parent close with it.
    return record.closed_at if is_around and not may_lack_its_root(record.closing) else UNFINISHED


def _is_a_turn(
    connection: sa.Connection, run: Run, closing: Closing, arriving: Collection[RunRecord]
) -> bool:
    """It has no parent, or one under which its agent also serves other conversations, as in a batch job."""
    if not (closing.complete and closing.parent_id):
        return closing.complete
    stored = sa.select(runs.c.closing).where(
        is_of_trace(runs, run.trace_id),
        runs.c.agent == run.agent,
        runs.c.session_id.is_distinct_from(run.session_id),
    )
    others = [each.closing for each in arriving if each.run.session_id != run.session_id]
    others += map(decode_closing, connection.scalars(stored.limit(NEIGHBOURS)))
    return any(
        each.complete and (each.parent_id, each.agent) == (closing.parent_id, closing.agent)
        for each in others
    )
