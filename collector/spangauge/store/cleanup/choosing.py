"""Finds the runs that a deletion takes."""

import math
from collections import Counter, defaultdict
from collections.abc import Collection
from dataclasses import dataclass
from typing import NamedTuple

import sqlalchemy as sa

from spangauge.base.errors import UserError
from spangauge.store.cleanup.turn_start import lead_of
from spangauge.store.db.schema import kept_runs, runs
from spangauge.store.runs.buried import closings_of, outline, runs_of_trace, turn_key
from spangauge.store.runs.companions import DeletedInTrace, DeletedTurn, open_key, trace_key, trace_keys
from spangauge.store.runs.open_traces import awaiting_a_parent, open_runs_of
from spangauge.store.runs.tombstones import ConversationScope, asked_key, conversation_key, deletion_times
from spangauge.store.runs.unfinished_turns import unfinished_among, unfinished_key
from spangauge_scorers import Run

ANYWHERE = ConversationScope()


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
    """By id, each as its `outline`."""
    keys: set[str]
    """The tombstones that keep them out."""
    open_runs: int
    unfinished: set[str]
    """The tombstones that keep out the rest of the turns that may still be going on."""


def expired_copies(connection: sa.Connection) -> list[tuple[int, Run]]:
    """Once retention has deleted a run, only the body of its copy names the conversation."""
    query = sa.select(kept_runs.c.seq, kept_runs.c.body)
    rows = connection.execute(query.where(~sa.exists().where(runs.c.seq == kept_runs.c.seq)).distinct())
    return [(seq, outline(body)) for seq, body in rows]


def choose(
    connection: sa.Connection,
    trace_ids: Collection[str],
    session_ids: Collection[str],
    scope: ConversationScope,
    copies: list[tuple[int, Run]],
    now: float = math.inf,
) -> Chosen:
    named = connection.scalars(sa.select(runs.c.body).where(runs.c.session_id.in_(session_ids)))
    members = [
        run
        for run in [*map(outline, named), *(run for _, run in copies)]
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
    member_ids = {run.id for run in members}
    chosen: dict[str, Run] = {}
    for trace_id in traces:
        stored = runs_of_trace(connection, trace_id)
        member_ids |= _earlier_turns(stored, member_ids)
        turns = [run for run in stored if run.id in member_ids]
        others = [run for run in stored if run.id not in member_ids]
        deleted = DeletedInTrace(
            [DeletedTurn.of(run, math.inf) for run in turns],
            [
                DeletedTurn.of(run, math.inf)._replace(lead_s=lead_of(connection, run))
                for run in open_members
                if run.trace_id == trace_id
            ],
            dict.fromkeys([open_key(trace_id), *(key for run in turns for key in trace_keys(run))], math.inf),
        )
        for turn in deleted.among(others).ended:
            keys.add(turn_key(trace_key(trace_id), turn._replace(deleted_at=now)))
        for turn in deleted.unended:  # its lead cannot be read again once the spans have gone
            keys.add(turn_key(open_key(trace_id), turn._replace(deleted_at=now)))
        going = member_ids | deleted.companions(others, closings_of(connection, others))
        chosen |= {run.id: run for run in stored if trace_id in trace_ids or run.id in going}
    pieces, awaiting = unfinished_among(connection, members), awaiting_a_parent(connection, session_ids)
    sub_agents = [run for run in pieces if run.complete and run.id in awaiting]
    open_traces = {run.trace_id for run in (*unended, *sub_agents)}
    return Chosen(chosen, keys, len(open_traces), set(map(unfinished_key, (*pieces, *open_members))))


def _earlier_turns(stored: list[Run], member_ids: set[str]) -> set[str]:
    """Turns under one long span that became final before that span came and named their conversation."""
    spans = {run.span_id for run in stored if run.id in member_ids and run.complete} - {None}
    return {run.id for run in stored if run.span_id in spans and run.complete and not run.session_id}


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


def shares(chosen: Collection[Run]) -> list[ConversationRuns]:
    counts = Counter(
        tuple(name or "" for name in (*ConversationScope.of(run), run.session_id)) for run in chosen
    )
    return [
        ConversationRuns(service, environment, id_, n)
        for (service, environment, id_), n in sorted(counts.items())
    ]
