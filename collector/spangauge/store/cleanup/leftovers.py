"""Deletes the totals, block marks and outcome streams whose runs have all gone."""

from collections.abc import Callable, Sequence
from itertools import groupby
from typing import Any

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
from spangauge.store.runs.rollups import Key, Rollups, is_same_total

# Each statement reads it anew: only under the lock can no earlier run still be on its way.
_FIRST_SEQ = sa.func.coalesce(sa.select(sa.func.min(runs.c.seq)).scalar_subquery(), 2**62)
_TIMES = {each.table: each for each in (run_totals.c.hour, score_totals.c.hour, score_trends.c.start)}


class ErasingRollups(Rollups):
    """Also deletes the totals that it empties. Use it only in `Database.writing`, which holds every lane."""

    def _add_to(self, connection: sa.Connection, table: sa.Table, totals: dict[Key, list[Any]]) -> None:
        super()._add_to(connection, table, totals)
        time = _TIMES[table]
        at = len(_names(time))
        if touched := sorted({(*key[:at], key[at], key[at]) for key in totals}):
            _delete_ranges(connection, time, touched, _over_lanes(sa.func.sum, table.c.runs) <= 0)


def forget_leftovers(database: Database) -> None:
    _delete(database, run_blocks.c.block, run_blocks.c.block < _FIRST_SEQ // RUNS_PER_BLOCK)
    for time in _TIMES.values():
        _delete(database, time, _has_no_run(time.table))
    with database.writing() as connection:
        is_in_use = sa.exists().where(outcomes.c.stream_id == outcome_streams.c.id)
        connection.execute(outcome_streams.delete().where(~is_in_use))


def _has_no_run(totals: sa.Table) -> sa.ColumnElement[bool]:
    return (totals.c.last_seq < _FIRST_SEQ) & (_over_lanes(sa.func.max, totals.c.last_seq) < _FIRST_SEQ)


def _over_lanes(aggregate: Callable[..., Any], column: sa.Column[int]) -> sa.ScalarSelect[int]:
    """The lanes of a total go together. With NOT EXISTS, PostgreSQL may hash the whole table."""
    other = column.table.alias()
    is_same = is_same_total(column.table, other)
    return sa.select(aggregate(other.c[column.name])).where(is_same).scalar_subquery()


def _delete(database: Database, time: sa.Column[int], is_left_over: sa.ColumnElement[bool]) -> None:
    """No index finds these rows, so the search comes before the lock, and gives ranges of the primary key."""
    found = database.rows(sa.select(*_names(time), time).where(is_left_over).distinct())
    for chunk in chunks(sorted(found)):
        alike = (list(rows) for _, rows in groupby(chunk, lambda row: row[:-1]))
        ranges = [(*rows[0], rows[-1][-1]) for rows in alike]
        with database.writing() as connection:
            _delete_ranges(connection, time, ranges, is_left_over)


def _delete_ranges(
    connection: sa.Connection, time: sa.Column[int], ranges: Sequence[Key], which: sa.ColumnElement[bool]
) -> None:
    """Each range is the values of `_names`, a first time and a last."""
    names = _names(time)
    in_range = sa.and_(
        *(each == sa.bindparam(each.name) for each in names),
        time.between(sa.bindparam("low"), sa.bindparam("high")),
    )
    fields = (*(each.name for each in names), "low", "high")
    values = [dict(zip(fields, each, strict=True)) for each in ranges]
    connection.execute(time.table.delete().where(in_range, which), values)


def _names(time: sa.Column[int]) -> list[sa.Column[Any]]:
    """The columns of the primary key that come before the time."""
    key = list(time.table.primary_key)
    return key[: key.index(time)]
