"""Holds runs and saved spans against the tombstones, so that what was deleted is not stored again."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, datetime
from itertools import chain

import sqlalchemy as sa

from spangauge.store.db.database import chunks
from spangauge.store.db.schema import kept_runs, runs, tombstones, trace_parts
from spangauge.store.runs.bodies import unpack_without_shared
from spangauge.store.runs.catalogue import start_of
from spangauge.store.runs.companions import DeletedInTrace, DeletedTurn, open_key, trace_key, trace_keys
from spangauge.store.runs.record import RunRecord
from spangauge.store.runs.search import is_of_trace
from spangauge.store.runs.tombstones import bury, conversation_keys, deletion_times, digest_of, starts_with
from spangauge.store.runs.unfinished_turns import (
    NEIGHBOURS,
    UNFINISHED,
    end_of_turn,
    is_new_turn,
    may_lack_its_root,
    unfinished_key,
)
from spangauge.traces.assemble import Closing, decode_closing
from spangauge.traces.assemble.shelf import Part, decode_kept
from spangauge_scorers import Run

_UNSWEPT = "unswept+"
_OUTLINED = (
    *("id", "trace_id", "span_id", "service_name", "environment", "agent", "session_id"),
    *("started_at", "duration_s", "input", "output", "content_hint", "complete"),
)


def outline(body: bytes) -> Run:
    """Without the bulk, so that a long conversation fits in memory."""
    run = unpack_without_shared(body)
    return Run(**{name: getattr(run, name) for name in _OUTLINED})


def runs_of_trace(connection: sa.Connection, trace_id: str) -> list[Run]:
    queries = (sa.select(table.c.body).where(is_of_trace(table, trace_id)) for table in (runs, kept_runs))
    return list({run.id: run for run in map(outline, connection.scalars(sa.union(*queries)))}.values())


def closings_of(connection: sa.Connection, stored: Iterable[Run]) -> dict[str, Closing]:
    """By id. A kept copy has none."""
    query = sa.select(runs.c.id, runs.c.closing)
    return {
        run_id: decode_closing(packed)
        for ids in chunks([run.id for run in stored])
        for run_id, packed in connection.execute(query.where(runs.c.id.in_(ids)))
    }


def turn_key(key: str, turn: DeletedTurn) -> str:
    """Notes a turn under its trace's `trace_key` or `open_key`."""
    return ":".join(map(str, (key, *turn)))


def deleted_in(connection: sa.Connection, trace_id: str, deleted_at: Mapping[str, float]) -> DeletedInTrace:
    def under(key: str) -> list[DeletedTurn]:
        query = sa.select(tombstones.c.key).where(starts_with(f"{key}:"))
        found = (each.split(":") for each in (connection.scalars(query) if key in deleted_at else ()))
        return [DeletedTurn(each[1], each[2], *map(float, each[3:])) for each in found]

    closed = under(trace_key(trace_id))
    ended = [each for each in closed if each.end < math.inf or not any(e.completes(each) for e in closed)]
    return DeletedInTrace(ended, under(open_key(trace_id)), deleted_at)


def buried_among(connection: sa.Connection, closed: Sequence[RunRecord]) -> set[str]:
    """The ids of those that were deleted. The spans that were kept for their correction go too."""
    deleted_at = deletion_times(connection, (key for each in closed for key in _keys_of(each.run)))
    by_trace = defaultdict(list)
    for record in closed if deleted_at else ():
        by_trace[record.run.trace_id].append(record)
    buried: set[str] = set()
    for trace_id, arriving in by_trace.items():
        buried |= _bury_turns(connection, trace_id, arriving, deleted_at)
        others = {each.run.id: each.run for each in arriving if each.run.id not in buried}
        if trace_id in deleted_at:
            buried.update(others)
        elif any(map(DeletedInTrace([], [], deleted_at).may_reach, others.values())):
            some = sa.select(runs.c.body).where(is_of_trace(runs, trace_id)).limit(NEIGHBOURS)
            stored = [run for run in map(outline, connection.scalars(some)) if run.id not in others]
            deleted_at |= deletion_times(connection, chain(*map(trace_keys, stored)))
            deleted = deleted_in(connection, trace_id, deleted_at)
            roots = {each.run.id for each in arriving if not each.closing.parent_id}
            closings = closings_of(connection, stored) | {each.run.id: each.closing for each in arriving}
            buried |= deleted.companions([*stored, *others.values()], closings, roots) & others.keys()
        if provisional := {each.closing.run_id for each in arriving if each.run.id in buried} - {""}:
            _delete_kept_spans(connection, trace_id, provisional)
    return buried


