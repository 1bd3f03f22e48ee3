"""Puts stored runs into their conversations, apart from the transactions that store them."""

from collections.abc import Iterable, Sequence

import msgspec
import sqlalchemy as sa

from spangauge.store.conversations.batch import Batch, UngroupedTurn
from spangauge.store.conversations.changes import remove_turns, withdraw_scores
from spangauge.store.conversations.keys import links_of
from spangauge.store.db.database import Among, Database, at_once
from spangauge.store.db.schema import conversation_turns, conversations, run_entries, runs, ungrouped_runs
from spangauge.store.db.turns import try_turn
from spangauge.store.runs.bodies import runs_by_seq
from spangauge.store.runs.rollups import Rollups

RUNS_PER_STEP = 1000
BODIES_PER_READ = 50


class _Waiting(msgspec.Struct, array_like=True, gc=False):
    id: int
    run_seq: int
    is_live: bool | int


_OLDEST = at_once(ungrouped_runs.select().order_by(ungrouped_runs.c.id).limit(RUNS_PER_STEP))
_KEYS = sa.bindparam("keys", type_=sa.Text)
_CLAIM = ungrouped_runs.delete().where(Among(ungrouped_runs.c.id, _KEYS)).returning(ungrouped_runs.c.run_seq)
_NAMED = at_once(
    sa.select(*runs.c["seq", "id", "service_name", "environment", "session_id"])
    .add_columns(*run_entries.c["agent", "at"])
    .where(run_entries.c.seq == runs.c.seq, Among(runs.c.seq, _KEYS))
)
_decode_waiting = msgspec.json.Decoder(list[_Waiting]).decode
_decode_named = msgspec.json.Decoder(list[UngroupedTurn]).decode


class Grouping:
    """Any number of processes may group. One does at a time, and the others do not wait for it."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._rollups = Rollups()

    def step(self, now: float) -> bool:
        """Tells whether more runs are waiting."""
        with self._database.reading() as connection:
            waiting = _decode_waiting(connection.execute(_OLDEST).scalar_one())
            if not waiting:
                return False
            arrivals = _arrivals(connection, waiting)
        with self._database.ingesting() as connection:
            if not try_turn(connection, "conversations"):
                return False
            # Missing rows were grouped by another process, or their runs were deleted.
            claimed = set(connection.scalars(_CLAIM, _keys([each.id for each in waiting])).all())
            self._rollups.advance(now)
            if replaced := claimed - {each.seq for each in arrivals}:
                homes = _homes(connection, replaced)
                for each in arrivals:
                    each.home = homes.get(each.links.said)
                self._remove(connection, replaced, now)
            batch = Batch(connection, [each for each in arrivals if each.seq in claimed], now)
            withdraw_scores(connection, self._rollups, batch.write())
        return len(waiting) == RUNS_PER_STEP

    def catch_up(self, now: float) -> None:
        while self.step(now):
            pass

    def _remove(self, connection: sa.Connection, seqs: Iterable[int], now: float) -> None:
        ended_in = remove_turns(connection, conversation_turns.c.run_seq.in_(seqs))
        connection.execute(
            conversations.update().where(conversations.c.seq.in_(ended_in)).values(heard_at=now)
        )
        withdraw_scores(connection, self._rollups, ended_in.values())


def turns_so_far(connection: sa.Connection, ids: Iterable[str]) -> dict[str, int]:
    """Of those of the conversations that are stored. The latest runs may not be grouped yet."""
    query = sa.select(*conversations.c["id", "turns"]).where(Among(conversations.c.id, _KEYS))
    return dict(connection.execute(query, _keys(list(ids))).all())


def _homes(connection: sa.Connection, seqs: Iterable[int]) -> dict[bytes | None, str]:
    """The conversations of these turns, by what each had said."""
    turn = conversation_turns.c
    query = sa.select(turn.said, conversations.c.id).where(turn.conversation_seq == conversations.c.seq)
    return dict(connection.execute(query.where(turn.run_seq.in_(seqs), turn.said.is_not(None))).all())


def _arrivals(connection: sa.Connection, waiting: Sequence[_Waiting]) -> list[UngroupedTurn]:
    """Only a run with no conversation id has to be unpacked."""
    is_live = {each.run_seq: bool(each.is_live) for each in waiting}
    arrivals = _decode_named(connection.execute(_NAMED, _keys(list(is_live))).scalar_one())
    for each in arrivals:
        each.is_live = is_live[each.seq]
    nameless = [each for each in arrivals if not each.session_id]
    for at in range(0, len(nameless), BODIES_PER_READ):
        by_seq = {each.seq: each for each in nameless[at : at + BODIES_PER_READ]}
        for seq, run in runs_by_seq(connection, by_seq).items():
            by_seq[seq].links = links_of(run)
    return arrivals


def _keys(keys: Sequence[int | str]) -> dict[str, str]:
    return {"keys": msgspec.json.encode(keys).decode()}
