"""The queue of runs that wait for a deferred scorer. Any number of processes can share it."""

import uuid
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import sqlalchemy as sa

from spangauge.store.conversations.whole import is_unchanged, whole_conversations
from spangauge.store.db.database import Database
from spangauge.store.db.inserting import insert_rows
from spangauge.store.db.schema import jobs, runs
from spangauge.store.incidents import feed
from spangauge.store.runs.bodies import runs_by_seq
from spangauge.store.runs.omissions import Omission, record_omissions
from spangauge.store.runs.rollups import Rollups
from spangauge.store.runs.scores import Chosen, Provenance, score_row
from spangauge_scorers import Conversation, Feedback, Run

LEASE_S = 60.0
EXPIRED_PER_SWEEP = 1000


class Job(NamedTuple):
    scorer: str
    run_seq: int
    chosen: Chosen
    probability: float
    """0 if it is not known, as for an inquiry's sample."""
    created_at: float
    due_at: float
    attempts: int = 0
    cutoffs: int = 0
    """The tries that paid for calls and then ran out of budget."""
    weight: float = 1.0
    """One over the uniform sample's rate when the run was admitted."""


class JobResult(NamedTuple):
    job: Job
    run: Run
    feedback: list[Feedback]
    version: str
    conversation: Conversation | None = None
    """What was scored, if it was the whole conversation that ends in `run`."""


class Backlog(NamedTuple):
    jobs: int
    oldest_at: float


def enqueue(connection: sa.Connection, new: Sequence[Job]) -> None:
    insert_rows(connection, jobs, Job._fields, new)


def queue_depths(connection: sa.Connection) -> Counter[str]:
    query = sa.select(jobs.c.scorer, sa.func.count()).group_by(jobs.c.scorer)
    return Counter(dict(connection.execute(query).all()))


class JobQueue:
    """A claim moves a job's `due_at` to the end of a lease, so the jobs of a dead process fall due again."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._owner = uuid.uuid4().hex
        self._rollups = Rollups()
        self._undelivered: set[tuple[str, int]] = set()
        """Jobs of a claim that failed but may have committed. Nobody works on them: `renew` frees them."""

    def claim(
        self, scorer: str, limit: int, now: float, *, whole: bool = False
    ) -> list[tuple[Job, Run | Conversation]]:
        """With `whole`, conversations. One that has resumed loses its job, and gets another as it closes."""
        mine = jobs.c.scorer == scorer
        due = sa.select(*jobs.c[Job._fields]).where(mine, jobs.c.due_at <= now).order_by(jobs.c.due_at)
        if not self._database.rows(due.limit(1)):  # an idle poll takes no lock
            return []
        with self._database.ingesting() as connection:
            rows = connection.execute(due.limit(limit).with_for_update(skip_locked=True))
            claimed = {row.run_seq: Job(*row) for row in rows}
            lease = jobs.update().values(owner=self._owner, due_at=now + LEASE_S)
            connection.execute(lease.where(mine, jobs.c.run_seq.in_(claimed)))
            self._undelivered.update((scorer, seq) for seq in claimed)
        with self._database.reading() as connection:
            found = whole_conversations(connection, claimed) if whole else runs_by_seq(connection, claimed)
        if gone := claimed.keys() - found.keys():
            with self._database.ingesting() as connection:
                connection.execute(jobs.delete().where(mine, jobs.c.run_seq.in_(gone)))
        self._undelivered.difference_update((scorer, seq) for seq in claimed)
        return [(claimed[seq], run) for seq, run in found.items()]

    def renew(self, now: float) -> None:
        mine = jobs.c.owner == self._owner
        if self._undelivered:
            undelivered = sa.tuple_(jobs.c.scorer, jobs.c.run_seq).in_(list(self._undelivered))
            self._update(mine & undelivered, owner=None, due_at=jobs.c.created_at)
            self._undelivered.clear()
        # A job that is locked is being finished, or its run replaced.
        key = jobs.c["scorer", "run_seq"]
        free = sa.select(*key).where(mine).with_for_update(skip_locked=True).correlate(None)
        self._update(sa.tuple_(*key).in_(free), due_at=now + LEASE_S)

    def release(self, *, of_every_process: bool = False) -> None:
        """`of_every_process` is not for a shared store, where other processes may be alive."""
        held = jobs.c.owner.is_not(None) if of_every_process else jobs.c.owner == self._owner
        self._update(held, owner=None, due_at=jobs.c.created_at)

    def postpone(self, job: Job, until: float) -> None:
        held = _is(job) & (jobs.c.owner == self._owner)
        self._update(held, owner=None, due_at=until, attempts=job.attempts + 1, cutoffs=job.cutoffs)

    def finish(self, results: Sequence[JobResult], now: float) -> list[JobResult]:
        """Takes results of one scorer, and returns those that were stored.

        If two processes finish one job, only the result of the one that deletes the job is stored.
        """
        with self._database.ingesting() as connection:
            stored = [
                result
                for result in results
                if connection.execute(jobs.delete().where(_is(result.job))).rowcount
                and (
                    not result.conversation
                    or is_unchanged(connection, result.job.run_seq, result.conversation)
                )
            ]
            rows, scored = [], []
            about = {each.job.run_seq: each.conversation.id for each in stored if each.conversation}
            for job, run, feedback, version, _ in stored:
                provenance = Provenance(version, job.chosen, job.probability or None, job.weight)
                rows += [score_row(job.run_seq, each, provenance) for each in feedback]
                if job.chosen == "sample":
                    versions = {each.name: version for each in feedback}
                    told = feed.FeedRun.of(run, feedback, now, versions, late=True, weight=job.weight)
                    scored.append(told.about(about.get(job.run_seq)))
            self._rollups.advance(now)
            self._rollups.insert_late_scores(connection, rows, published_at=now, conversations=about)
            feed.publish(connection, [each for each in scored if each.verdicts])
        return stored

    def expire(self, created_before: float, now: float) -> Counter[Omission]:
        """Drops old jobs that nobody is working on, such as those of a scorer that was removed."""
        idle = jobs.c.owner.is_(None) | (jobs.c.due_at <= now)
        old = (
            sa.select(jobs, *runs.c["closed_at", "service_name", "environment", "agent"])
            .join_from(jobs, runs, runs.c.seq == jobs.c.run_seq)
            .where(jobs.c.created_at < created_before, idle)
            .limit(EXPIRED_PER_SWEEP)
            .with_for_update(of=jobs, skip_locked=True)
        )
        with self._database.ingesting() as connection:
            dropped = Counter(
                Omission.of(
                    row.closed_at, (row.service_name, row.environment, row.agent), row.scorer, "expired"
                )
                for row in connection.execute(old).all()
                if connection.execute(jobs.delete().where(_is(row))).rowcount
            )
            record_omissions(connection, dropped)
        return dropped

    def backlog(self) -> dict[str, Backlog]:
        query = sa.select(jobs.c.scorer, sa.func.count(), sa.func.min(jobs.c.created_at))
        rows = self._database.rows(query.group_by(jobs.c.scorer))
        return {scorer: Backlog(*rest) for scorer, *rest in rows}

    def _update(self, which: sa.ColumnElement[bool], **values: object) -> None:
        with self._database.ingesting() as connection:
            connection.execute(jobs.update().where(which).values(**values))


def _is(job: "Job | sa.Row[tuple[object, ...]]") -> sa.ColumnElement[bool]:
    return sa.and_(jobs.c.scorer == job.scorer, jobs.c.run_seq == job.run_seq)
