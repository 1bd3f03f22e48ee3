"""Works out in memory where a batch of runs belongs, and writes that with a few statements."""

from collections import defaultdict
from collections.abc import Sequence
from functools import cache
from operator import attrgetter

import msgspec
import sqlalchemy as sa

from spangauge.store.conversations.keys import Links, id_of_opening, id_of_session
from spangauge.store.db.inserting import insert_rows
from spangauge.store.db.schema import conversation_turns, conversations

CANDIDATES = 100
"""Of the stored turns that ended on the same words, only the latest are looked at."""


class UngroupedTurn(msgspec.Struct, array_like=True, gc=False):
    seq: int
    run_id: str
    service_name: str | None
    environment: str | None
    session_id: str | None
    agent: str
    at: float
    is_live: bool = True
    links: Links = Links()
    home: str | None = None
    """The conversation of the provisional run that it replaces, if they say the same."""


class _Row(msgspec.Struct, gc=False):
    """Of `conversations`."""

    seq: int
    id: str
    service_name: str | None
    environment: str | None
    session_id: str | None
    agent: str
    turns: int
    started_at: float
    last_at: float
    last_seq: int
    heard_at: float | None = None
    closings: int = 0


class _Turn(msgspec.Struct, gc=False):
    """Of `conversation_turns`."""

    run_seq: int
    conversation_seq: int
    at: float
    follows: bytes | None
    said: bytes | None


_turn = conversation_turns.c
_JOINED = sa.select(conversation_turns, conversations).where(_turn.conversation_seq == conversations.c.seq)
_ENDING_IN = (
    _JOINED.where(_turn.said == sa.bindparam("said")).order_by(_turn.run_seq.desc()).limit(CANDIDATES)
)
_WITH_IDS = conversations.select().where(conversations.c.id.in_(sa.bindparam("ids", expanding=True)))
_COLUMNS, _TURN_COLUMNS = _Row.__struct_fields__, _Turn.__struct_fields__
_RENEW = "(seq) DO UPDATE SET " + ", ".join(f"{name} = excluded.{name}" for name in _COLUMNS[5:])


