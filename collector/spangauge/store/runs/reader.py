"""Finds stored runs."""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate
from typing import NamedTuple

import msgspec
import sqlalchemy as sa
import zstandard

from spangauge.base.text import clean
from spangauge.store.db.database import Database, at_once, chunks
from spangauge.store.db.schema import kept_runs, runs, scores
from spangauge.store.runs.abridging import abridged
from spangauge.store.runs.bodies import unpack_runs
from spangauge.store.runs.catalogue import start_of
from spangauge.store.runs.counting import Count, count
from spangauge.store.runs.search import RunFilter, heir_seq
from spangauge.store.runs.walking import Walk, position_of, walk
from spangauge_scorers import Run

BUDGET_S = 0.18
TEXT_BUDGET_S = 0.3
COUNT_BUDGET_S = 0.18
TURNS_EACH_WAY = 50

PAGE_BYTES = 16 * 2**20
"""The most JSON that the runs in one page of the API may take."""
HELD_BYTES = 8 * 2**20
"""The most JSON that is read at once, or that a list holds before it abridges further runs."""
RUNS_PER_READ = 32
_ZSTD_HEADER_BYTES = 18


class StoredScore(msgspec.Struct):
    scorer: str
    outcome: str
    score: float | None
    rationale: str | None
    reason: str | None
    kind: str | None
    version: str
    chosen: str
    probability: float | None


class StoredRun(NamedTuple):
    seq: int
    run: Run
    scores: list[StoredScore]
    is_abridged: bool = False
    """The run holds only what a list shows. `RunReader.whole` gives the rest."""

    def abridge(self) -> "StoredRun":
        return self._replace(run=abridged(self.run), is_abridged=True)


class Page(NamedTuple):
    runs: list[StoredRun]
    next: int | None
    """The `before` of the page after this one."""
    is_cut_short: bool = False
    """Time ran out before the page was full. The runs from `next` back have not been looked at."""


def _turns(*, with_later: bool) -> sa.Executable:
    # A run dated in the future is filed under another time than its own.
    filed = sa.select(runs.c.started_at).where(runs.c.id == sa.bindparam("id")).correlate(None)
    start, at = (
        runs.c.started_at,
        sa.func.coalesce(filed.scalar_subquery(), sa.bindparam("at", type_=sa.Double)),
    )
    turns = sa.select(runs.c.seq).where(
        runs.c.session_id == sa.bindparam("session_id"),
        runs.c.service_name.is_not_distinct_from(sa.bindparam("service_name")),
        runs.c.environment.is_not_distinct_from(sa.bindparam("environment")),
    )
    earlier = turns.where(start < at).order_by(start.desc(), runs.c.seq.desc()).limit(TURNS_EACH_WAY)
    later = turns.where(start >= at if with_later else start == at)
    later = later.order_by(start, runs.c.seq).limit(TURNS_EACH_WAY + 1)
    owners = sa.select(kept_runs.c.kept_for).where(kept_runs.c.id == sa.bindparam("id"))
    kept = sa.select(kept_runs.c.seq).where(kept_runs.c.kept_for.in_(owners))
    return sa.union(earlier.subquery().select(), later.subquery().select(), kept)


def _turn_parameters(run: Run, at: float) -> dict[str, object]:
    names = ("id", "session_id", "service_name", "environment")
    return {"at": at, **{name: getattr(run, name) for name in names}}


# Building one of these takes longer than running it.
_SEQS = sa.bindparam("seqs", type_=sa.BigInteger, expanding=True)
_IDS = sa.bindparam("ids", type_=sa.Text, expanding=True)
_TURNS, _TURNS_UNTIL = _turns(with_later=True), _turns(with_later=False)
_BODIES = sa.select(runs.c.seq, runs.c.body).where(runs.c.seq.in_(_SEQS))
_HEADERS = sa.union_all(
    *(
        sa.select(each.c.seq, sa.func.substr(each.c.body, 1, _ZSTD_HEADER_BYTES)).where(each.c.seq.in_(_SEQS))
        for each in (runs, kept_runs)
    )
)
_SCORES = at_once(
    sa.select(*scores.c["run_seq", *StoredScore.__struct_fields__]).where(scores.c.run_seq.in_(_SEQS))
)
_SEQS_BY_ID = at_once(
    sa.union(*(sa.select(each.c.id, each.c.seq).where(each.c.id.in_(_IDS)) for each in (runs, kept_runs)))
)


