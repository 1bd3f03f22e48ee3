import random
import socket
from contextlib import closing

import pytest
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from prometheus_client import CollectorRegistry
from pydantic import ValidationError

from spangauge.base.errors import UserError
from spangauge.config.kafka import KafkaSettings
from spangauge.ingest.inbox.kafka import KafkaConsumer, KafkaWriter
from spangauge.ingest.inbox.kafka.split import split_by_trace
from spangauge.ingest.receive.intake import Intake
from spangauge.ingest.receive.reading import read_protobuf
from spangauge.ingest.receive.refusal import RequestRefused
from spangauge.traces.otlp.decode import decode_logs, decode_spans
from tests.support.agent_runs import agent_runs
from tests.support.kafka import SASL_PASSWORD, SASL_USER
from tests.support.otlp import span as otlp_span
from tests.support.otlp import traces
from tests.support.service import wait_until


def spans_of(request):
    return request.resource_spans[0].scope_spans[0].spans


def collectors_partition(trace_id, partitions):
    """By default its Kafka exporter takes FNV-1a of the id in hex, as a signed number."""
    hashed = 0x811C9DC5
    for byte in trace_id.hex().encode():
        hashed = (hashed ^ byte) * 0x01000193 % 2**32
    return min(hashed, 2**32 - hashed) % partitions


def fetch_all(settings, messages):
    """Each entry with its partition. Pulses are left out."""
    found = []
    with closing(KafkaConsumer(settings)) as consumer:

        def has_all():
            consumer.fetch(0.1, 2**24)
            for number, reader in consumer.readers.items():
                found.extend((number, entry) for entry in reader.read(0).entries if entry.payload)
            return len(found) >= messages

        wait_until(has_all)
    return found


@pytest.mark.parametrize("limit", [10**6, 700])
def test_a_split_keeps_every_span_with_its_resource_and_scope(limit):
    request = agent_runs(random.Random(0), 3, service="one")
    request.MergeFrom(agent_runs(random.Random(0), 2, service="two"))
    request.resource_spans[1].scope_spans[0].scope.name = "library"
    payload = request.SerializeToString()
    parts, too_large = split_by_trace("traces", payload, limit)
    assert not too_large
    assert all(len(part) <= limit for _, part in parts)
    assert all(span.trace_id == trace_id for trace_id, part in parts for span in decode_spans(part))
    found = [span for _, part in parts for span in decode_spans(part)]
    assert sorted(map(repr, found)) == sorted(map(repr, decode_spans(payload)))


@pytest.mark.parametrize(("at", "spare"), [(0, 5), (4, 4)], ids=["tag", "length"])
def test_a_large_request_that_only_parses_in_slices_is_split(at, spare):
    """Protobuf refuses a number that is written with too many bytes. Slicing writes it anew."""
    names = [f"{number:100000}" for number in range(90)]
    sound = traces(*map(otlp_span, names))
    body = sound[:at] + bytes([sound[at] | 0x80, *[0x80] * (spare - 1), 0]) + sound[at + 1 :]
    reading = read_protobuf("traces", body)
    parts, too_large = split_by_trace("traces", reading.payload, 10**6)
    assert (reading.census.usable, too_large) == (90, [])
    assert [span.name for _, part in parts for span in decode_spans(part)] == names


@pytest.mark.parametrize(
    ("given", "said"),
    [
        ({"properties": {"acks": 1}}, "acks cannot be set here"),
        ({"properties": {"auto.offset.reset": "latest"}}, "so that no span is lost"),
        ({"properties": {"topic.partitioner": "random"}}, "so that no span is lost"),
        ({"secret_properties": {"sasl.password": "p@ss word"}}, "name of a variable"),
        ({"topic": "my spans"}, "only letters"),
    ],
)
def test_a_setting_that_cannot_work_is_refused(given, said):
    with pytest.raises(ValidationError, match=said):
        KafkaSettings(**given)


@pytest.mark.slow
@pytest.mark.parametrize("client", [KafkaWriter, KafkaConsumer])
def test_a_wrong_property_or_a_missing_secret_stops_the_start(kafka, client):
    with pytest.raises(UserError, match=r"security\.protcol"):
        client(KafkaSettings(brokers=kafka.brokers, properties={"security.protcol": "SSL"}))
    with pytest.raises(UserError, match=r"sasl\.password is not set"):
        client(KafkaSettings(brokers=kafka.brokers, secret_properties={"sasl.password": "NOT_SET_ANYWHERE"}))


@pytest.mark.slow
def test_brokers_that_never_answer_hold_up_no_request(monkeypatch):
    payload = agent_runs(random.Random(0), 1).SerializeToString()
    with socket.create_server(("127.0.0.1", 0)) as silent:
        settings = KafkaSettings(brokers=f"127.0.0.1:{silent.getsockname()[1]}")
        monkeypatch.setattr("spangauge.ingest.inbox.kafka.writer.TIMEOUT_S", 0)
        with closing(KafkaWriter(settings)) as writer:
            monkeypatch.setattr("spangauge.ingest.inbox.kafka.writer.TIMEOUT_S", 60)
            refusal = writer.append("traces", payload).exception(0)
            assert (refusal.reason, writer.fault) == ("broker_error", "connecting to Kafka")


