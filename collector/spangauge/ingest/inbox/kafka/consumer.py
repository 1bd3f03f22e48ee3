"""A member of the consumer group. It sorts what it fetches into one reader for each of its partitions."""

import logging
import math
import threading
import time
from contextlib import ExitStack, suppress
from functools import partial

from confluent_kafka import Consumer, KafkaError, KafkaException, Message, TopicPartition

from spangauge.base.clock import Now, service_time
from spangauge.base.process.loop import Loop
from spangauge.config.kafka import KafkaSettings
from spangauge.ingest.inbox.base import InboxStats
from spangauge.ingest.inbox.kafka.clients import SIGNAL_HEADER, connect
from spangauge.ingest.inbox.kafka.foreign import ForeignMessages
from spangauge.ingest.inbox.kafka.partition import PartitionReader
from spangauge.ingest.inbox.kafka.pulses import OUTAGE_HEADER, Hearing
from spangauge.ingest.inbox.kafka.topic import Topic
from spangauge.ingest.inbox.kafka.watermarks import Watermarks
from spangauge.traces.otlp.records import Signal

log = logging.getLogger(__name__)

WATERMARK_PAUSE_S = 0.25
LEAVING_S = 5.0
ERROR_KEPT_S = 30.0
JOINING_S = 60.0

_SIGNALS: dict[object, Signal] = {b"traces": "traces", b"logs": "logs"}
CONSUMER_PROPERTIES = {
    "partition.assignment.strategy": "cooperative-sticky",
    "session.timeout.ms": 10_000,
    "heartbeat.interval.ms": 1000,
    "auto.offset.reset": "earliest",
    # librdkafka commits only what `release` has stored: every second, and before it gives a partition up.
    "enable.auto.offset.store": False,
    "enable.auto.commit": True,
    "auto.commit.interval.ms": 1000,
    "enable.partition.eof": True,
    # A fetch is measured compressed, and spans shrink tenfold or more.
    "fetch.max.bytes": 2**20,
    "max.partition.fetch.bytes": 256 * 1024,
    "queued.max.messages.kbytes": 16 * 1024,
    "fetch.queue.backoff.ms": 10,
    "fetch.wait.max.ms": 100,
}


