"""What follows when a conversation gains or loses turns."""

from collections.abc import Callable, Collection
from typing import Any

import sqlalchemy as sa

from spangauge.store.db.database import chunks
from spangauge.store.db.schema import (
    conversation_turns,
    conversations,
    kept_runs,
    run_entries,
    runs,
    score_reviews,
    scores,
    ungrouped_runs,
)
from spangauge.store.db.turns import take_turn
from spangauge.store.incidents import feed
from spangauge.store.runs.bodies import runs_by_seq
from spangauge.store.runs.replacing import retraction
from spangauge.store.runs.rollups import Rollups

_turn = conversation_turns.c


def withdraw_scores(connection: sa.Connection, rollups: Rollups, last_seqs: Collection[int]) -> None:
    """Takes back what scorers said of the conversations that ended in these runs.

    Outcomes stand. Change the conversation's row first: a verdict that is
    being stored holds that row, and is then among the scores.
    """
    for chunk in chunks(sorted(last_seqs)):
        judged = scores.c.run_seq.in_(chunk) & scores.c.conversation_id.is_not(None)
        told = [row for row in rollups.delete_scores(connection, judged) if row.published_at is not None]
        if told := [row for row in told if row.chosen == "sample" and row.score is not None]:
            found = runs_by_seq(connection, {row.run_seq for row in told}, with_history=False)
            feed.publish(
                connection, [retraction(found[row.run_seq], row) for row in told if row.run_seq in found]
            )


def remove_turns(connection: sa.Connection, which: sa.ColumnElement[bool]) -> dict[int, int]:
    """A conversation goes with its last remaining turn. Returns, by conversation, the run it had ended in."""
    removal = conversation_turns.delete().where(which).returning(_turn.conversation_seq)
    ended_in: dict[int, int] = {}
    for chunk in chunks(sorted(set(connection.scalars(removal)))):
        touched = conversations.c.seq.in_(chunk)
        ends = sa.select(conversations.c.seq, conversations.c.last_seq).where(touched)
        ended_in.update((seq, last) for seq, last in connection.execute(ends))
        its = _turn.conversation_seq == conversations.c.seq
        connection.execute(conversations.delete().where(touched, ~sa.exists().where(its)))
        turns = sa.select().select_from(conversation_turns).where(its).correlate(conversations)
        latest = turns.order_by(_turn.at.desc(), _turn.run_seq.desc()).limit(1)
        agent = latest.add_columns(run_entries.c.agent).where(run_entries.c.seq == _turn.run_seq)
        recounted = conversations.update().values(
            turns=turns.add_columns(sa.func.count()).scalar_subquery(),
            started_at=turns.add_columns(sa.func.min(_turn.at)).scalar_subquery(),
            last_at=latest.add_columns(_turn.at).scalar_subquery(),
            last_seq=latest.add_columns(_turn.run_seq).scalar_subquery(),
            agent=sa.func.coalesce(agent.scalar_subquery(), conversations.c.agent),
        )
        connection.execute(recounted.where(touched))
    return ended_in


def forget_runs(
    connection: sa.Connection, is_going: Callable[[sa.Column[Any]], sa.ColumnElement[bool]]
) -> dict[int, int]:
    """Takes runs that are being deleted, by their `seq`. Returns what `remove_turns` does."""
    take_turn(connection, "conversations")
    connection.execute(ungrouped_runs.delete().where(is_going(ungrouped_runs.c.run_seq)))
    return remove_turns(connection, is_going(_turn.run_seq))


def delete_turns(connection: sa.Connection, rollups: Rollups, seqs: Collection[int], now: float) -> None:
    """For runs that are deleted on request. A verdict on the whole conversation may quote them, and goes too.
    What is left of the conversation opens again, to be scored after the next silence.

    Call it while their kept copies exist: after retention, only those lead to a reviewed conversation's end.
    """
    ended_in = forget_runs(connection, lambda seq: seq.in_(seqs))
    was_live = conversations.c.seq.in_(ended_in) & (conversations.c.closings > 0)
    connection.execute(conversations.update().where(was_live).values(heard_at=now))
    ends = set(ended_in.values())
    copy = kept_runs.alias()
    owners = sa.select(copy.c.kept_for).where(copy.c.seq.in_(seqs))
    ends.update(connection.scalars(sa.select(kept_runs.c.seq).where(kept_runs.c.id.in_(owners))))
    for chunk in chunks(sorted(ends)):
        judged = sa.select(kept_runs.c.id, scores.c.scorer).where(
            kept_runs.c.seq == scores.c.run_seq,
            scores.c.run_seq.in_(chunk),
            scores.c.conversation_id.is_not(None),
        )
        is_of_verdict = sa.tuple_(*score_reviews.c["run_id", "scorer"]).in_(judged)
        connection.execute(score_reviews.update().where(is_of_verdict).values(is_outdated=True))
    withdraw_scores(connection, rollups, ends)


def regroup(connection: sa.Connection) -> None:
    """After damage, when any row may be missing: every run is grouped anew."""
    for table in (conversations, conversation_turns, ungrouped_runs):
        connection.execute(table.delete())
    every = sa.select(runs.c.seq, sa.false()).order_by(runs.c.seq)
    connection.execute(ungrouped_runs.insert().from_select(["run_seq", "is_live"], every))
