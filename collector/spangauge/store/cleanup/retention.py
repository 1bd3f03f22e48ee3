"""Deletes the oldest runs, by age and by the size of the store."""

import logging
import math
from collections.abc import Callable
from itertools import takewhile
from typing import NamedTuple

import sqlalchemy as sa

from spangauge.detection.behaviour.clock import FUTURE_S
from spangauge.store.cleanup.leftovers import forget_leftovers
from spangauge.store.conversations.changes import forget_runs
from spangauge.store.db.database import Database
from spangauge.store.db.schema import (
    incidents,
    inquiries,
    inquiry_samples,
    jobs,
    kept_entries,
    kept_runs,
    monitor_state,
    omissions,
    outcomes,
    replaced_runs,
    run_entries,
    runs,
    scores,
    waiting_scores,
)
from spangauge.store.db.turns import take_turn
from spangauge.store.runs.bodies import content_hint_of, delete_runs
from spangauge.store.runs.catalogue import SearchRow
from spangauge.store.runs.open_traces import delete_kept_parts, expire_parts, kept_bytes, shed_parts
from spangauge.store.runs.pieces import sweep_pieces
from spangauge.store.runs.rollups import Rollups
from spangauge.store.runs.text_index import purge_index, unindex_through
from spangauge.traces.assemble.shelf import KEPT_FOR_S

log = logging.getLogger(__name__)

RUNS_PER_STEP = 200
RUNS_PER_TIGHT_STEP = 5
"""For a disk that may be too full. Deleting takes as much room as it frees, and runs can be large."""
STEPS_PER_SWEEP = 200
OVERDUE_S = 600.0
"""Sweeps see each run come of age. One that is this far past it follows a downtime or a wrong clock."""
PATIENCE_S = 3600.0
LONGEST_PAUSE_S = 60.0
"""More time than this between two sweeps was not seen to pass."""
PURGE_PAUSE_S = 3600.0
"""Purging rewrites the whole text index, so it waits this long after the last time."""
LEFTOVERS_PAUSE_S = 600.0
"""Finding the totals of deleted runs means reading all totals."""
PROVISIONAL_SHARE = 0.25
"""A busy store is always full, so the spans of provisional runs may keep this much of it."""
MONITOR_SHARE = 0.25
"""The monitor's state cannot be deleted, so it counts for no more than this. Or it would leave no run."""
WEIGHING_PAUSE_S = 60.0

_PAGE_BYTES = 4096
_STATE_BYTES = sa.select(sa.func.sum(sa.func.length(monitor_state.c.body) + _PAGE_BYTES))
"""At most, since a row may leave the rest of its page empty."""
_IS_KEPT = sa.exists().where(kept_runs.c.seq == runs.c.seq)


class _Closed(NamedTuple):
    seq: int
    closed_at: float


class _Chore:
    """Work that deleted runs leave behind, and that is too slow for every sweep."""

    def __init__(self, work: Callable[[Database], None], pause_s: float) -> None:
        self._work = work
        self._pause_s = pause_s
        self._done_at = -math.inf
        self.is_wanted = True  # a restart may have left some

    def do_if_due(self, database: Database, now: float) -> None:
        if self.is_wanted and abs(now - self._done_at) >= self._pause_s:
            self._work(database)
            self._done_at, self.is_wanted = now, False