class RunReader:
    def __init__(self, database: Database, clock: Callable[[], float] = time.monotonic) -> None:
        self._database = database
        self._clock = clock

    def search(self, wanted: RunFilter, limit: int, before: int | None = None) -> Page:
        """Whole runs, the latest first: as many as there is time and room for, one at least."""
        found = self._walk(wanted, limit, before, _budget_s(wanted))
        taken: list[StoredRun] = []
        room = PAGE_BYTES
        times = {seq: at for at, seq in found.rows}
        for stored, size in self._sized(list(times)):
            if (room := room - size) < 0 and taken:
                return Page(taken, position_of(times[taken[-1].seq], taken[-1].seq))
            taken.append(stored)
        return Page(taken, found.next, found.is_cut_short)

    def browse(self, wanted: RunFilter, limit: int, before: int | None = None) -> Page:
        """Like `search`, but a run for which there is no room is abridged, and stays on this page."""
        found = self._walk(wanted, limit, before, _budget_s(wanted))
        return Page(self.listed(_seqs(found)), found.next, found.is_cut_short)

    def browse_and_count(self, wanted: RunFilter, limit: int, before: int | None) -> tuple[Page, Count]:
        """For a list with its total. Counting gets the time that finding has left."""
        is_late = self._timer(COUNT_BUDGET_S)
        page = self.browse(wanted, limit, before)
        if before is None and (page.next is None or not page.runs):
            return page, Count(len(page.runs), page.next is None)
        with self._database.reading() as connection:
            total = count(connection, wanted, is_late)
        return page, total._replace(runs=max(total.runs, len(page.runs)))

    def scan(self, wanted: RunFilter, limit: int) -> Iterator[StoredRun]:
        """Whole runs, the latest first, as far back as there is time to look."""
        return self.each(_seqs(self._walk(wanted, limit, None, _budget_s(wanted))))

    def find(self, wanted: RunFilter, limit: int, before: int | None = None) -> list[StoredRun]:
        """The matching runs, the latest first, with no time limit. Large results are abridged."""
        return self.listed(_seqs(self._walk(wanted, limit, before, math.inf)))

    def count(self, wanted: RunFilter) -> Count:
        """How many runs match, as far as there is time to count."""
        with self._database.reading() as connection:
            return count(connection, wanted, self._timer(COUNT_BUDGET_S))

    def matching_seqs(self, wanted: RunFilter, limit: int) -> list[int]:
        """The `seq` of each run that `find` would read."""
        return _seqs(self._walk(wanted, limit, None, math.inf))

    def get(self, run_id: str) -> StoredRun | None:
        """The run with this id, even if only its copy for review has outlived retention."""
        return next(iter(self.get_many([run_id])), None)

    def follow(self, run_id: str) -> StoredRun | None:
        """Like `get`, for an id from outside: that of a replaced run leads to the run that took its place."""
        if stored := self.get(run_id):
            return stored
        with self._database.reading() as connection:
            seqs = connection.scalars(heir_seq(clean(run_id).lower())).all()
            return next(iter(load_runs(connection, seqs)), None)

    def get_many(self, run_ids: Sequence[str]) -> list[StoredRun]:
        """A few whole runs, in the order given. For many, use `each` or `listed`."""
        seqs = self.seqs_of(run_ids)
        with self._database.reading() as connection:
            return load_runs(connection, seqs)

    def seqs_of(self, run_ids: Sequence[str]) -> list[int]:
        """The `seq` of each run, in the order given. Ids that are not stored are left out."""
        ids = [clean(each).lower() for each in run_ids]
        seqs: dict[str, int] = {}
        with self._database.reading() as connection:
            for chunk in chunks(ids):
                found = connection.execute(_SEQS_BY_ID, {"ids": chunk}).scalar_one()
                seqs.update(sorted(msgspec.json.decode(found), reverse=True))
        return [seqs[each] for each in ids if each in seqs]

    def each(self, seqs: Sequence[int]) -> Iterator[StoredRun]:
        """Whole runs in the order given, of which only a few are in memory at once."""
        return (stored for stored, _ in self._sized(seqs))

    def listed(self, seqs: Sequence[int]) -> list[StoredRun]:
        """The runs in the order given: whole up to `HELD_BYTES`, and abridged from there on."""
        found, room = [], HELD_BYTES
        for stored, size in self._sized(seqs):
            room -= size
            found.append(stored if room >= 0 else stored.abridge())
        return found

    def whole(self, stored: StoredRun) -> StoredRun | None:
        """The full form of a run that may be abridged. None if it has been deleted since."""
        return self.get(stored.run.id) if stored.is_abridged else stored

    def conversation(self, run: Run) -> list[StoredRun]:
        """The run and up to 50 turns of its session on either side, in order. Large ones are abridged."""
        if not run.session_id or run.started_at is None:
            return [stored] if (stored := self.get(run.id)) else []
        at = run.started_at.timestamp()
        with self._database.reading() as connection:
            seqs = sorted(connection.scalars(_TURNS, _turn_parameters(run, at)))
        return sorted(self.listed(seqs), key=lambda each: start_of(each.run, at))

    def earlier_turns(self, run: Run, known: dict[int, Run]) -> list[Run]:
        """The input and output of each turn before this one, in order.

        `known` holds turns by `seq`, and gains those read here.
        """
        if not run.session_id or run.started_at is None:
            return []
        at = run.started_at.timestamp()
        with self._database.reading() as connection:
            seqs = sorted(connection.scalars(_TURNS_UNTIL, _turn_parameters(run, at)).all())
        for stored in self.each([seq for seq in seqs if seq not in known]):
            turn = stored.run
            known[stored.seq] = Run(
                id=turn.id, started_at=turn.started_at, input=turn.input, output=turn.output
            )
        turns = sorted((known[seq] for seq in seqs if seq in known), key=lambda each: start_of(each, at))
        ids = [each.id for each in turns]
        return turns[: ids.index(run.id)] if run.id in ids else []

    def _walk(self, wanted: RunFilter, limit: int, before: int | None, budget_s: float) -> Walk:
        with self._database.reading() as connection:
            return walk(connection, wanted, limit, before, self._timer(budget_s))

    def _timer(self, budget_s: float) -> Callable[[], bool]:
        deadline = self._clock() + budget_s
        return lambda: self._clock() > deadline

    def _sized(self, seqs: Sequence[int]) -> Iterator[tuple[StoredRun, int]]:
        """Each run with its size as JSON. No connection is held while the caller has its turn."""
        at, usual = 0, HELD_BYTES // 2
        while at < len(seqs):
            with self._database.reading() as connection:
                fitting = _fitting(connection, seqs[at : at + RUNS_PER_READ], usual)
                found = load_runs(connection, fitting)
            at += len(fitting)
            sizes = [len(msgspec.json.encode((each.run, each.scores))) for each in found]
            usual = max(sizes, default=usual)
            yield from zip(found, sizes, strict=True)