def _delete_kept_spans(connection: sa.Connection, trace_id: str, run_ids: set[str]) -> None:
    """They are saved before their run is held against the tombstones."""
    column = trace_parts.c
    query = sa.select(column.id, column.kept).where(column.trace_id == trace_id, column.kept.is_not(None))
    found = [part_id for part_id, kept in connection.execute(query) if decode_kept(kept).run_id in run_ids]
    for chunk in chunks(found):
        connection.execute(trace_parts.delete().where(column.id.in_(chunk)))


def _bury_turns(
    connection: sa.Connection, trace_id: str, arriving: list[RunRecord], deleted_at: dict[str, float]
) -> set[str]:
    """Finds the deleted conversations' own turns among the runs of one trace, and notes them."""
    buried = set()
    # A turn that names its conversation comes first, and clears its neighbours of being that turn.
    for record in sorted(arriving, key=lambda each: not each.run.session_id):
        run, closed_at = record.run, record.closed_at
        at = _latest(deleted_at, conversation_keys(run))
        is_from_before = min(closed_at, start_of(run)) <= at
        if run.session_id:
            goes = _follow_turn(connection, record, arriving, deleted_at, is_from_before)
        else:
            goes = open_key(trace_id) in deleted_at
            goes = goes and deleted_in(connection, trace_id, deleted_at).may_be_open_turn(run)
        if goes:
            buried.add(run.id)
            asked_at = at if at > -math.inf else deleted_in(connection, trace_id, deleted_at).asked_at
            # Its late spans may not name the conversation, and the agents that it called may be stored.
            at, turn = max(at, closed_at), DeletedTurn.of(run, asked_at)
            bury(connection, [*trace_keys(run), turn_key(trace_key(trace_id), turn), _UNSWEPT + trace_id], at)
            deleted_at |= dict.fromkeys(trace_keys(run), at)
    return buried


def _follow_turn(
    connection: sa.Connection,
    record: RunRecord,
    arriving: list[RunRecord],
    deleted_at: dict[str, float],
    is_from_before: bool,
) -> bool:
    """Whether a run that names a conversation is of a deleted turn. Notes how long that turn goes on."""
    run, key = record.run, unfinished_key(record.run)
    until = deleted_at.get(
        key, UNFINISHED if is_from_before and may_lack_its_root(record.closing) else -math.inf
    )
    if until == UNFINISHED:
        deleted = deleted_in(connection, run.trace_id, deleted_at)
        if not is_from_before and is_new_turn(connection, record, arriving, deleted):
            until = math.nextafter(start_of(run), -math.inf)
        else:
            until = end_of_turn(connection, record, arriving, deleted)
        bury(connection, [key], until)
        deleted_at[key] = until
    return is_from_before or start_of(run) <= until


def left_over(connection: sa.Connection, trace_id: str) -> dict[str, Run]:
    """The stored runs of a trace that go with a conversation that was deleted before."""
    stored = runs_of_trace(connection, trace_id)
    deleted_at = deletion_times(connection, chain(*map(_keys_of, stored)))
    going = deleted_in(connection, trace_id, deleted_at).companions(stored, closings_of(connection, stored))
    return {run.id: run for run in stored if run.id in going}


def unswept_traces(connection: sa.Connection) -> list[str]:
    """The traces that showed only after a deletion that they are of the deleted conversation."""
    keys = connection.scalars(sa.select(tombstones.c.key).where(starts_with(_UNSWEPT)))
    return [key.removeprefix(_UNSWEPT) for key in keys]