class Retention:
    def __init__(self, database: Database, max_age_s: float, max_bytes: int, patience_s: float = 0.0) -> None:
        """Overdue runs stay until sweeps have found them so for `patience_s`."""
        self._database = database
        self._max_age_s = max_age_s
        self._max_bytes = max_bytes
        self._patience_s = patience_s
        self._waited_s: float | None = None
        self._swept_at: float | None = None
        self._purge = _Chore(purge_index, PURGE_PAUSE_S)
        self._leftovers = _Chore(forget_leftovers, LEFTOVERS_PAUSE_S)
        self._weighed_at = -math.inf
        self._over_share = 0
        self._has_warned = False
        self._runs_per_step = RUNS_PER_STEP
        self._has_failed = False
        self._has_freed = True
        """Whether there may be space to give back. A sweep can fail or be killed before it does so."""
        self.is_behind = False
        """Whether the last sweep ran out of steps, so that the next should follow at once."""

    def sweep(self, now: float, replay_from: float) -> dict[str, int]:
        """Returns how many runs went for `age` and for `size`.

        Runs closed since `replay_from` stay: a restart reads their spans again and must recognise them.
        """
        is_tight = self._has_failed or self._database.is_short_of_room()
        self._runs_per_step = RUNS_PER_TIGHT_STEP if is_tight else RUNS_PER_STEP
        self._has_failed = True  # until the sweep has ended without an error
        self._give_back_space()
        deleted = self._sweep(now, replay_from)
        self._give_back_space()
        self._has_failed = False
        return deleted

    def _give_back_space(self) -> None:
        if self._has_freed:
            self._database.give_back_space()
            self._has_freed = False

    def _sweep(self, now: float, replay_from: float) -> dict[str, int]:
        deleted = {"age": 0, "size": 0}
        if self._swept_at is None or now < self._swept_at - FUTURE_S:
            self._bring_back_waiting(now)
        aged_before = min(now - self._max_age_s, replay_from)
        is_age_known = self._believes(aged_before, now)
        self._swept_at = now
        sweep_pieces(self._database)
        if is_age_known:
            with self._database.writing() as connection:
                expire_parts(connection, now - min(self._max_age_s, KEPT_FOR_S))
        self.is_behind = False
        limit = self._max_bytes + self._uncounted_state()
        for _ in range(STEPS_PER_SWEEP):
            if is_age_known and (count := self._delete_closed_before(aged_before, now)):
                deleted["age"] += count
            elif (excess := self._database.used_bytes() - limit) <= 0:
                break
            elif self._shed_provisional(min(excess, self._provisional_excess(now))):
                continue
            elif count := self._delete_closed_before(replay_from, now, spares_half=True):
                deleted["size"] += count
            elif not self._shed_provisional(excess):
                break
        else:
            self.is_behind = True
        if is_age_known and any(deleted.values()):  # a store that is held by its size has no run that old
            self._forget_monitoring_before(now - self._max_age_s)
        if self.is_behind and deleted["size"]:  # or the totals of deleted runs would push out more runs
            forget_leftovers(self._database)
        if any(deleted.values()):
            self._purge.is_wanted = self._leftovers.is_wanted = True
        if not self.is_behind:
            if not self._database.is_short_of_room():  # purging makes the file grow first
                self._purge.do_if_due(self._database, now)
            self._leftovers.do_if_due(self._database, now)
        return deleted

    def _believes(self, aged_before: float, now: float) -> bool:
        """A wrong clock looks like a long downtime, except that it tends to be put right."""
        oldest = self._oldest(now, 1)
        if not self._patience_s or not oldest or oldest[0].closed_at >= aged_before - OVERDUE_S:
            self._waited_s = None
            return True
        if self._waited_s is None or self._swept_at is None:
            self._waited_s = 0.0
            log.warning(
                "By this machine's clock, stored runs are %.1f hours past retention.max_age. They go "
                "in %.0f minutes. If the clock is wrong, set it before then.",
                (aged_before - oldest[0].closed_at) / 3600,
                self._patience_s / 60,
            )
        else:
            self._waited_s += min(max(0.0, now - self._swept_at), LONGEST_PAUSE_S)
        return self._waited_s >= self._patience_s

    def _bring_back_waiting(self, now: float) -> None:
        """What a clock that was ahead has dated would otherwise wait for that date."""
        future, sent = now + FUTURE_S, waiting_scores
        with self._database.writing() as connection:
            connection.execute(
                jobs.update().where(jobs.c.created_at > future).values(created_at=now, due_at=now)
            )
            connection.execute(
                sent.update().where(sent.c.received_at > future).values(received_at=now, due_at=now)
            )

    def _oldest(self, now: float, count: int) -> list[_Closed]:
        """A run that is dated in the future is as old as the next one that is not."""
        query = sa.select(runs.c.seq, runs.c.closed_at).order_by(runs.c.seq)
        latest = now + FUTURE_S
        with self._database.reading() as connection:
            found = [_Closed(*row) for row in connection.execute(query.limit(count))]
            if found and found[-1].closed_at > latest:
                later = query.where(runs.c.seq > found[-1].seq, runs.c.closed_at <= latest).limit(1)
                following = connection.execute(later).first()
                known = following.closed_at if following else latest
            else:
                known = latest
        for at in reversed(range(len(found))):
            if found[at].closed_at > latest:
                found[at] = _Closed(found[at].seq, known)
            known = found[at].closed_at
        return found

    def _forget_monitoring_before(self, moment: float) -> None:
        with self._database.writing() as connection:
            connection.execute(incidents.delete().where(incidents.c.ended_at < moment))
            ended = inquiries.c.ended_at < moment
            theirs = inquiry_samples.c.inquiry_id.in_(sa.select(inquiries.c.id).where(ended))
            connection.execute(inquiry_samples.delete().where(theirs))
            connection.execute(inquiries.delete().where(ended))
            connection.execute(monitor_state.delete().where(monitor_state.c.parked_at < moment))

    def _uncounted_state(self) -> int:
        size = int(self._database.rows(_STATE_BYTES)[0][0] or 0)
        uncounted = max(0, size - int(self._max_bytes * MONITOR_SHARE))
        if uncounted and not self._has_warned:
            self._has_warned = True
            log.warning(
                "The monitor's state takes up to %.1f MiB, over a quarter of the store's limit, so the store "
                "may exceed that limit. Raise retention.max_size.",
                size / 2**20,
            )
        return uncounted

    def _provisional_excess(self, now: float) -> int:
        if abs(now - self._weighed_at) >= WEIGHING_PAUSE_S:
            with self._database.reading() as connection:
                self._over_share = kept_bytes(connection) - int(self._max_bytes * PROVISIONAL_SHARE)
            self._weighed_at = now
        return self._over_share

    def _shed_provisional(self, size: int) -> int:
        if size <= 0:
            return 0
        with self._database.writing() as connection:
            freed = shed_parts(connection, self._runs_per_step, size)
        self._over_share -= freed
        return freed

    def _delete_closed_before(self, moment: float, now: float, *, spares_half: bool = False) -> int:
        oldest = self._oldest(now, self._runs_per_step * (1 + spares_half))
        if spares_half:  # or one step would empty a small store
            del oldest[math.ceil(len(oldest) / 2) :]
        expired = list(takewhile(lambda run: run.closed_at < moment, oldest))
        if expired:
            with self._database.writing() as connection:
                # A run with a lower `seq` may have committed since they were read.
                among = sa.select(sa.func.count(runs.c.seq)).where(runs.c.seq <= expired[-1].seq)
                if connection.scalar(among) != len(expired):
                    return 0
                connection.execute(jobs.delete().where(jobs.c.run_seq <= expired[-1].seq))
                connection.execute(outcomes.delete().where(outcomes.c.run_seq <= expired[-1].seq))
                delete_kept_parts(connection, expired[-1].closed_at)
            # The bulk goes beside ingestion. Only a correction that was under way still wants these runs.
            with self._database.ingesting() as connection:
                take_turn(connection, "index")
                forget_runs(connection, lambda seq: seq <= expired[-1].seq)
                _take_out_of_totals(connection, expired[-1].seq)
                connection.execute(omissions.delete().where(omissions.c.hour < expired[-1].closed_at - 3600))
                connection.execute(replaced_runs.delete().where(replaced_runs.c.by_seq <= expired[-1].seq))
                going = sa.select(runs.c.seq).where(runs.c.seq <= expired[-1].seq, ~_IS_KEPT)
                connection.execute(scores.delete().where(scores.c.run_seq.in_(going)))
                _delete_entries(connection, expired[-1].seq)
                delete_runs(connection, runs, runs.c.seq <= expired[-1].seq)
            self._has_freed = True
            sweep_pieces(self._database)
        return len(expired)


def _take_out_of_totals(connection: sa.Connection, last_seq: int) -> None:
    """A count then agrees with the list that it links to, also in an hour that has lost only some runs."""
    going = sa.select(runs.c.seq, runs.c.body).where(runs.c.seq <= last_seq).order_by(runs.c.seq)
    bodies = connection.execute(going.with_for_update())  # or a correction would take one out a second time
    Rollups().remove_runs_and_scores(connection, {seq: content_hint_of(body) for seq, body in bodies})


def _delete_entries(connection: sa.Connection, last_seq: int) -> None:
    """The entries of reviewed runs move to `kept_entries`, so that a search still finds them."""
    is_expired = run_entries.c.seq <= last_seq
    kept = sa.select(*run_entries.c[SearchRow._fields], runs.c.session_id).where(
        is_expired, runs.c.seq == run_entries.c.seq, _IS_KEPT
    )
    connection.execute(kept_entries.insert().from_select(list(kept_entries.c), kept))
    connection.execute(run_entries.delete().where(is_expired))
    unindex_through(connection, last_seq)
