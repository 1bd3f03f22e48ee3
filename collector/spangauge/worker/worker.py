"""Feeds the pipeline from the inbox, and releases what the pipeline no longer needs."""

import math
from collections.abc import Callable, Collection, Iterable

from spangauge.base.process.baton import Baton
from spangauge.base.process.giving_way import giving_way
from spangauge.ingest.inbox.base import InboxReader
from spangauge.scoring import ScoringPlan
from spangauge.worker.pipeline import Pipeline

READ_TIMEOUT_S, IDLE_READ_TIMEOUT_S = 0.1, 0.4
"""A read ends as soon as something arrives. Only an open trace can be waiting for time to pass."""
RELEASE_INTERVAL_S = 1.0
BUSY_BYTES = 2**20
"""After a smaller delivery the worker pauses, so that the next requests share the cost of a step."""
MAX_OPEN_BYTES = 96 * 2**20
MAX_OPEN_TRACES = 50_000
PARKED_SHARE = 0.1


class Worker:
    """A step that fails can be tried again: it goes on from where it stopped."""

    def __init__(self, inbox: InboxReader, inbox_max_bytes: int, pipeline: Pipeline, baton: Baton) -> None:
        self._inbox = inbox
        self._inbox_max_bytes = inbox_max_bytes
        self.pipeline = pipeline
        self._process = baton.around(pipeline.process)
        self.assembler = pipeline.assembler
        self.outages: Callable[[], Iterable[tuple[float, float]]] = tuple
        """The start and end of each time in which senders could not reach the inbox."""
        self._clock = -math.inf
        self._next_position = 0
        self._released_at = -math.inf
        self._reported = (0, 0)
        self.replay_from = -math.inf
        """A restart would read again what the inbox received from this time on."""

    def step(self) -> bool:
        """Tells whether more is likely to be waiting."""
        timeout_s = READ_TIMEOUT_S if self.assembler.open_traces else IDLE_READ_TIMEOUT_S
        is_busy = self._read(timeout_s) >= BUSY_BYTES
        is_due = self._clock - self._released_at >= RELEASE_INTERVAL_S
        if is_due or is_busy:
            make_room([self])
        if is_due:
            self._release()
        return is_busy

    def adopt(self, plan: ScoringPlan) -> None:
        self.pipeline.adopt(plan)

    def drain(self) -> None:
        """Stores every run that is whole, and saves the others. Call it once the receivers have stopped."""
        while self._read(0):
            make_room([self])
        self.pipeline.take(self.assembler.drain(self._clock))
        self._release()

    def hand_over(self) -> None:
        """Stores what has closed, and saves the rest for another worker."""
        self.pipeline.resume()
        self.pipeline.take(self.assembler.hand_over(self._clock))
        self._release()

    def abandon(self) -> None:
        """Another worker has the inbox now, and reads again what this one has not stored."""
        self._report(0, 0)

    def park(self) -> None:
        self.pipeline.take(self.assembler.park(PARKED_SHARE))

    def _read(self, timeout_s: float) -> int:
        self.pipeline.resume()
        entries, self._clock = self._inbox.read(timeout_s)
        if entries:
            self._next_position = entries[-1].position + 1
        for outage in self.outages():
            self.assembler.excuse(*outage)
        size = sum(len(entry.payload) for entry in entries)
        with giving_way():
            self._process(entries, self._clock)
        return size

    def _release(self) -> None:
        self._release_closed()
        if self._bytes_held_back() > self._inbox_max_bytes / 2:
            self.pipeline.take(self.assembler.save())
            self._release_closed()
        self._released_at = self._clock
        self._report(self.assembler.open_traces, self.assembler.open_bytes)

    def _report(self, traces: int, size: int) -> None:
        """The gauges are the sum over the workers of a process."""
        self.pipeline.metrics.open_traces.inc(traces - self._reported[0])
        self.pipeline.metrics.open_bytes.inc(size - self._reported[1])
        self._reported = traces, size

    def _release_closed(self) -> None:
        position, received_at = self.assembler.oldest() or (self._next_position, self._clock)
        self._inbox.release(position)
        self.replay_from = received_at - self.pipeline.lead_s()

    def _bytes_held_back(self) -> float:
        stats = self._inbox.stats()
        return stats.size_bytes * (1 - stats.unread_entries / max(1, stats.entries))


def make_room(workers: Collection[Worker]) -> None:
    """Keeps the workers of a process within its limits, by moving open traces to disk."""
    while sum(worker.assembler.open_bytes for worker in workers) > MAX_OPEN_BYTES:
        max(workers, key=lambda worker: worker.assembler.open_bytes).park()
    while sum(worker.assembler.open_traces for worker in workers) > MAX_OPEN_TRACES:
        max(workers, key=lambda worker: worker.assembler.open_traces).park()
