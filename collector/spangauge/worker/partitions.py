"""Runs one worker for each Kafka partition that the consumer group gives this process."""

import math
import time
from collections.abc import Callable, Iterator
from functools import partial

from prometheus_client.core import Metric
from prometheus_client.registry import Collector

from spangauge.config.kafka import KafkaSettings
from spangauge.ingest.inbox.base import InboxReader
from spangauge.ingest.inbox.gauges import InboxGauges
from spangauge.ingest.inbox.kafka import KafkaConsumer
from spangauge.ingest.inbox.kafka.pulses import SILENCE_S
from spangauge.scoring import ScoringPlan
from spangauge.traces.assemble.timers import SETTLE_BYTES
from spangauge.worker.worker import Worker, make_room

GATHER_S = 0.25
"""A partition's runs of this long share a transaction."""
GATHER_BYTES = 8 * 2**20
STALLED_BYTES = 64 * 1024


class PartitionedWorker(Collector):
    """A step that fails can be tried again. As a collector, it gives the backlog of its partitions."""

    def __init__(
        self,
        settings: KafkaSettings,
        make_worker: Callable[[InboxReader, str], Worker],
        clock: Callable[[], float] = time.time,
    ) -> None:
        self._consumer = KafkaConsumer(settings, clock)
        self._make_worker = make_worker
        self._gauges = InboxGauges(self._consumer, None, clock)
        self._counters = self._consumer.foreign.counters if settings.collector_topic else ()
        self._workers: dict[InboxReader, Worker] = {}
        self._plan: ScoringPlan | None = None
        self._is_stalled = False

    @property
    def fault(self) -> str | None:
        """Why Kafka cannot be read, if it cannot."""
        return self._consumer.fault

    @property
    def replay_from(self) -> float:
        """A restart would read again what these partitions received from this time on."""
        return min((worker.replay_from for worker in list(self._workers.values())), default=-math.inf)

    def step(self) -> bool:
        """Always true: it waits for messages itself."""
        if self._is_stalled:
            self._consumer.pause_waiting()
        self._consumer.fetch(GATHER_S, STALLED_BYTES if self._is_stalled else GATHER_BYTES)
        self._is_stalled = True
        self._follow_assignment()
        for worker in self._workers.values():
            worker.step()
            make_room(self._workers.values())
        self._is_stalled = False
        self._consumer.resume()
        return True

    def adopt(self, plan: ScoringPlan) -> None:
        """Reaches every partition, also those that come later."""
        try:
            # The workers may share a writer, so all that the old plan scored is stored before any changes.
            for worker in self._workers.values():
                worker.pipeline.resume()
        except Exception:
            self._consumer.pause_waiting()
            self._consumer.fetch(GATHER_S, STALLED_BYTES)  # no step runs until this succeeds
            raise
        for worker in self._workers.values():
            worker.adopt(plan)
        self._plan = plan

    def drain(self) -> None:
        """Leaves the group. Open traces stay open: their next owner may yet read more of them."""
        try:
            self._drop_revoked()
            for worker in self._workers.values():
                worker.hand_over()
        finally:
            self._consumer.close()

    def collect(self) -> Iterator[Metric]:
        if not self._consumer.obstacle:  # else the backlog is unknown, and an alert watches for its absence
            yield from self._gauges.collect()
        for counter in self._counters:
            yield from counter.collect()

    def _drop_revoked(self) -> None:
        for reader in self._workers.keys() - self._consumer.readers.values():
            self._workers.pop(reader).abandon()

    def _follow_assignment(self) -> None:
        self._drop_revoked()
        for number, reader in self._consumer.readers.items():
            if reader not in self._workers:
                worker = self._make_worker(reader, f"partition {number}")
                if reader.hearing:
                    worker.outages = reader.hearing.take_outages
                    worker.assembler.outages.shortest_s = SILENCE_S
                    worker.assembler.outages.inbox_tells = True
                else:
                    worker.outages = partial(self._consumer.watermarks.outages, number)
                if self._plan:
                    worker.adopt(self._plan)
                self._workers[reader] = worker
        for worker in self._workers.values():
            worker.assembler.burst.settle_bytes = SETTLE_BYTES // len(self._workers)