def _seqs(found: Walk) -> list[int]:
    return [seq for _, seq in found.rows]


def _budget_s(wanted: RunFilter) -> float:
    return TEXT_BUDGET_S if wanted.text else BUDGET_S


def _fitting(connection: sa.Connection, seqs: Sequence[int], usual: int) -> Sequence[int]:
    """The first few, and at least one.

    A body's header gives its size without the pieces that it shares, so none counts as less than `usual`.
    """
    headers = connection.execute(_HEADERS, {"seqs": seqs})
    own = {seq: zstandard.frame_content_size(header) for seq, header in headers}
    totals = accumulate(max(own.get(seq, 0), usual) for seq in seqs)
    return seqs[: max(1, sum(total <= HELD_BYTES for total in totals))]


def _unpacked(connection: sa.Connection, seqs: Sequence[int], with_history: bool) -> dict[int, Run]:
    bodies = connection.execute(_BODIES, {"seqs": seqs}).all()
    if gone := set(seqs).difference(seq for seq, _ in bodies):
        kept = sa.select(kept_runs.c.seq, kept_runs.c.body).where(kept_runs.c.seq.in_(gone)).distinct()
        bodies = [*bodies, *connection.execute(kept)]
    return unpack_runs(connection, bodies, with_history=with_history)


def load_runs(
    connection: sa.Connection, seqs: Sequence[int], *, with_history: bool = True
) -> list[StoredRun]:
    """The runs in the order given. Any that were deleted meanwhile are left out."""
    found: dict[int, StoredRun] = {}
    for chunk in chunks(seqs):
        found |= {
            seq: StoredRun(seq, run, []) for seq, run in _unpacked(connection, chunk, with_history).items()
        }
        rows = msgspec.json.decode(connection.execute(_SCORES, {"seqs": chunk}).scalar_one())
        for seq, *fields in sorted(rows):
            if seq in found:
                found[seq].scores.append(StoredScore(*fields))
    return [found[seq] for seq in seqs if seq in found]
