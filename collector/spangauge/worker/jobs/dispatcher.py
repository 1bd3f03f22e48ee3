"""Hands due jobs to the lanes, and stores what comes back."""

import math
import threading
import time
from collections.abc import Callable
from functools import partial

from prometheus_client import CollectorRegistry

from spangauge.base.clock import Now, service_time
from spangauge.config.jobs import JobSettings
from spangauge.scoring import PlannedScorer, ScoreListener
from spangauge.scoring.current import CurrentPlan, InForce
from spangauge.store import Database
from spangauge.store.jobs import LEASE_S, JobQueue
from spangauge.worker.counters import RunCounters
from spangauge.worker.jobs.attempt import Redact
from spangauge.worker.jobs.budget import JobMeter, JudgeBudget
from spangauge.worker.jobs.lane import Done, Lane, pause_after
from spangauge.worker.jobs.limits import limits_of
from spangauge.worker.jobs.metrics import JobGauges, JudgeMetrics

STOP_GRACE_S = 3.0
MOST_CUTOFFS = 3
"""A job that never fits beside the others would otherwise spend their budget in every period."""


class Dispatcher:
    """A step that fails can be tried again: a result is kept until it is stored."""

    def __init__(
        self,
        current: CurrentPlan,
        database: Database,
        registry: CollectorRegistry,
        counters: RunCounters,
        clock: Now = service_time,
        listener: ScoreListener | None = None,
        redact: Redact = lambda value: value,
    ) -> None:
        """It has no scorers until `adopt` is called."""
        self.on_done: Callable[[], None] = lambda: None
        """Called on a lane's thread when a result waits for the next step."""
        self._redact = redact
        self.lanes: list[Lane] = []
        self._retired: list[Lane] = []
        """Lanes of an earlier plan. They claim nothing, and end once their jobs are settled."""
        self._threads: list[threading.Thread] | None = None
        self._queue = JobQueue(database)
        self._budget = JudgeBudget(database, (), clock)
        registry.register(JobGauges(self._queue, self._budget, current, clock))
        self._metrics = JudgeMetrics(registry, current.in_force.settings.price_list())
        self._settings = JobSettings()
        self._counters = counters
        self._clock = clock
        self._listener = listener
        self._kept_up_at = -math.inf

    def __enter__(self) -> "Dispatcher":
        self._threads = [thread for lane in self.lanes for thread in lane.start()]
        return self

    def adopt(self, in_force: InForce) -> None:
        self._settings = in_force.settings.jobs
        self._budget.limits = limits_of(in_force.settings.budget)
        old = {lane.entry.name: lane for lane in self.lanes}
        lanes = [self._lane_for(entry, old.get(entry.name)) for entry in in_force.plan.deferred]
        self._retired += [lane for lane in self.lanes if lane not in lanes]
        self.lanes = lanes

    def _lane_for(self, entry: PlannedScorer, old: Lane | None) -> Lane:
        if old and old.entry is entry:
            return old
        new_meter = partial(JobMeter, self._budget, partial(self._metrics.observe, entry.name))
        lane = Lane(entry, new_meter, self._redact, lambda: self.on_done())
        if entry.needs_judge:
            self._metrics.expect(entry.name)
        if self._threads is not None:
            self._threads = [*(each for each in self._threads if each.is_alive()), *lane.start()]
        if old and old.entry.reads_conversations == entry.reads_conversations:
            old.hand_over(lane)
        return lane

    def __exit__(self, *_: object) -> None:
        lanes = [*self.lanes, *self._retired]
        for lane in lanes:
            lane.stop()
        deadline = time.monotonic() + STOP_GRACE_S
        for thread in self._threads or ():
            thread.join(max(0, deadline - time.monotonic()))
        for lane in lanes:
            self._settle(lane)
        self._queue.release()

    def step(self) -> None:
        now = self._clock()
        if abs(now - self._kept_up_at) >= LEASE_S / 3:
            self._queue.renew(now)
            self._counters.count_omitted(self._queue.expire(now - self._settings.max_wait, now))
            self._kept_up_at = now
        for lane in self._retired.copy():
            self._settle(lane)
            if not lane.held:
                lane.stop()
                self._retired.remove(lane)
        for lane in self.lanes:
            self._settle(lane)
            if room := lane.room(now):
                whole = lane.entry.reads_conversations
                for job, subject in self._queue.claim(lane.entry.name, room, now, whole=whole):
                    lane.give(job, subject)

    def _settle(self, lane: Lane) -> None:
        batch = list(lane.done.copy())
        if not batch:
            return
        now = self._clock()
        final = []
        for done in batch:
            if self._deserves_retry(done, lane, now):
                job = done.job._replace(cutoffs=done.job.cutoffs + done.tried.was_cut_off)
                self._queue.postpone(job, now + max(pause_after(job.attempts), done.tried.retry_after))
            else:
                final.append(done)
        for result in self._queue.finish([done.result() for done in final], now):
            self._counters.count_late(result.run, result.feedback, is_uniform=result.job.chosen == "sample")
            if self._listener:
                self._listener(result.run, result.feedback)
        for _ in batch:
            lane.note(lane.done.popleft(), now)
        if lane.entry.needs_judge:
            self._budget.learn(lane.entry.name, [d.tried.cost for d in final if not d.tried.may_work_later])

    def _deserves_retry(self, done: Done, lane: Lane, now: float) -> bool:
        if done.tried.was_cut_off and done.job.cutoffs + 1 >= MOST_CUTOFFS:
            return False
        is_young = now - done.job.created_at < self._settings.retry_for
        # Retrying a run that always breaks the judge would spend the budget of the others.
        is_hopeless = lane.blames(done.job) and not done.tried.was_rate_limited
        return done.tried.lacks_budget or (done.tried.may_work_later and is_young and not is_hopeless)