def note_swept(connection: sa.Connection, trace_ids: list[str]) -> None:
    for keys in chunks([_UNSWEPT + each for each in trace_ids]):
        connection.execute(tombstones.delete().where(tombstones.c.key.in_(keys)))


def stand_in(part: Part) -> Run:
    """What is known of the run whose spans these are."""
    return Run(
        trace_id=part.trace_id.hex(),
        service_name=part.service_name,
        environment=part.environment,
        session_id=part.session_id,
        started_at=datetime.fromtimestamp(part.started_at, UTC),
    )


def buried_parts(connection: sa.Connection, parts: Sequence[Part]) -> set[int]:
    """The ids of the saved spans that belong to something deleted."""
    owners = [(part, stand_in(part)) for part in parts]
    deleted_at = deletion_times(connection, (key for _, run in owners for key in _keys_of(run)))
    buried, turns, going_on = set(), defaultdict(list), set()
    for part, run in owners:
        if part.started_at <= (at := _latest(deleted_at, conversation_keys(run))):
            buried.add(part.id)
            turns[part.trace_id].append(turn := DeletedTurn.of(run, at))
            if not (part.kept and part.kept.run_id):  # a closed run tells its own times
                bury(connection, [key := open_key(part.trace_id.hex()), turn_key(key, turn)], at)
                deleted_at[key] = at
                if (key := unfinished_key(run)) not in deleted_at:
                    bury(connection, [key], UNFINISHED)
                    deleted_at[key] = UNFINISHED
    for part, run in owners:
        if part.session_id and part.started_at <= deleted_at.get(unfinished_key(run), -math.inf):
            buried.add(part.id)
            if not part.kept:  # its spans may be in a part that is shared with other conversations
                going_on.add(part.trace_id)
    for part, run in owners:
        if run.trace_id in deleted_at or (part.trace_id in going_on and not (part.session_id or part.kept)):
            buried.add(part.id)
        # A span with another id does not clear its records here: an agent that the turn called may have one.
        elif not part.session_id or part.claims_logs:
            deleted = deleted_in(connection, run.trace_id, deleted_at)
            around = deleted.ended + deleted.still_open or turns[part.trace_id]
            # Spans of several runs may be in it, and only its start is known.
            if any(each.may_last_until(part.started_at) for each in around):
                buried.add(part.id)
        if part.session_id and not part.kept and open_key(run.trace_id) in deleted_at:
            # An agent that the turn has called may have an id of its own.
            still_open = deleted_in(connection, run.trace_id, deleted_at).still_open
            here = [e for e in still_open if e.is_beside(run) and part.started_at <= e.deleted_at < math.inf]
            if here and min(each.start for each in here) <= _open_since(connection, part):
                buried.add(part.id)
    return buried


def loss_key(trace_id: bytes) -> str:
    return digest_of("lost", trace_id.hex())


def note_losses(connection: sa.Connection, dropped: list[Part]) -> None:
    """A part may also have held steps of other runs, which must not fail for lack of them."""
    until = deletion_times(connection, [loss_key(part.trace_id) for part in dropped])
    for part in dropped:
        key = loss_key(part.trace_id)
        until[key] = max(until.get(key, 0.0), part.ended_at)
    for key, at in sorted(until.items()):
        bury(connection, [key], at)


def _open_since(connection: sa.Connection, part: Part) -> float:
    """The start of the first saved step of the part's conversation in its trace."""
    query = sa.select(trace_parts.c.started_at).filter_by(
        trace_id=part.trace_id.hex(), session_id=part.session_id, kept=None
    )
    return min([part.started_at, *connection.scalars(query)])


def _keys_of(run: Run) -> list[str]:
    named = [*conversation_keys(run), unfinished_key(run)] if run.session_id else []
    return [run.trace_id, open_key(run.trace_id), *named, *trace_keys(run)]


def _latest(deleted_at: Mapping[str, float], keys: list[str]) -> float:
    return max((deleted_at.get(key, -math.inf) for key in keys), default=-math.inf)
