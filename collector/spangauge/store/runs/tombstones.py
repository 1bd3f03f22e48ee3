"""Remembers what was deleted, so that a replayed inbox, a late span or a later turn cannot bring it back.

A key is a trace's id or a digest, since applications also put names and addresses in a conversation's id.
"""

import hashlib
import math
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain
from typing import NamedTuple

import msgspec
import sqlalchemy as sa

from spangauge.base.metrics.labels import label_value
from spangauge.detection.behaviour.clock import FUTURE_S
from spangauge.store.db.database import chunks
from spangauge.store.db.inserting import insert_rows
from spangauge.store.db.schema import tombstones
from spangauge.store.runs.catalogue import start_of
from spangauge.store.runs.history import ComparableTurn, Quote
from spangauge.traces.assemble.shelf import Part
from spangauge_scorers import Run

_FIND = tombstones.select().where(tombstones.c.key.in_(sa.bindparam("keys", expanding=True)))
_UNSWEPT = "unswept+"
_ANY = sa.select(tombstones.c.deleted_at).limit(1)
_CLOCK_SKEW_S = 2.0


class ConversationScope(NamedTuple):
    """Narrows down which conversations an id refers to. A field that is None matches any value."""

    service_name: str | None = None
    environment: str | None = None

    @classmethod
    def of(cls, run: Run) -> "ConversationScope":
        return cls(label_value(run.service_name), label_value(run.environment))

    def includes(self, other: "ConversationScope") -> bool:
        return all(mine is None or mine == theirs for mine, theirs in zip(self, other, strict=True))


class DeletedTurn(NamedTuple):
    """When a deleted conversation went on in a trace. Its service and id are digests."""

    service: str
    session: str
    start: float
    end: float
    next_at: float
    """When its agent began another conversation in this trace."""

    @classmethod
    def of(cls, run: Run, next_at: float = math.inf) -> "DeletedTurn":
        return cls(*_owner_digests(run), start_of(run), _end_of(run), next_at)

    def may_have_called(self, run: Run) -> bool:
        """Another service has its own clock, and may take its work from a queue after the turn has ended."""
        service, session = _owner_digests(run)
        start, end = self.start, self.end
        if service != self.service:
            start, end = start - _CLOCK_SKEW_S, max(end, self.next_at)
        return session == self.session or (start_of(run) <= end and start <= _end_of(run))


Turns = dict[str, list[DeletedTurn]]
"""By trace id."""


def _owner_digests(run: Run) -> tuple[str, str]:
    return _digest(run.service_name or ""), _digest(run.session_id or "")


def _end_of(run: Run) -> float:
    return start_of(run) + run.duration_s if run.complete and run.duration_s is not None else math.inf


def conversation_key(session_id: str, scope: ConversationScope) -> str:
    """The conversation was deleted. Turns that begin afterwards are new."""
    return (
        _digest(session_id)
        if scope == ConversationScope()
        else _digest("conversation", *map(repr, scope), session_id)
    )


def conversation_keys(run: Run) -> list[str]:
    """The tombstone keys of the run's conversation, one for each scope that includes the run."""
    if not run.session_id:
        return []
    service, environment = ConversationScope.of(run)
    return [
        conversation_key(run.session_id, ConversationScope(*pair)) for pair in _with_any(service, environment)
    ]


def gap_key(run: Run) -> str:
    """Some turn was deleted from the run's conversation or, if it has no id, from its service."""
    return _digest("gap", *map(repr, ConversationScope.of(run)), run.session_id or "")


def asked_key(session_id: str) -> str:
    """Some service's conversation of this id was deleted."""
    return _digest("asked", session_id)


def deleted_turn_key(run: Run, turn: ComparableTurn) -> str:
    """This question and answer were deleted. They stand in for a conversation's id."""
    return _digest("turn", *map(repr, ConversationScope.of(run)), turn.question, turn.answer)


def stored_turn_key(run: Run, turn: ComparableTurn) -> str:
    """This turn was not deleted, although others of its conversation were."""
    calls = msgspec.json.encode(
        [(each.name, each.args or {}) for each in turn.calls], enc_hook=str, order="sorted"
    )
    return f"{gap_key(run)}+{_digest(turn.question, turn.answer, calls.decode())}"


def forget_stored_turns(connection: sa.Connection, deleted: Iterable[Run]) -> None:
    """A further deletion in these runs' conversations outdates what was noted as stored."""
    for place in set(map(gap_key, deleted)):
        connection.execute(tombstones.delete().where(_starts_with(f"{place}+")))


def quote_key(run: Run, quote: Quote) -> str:
    """This message was deleted from the run's conversation."""
    return ":".join(map(str, (gap_key(run), *quote)))


def quotes_of(connection: sa.Connection, run: Run) -> set[Quote]:
    query = sa.select(tombstones.c.key).where(_starts_with(f"{gap_key(run)}:"))
    parts = (key.split(":") for key in connection.scalars(query))
    return {Quote(int(initial), int(length), digest) for _, initial, length, digest in parts}


def trace_keys(run: Run) -> tuple[str, str]:
    """The run's trace went with a deleted conversation, and that conversation was with this run's agent."""
    agent = repr((run.service_name, run.agent))
    return _digest("trace", run.trace_id), _digest("trace", run.trace_id, agent)


def turn_key(run: Run, next_at: float = math.inf) -> str:
    """This turn was deleted with its conversation."""
    return ":".join(map(str, (trace_keys(run)[0], *DeletedTurn.of(run, next_at))))


