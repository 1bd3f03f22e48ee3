"""Running totals of runs and scores, kept in the transactions that store them, each in its lane.

Which names have totals of their own changes with time, and differs between processes. So a run or a score
that is counted under `__other__` says so in `pooled`, and is later taken out of that same total.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from functools import cache
from itertools import groupby
from operator import add, itemgetter
from typing import Any

import sqlalchemy as sa

from spangauge.base.metrics.busiest import Busiest
from spangauge.base.metrics.labels import OTHER_AGENTS, OVERFLOW, AgentKey, Capped, label_value
from spangauge.store.db.column_types import shortened
from spangauge.store.db.database import chunks, fetch_at_once
from spangauge.store.db.inserting import insert_alike, insert_returning, insert_rows
from spangauge.store.db.schema import run_entries, run_totals, score_totals, score_trends, scores
from spangauge.store.db.turns import lane_of
from spangauge.store.runs.catalogue import RUNS_PER_BLOCK, SearchRow, mark_blocks
from spangauge.store.runs.scores import LATE_COLUMNS, SCORE_COLUMNS, Alike, Cells

HOUR_S = 3600
TREND_WIDTHS_S = (60, 600, HOUR_S)
MAX_NAMES = 2000
"""This many of the busiest agents, and of versions, have totals of their own. The rest are `__other__`."""
MAX_SCORE_NAMES = 200
"""The same limit for scorers, and for reasons."""

_AGENT, _VERSION = 1, 2
_SCORER, _REASON = 1, 2
"""The flags of `pooled`, for a run and for a score."""

_CELLS = itemgetter(*range(1, len(SCORE_COLUMNS)))

Key = tuple[Any, ...]
Place = tuple[AgentKey, int]
"""A run's agent, and the start of its minute."""


