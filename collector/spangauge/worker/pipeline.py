"""A span's way from the inbox to the store. `Pipeline.process` is the whole of it."""

import logging
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

from spangauge.ingest.inbox.base import Entry
from spangauge.scoring import ScoringPlan
from spangauge.scoring.privacy import Privacy
from spangauge.store.runs import RunRecord
from spangauge.traces.assemble import Arrival, Assembled, Assembler, ClosedRun
from spangauge.worker.decoding import decode
from spangauge.worker.health import AssemblyMetrics
from spangauge.worker.outbox import Outbox
from spangauge_scorers import Feedback, Run

log = logging.getLogger(__name__)

_SCORED_TOGETHER = 64
"""So few runs stay in the processor's caches from the first scorer until they are redacted."""


@dataclass
class Pipeline:
    """Only an outage of the store interrupts it, and `resume` then goes on from there.

    Any other fault costs the one trace that caused it.
    """

    assembler: Assembler
    plan: ScoringPlan
    privacy: Privacy
    outbox: Outbox
    metrics: AssemblyMetrics
    lead_s: Callable[[], float] = lambda: 0.0
    """Assembly goes by the inbox's time, which is this far ahead of the date."""
    take_events: Callable[[Sequence[Arrival]], None] = lambda _: None
    """Stores the outcomes that came as events."""
    _unassembled: tuple[list[Arrival], float] | None = field(default=None, init=False)

    def process(self, entries: list[Entry], clock: float) -> None:
        """Empties `entries`, so that each payload's memory is free as soon as it is decoded."""
        arrivals = []
        while entries:
            arrivals.append(decode(entries.pop(0), self.metrics, self.assembler.sieve))
        closed = self._assemble(arrivals, clock)
        scored = self._score(closed)
        redacted = self._redact(scored)
        self.outbox.store(redacted)

    def take(self, assembled: Assembled) -> None:
        """Scores, redacts and stores runs that were closed outside `process`."""
        self.outbox.note(assembled)
        self.outbox.store(self._redact(self._score(assembled.runs)))

    def resume(self) -> None:
        """Finishes what an outage interrupted, if anything."""
        self.outbox.store([])
        if self._unassembled:
            self.outbox.store(self._redact(self._score(self._assemble(*self._unassembled))))

    def adopt(self, plan: ScoringPlan) -> None:
        """What the old plan has scored is stored first, under that plan's versions."""
        self.resume()
        self.plan = plan
        self.outbox.attribute_to(plan)

    def _assemble(self, arrivals: list[Arrival], clock: float) -> list[ClosedRun]:
        self._unassembled = arrivals, clock  # the assembler asks the store which traces it has seen
        self.take_events(arrivals)
        self.assembler.outages.watch((each.received_at for each in arrivals), clock)
        assembled = self.assembler.feed(arrivals, clock)
        self._unassembled = None
        self.outbox.note(assembled)
        return assembled.runs

    def _score(self, closed: list[ClosedRun]) -> Iterator[RunRecord]:
        lead_s = self.lead_s()
        for start in range(0, len(closed), _SCORED_TOGETHER):
            some = closed[start : start + _SCORED_TOGETHER]
            for each, feedback in zip(some, self._feedback([each.run for each in some]), strict=True):
                yield RunRecord(each.run, each.closing, each.closed_at - lead_s, feedback, each.replaces)

    def _feedback(self, runs: list[Run]) -> list[list[Feedback]]:
        try:
            return self.plan.score_all(runs)
        except Exception:
            return [self._feedback_alone(run) for run in runs]

    def _feedback_alone(self, run: Run) -> list[Feedback]:
        try:
            return self.plan.score(run)
        except Exception:
            log.exception("Could not score run %s, and stored it without scores", run.id)
            return []

    def _redact(self, scored: Iterator[RunRecord]) -> Iterator[RunRecord]:
        for record in scored:
            try:
                run, feedback = self.privacy.keep(record.run, record.feedback, self.plan.assess)
            except Exception:
                log.exception("Could not redact run %s, and set it aside", record.run.id)
                self.metrics.count_set_aside("unstorable")
            else:
                yield record if run is record.run else record._replace(run=run, feedback=feedback)