def deleted_turns(connection: sa.Connection, deleted_at: Mapping[str, float], runs: Iterable[Run]) -> Turns:
    """Those in the runs' traces. `deleted_at` tells which traces have any."""
    turns: Turns = {}
    for key, trace_id in {trace_keys(run)[0]: run.trace_id for run in runs}.items() if deleted_at else ():
        if key in deleted_at:
            found = connection.scalars(sa.select(tombstones.c.key).where(_starts_with(f"{key}:")))
            parts = (each.split(":") for each in found)
            turns[trace_id] = [DeletedTurn(each[1], each[2], *map(float, each[3:])) for each in parts]
    return turns


def bury(connection: sa.Connection, keys: Iterable[str], now: float) -> None:
    rows = [(key, now) for key in sorted(set(keys))]
    renewed = "(key) DO UPDATE SET deleted_at = excluded.deleted_at"
    insert_rows(connection, tombstones, ("key", "deleted_at"), rows, renewed)


def has_tombstones(connection: sa.Connection) -> bool:
    return connection.scalar(_ANY) is not None


def deletion_times(connection: sa.Connection, keys: Iterable[str]) -> dict[str, float]:
    """The time of each key's tombstone. Keys without one are left out."""
    return {key: at for chunk in chunks([*{*keys}]) for key, at in connection.execute(_FIND, {"keys": chunk})}


def buried_among(connection: sa.Connection, closed: Sequence[tuple[Run, float]]) -> set[str]:
    """Takes runs, each with its time of closing, and returns the ids of those that were deleted."""
    keys = [key for run, _ in closed for key in (run.trace_id, *conversation_keys(run), *trace_keys(run))]
    keys += [_open_key(run.trace_id) for run, _ in closed if not run.session_id]
    deleted_at = deletion_times(connection, keys)
    members = {}
    for run, closed_at in closed:
        began_at = min(closed_at, start_of(run))
        if began_at <= (at := max(deleted_at.get(key, -math.inf) for key in ["", *conversation_keys(run)])):
            members[run.id] = run
            # Its late spans may not name the conversation, and the agents that it called may be stored.
            at = max(at, closed_at)
            bury(connection, [*trace_keys(run), turn_key(run), _UNSWEPT + run.trace_id], at)
            deleted_at |= dict.fromkeys(trace_keys(run), at)
    turns = deleted_turns(connection, deleted_at, (run for run, _ in closed))
    return {
        run.id
        for run, _ in closed
        if run.id in members
        or run.trace_id in deleted_at
        or goes_with_conversation(run, deleted_at, turns)
        or (not run.session_id and _may_be_from_before(run, deleted_at.get(_open_key(run.trace_id))))
    }


def unswept_traces(connection: sa.Connection) -> list[str]:
    """The traces that showed only after a deletion that they are of the deleted conversation."""
    keys = connection.scalars(sa.select(tombstones.c.key).where(_starts_with(_UNSWEPT)))
    return [key.removeprefix(_UNSWEPT) for key in keys]


def note_swept(connection: sa.Connection, trace_ids: list[str]) -> None:
    for keys in chunks([_UNSWEPT + each for each in trace_ids]):
        connection.execute(tombstones.delete().where(tombstones.c.key.in_(keys)))


def buried_parts(connection: sa.Connection, parts: Sequence[Part]) -> set[int]:
    """The ids of the saved spans that belong to something deleted."""
    keys = {
        part.id: conversation_keys(
            Run(service_name=part.service_name, environment=part.environment, session_id=part.session_id)
        )
        for part in parts
    }
    traces = {part.trace_id.hex() for part in parts}
    deleted_at = deletion_times(connection, [*traces, *map(_open_key, traces), *chain(*keys.values())])
    buried = set()
    for part in parts:
        at = max(deleted_at.get(key, -math.inf) for key in ["", *keys[part.id]])
        if part.started_at <= at:
            buried.add(part.id)
            bury(connection, [key := _open_key(part.trace_id.hex())], at)
            deleted_at[key] = at
    return buried | {
        part.id
        for part in parts
        if (trace := part.trace_id.hex()) in deleted_at
        or (not part.session_id and _open_key(trace) in deleted_at)
    }


def _open_key(trace_id: str) -> str:
    """A conversation was deleted while it was open in this trace. Its other spans may not name it."""
    return _digest("open", trace_id)


def goes_with_conversation(run: Run, deleted_at: Mapping[str, float], turns: Turns) -> bool:
    """A deleted conversation takes its traces' other runs along, since an inner agent may use an id of its
    own. A batch job puts many conversations in one trace, so a run with another id stays if it is the same
    agent's, or if no deleted turn can have called it."""
    of_trace, of_agent = trace_keys(run)
    if not _may_be_from_before(run, deleted_at.get(of_trace)):
        return False
    if not run.session_id:
        return True
    known = turns.get(run.trace_id)
    return of_agent not in deleted_at and (not known or any(each.may_have_called(run) for each in known))


def _may_be_from_before(run: Run, deleted_at: float | None) -> bool:
    """A daemon's trace goes on for ever, and what begins there after a deletion is new."""
    return deleted_at is not None and (not run.complete or start_of(run) <= deleted_at + FUTURE_S)


def _starts_with(prefix: str) -> sa.ColumnElement[bool]:
    return (tombstones.c.key > prefix) & (tombstones.c.key < f"{prefix}~")


def _with_any(service: str | None, environment: str | None) -> list[tuple[str | None, str | None]]:
    return [(None, None), (service, None), (None, environment), (service, environment)]


def _digest(*parts: str) -> str:
    return hashlib.sha256("\0".join(parts).encode(errors="replace")).hexdigest()
