"""One scorer's threads. Each scorer has its own, so one that hangs holds up no other."""

import logging
import threading
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import NamedTuple

from spangauge.scoring import PlannedScorer
from spangauge.scoring.selection import Subject, run_of
from spangauge.store.jobs import Job, JobResult
from spangauge.worker.jobs.attempt import Redact, Try, try_scoring
from spangauge.worker.jobs.budget import JobMeter
from spangauge_scorers import Conversation

log = logging.getLogger(__name__)

CUSTOM_BATCH = 128
FIRST_PAUSE_S = 2.0
LONGEST_PAUSE_S = 120.0
WARNING_INTERVAL_S = 3600.0
RECENT_JOBS = 20
BAD_LUCK = 0.01
"""A job is tried until the chance that all its tries failed at random is below this."""


class Done(NamedTuple):
    job: Job
    subject: Subject
    tried: Try

    def result(self) -> JobResult:
        whole = self.subject if isinstance(self.subject, Conversation) else None
        return JobResult(self.job, run_of(self.subject), self.tried.feedback, self.tried.version, whole)


def pause_after(failures: int) -> float:
    return min(LONGEST_PAUSE_S, FIRST_PAUSE_S * 2.0 ** min(failures, 16))


class Lane:
    def __init__(
        self,
        entry: PlannedScorer,
        new_meter: Callable[[], JobMeter],
        redact: Redact,
        on_done: Callable[[], None],
    ) -> None:
        self.entry = entry
        self.done: deque[Done] = deque()
        self.held = 0
        """Jobs claimed and not yet settled."""
        self._threads = entry.threads
        self._capacity = 2 * entry.threads if entry.needs_judge else CUSTOM_BATCH
        self._new_meter = new_meter
        self._redact = redact
        self._on_done = on_done
        self._waiting: SimpleQueue[tuple[Job, Subject] | None] = SimpleQueue()
        self._is_stopping = False
        self._failures = 0
        self._answered_at = 0.0
        self._failing_share = 0.0
        """Of recent jobs, those whose first try failed."""
        self._paused_until = 0.0
        self._asked_to_wait_until = 0.0
        self._quiet_until: dict[str | None, float] = {}

    def blames(self, job: Job) -> bool:
        """Whether a job that has just failed is itself the cause, rather than an outage or bad luck."""
        answers_others = not self._failures and self._answered_at >= job.created_at
        return answers_others and job.attempts > 0 and self._failing_share ** (job.attempts + 1) < BAD_LUCK

    def room(self, now: float) -> int:
        """In an outage one job at a time probes the judge, so that retries do not use up the budget."""
        if now < max(self._paused_until, self._asked_to_wait_until):
            return 0
        return max(0, (1 if self._failures else self._capacity) - self.held)

    def give(self, job: Job, subject: Subject) -> None:
        self.held += 1
        self._waiting.put((job, subject))

    def hand_over(self, successor: "Lane") -> None:
        """Passes on the jobs that no thread has begun."""
        with suppress(Empty):
            while claimed := self._waiting.get_nowait():
                self.held -= 1
                successor.give(*claimed)

    def note(self, done: Done, now: float) -> None:
        self.held -= 1
        tried = done.tried
        if done.job.attempts == 0:
            self._failing_share += (tried.may_work_later - self._failing_share) / RECENT_JOBS
        for each in tried.feedback:
            if each.error is not None and now >= self._quiet_until.get(each.reason, 0.0):
                self._quiet_until[each.reason] = now + WARNING_INTERVAL_S
                # A user's exception may quote the run, and the log holds no content.
                detail = each.error if each.reason == "credentials" else "See the run's scores."
                log.warning("Scorer %s gave an error (%s). %s", self.entry.name, each.reason, detail)
        if tried.may_work_later:
            self._asked_to_wait_until = max(self._asked_to_wait_until, now + tried.retry_after)
            if now >= self._paused_until:
                self._paused_until = now + pause_after(self._failures)
                self._failures += 1
        elif tried.cost.calls or any(each.outcome != "skipped" for each in tried.feedback):
            self._failures, self._paused_until, self._answered_at = 0, 0.0, now

    def start(self) -> list[threading.Thread]:
        # Daemons, since a call that hangs must not keep the process from ending.
        threads = [
            threading.Thread(target=self.work, name=f"scorer {self.entry.name}", daemon=True)
            for _ in range(self._threads)
        ]
        for thread in threads:
            thread.start()
        return threads

    def stop(self) -> None:
        self._is_stopping = True
        for _ in range(self._threads):
            self._waiting.put(None)

    def work(self, *, until_idle: bool = False) -> None:
        while not (until_idle and self._waiting.empty()):
            claimed = self._waiting.get()
            if claimed is None or self._is_stopping:
                return
            job, subject = claimed
            tried = try_scoring(self.entry, subject, self._new_meter(), self._redact)
            self.done.append(Done(job, subject, tried))
            self._on_done()