@pytest.mark.slow
def test_a_new_topic_spreads_traces_and_keeps_logs_with_their_spans(kafka):
    settings = KafkaSettings(brokers=kafka.brokers, topic="created", group="created", partitions=4)
    request = agent_runs(random.Random(0), 40)
    records = [{"trace_id": span.trace_id, "span_id": span.span_id} for span in spans_of(request)]
    logs = ExportLogsServiceRequest(resource_logs=[{"scope_logs": [{"log_records": records}]}])
    with closing(KafkaWriter(settings)) as writer:
        wait_until(lambda: writer.fault is None)
        writer.append("traces", request.SerializeToString()).result(30)
        writer.append("logs", logs.SerializeToString()).result(30)
    homes = {"traces": {}, "logs": {}}
    for partition, entry in fetch_all(settings, 80):
        decode = decode_spans if entry.signal == "traces" else decode_logs
        (trace_id,) = {record.trace_id for record in decode(entry.payload)}
        homes[entry.signal][trace_id] = partition
    assert homes["logs"] == homes["traces"] == {id_: collectors_partition(id_, 4) for id_ in homes["traces"]}
    assert set(homes["traces"].values()) == {0, 1, 2, 3}


@pytest.mark.slow
def test_a_large_trace_is_split_and_only_a_span_that_cannot_shrink_is_rejected(kafka):
    topic = kafka.new_topic(config={"max.message.bytes": "100000"})
    settings = KafkaSettings(brokers=kafka.brokers, topic=topic, group=topic)
    chance, registry = random.Random(0), CollectorRegistry()
    request = agent_runs(chance, 1)
    for span, size in zip(spans_of(request), (98_800, 98_800, 150_000, 0), strict=True):
        span.attributes.add(key="image").value.bytes_value = chance.randbytes(size)
    spans_of(request)[3].name = "x" * 150_000
    with closing(KafkaWriter(settings)) as writer:
        answer = Intake(writer, registry).export("http", "traces", request.SerializeToString())
    assert answer.partial_success.rejected_spans == 1
    assert f"raise max.message.bytes of the topic {topic}" in answer.partial_success.error_message
    assert registry.get_sample_value("spangauge_spans_received_total", {"transport": "http"}) == 3
    found = [span.span_id for _, entry in fetch_all(settings, 3) for span in decode_spans(entry.payload)]
    assert found == [span.span_id for span in spans_of(request)[:3]]


@pytest.mark.slow
def test_a_request_that_a_split_would_blow_up_is_refused_for_good(kafka):
    request = agent_runs(random.Random(0), 300)
    request.resource_spans[0].resource.attributes.add(key="notes").value.string_value = "x" * 500_000
    with closing(KafkaWriter(KafkaSettings(brokers=kafka.brokers, topic=kafka.new_topic()))) as writer:
        wait_until(lambda: writer.fault is None)
        with pytest.raises(RequestRefused, match="fewer resource attributes") as refused:
            Intake(writer, CollectorRegistry()).export("http", "traces", request.SerializeToString())
    assert (refused.value.reason, refused.value.http_status) == ("too_large", 413)


@pytest.mark.slow
@pytest.mark.parametrize("properties", [{}, {"message.max.bytes": 4_000_000, "group.protocol": "consumer"}])
def test_high_message_limits_stop_neither_side(kafka, properties):
    topic = kafka.new_topic(config={"max.message.bytes": str(2**31 - 1)})
    settings = KafkaSettings(brokers=kafka.brokers, topic=topic, group=topic, properties=properties)
    with closing(KafkaWriter(settings)) as writer:
        writer.append("traces", agent_runs(random.Random(0), 1).SerializeToString()).result(30)
    assert len(fetch_all(settings, 1)) == 1


@pytest.mark.slow
def test_a_password_comes_from_its_variable_and_a_wrong_one_is_named(kafka, monkeypatch, caplog):
    topic = kafka.new_topic()
    settings = KafkaSettings(
        brokers=kafka.sasl_brokers,
        topic=topic,
        group=topic,
        properties={
            "security.protocol": "SASL_PLAINTEXT",
            "sasl.mechanism": "PLAIN",
            "sasl.username": SASL_USER,
        },
        secret_properties={"sasl.password": "KAFKA_PASSWORD"},
    )
    with closing(KafkaWriter(KafkaSettings(brokers=kafka.sasl_brokers, topic=topic))) as writer:
        wait_until(lambda: "set security.protocol" in writer.fault)
    monkeypatch.setenv("KAFKA_PASSWORD", "mistyped")
    with closing(KafkaWriter(settings)) as writer:
        wait_until(lambda: "Invalid username or password" in writer.fault)
    assert "mistyped" not in caplog.text
    monkeypatch.setenv("KAFKA_PASSWORD", SASL_PASSWORD)
    with closing(KafkaWriter(settings)) as writer:
        writer.append("traces", agent_runs(random.Random(0), 1).SerializeToString()).result(30)
    assert len(fetch_all(settings, 1)) == 1


@pytest.mark.slow
def test_a_topic_that_cannot_be_created_is_named(kafka):
    with closing(KafkaWriter(KafkaSettings(brokers=kafka.brokers, topic="."))) as writer:
        wait_until(lambda: "the topic ." in writer.fault)
        assert writer.append("traces", b"").exception(0).reason == "broker_error"


@pytest.mark.slow
def test_a_receivers_refusals_reach_the_reader_of_every_partition(kafka):
    topic, now = kafka.new_topic(3), [1000.0]
    settings = KafkaSettings(brokers=kafka.brokers, topic=topic, group=topic)
    with (
        closing(KafkaWriter(settings, lambda: now[0])) as writer,
        closing(KafkaConsumer(settings)) as consumer,
    ):
        for now[0] in (1001.0, 1003.0, 1005.0, 1007.0):
            writer.note_refusal()
        writer.pulse()
        told = set()

        def all_are_told():
            consumer.fetch(0.1, 2**24)
            for number, reader in consumer.readers.items():
                told.update((number, outage) for outage in reader.hearing.take_outages())
            return len(told) >= 3

        wait_until(all_are_told)
    assert told == {(number, (1001, 1007)) for number in range(3)}
