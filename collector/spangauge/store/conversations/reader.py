"""Finds conversations, and reads their turns."""

from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any

import msgspec
import sqlalchemy as sa

from spangauge.base.metrics.labels import label_value
from spangauge.base.text import clean
from spangauge.store.conversations.whole import MOST_TURNS
from spangauge.store.db.database import Database, chunks
from spangauge.store.db.schema import conversation_turns, conversations, outcomes, runs, scores
from spangauge.store.runs.bodies import unpack_without_shared
from spangauge.store.runs.reader import PAGE_BYTES, RUNS_PER_READ, StoredRun, StoredScore, load_runs
from spangauge.store.runs.search import heir_seq

OPENING_CHARACTERS = 200

_turn = conversation_turns.c
_IN_ORDER = (_turn.at, _turn.run_seq)
_IS_OF_WHOLE = scores.c.conversation_id.is_not(None) | sa.exists().where(
    outcomes.c.run_seq == scores.c.run_seq, outcomes.c.name == scores.c.scorer, outcomes.c.is_of_conversation
)


class ConversationScore(StoredScore):
    run_id: str
    """The run that holds the score, and under which it is reviewed."""


class StoredConversation(msgspec.Struct):
    id: str
    session_id: str | None
    service_name: str | None
    environment: str | None
    agent: str
    """That of its last turn."""
    turns: int
    started_at: datetime
    last_turn_at: datetime
    is_open: bool
    scores: list[ConversationScore] = []
    """Those of the conversation as a whole. Each run has its own."""
    failed_turns: int = 0
    opening: str | None = None
    """The start of the first turn's input."""


class ConversationReader:
    def __init__(self, database: Database) -> None:
        self._database = database

    def page(
        self, limit: int, before: int | None = None, **names: str
    ) -> tuple[list[StoredConversation], int | None]:
        """The matching conversations, the latest to begin first, and the `before` of the next page."""
        query = conversations.select().order_by(conversations.c.seq.desc()).limit(limit + 1)
        for column, name in names.items():
            if name := clean(name):
                query = query.filter_by(**{column: label_value(name) if column == "agent" else name})
        if before is not None:
            query = query.where(conversations.c.seq < before)
        with self._database.reading() as connection:
            rows = connection.execute(query).all()
            found = [each for chunk in chunks(rows[:limit]) for each in _described(connection, chunk)]
        return found, rows[limit - 1].seq if len(rows) > limit else None

    def get(self, key: str) -> StoredConversation | None:
        """By its id, or by that of one of its runs."""
        key = clean(key).lower()
        named = sa.select(runs.c.seq).filter_by(id=key).union(heir_seq(key))
        of_run = sa.select(_turn.conversation_seq).where(_turn.run_seq.in_(named))
        is_it = conversations.c.seq.in_(of_run) if "-" in key else conversations.c.id == key
        with self._database.reading() as connection:
            rows = connection.execute(conversations.select().where(is_it)).all()
            return next(iter(_described(connection, rows)), None)

    def run_ids(self, conversation_id: str) -> list[str]:
        """Oldest first."""
        query = _turns_of(conversation_id).add_columns(runs.c.id).where(runs.c.seq == _turn.run_seq)
        return [run_id for _, run_id in self._database.rows(query)]

    def turns(self, conversation_id: str, offset: int = 0) -> list[StoredRun]:
        """As many as fit in a page, oldest first. Only the very first has its history."""
        found: list[StoredRun] = []
        room = PAGE_BYTES
        with self._database.reading() as connection:
            seqs = connection.scalars(_turns_of(conversation_id).offset(offset).limit(MOST_TURNS)).all()
            if not offset:
                found, seqs = load_runs(connection, seqs[:1]), seqs[1:]
            for at in range(0, len(seqs), RUNS_PER_READ):
                for stored in load_runs(connection, seqs[at : at + RUNS_PER_READ], with_history=False):
                    stored.run.tools, stored.run.context, stored.run.inputs = None, [], None
                    if (room := room - len(msgspec.json.encode(stored.run))) < 0 and found:
                        return found
                    found.append(stored)
        return found


def _turns_of(conversation_id: str) -> sa.Select[Any]:
    its = _turn.conversation_seq == conversations.c.seq, conversations.c.id == conversation_id
    return sa.select(_turn.run_seq).where(*its).order_by(*_IN_ORDER)


def _described(connection: sa.Connection, rows: Sequence[sa.Row[Any]]) -> list[StoredConversation]:
    found = {
        row.seq: StoredConversation(
            row.id,
            row.session_id,
            row.service_name,
            row.environment,
            row.agent,
            row.turns,
            datetime.fromtimestamp(row.started_at, UTC),
            datetime.fromtimestamp(row.last_at, UTC),
            row.heard_at is not None,
        )
        for row in rows
    }
    theirs = sa.select(_turn.conversation_seq).where(_turn.conversation_seq.in_(found))
    scored = theirs.where(scores.c.run_seq == _turn.run_seq)
    whole = scored.add_columns(*scores.c[StoredScore.__struct_fields__], runs.c.id)
    whole = whole.where(_IS_OF_WHOLE, runs.c.seq == _turn.run_seq)
    latest = {(seq, cells[0]): cells for seq, *cells in connection.execute(whole.order_by(*_IN_ORDER))}
    for seq, scorer in sorted(latest):
        found[seq].scores.append(ConversationScore(*latest[seq, scorer]))
    failed = scored.add_columns(sa.func.count(_turn.run_seq.distinct())).group_by(_turn.conversation_seq)
    for seq, count in connection.execute(failed.where(scores.c.outcome == "fail", ~_IS_OF_WHOLE)):
        found[seq].failed_turns = count
    first = sa.select(_turn.run_seq).where(_turn.conversation_seq == conversations.c.seq)
    first_seq = first.order_by(*_IN_ORDER).limit(1).correlate(conversations).scalar_subquery()
    openings = sa.select(conversations.c.seq, runs.c.body).join_from(
        conversations, runs, runs.c.seq == first_seq
    )
    for seq, body in connection.execute(openings.where(conversations.c.seq.in_(found))):
        said = unpack_without_shared(body).input
        found[seq].opening = said and said[:OPENING_CHARACTERS]
    return list(found.values())