class KafkaConsumer:
    """One thread uses it; any may ask for `obstacle`, `fault` and `stats`."""

    def __init__(self, settings: KafkaSettings, clock: Now = service_time) -> None:
        self._settings = settings
        self._clock = clock
        self._topic = settings.collector_topic or settings.topic
        self.watermarks = Watermarks(Topic(settings, self._topic), clock)
        self.foreign = ForeignMessages()
        self.readers: dict[int, PartitionReader] = {}
        """By partition. One that is taken away and given back has a new reader."""
        self._consumer = self._connect()
        self._is_subscribed = False
        self._is_member = False
        self._warn_at = math.inf
        self._paused: set[int] = set()
        self._error: str | None = None
        self._error_at = 0.0
        self._loops = ExitStack()
        self._loops.enter_context(Loop("Kafka check", self.watermarks.step, WATERMARK_PAUSE_S))

    @property
    def obstacle(self) -> str | None:
        """Why nothing is being read. librdkafka tells of a lasting error once, and of some never."""
        if fault := self.watermarks.fault:
            return fault
        if self._is_outside_group:
            return self._error or f"waiting for the brokers' coordinator of the group {self._settings.group}"
        return None if all(each.has_started for each in list(self.readers.values())) else self._error

    @property
    def fault(self) -> str | None:
        is_recent = time.monotonic() - self._error_at < ERROR_KEPT_S
        return self.obstacle or (self._error if is_recent else None)

    def fetch(self, wait_s: float, max_bytes: int) -> bool:
        """Gathers messages until either limit is reached. True if it stopped at `max_bytes`."""
        if not self._is_subscribed and self.watermarks.latest:  # the topic exists
            self._consumer.subscribe(
                [self._topic], on_assign=self._assigned, on_revoke=self._revoked, on_lost=self._lost
            )
            self._is_subscribed, self._warn_at = True, time.monotonic() + JOINING_S
        if self._is_outside_group and time.monotonic() > self._warn_at:
            log.warning("This worker reads nothing: %s", self.obstacle)
            self._warn_at = time.monotonic() + JOINING_S
        deadline, size = time.monotonic() + wait_s, 0
        while size < max_bytes and (left_s := deadline - time.monotonic()) > 0:
            try:
                message = self._consumer.poll(left_s)
            except KafkaException as error:
                self._note(error.args[0])
                break
            if message is not None:
                size += self._sort(message)
        return size >= max_bytes

    def pause_waiting(self) -> None:
        """Stops fetching for partitions that have unread messages. `fetch` then only keeps the membership."""
        waiting = {number for number, reader in self.readers.items() if reader.has_fetched} - self._paused
        self._consumer.pause([TopicPartition(self._topic, number) for number in waiting])
        self._paused |= waiting

    def resume(self) -> None:
        if self._paused:
            self._consumer.resume([TopicPartition(self._topic, number) for number in self._paused])
            self._paused.clear()

    def stats(self) -> InboxStats:
        each = [reader.stats() for reader in list(self.readers.values())]
        return InboxStats(
            sum(one.entries for one in each),
            sum(one.size_bytes for one in each),
            sum(one.unread_entries for one in each),
            min((one.oldest_unread_at for one in each if one.oldest_unread_at is not None), default=None),
        )

    def close(self) -> None:
        """Commits what was released and leaves the group, if the brokers answer in time."""
        leaving = threading.Thread(target=self._consumer.close, name="leave group", daemon=True)
        leaving.start()
        self._loops.close()
        leaving.join(LEAVING_S)

    @property
    def _is_outside_group(self) -> bool:
        """Always False with group.protocol=consumer, where a member with no partition is told nothing."""
        return not self._is_member and self._settings.properties.get("group.protocol") != "consumer"

    def _connect(self) -> Consumer:
        return connect(Consumer, self._settings, {**CONSUMER_PROPERTIES, "group.id": self._settings.group})

    def _sort(self, message: Message) -> int:
        partition, offset, error = message.partition(), message.offset(), message.error()
        if error and error.code() != KafkaError._PARTITION_EOF:
            self._note(error)
            return 0
        if partition is None or offset is None or (reader := self.readers.get(partition)) is None:
            return 0
        if error:
            reader.reach(offset)
            return 0
        payload, headers = message.value() or b"", dict(message.headers() or ())
        if reader.hearing and (outage := headers.get(OUTAGE_HEADER)):
            reader.hearing.tell(outage)
        signal = _SIGNALS.get(headers.get(SIGNAL_HEADER))
        signal = signal or self.foreign.admit(payload, has_key=bool(message.key()))
        reader.add(offset, message.timestamp()[1] / 1000, signal, payload)
        return len(payload)

    def _note(self, error: KafkaError) -> None:
        log.warning("Kafka reports to the group %s: %s", self._settings.group, error.str())
        self._error, self._error_at = f"group {self._settings.group}: {error.str()}", time.monotonic()
        if error.fatal() or error.code() == KafkaError._FATAL:
            self._consumer.close()
            self.readers.clear()
            self._paused.clear()
            self._is_member = self._is_subscribed = False
            self._consumer = self._connect()

    def _assigned(self, _: Consumer, partitions: list[TopicPartition]) -> None:
        self._error, self._is_member = None, True
        for number in (each.partition for each in partitions):
            watermark = partial(self.watermarks.latest.get, number)
            hearing = None if self._settings.collector_topic else Hearing()
            self.readers[number] = PartitionReader(
                watermark, partial(self._store_offset, number), self._clock, hearing
            )
        if partitions:
            log.info("Reading partitions %s of %s.", sorted(self.readers), self._topic)

    def _revoked(self, _: Consumer, partitions: list[TopicPartition]) -> None:
        self.resume()  # a pause would outlast the assignment
        for each in partitions:
            self.readers.pop(each.partition, None)
        if partitions:
            log.info("Gave up partitions %s of %s.", sorted(p.partition for p in partitions), self._topic)

    def _lost(self, consumer: Consumer, partitions: list[TopicPartition]) -> None:
        self._is_member, self._warn_at = False, time.monotonic() + JOINING_S
        self._revoked(consumer, partitions)

    def _store_offset(self, partition: int, offset: int) -> None:
        # It fails if the partition has just been lost. Its next owner then reads this again.
        with suppress(KafkaException):
            self._consumer.store_offsets(offsets=[TopicPartition(self._topic, partition, offset)])
