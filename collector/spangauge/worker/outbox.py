"""Holds finished runs until the store has taken them, and counts them once it has."""

import logging
from collections.abc import Iterable

from spangauge.scoring import ScoreListener, ScoringPlan
from spangauge.store import StoreUnavailable
from spangauge.store.runs import OpenTraces, Provenance, RunRecord, RunWriter
from spangauge.traces.assemble import Assembled
from spangauge.worker.counters import RunCounters
from spangauge.worker.health import AssemblyMetrics
from spangauge.worker.runless import RunlessNotes

log = logging.getLogger(__name__)


class Outbox:
    def __init__(
        self,
        writer: RunWriter,
        shelf: OpenTraces,
        counters: RunCounters,
        metrics: AssemblyMetrics,
        listener: ScoreListener | None = None,
        runless: RunlessNotes | None = None,
    ) -> None:
        self._writer = writer
        self._shelf = shelf
        self._counters = counters
        self._metrics = metrics
        self._listener = listener
        self._runless = runless
        self._batches: list[list[RunRecord]] = []
        self._unsaved: list[Assembled] = []
        self._obsolete: list[int] = []

    def attribute_to(self, plan: ScoringPlan) -> None:
        self._writer.attribute_to({e.name: Provenance(e.version, "sample", e.sample) for e in plan.cheap})

    def note(self, assembled: Assembled) -> None:
        """Takes what assembly gave beside its runs: parts of open traces, and what it left out."""
        if assembled.parts or assembled.silences or assembled.nestings:
            self._unsaved.append(assembled)
        self._obsolete += assembled.obsolete
        self._metrics.count(assembled)
        if self._runless:
            self._runless.count(assembled)

    def store(self, records: Iterable[RunRecord]) -> None:
        """Stores these and any that still wait. An outage raises, and leaves the rest waiting."""
        if batch := list(records):
            self._batches.append(batch)
        while self._unsaved:
            first = self._unsaved[0]
            self._shelf.add(first.parts.values(), first.rewritten)
            self._shelf.learn(first.silences, first.nestings)
            del self._unsaved[0]
        while self._batches:
            new = self._write(self._batches[0])
            self._counters.count((record.run, record.feedback) for record in new if not record.counted)
            self._counters.count_heirs(record for record in new if record.counted)
            if self._listener:
                for record in new:
                    self._listener(record.run, record.feedback)
        if self._obsolete:
            self._shelf.remove(self._obsolete)
            self._obsolete = []
        if self._runless:
            self._runless.write_if_due()

    def _write(self, batch: list[RunRecord]) -> list[RunRecord]:
        """Stores the first waiting batch, or halves it to find a run that cannot be stored."""
        try:
            new = self._writer.commit(batch)
        except StoreUnavailable:
            raise
        except Exception:
            if half := len(batch) // 2:
                self._batches[:1] = batch[:half], batch[half:]
                return []
            self._writer.commit([])  # if this fails too, the run is not the cause
            log.exception("Could not store run %s, and set it aside", batch[0].run.id)
            self._metrics.count_set_aside("unstorable")
            new = []
        del self._batches[0]
        return new
