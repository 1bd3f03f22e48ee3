"""Finds the runs that a deletion takes."""

import math
from collections import Counter, defaultdict
from collections.abc import Collection
from dataclasses import dataclass
from typing import NamedTuple

import sqlalchemy as sa

from spangauge.base.errors import UserError
from spangauge.detection.behaviour.clock import FUTURE_S
from spangauge.store.db.schema import kept_runs, runs
from spangauge.store.runs.bodies import unpack_without_shared
from spangauge.store.runs.catalogue import start_of
from spangauge.store.runs.open_traces import open_runs_of
from spangauge.store.runs.search import is_of_trace
from spangauge.store.runs.tombstones import (
    ConversationScope,
    DeletedTurn,
    Turns,
    asked_key,
    conversation_key,
    deleted_turns,
    deletion_times,
    goes_with_conversation,
    trace_keys,
    turn_key,
)
from spangauge_scorers import Run

ANYWHERE = ConversationScope()
_OUTLINED = (
    *("id", "trace_id", "service_name", "environment", "agent", "session_id"),
    *("started_at", "duration_s", "input", "output", "content_hint", "complete"),
)


@dataclass
class ConversationRuns:
    """How many of the runs belong to one conversation."""

    service_name: str
    environment: str
    session_id: str
    runs: int

    def __str__(self) -> str:
        conversation = f"conversation {self.session_id!r}" if self.session_id else "no conversation"
        environment = f", environment {self.environment!r}" if self.environment else ""
        return f"{self.runs} of service {self.service_name!r}{environment}, {conversation}"


class Chosen(NamedTuple):
    runs: dict[str, Run]
    """By id, each with only the fields in `_OUTLINED`."""
    keys: set[str]
    """The tombstones that keep them out."""
    open_runs: int = 0


def _outline(body: bytes) -> Run:
    """Without the bulk, so that a long conversation fits in memory."""
    run = unpack_without_shared(body)
    return Run(**{name: getattr(run, name) for name in _OUTLINED})


def expired_copies(connection: sa.Connection) -> list[tuple[int, Run]]:
    """Once retention has deleted a run, only the body of its copy names the conversation."""
    query = sa.select(kept_runs.c.seq, kept_runs.c.body)
    rows = connection.execute(query.where(~sa.exists().where(runs.c.seq == kept_runs.c.seq)).distinct())
    return [(seq, _outline(body)) for seq, body in rows]


def choose(
    connection: sa.Connection,
    trace_ids: Collection[str],
    session_ids: Collection[str],
    scope: ConversationScope,
    copies: list[tuple[int, Run]],
) -> Chosen:
    named = connection.scalars(sa.select(runs.c.body).where(runs.c.session_id.in_(session_ids)))
    members = [
        run
        for run in [*map(_outline, named), *(run for _, run in copies)]
        if run.session_id in session_ids and scope.includes(ConversationScope.of(run))
    ]
    keys = {*trace_ids, *(key for run in members for key in trace_keys(run))}
    unended = open_runs_of(connection, trace_ids, session_ids, scope)
    open_members = [run for run in unended if run.session_id in session_ids]
    for session_id in session_ids:
        places = _places([run for run in (*members, *open_members) if run.session_id == session_id])
        # A repeated request finds no run, and must not then reach every service that uses the id.
        if not places and (scope != ANYWHERE or not deletion_times(connection, [asked_key(session_id)])):
            places = [scope]
        keys.update(conversation_key(session_id, place) for place in places)
        keys.update(asked_key(session_id) for place in places if place != ANYWHERE)
    traces = {*trace_ids, *(run.trace_id for run in (*members, *open_members))}
    stored = {trace_id: _runs_of_trace(connection, trace_id) for trace_id in traces}
    turns: Turns = defaultdict(list)
    for run in members:
        next_at = _next_conversation(run, stored[run.trace_id])
        turns[run.trace_id].append(DeletedTurn.of(run, next_at))
        keys.add(turn_key(run, next_at))
    member_ids = {run.id for run in members}
    buried = dict.fromkeys(keys, math.inf)
    open_in = defaultdict(list)
    for run in open_members:
        open_in[run.trace_id].append(run)
    chosen = {
        run.id: run
        for trace_id in traces
        for run in stored[trace_id]
        if trace_id in trace_ids
        or run.id in member_ids
        or goes_with_conversation(run, buried, turns)
        or _goes_with_open(run, open_in[trace_id])
    }
    return Chosen(chosen, keys, len({run.trace_id for run in unended}))


def _next_conversation(turn: Run, of_trace: list[Run]) -> float:
    """When the turn's agent next began work on another conversation."""
    starts = (
        start_of(run)
        for run in of_trace
        if (run.service_name, run.agent) == (turn.service_name, turn.agent)
        and run.session_id not in (None, turn.session_id)
    )
    return min((start for start in starts if start > start_of(turn)), default=math.inf)


def _goes_with_open(run: Run, open_turns: list[Run]) -> bool:
    """An open turn's agent is not known, so in its service another id may be another user's."""
    if not run.session_id:
        return bool(open_turns)
    is_elsewhere = all(each.service_name != run.service_name for each in open_turns)
    # It began some time before its first saved step. What it called even earlier goes when it ends.
    turns = (DeletedTurn.of(each)._replace(start=start_of(each) - FUTURE_S) for each in open_turns)
    return is_elsewhere and any(each.may_have_called(run) for each in turns)


def left_over(connection: sa.Connection, trace_ids: Collection[str]) -> dict[str, Run]:
    """The runs of these traces that go with a conversation that was deleted before."""
    stored = [run for trace_id in trace_ids for run in _runs_of_trace(connection, trace_id)]
    buried = deletion_times(connection, [key for run in stored for key in trace_keys(run)])
    turns = deleted_turns(connection, buried, stored)
    return {run.id: run for run in stored if goes_with_conversation(run, buried, turns)}


def _places(conversation: list[Run]) -> list[ConversationScope]:
    """Where runs with one id are. Several services have one conversation if one of them calls the others."""
    traces = defaultdict(set)
    for run in conversation:
        traces[ConversationScope.of(run)].add(run.trace_id)
    if traces and {run.trace_id for run in conversation} not in traces.values():
        choice = "--service (service_name in the API)"
        if len({place.service_name for place in traces}) == 1:
            choice = "--environment"
        found = "; ".join(map(str, shares(conversation)))
        raise UserError(
            f"Nothing was deleted: several conversations have this id. Runs: {found}. Add {choice}."
        )
    return list(traces)


def _runs_of_trace(connection: sa.Connection, trace_id: str) -> list[Run]:
    queries = (sa.select(table.c.body).where(is_of_trace(table, trace_id)) for table in (runs, kept_runs))
    return list(map(_outline, connection.scalars(sa.union(*queries))))


def shares(chosen: Collection[Run]) -> list[ConversationRuns]:
    counts = Counter(
        tuple(name or "" for name in (*ConversationScope.of(run), run.session_id)) for run in chosen
    )
    return [
        ConversationRuns(service, environment, id_, n)
        for (service, environment, id_), n in sorted(counts.items())
    ]
