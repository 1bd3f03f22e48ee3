"""Writes requests to the topic, one message a trace."""

import threading
import uuid
from concurrent.futures import Future
from contextlib import ExitStack, suppress

from confluent_kafka import KafkaError, KafkaException, Message, Producer

from spangauge.base.clock import Now, service_time
from spangauge.base.process.loop import Loop
from spangauge.config.kafka import KafkaSettings
from spangauge.ingest.inbox.base import InboxUnavailable, PartlyTaken
from spangauge.ingest.inbox.kafka.clients import SIGNAL_HEADER, cause_of, connect
from spangauge.ingest.inbox.kafka.pulses import OwnOutages
from spangauge.ingest.inbox.kafka.split import split_by_trace
from spangauge.ingest.inbox.kafka.topic import TIMEOUT_S, Topic, fault_of
from spangauge.traces.otlp.records import Signal

CHECK_PAUSE_S = 1.0
DELIVERY_TIMEOUT_S = 8
"""Exporters wait 10 s for an answer."""
FRAMING_BYTES = 512
"""Room for a message's key and header, and for the batch around it."""
LIBRDKAFKAS_MESSAGE_BYTES = 10**9

PRODUCER_PROPERTIES = {
    "enable.idempotence": True,
    "acks": "all",
    "compression.type": "zstd",
    "compression.level": 1,
    "partitioner": "fnv1a_random",  # as a Collector's, which has the same keys
    "message.timeout.ms": DELIVERY_TIMEOUT_S * 1000,
    "queue.buffering.max.kbytes": 128 * 1024,
    "queue.buffering.max.messages": 1_000_000,
}


class _Receipt:
    """Completes a request's future at the first failure, or once every part is acknowledged."""

    def __init__(self, parts: int, outcome: PartlyTaken | None) -> None:
        self.done: Future[None] = Future()
        self.done.set_running_or_notify_cancel()  # a sender that stops waiting cannot call it off
        self._missing = parts
        self._outcome = outcome
        self._lock = threading.Lock()
        if not parts:
            self._finish(outcome)

    def delivered(self, error: KafkaError | None, _: Message) -> None:
        if error:
            self.refuse("broker_error", f"Kafka did not take the request: {error.str()}")
            return
        with self._lock:
            self._missing -= 1
            if not self._missing:
                self._finish(self._outcome)

    def refuse(self, reason: str, message: str) -> None:
        with self._lock:
            self._finish(InboxUnavailable(reason, message))

    def _finish(self, error: Exception | None) -> None:
        if self.done.done():
            return
        if error:
            self.done.set_exception(error)
        else:
            self.done.set_result(None)


class KafkaWriter:
    """Starts without the brokers, and refuses requests until they answer."""

    def __init__(self, settings: KafkaSettings, clock: Now = service_time) -> None:
        self._settings = settings
        self._topic = Topic(settings, settings.topic)
        self._producer: Producer | None = None
        self._partitions: list[int] = []
        self._outages = OwnOutages(clock)
        self._limit_bytes = 0
        self._is_broken = False
        self._failure: str | None = None
        self._checked = threading.Event()
        self._closing = threading.Event()
        connect(Producer, settings, PRODUCER_PROPERTIES)  # a wrong property stops the start
        self._loops = ExitStack()
        self._loops.enter_context(Loop("Kafka acknowledgements", self._take_acknowledgements, 0.01))
        self._loops.enter_context(Loop("Kafka check", self._check, CHECK_PAUSE_S))
        self._checked.wait(TIMEOUT_S)  # or the first requests would be refused although Kafka is there

    @property
    def fault(self) -> str | None:
        """Why requests are refused, if they are."""
        return self._failure if self._checked.is_set() else "connecting to Kafka"

    def append(self, signal: Signal, payload: bytes) -> Future[None]:
        fault, producer = self.fault, self._producer
        if self._closing.is_set():
            return _refused("shutting_down", "spangauge is shutting down")
        if fault or producer is None:
            return _refused("broker_error", "Kafka is not available")  # the cause is not for senders
        parts, too_large = split_by_trace(signal, payload, self._limit_bytes - FRAMING_BYTES)
        receipt = _Receipt(len(parts), self._left_out(too_large))
        headers: dict[str, str | bytes | None] = {SIGNAL_HEADER: signal}
        try:
            for trace_id, part in parts:
                producer.produce(
                    self._topic.name, part, trace_id.hex(), on_delivery=receipt.delivered, headers=headers
                )
        except BufferError:
            receipt.refuse("overloaded", "Kafka is too slow")
        except KafkaException as error:
            receipt.refuse("broker_error", f"Kafka did not take the request: {cause_of(error)}")
        return receipt.done

    def note_refusal(self) -> None:
        self._outages.note_refusal()

    def pulse(self) -> None:
        """Tells the workers that senders can reach this receiver."""
        headers: dict[str, str | bytes | None] = {SIGNAL_HEADER: "traces", **self._outages.header()}
        if (producer := self._producer) is not None and not self.fault:
            for partition in self._partitions:
                key = uuid.uuid4().hex  # a compacted topic refuses any batch that holds a keyless message
                with suppress(BufferError, KafkaException):  # then spans are refused too
                    producer.produce(self._topic.name, b"", key, partition, headers=headers)

    def close(self) -> None:
        """Sends what is queued, and refuses what comes later."""
        self._closing.set()
        self._loops.close()
        _retire(self._producer)

    def _left_out(self, sizes: list[int]) -> PartlyTaken | None:
        if not sizes:
            return None
        return PartlyTaken(
            len(sizes),
            f"{max(sizes)} bytes do not fit in a Kafka message of {self._limit_bytes}; "
            f"raise max.message.bytes of the topic {self._topic.name}",
        )

    def _take_acknowledgements(self) -> bool:
        if (producer := self._producer) is None:
            return False
        try:
            producer.poll(0.1)
        except KafkaException:  # only an error that the producer cannot survive is raised
            self._is_broken = True
            return False
        return True

    def _check(self) -> None:
        self._failure = fault_of(self._fit_producer, self._failure)
        self._checked.set()

    def _fit_producer(self) -> None:
        """Replaces the producer if it is broken, or the topic's size limit has changed."""
        self._partitions = self._topic.partitions()
        limit_bytes = min(self._topic.message_limit(), LIBRDKAFKAS_MESSAGE_BYTES)
        limit_bytes = min(limit_bytes, int(self._settings.properties.get("message.max.bytes", limit_bytes)))
        if limit_bytes == self._limit_bytes and not self._is_broken:
            return
        sizes = {"message.max.bytes": limit_bytes, "batch.size": min(limit_bytes - FRAMING_BYTES, 256 * 1024)}
        old, self._producer = self._producer, connect(Producer, self._settings, PRODUCER_PROPERTIES | sizes)
        self._limit_bytes, self._is_broken = limit_bytes, False
        _retire(old)


def _retire(producer: Producer | None) -> None:
    if producer is not None:
        with suppress(KafkaException):
            producer.flush(DELIVERY_TIMEOUT_S + 1)


def _refused(reason: str, message: str) -> Future[None]:
    done: Future[None] = Future()
    done.set_exception(InboxUnavailable(reason, message))
    return done
