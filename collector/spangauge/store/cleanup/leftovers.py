"""Deletes the totals, block marks and outcome streams whose runs have all gone."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import cache, partial
from itertools import groupby
from typing import Any

import sqlalchemy as sa

from spangauge.store.db.database import Database, chunks, fetch_at_once
from spangauge.store.db.schema import (
    outcome_streams,
    outcomes,
    run_blocks,
    run_totals,
    runs,
    score_totals,
    score_trends,
)
from spangauge.store.runs.catalogue import NAME_FACETS, RUNS_PER_BLOCK, TOOL_FACET, names_in_block
from spangauge.store.runs.rollups import Key, is_same_total

# Each statement reads it anew: only under the lock can no earlier run still be on its way.
_FIRST_SEQ = sa.func.coalesce(sa.select(sa.func.min(runs.c.seq)).scalar_subquery(), 2**62)
_TIMES = run_totals.c.hour, score_totals.c.hour, score_trends.c.start
_ANY_ROW = sa.true()


def forget_leftovers(database: Database) -> None:
    _delete(database, run_blocks.c.block, run_blocks.c.block < _FIRST_SEQ // RUNS_PER_BLOCK)
    for time in _TIMES:
        _delete(database, time, _has_no_run(time.table))
    with database.writing() as connection:
        is_in_use = sa.exists().where(outcomes.c.stream_id == outcome_streams.c.id)
        connection.execute(outcome_streams.delete().where(~is_in_use))


def forget_names(database: Database) -> None:
    """After a deletion on request. It looks everywhere, since a run's provisional forms had other rows."""
    for time in _TIMES:
        count = time.table.c.runs
        _delete(database, time, _over_lanes(sa.func.sum, count) <= 0, among=count <= 0)
    for block, names in _unused_marks(database).items():
        with database.writing() as connection:
            # A run with one of the names may have come since the search.
            if unused := names - names_in_block(connection, block):
                ranges = [(*each, block, block) for each in sorted(unused)]
                _delete_ranges(connection, run_blocks.c.block, ranges, sa.true())


def _unused_marks(database: Database) -> dict[int, set[tuple[str, str]]]:
    """By block. A name's blocks are read from the latest back, only until one has a run with it."""
    mark, unused = run_blocks.c, defaultdict(set)
    latest = sa.select(mark.facet, mark.name, sa.func.max(mark.block)).group_by(mark.facet, mark.name)
    with database.reading() as connection:
        names_in = cache(partial(names_in_block, connection))
        found = fetch_at_once(connection, latest.where(mark.facet.in_((*NAME_FACETS, TOOL_FACET))))
        for facet, name, block in found:
            while block is not None and (facet, name) not in names_in(block):
                unused[block].add((facet, name))
                before = sa.select(sa.func.max(mark.block)).where(mark.block < block)
                block = connection.scalar(before.where(mark.facet == facet, mark.name == name))
    return unused


def _has_no_run(totals: sa.Table) -> sa.ColumnElement[bool]:
    return (totals.c.last_seq < _FIRST_SEQ) & (_over_lanes(sa.func.max, totals.c.last_seq) < _FIRST_SEQ)


def _over_lanes(aggregate: Callable[..., Any], column: sa.Column[int]) -> sa.ScalarSelect[int]:
    """The lanes of a total go together. With NOT EXISTS, PostgreSQL may hash the whole table."""
    other = column.table.alias()
    is_same = is_same_total(column.table, other)
    return sa.select(aggregate(other.c[column.name])).where(is_same).scalar_subquery()


def _delete(
    database: Database,
    time: sa.Column[int],
    is_left_over: sa.ColumnElement[bool],
    among: sa.ColumnElement[bool] = _ANY_ROW,
) -> None:
    """No index finds these rows, so the search comes before the lock, and gives ranges of the primary key.

    `among` is a cheaper test that holds for some lane of each.
    """
    found = database.rows(sa.select(*_names(time), time).where(among, is_left_over).distinct())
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
