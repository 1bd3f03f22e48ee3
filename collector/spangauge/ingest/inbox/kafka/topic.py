"""Asks the brokers about one topic, and creates it if it is ours."""

import logging
import re
from collections.abc import Callable

from confluent_kafka import IsolationLevel, KafkaError, KafkaException, TopicPartition
from confluent_kafka.admin import (  # type: ignore[attr-defined]
    AdminClient,
    ConfigResource,
    NewTopic,
    OffsetSpec,
    ResourceType,
)

from spangauge.config.kafka import KafkaSettings
from spangauge.ingest.inbox.kafka.clients import cause_of, connect

log = logging.getLogger(__name__)

TIMEOUT_S = 3.0
KAFKAS_MESSAGE_BYTES = 2**20
_NO_WORD = "If the brokers want TLS or SASL, set security.protocol in kafka.properties"
"""Such a broker hangs up on a plain client without saying why."""
_NEW_TOPIC = {"message.timestamp.type": "LogAppendTime", "max.message.bytes": str(8 * 2**20)}


class TopicUnavailable(Exception):
    pass


class Topic:
    def __init__(self, settings: KafkaSettings, name: str) -> None:
        self.name = name
        self._settings = settings
        self._connection_error: str | None = None
        self._has_answered = False
        self._admin = connect(AdminClient, settings, {"error_cb": self._note})

    def partitions(self) -> list[int]:
        """Raises TopicUnavailable, with the cause."""
        try:
            found = self._admin.list_topics(self.name, timeout=TIMEOUT_S).topics[self.name]
        except KafkaException as error:
            self._admin.poll(0)
            advice = "The brokers have stopped answering" if self._has_answered else _NO_WORD
            cause = self._connection_error or f"{cause_of(error)}. {advice}"
            raise TopicUnavailable(f"cannot reach Kafka at {self._settings.brokers}: {cause}") from None
        self._admin.poll(0)
        self._connection_error, self._has_answered = None, True
        if found.error is None:
            return list(found.partitions)
        if found.error.code() != KafkaError.UNKNOWN_TOPIC_OR_PART:
            raise TopicUnavailable(f"cannot use the topic {self.name}: {found.error.str()}")
        if self.name == self._settings.collector_topic:
            raise TopicUnavailable(f"the topic {self.name} (kafka.collector_topic) does not exist")
        self._create()
        return list(range(self._settings.partitions))

    def message_limit(self) -> int:
        resource = ConfigResource(ResourceType.TOPIC, self.name)
        try:
            (answer,) = self._admin.describe_configs([resource], request_timeout=TIMEOUT_S).values()
            return int(answer.result()["max.message.bytes"].value)
        except KeyError:
            return KAFKAS_MESSAGE_BYTES
        except KafkaException as error:
            if error.args[0].code() in (
                KafkaError.TOPIC_AUTHORIZATION_FAILED,
                KafkaError._UNSUPPORTED_FEATURE,
            ):
                return KAFKAS_MESSAGE_BYTES
            raise TopicUnavailable(f"cannot read the settings of {self.name}: {cause_of(error)}") from None

    def ends(self, partitions: list[int]) -> dict[int, int]:
        """The next offset of each partition whose leader answers."""
        latest = OffsetSpec.latest()  # type: ignore[no-untyped-call]
        answers = self._admin.list_offsets(
            {TopicPartition(self.name, number): latest for number in partitions},
            isolation_level=IsolationLevel.READ_COMMITTED,
            request_timeout=TIMEOUT_S,
        )
        return {
            asked.partition: answer.result().offset
            for asked, answer in answers.items()
            if not answer.exception()
        }

    def _create(self) -> None:
        new = NewTopic(self.name, self._settings.partitions, config=_NEW_TOPIC)
        try:
            self._admin.create_topics([new], request_timeout=3 * TIMEOUT_S)[self.name].result()
        except KafkaException as error:
            if error.args[0].code() != KafkaError.TOPIC_ALREADY_EXISTS:
                raise TopicUnavailable(
                    f"the topic {self.name} does not exist, and creating it failed: {cause_of(error)}"
                ) from None
        else:
            log.info("Created the topic %s with %d partitions.", self.name, self._settings.partitions)

    def _note(self, error: KafkaError) -> None:
        if error.code() != KafkaError._ALL_BROKERS_DOWN:
            self._connection_error = re.sub(r" \(after \d+ms in state .*", "", error.str())


def fault_of(check: Callable[[], None], before: str | None) -> str | None:
    """Runs `check`, and returns why the topic is unavailable, if it is. Logs a new cause or a recovery."""
    try:
        check()
    except TopicUnavailable as error:
        if str(error) != before:
            log.error("Kafka is not usable, and spangauge will keep trying: %s", str(error))
        return str(error)
    if before:
        log.warning("Kafka is usable again.")
    return None