class Batch:
    def __init__(self, connection: sa.Connection, arrivals: Sequence[UngroupedTurn], now: float) -> None:
        self._connection = connection
        self._now = now
        self._rows: dict[int, _Row] = {}
        self._ended_in: dict[int, int] = {}
        """For each conversation that was read from the store, its last run until now."""
        self._changed: set[int] = set()
        self._merged_into: dict[int, int] = {}
        self._new_turns: list[_Turn] = []
        self._by_id: dict[str, _Row] = {}
        self._by_said: dict[bytes | None, list[_Turn]] = defaultdict(list)
        self._by_follows: dict[bytes | None, list[_Turn]] = defaultdict(list)
        self._ids = _ids_of(arrivals)
        self._read(arrivals)
        for each in sorted(arrivals, key=attrgetter("at", "seq")):
            self._place(each)

    def write(self) -> list[int]:
        """Returns the runs in which the changed conversations used to end."""
        connection = self._connection
        if self._merged_into:
            connection.execute(conversations.delete().where(conversations.c.seq.in_(self._merged_into)))
        for seq in self._merged_into:
            moved = conversation_turns.update().filter_by(conversation_seq=seq)
            connection.execute(moved.values(conversation_seq=self._current(seq).seq, follows=None))
        kept = sorted(self._changed - self._merged_into.keys())
        rows = [msgspec.structs.astuple(self._rows[seq]) for seq in kept]
        insert_rows(connection, conversations, _COLUMNS, rows, _RENEW)
        for turn in self._new_turns if self._merged_into else ():
            turn.conversation_seq = self._current(turn.conversation_seq).seq
        # Most turns have no links, and an empty cell is the dearest to hand to SQLite.
        plain = [(e.run_seq, e.conversation_seq, e.at) for e in self._new_turns if not e.said]
        insert_rows(connection, conversation_turns, _TURN_COLUMNS[:3], plain)
        linked = [msgspec.structs.astuple(each) for each in self._new_turns if each.said]
        insert_rows(connection, conversation_turns, _TURN_COLUMNS, linked)
        return [self._ended_in[seq] for seq in self._changed if seq in self._ended_in]

    def _read(self, arrivals: Sequence[UngroupedTurn]) -> None:
        execute = self._connection.execute
        for row in execute(_WITH_IDS, {"ids": list(set(self._ids.values()))}).all():
            self._by_id[row.id] = self._hold(_Row(*row))
        found = [
            (self._by_said, row.said, row)
            for said in {each.links.follows for each in arrivals} - {None}
            for row in execute(_ENDING_IN, {"said": said}).all()
        ]
        if endings := {each.links.said for each in arrivals} - {None}:
            early = execute(_JOINED.where(_turn.follows.in_(endings))).all()
            found += [(self._by_follows, row.follows, row) for row in early]
        for index, key, row in found:
            index[key].append(_Turn(*row[: len(_TURN_COLUMNS)]))
            self._hold(_Row(*row[len(_TURN_COLUMNS) :]))

    def _hold(self, row: _Row) -> _Row:
        self._ended_in.setdefault(row.seq, row.last_seq)
        return self._rows.setdefault(row.seq, row)

    def _current(self, seq: int) -> _Row:
        while seq in self._merged_into:
            seq = self._merged_into[seq]
        return self._rows[seq]

    def _place(self, run: UngroupedTurn) -> None:
        key = self._ids[run.seq]
        names = run.service_name, run.environment, run.session_id or None, run.agent
        own = _Row(run.seq, key, *names, 1, run.at, run.at, run.seq, self._now if run.is_live else None)
        if row := self._by_id.get(key) or self._continued_by(run):
            self._add(row, own)
        else:
            row = self._rows[own.seq] = self._by_id[key] = own
            self._changed.add(own.seq)
        # `follows` is kept only while the turn that it names has yet to come.
        turn = _Turn(run.seq, row.seq, run.at, run.links.follows if row is own else None, run.links.said)
        self._new_turns.append(turn)
        if turn.said:
            self._by_said[turn.said].append(turn)
            self._take_in_sequel(row, turn)

    def _continued_by(self, run: UngroupedTurn) -> _Row | None:
        """The latest that ends on the run's history. Failing that, a retry or an edit joins its original."""
        if run.links.follows is None:
            return None
        earlier = [turn for turn in self._by_said[run.links.follows] if turn.at <= run.at]
        ends = [turn for turn in earlier if self._current(turn.conversation_seq).last_seq == turn.run_seq]
        if not (candidates := ends or (earlier if run.links.is_distinctive else [])):
            return None
        return self._current(max(candidates, key=lambda turn: turn.at).conversation_seq)

    def _take_in_sequel(self, row: _Row, turn: _Turn) -> None:
        """A turn that was stored before the one that it follows has begun a conversation of its own."""
        waiting = self._by_follows[turn.said]
        later = [e for e in waiting if e.at >= turn.at and self._current(e.conversation_seq) is not row]
        if later:
            waiting.remove(sequel := min(later, key=lambda each: each.at))
            self._add(row, other := self._current(sequel.conversation_seq))
            self._merged_into[other.seq] = row.seq
            self._changed.add(other.seq)

    def _add(self, row: _Row, more: _Row) -> None:
        row.turns += more.turns
        if more.started_at < row.started_at:
            row.started_at = more.started_at
        if (more.last_at, more.last_seq) > (row.last_at, row.last_seq):
            row.last_at, row.last_seq, row.agent = more.last_at, more.last_seq, more.agent
        row.heard_at = row.heard_at if more.heard_at is None else self._now
        self._changed.add(row.seq)


def _ids_of(runs: Sequence[UngroupedTurn]) -> dict[int, str]:
    """The id that each run's conversation has, unless its history leads to another."""
    of_session = cache(id_of_session)
    return {
        run.seq: of_session(run.service_name, run.environment, run.session_id)
        if run.session_id
        else run.home or id_of_opening(run.run_id)
        for run in runs
    }
