"""Deletes the totals, block marks and outcome streams whose runs have all gone."""

from itertools import groupby

import sqlalchemy as sa

from spangauge.store.db.database import Database, chunks
from spangauge.store.db.schema import (
    outcome_streams,
    outcomes,
    run_blocks,
    run_totals,
    runs,
    score_totals,
    score_trends,
)
from spangauge.store.runs.catalogue import RUNS_PER_BLOCK
from spangauge.store.runs.rollups import is_same_total

# Each statement reads it anew: only under the lock can no earlier run still be on its way.
_FIRST_SEQ = sa.func.coalesce(sa.select(sa.func.min(runs.c.seq)).scalar_subquery(), 2**62)


def forget_leftovers(database: Database) -> None:
    _delete(database, run_blocks.c.block, run_blocks.c.block < _FIRST_SEQ // RUNS_PER_BLOCK)
    for time in (run_totals.c.hour, score_totals.c.hour, score_trends.c.start):
        _delete(database, time, _has_no_run(time.table))
    with database.writing() as connection:
        is_in_use = sa.exists().where(outcomes.c.stream_id == outcome_streams.c.id)
        connection.execute(outcome_streams.delete().where(~is_in_use))


def _has_no_run(totals: sa.Table) -> sa.ColumnElement[bool]:
    """The lanes of a total go together. With NOT EXISTS, PostgreSQL may hash the whole table."""
    other = totals.alias()
    is_same = is_same_total(totals, other, totals)
    last_seq = sa.select(sa.func.max(other.c.last_seq)).where(is_same).scalar_subquery()
    return (totals.c.last_seq < _FIRST_SEQ) & (last_seq < _FIRST_SEQ)


def _delete(database: Database, time: sa.Column[int], is_left_over: sa.ColumnElement[bool]) -> None:
    """No index finds these rows, so the search comes before the lock, and gives ranges of the primary key."""
    key = list(time.table.primary_key)
    names = key[: key.index(time)]
    found = database.rows(sa.select(*names, time).where(is_left_over).distinct())
    in_range = sa.and_(
        *(each == sa.bindparam(each.name) for each in names),
        time.between(sa.bindparam("low"), sa.bindparam("high")),
    )
    for chunk in chunks(sorted(found)):
        alike = (list(rows) for _, rows in groupby(chunk, lambda row: row[:-1]))
        ranges = [{**rows[0]._asdict(), "low": rows[0][-1], "high": rows[-1][-1]} for rows in alike]
        with database.writing() as connection:
            connection.execute(time.table.delete().where(in_range, is_left_over), ranges)