class Rollups:
    """Keeps the running totals. Call it only in a write transaction: a process has one at a time."""

    def __init__(self) -> None:
        self._agents = Busiest[AgentKey](MAX_NAMES)
        self._versions = Busiest[str](MAX_NAMES, stale_s=HOUR_S)
        self._scorers = Capped(MAX_SCORE_NAMES, OVERFLOW)
        self._reasons = Capped(MAX_SCORE_NAMES, OVERFLOW)
        self._now = 0.0

    def advance(self, now: float) -> None:
        """Moves the clock on, so that names long unused stop counting towards the limits on names."""
        if now - self._now > HOUR_S:
            self._now = now
            for names in (self._agents, self._versions, self._scorers, self._reasons):
                names.expire(now)

    def add_runs(
        self, connection: sa.Connection, entries: Sequence[SearchRow], hints: Sequence[str | None]
    ) -> dict[int, Place]:
        """Takes entries in the order of `seq`, each with its content hint. Returns places by `seq`."""
        places: dict[int, Place] = {}
        totals: dict[Key, list[Any]] = defaultdict(lambda: [0, 0.0, 0])
        alike: dict[Key, list[SearchRow]] = defaultdict(list)
        pooled: dict[int, list[int]] = defaultdict(list)
        for entry, hint in zip(entries, hints, strict=True):
            alike[entry[1:6], entry.at // 60, hint].append(entry)
        for ((*names, version, status), _, hint), found in alike.items():
            last_at = max(each.at for each in found)
            seqs, key = [each.seq for each in found], AgentKey._make(names)
            flags = 0 if self._agents.admit(key, self._now, len(found)) else _AGENT
            flags |= 0 if self._versions.admit(version, self._now, len(found)) else _VERSION
            if flags:
                pooled[flags] += seqs
            place, version = _counted_as(key, version, last_at, flags)
            key, minute = place
            places |= dict.fromkeys(seqs, place)
            total = totals[*key, minute - minute % HOUR_S, version, status, hint or ""]
            total[:] = total[0] + len(found), max(total[1], last_at), max(total[2], found[-1].seq)
        for flags, seqs in pooled.items():
            _note_pooled(connection, run_entries.c.seq, seqs, flags)
        self._add_to(connection, run_totals, totals)
        return places

    def remove_runs(self, connection: sa.Connection, hints: Mapping[int, str | None]) -> dict[int, Place]:
        """Takes the content hints of runs by `seq`, while their entries are still stored. Returns places."""
        places = {}
        totals: dict[Key, list[Any]] = defaultdict(lambda: [0, 0.0, 0])
        for seq, place, version, status in _counted(connection, hints):
            key, minute = places[seq] = place
            totals[*key, minute - minute % HOUR_S, version, status, hints[seq] or ""][0] -= 1
        self._add_to(connection, run_totals, totals)
        return places

    def remove_runs_and_scores(self, connection: sa.Connection, hints: Mapping[int, str | None]) -> None:
        """As `remove_runs`, and takes their scores out of the totals. The scores' rows stay."""
        unused = ("rationale", "kind", "version", "probability")
        cells = (sa.null() if name in unused else scores.c[name] for name in (*SCORE_COLUMNS, "pooled"))
        rows = fetch_at_once(connection, sa.select(*cells).where(scores.c.run_seq.in_(hints)))
        self._add_scores(connection, _as_counted(rows), self.remove_runs(connection, hints), -1)

    def insert_late_scores(
        self,
        connection: sa.Connection,
        rows: Sequence[tuple[Any, ...]],
        published_at: float | None = None,
        conversations: Mapping[int, str] = {},
    ) -> None:
        """Stores and totals scores of runs that were stored before. A score that exists already stays.

        `conversations` has, by `seq`, the id of the conversation that the scores of that run are about.
        """
        rows, columns = (
            [(*row, published_at, conversations.get(row[0])) for row in _first_of_each(rows)],
            (*SCORE_COLUMNS, *LATE_COLUMNS),
        )
        stored = set(map(tuple, insert_returning(connection, scores, columns, rows, "run_seq, scorer")))
        new = [row for row in rows if row[:2] in stored or (row[0], shortened(row[1])) in stored]
        self._add_scores(connection, _grouped(new), _places(connection, new), 1)

    def insert_scores(
        self, connection: sa.Connection, new: Sequence[Alike], places: dict[int, Place]
    ) -> None:
        """Stores and totals the scores of runs that this transaction adds, one to a run and name."""
        insert_alike(connection, scores, SCORE_COLUMNS, new)
        self._add_scores(connection, new, places, 1)

    def delete_scores(
        self, connection: sa.Connection, which: sa.ColumnElement[bool]
    ) -> Sequence[sa.Row[Any]]:
        """Returns their rows."""
        if rows := connection.execute(scores.delete().where(which).returning(scores)).all():
            self._add_scores(connection, _as_counted(rows), _places(connection, rows), -1)
        return rows

    def _add_scores(
        self, connection: sa.Connection, groups: Iterable[Alike], places: dict[int, Place], sign: int
    ) -> None:
        """A `sign` of -1 takes them out again, and needs the names that they were counted under."""
        kinds: dict[Key, tuple[list[int], list[float]]] = defaultdict(lambda: ([], []))
        for runs, (scorer, outcome, score, _, reason, _, _, chosen, _, weight) in groups:
            for place, there in groupby(runs, places.get):
                if place:
                    seqs, values = kinds[place, scorer, outcome, reason, chosen, weight]
                    seqs += (more := [*there])
                    if score is not None:
                        values += [score] * len(more)

        marks: set[tuple[str, str, int]] = set()
        totals: dict[Key, list[Any]] = {}
        pooled: dict[tuple[str, int], list[int]] = defaultdict(list)
        trends: dict[Key, list[Any]] = {}
        for ((key, minute), name, outcome, reason, chosen, weight), (seqs, values) in kinds.items():
            scorer, reason = label_value(name), label_value(reason)
            if sign > 0:
                marks.update((outcome, scorer, block) for block in {seq // RUNS_PER_BLOCK for seq in seqs})
                own = scorer, reason
                scorer, reason = (
                    self._scorers.admit(scorer, self._now),
                    self._reasons.admit(reason, self._now),
                )
                if own != (scorer, reason):
                    pooled[name, _SCORER * (scorer != own[0]) | _REASON * (reason != own[1])] += seqs
            last_seq = max(seqs) if sign > 0 else 0
            hour = minute - minute % HOUR_S
            _accumulate(totals, (*key, hour, scorer, outcome, reason), [sign * len(seqs)], last_seq)
            if chosen == "sample" and values:
                count = sign * len(values)
                passes = count if outcome == "pass" else 0
                sums = [count, passes, count * weight, passes * weight, sign * sum(values) * weight]
                for width in TREND_WIDTHS_S:
                    _accumulate(trends, (*key, width, minute - minute % width, scorer), sums, last_seq)
        for (name, flags), seqs in pooled.items():
            _note_pooled(connection, scores.c.run_seq, seqs, flags, scorer=name)
        mark_blocks(connection, marks)
        self._add_to(connection, score_totals, totals)
        self._add_to(connection, score_trends, trends)

    def _add_to(self, connection: sa.Connection, table: sa.Table, totals: dict[Key, list[Any]]) -> None:
        lane = lane_of(connection)
        rows = [(*key, lane, *totals[key]) for key in sorted(totals)]
        insert_rows(connection, table, tuple(table.columns.keys()), rows, _merging(table))


def _note_pooled(
    connection: sa.Connection, seq: sa.Column[int], seqs: Sequence[int], flags: int, **which: str
) -> None:
    for chunk in chunks(seqs):
        connection.execute(seq.table.update().filter_by(**which).where(seq.in_(chunk)).values(pooled=flags))


def _counted_as(key: AgentKey, version: str, at: float, flags: int) -> tuple[Place, str]:
    place = OTHER_AGENTS if flags & _AGENT else key, int(at // 60 * 60)
    return place, OVERFLOW if flags & _VERSION else version


def _counted(connection: sa.Connection, seqs: Collection[int]) -> Iterator[tuple[int, Place, str, str]]:
    """Each stored run's `seq`, with the place, version and status under which it was counted."""
    query = sa.select(*run_entries.c["seq", "at", "version", "status", "pooled", *AgentKey._fields])
    for seq, at, version, status, flags, *names in connection.execute(
        query.where(run_entries.c.seq.in_(seqs))
    ):
        yield seq, *_counted_as(AgentKey._make(names), version, at, flags or 0), status


def _places(connection: sa.Connection, score_rows: Sequence[Sequence[Any]]) -> dict[int, Place]:
    return {seq: place for seq, place, _, _ in _counted(connection, {row[0] for row in score_rows})}


def _as_counted(rows: Iterable[Sequence[Any]]) -> list[Alike]:
    """Like `_grouped`, with the names that the totals have. A row ends in `pooled`."""

    def renamed(row: Sequence[Any]) -> Sequence[Any]:
        names = {"scorer": row[-1] & _SCORER, "reason": row[-1] & _REASON}
        return [OVERFLOW if names.get(name) else cell for name, cell in zip(SCORE_COLUMNS, row, strict=False)]

    return _grouped(renamed(row) if row[-1] else row for row in rows)


def is_of_agent(table: sa.Table, key: AgentKey | None) -> sa.ColumnElement[bool]:
    """For totals and entries. None stands for every agent."""
    labels = key._asdict() if key else {}
    return sa.and_(sa.true(), *(table.c[name] == label for name, label in labels.items()))


def _key(table: sa.Table) -> tuple[str, ...]:
    return tuple(column.name for column in table.primary_key if column.name != "lane")


def is_same_total(table: sa.Table, other: sa.FromClause) -> sa.ColumnElement[bool]:
    return sa.and_(*(other.c[name] == table.c[name] for name in _key(table)))


def _grouped(rows: Iterable[Sequence[Any]]) -> list[Alike]:
    """Takes rows of `scores`."""
    runs_with: dict[Cells, list[int]] = defaultdict(list)
    for row in rows:
        runs_with[_CELLS(row)].append(row[0])
    return [(seqs, cells) for cells, seqs in runs_with.items()]


def _first_of_each(rows: Sequence[tuple[Any, ...]]) -> list[tuple[Any, ...]]:
    """Of two scores of one run under one name, the first counts."""
    return list({row[:2]: row for row in reversed(rows)}.values())[::-1]


def _accumulate(totals: dict[Key, list[Any]], key: Key, sums: list[Any], last_seq: int) -> None:
    if (old := totals.get(key)) is None:
        totals[key] = [*sums, last_seq]
    else:
        totals[key] = [*map(add, old, sums), max(old[-1], last_seq)]


@cache
def _merging(table: sa.Table) -> str:
    """A column named `last_*` keeps the greater value, and the others add up."""
    keys, changes = [], []
    for column in table.columns:
        name = f'"{column.name}"'
        old, new = f"{table.name}.{name}", f"excluded.{name}"
        if column.primary_key:
            keys.append(name)
        elif column.name.startswith("last_"):
            changes.append(f"{name} = CASE WHEN {new} > {old} THEN {new} ELSE {old} END")
        else:
            changes.append(f"{name} = {old} + {new}")
    return f"({', '.join(keys)}) DO UPDATE SET {', '.join(changes)}"
