"""What an inbox promises, on SQLite and on Kafka."""

import random
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

import pytest
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest

from spangauge.config.kafka import KafkaSettings
from spangauge.ingest.inbox.kafka import KafkaConsumer, KafkaWriter
from spangauge.ingest.inbox.sqlite import DELIVERY_BYTES, SqliteInbox
from spangauge.traces.otlp.decode import decode_logs, decode_spans
from tests.support.agent_runs import agent_runs
from tests.support.service import wait_until

A, B, C = (agent_runs(random.Random(seed), 1).SerializeToString() for seed in range(3))
RECORD = {"trace_id": b"t" * 16, "span_id": b"s" * 8, "body": {"string_value": "kept"}}
LOGS = ExportLogsServiceRequest(resource_logs=[{"scope_logs": [{"log_records": [RECORD]}]}])


class OnSqlite:
    def __init__(self, path):
        self._path = path
        self.writer_source = (
            "import pathlib; from spangauge.ingest.inbox.sqlite import SqliteInbox\n"
            f"writer = SqliteInbox(pathlib.Path({str(path)!r}), max_bytes=10**9)"
        )

    @contextmanager
    def __call__(self):
        with closing(SqliteInbox(self._path, max_bytes=10**9)) as inbox:
            yield inbox, inbox


class OnePartition:
    def __init__(self, consumer):
        self._consumer = consumer
        wait_until(lambda: consumer.fetch(0.05, 1) is not None and consumer.readers, "the partition")
        self.release, self.stats = consumer.readers[0].release, consumer.stats

    def read(self, timeout_s):
        self._consumer.fetch(timeout_s, 2**21)
        return self._consumer.readers[0].read(0)


class OnKafka:
    def __init__(self, kafka):
        topic = kafka.new_topic()
        self._settings = KafkaSettings(brokers=kafka.brokers, topic=topic, group=topic)
        self.writer_source = (
            "from spangauge.ingest.inbox.kafka import *; from spangauge.config.kafka import *\n"
            f"writer = KafkaWriter(KafkaSettings(brokers={kafka.brokers!r}, topic={topic!r}))"
        )

    @contextmanager
    def __call__(self):
        with (
            closing(KafkaWriter(self._settings)) as writer,
            closing(KafkaConsumer(self._settings)) as consumer,
        ):
            yield writer, OnePartition(consumer)


@pytest.fixture(params=["sqlite", pytest.param("kafka", marks=pytest.mark.slow)])
def opened(request, tmp_path):
    if request.param == "sqlite":
        return OnSqlite(tmp_path / "inbox.db")
    return OnKafka(request.getfixturevalue("kafka"))


def put(writer, *payloads):
    for payload in payloads:
        writer.append("traces", payload).result(30)


def take(reader, count):
    entries = []
    wait_until(lambda: entries.extend(reader.read(0.05).entries) or len(entries) >= count, interval=0)
    return entries


def test_a_restart_reads_again_what_was_not_released(opened):
    with opened() as (writer, reader):
        put(writer, A, B, C)
        first = take(reader, 3)
        assert [entry.payload for entry in first] == [A, B, C]
        reader.release(first[1].position)
        stats = reader.stats()
        assert (stats.entries, stats.unread_entries, stats.oldest_unread_at) == (2, 0, None)
    with opened() as (_, reader):
        assert [(entry.position, entry.payload) for entry in take(reader, 2)] == [
            (first[1].position, B),
            (first[2].position, C),
        ]


def test_an_acknowledged_entry_survives_a_kill(opened):
    program = f"""{opened.writer_source}
writer.append("logs", {LOGS.SerializeToString()!r}).result()
import os; os.kill(os.getpid(), 9)
"""
    assert subprocess.run([sys.executable, "-c", program]).returncode == -9
    with opened() as (_, reader):
        (entry,) = take(reader, 1)
    assert (entry.signal, [record.body for record in decode_logs(entry.payload)]) == ("logs", ["kept"])


def test_positions_and_time_rise_across_a_restart(opened):
    with opened() as (writer, reader):
        put(writer, A)
        (before,) = take(reader, 1)
        reader.release(before.position + 1)
    with opened() as (writer, reader):
        put(writer, B)
        (after,) = take(reader, 1)
    assert after.payload == B
    assert after.position > before.position
    assert after.received_at >= before.received_at


def test_unread_entries_are_counted(opened):
    with opened() as (writer, reader):
        reader.read(0.5)
        began_at = time.time()
        put(writer, A, B)
        wait_until(lambda: reader.stats().unread_entries == 2)
        assert reader.stats().oldest_unread_at == pytest.approx(began_at, abs=30)


def test_the_clock_goes_on_without_traffic(opened):
    with opened() as (_, reader):
        moment = time.time()
        assert wait_until(lambda: reader.read(0.05).clock > moment)


def test_concurrent_writers_never_break_the_clock_promise(opened):
    sent = [agent_runs(random.Random(seed), 1).SerializeToString() for seed in range(300)]
    with opened() as (writer, reader), ThreadPoolExecutor(8) as pool:
        pool.map(lambda payload: put(writer, payload), sent)
        seen, promised, deadline = [], float("-inf"), time.monotonic() + 60
        while len(seen) < len(sent) and time.monotonic() < deadline:
            entries, clock = reader.read(0.001)
            times = [promised, *(entry.received_at for entry in entries), clock]
            assert times == sorted(times)
            seen += [entry.payload for entry in entries]
            promised = clock
    assert sorted(seen) == sorted(sent)


def test_the_clock_does_not_pass_a_backlog(opened):
    chance, backlog = random.Random(0), []
    while sum(map(len, backlog[:-1])) <= DELIVERY_BYTES:
        backlog.append(agent_runs(chance, 500).SerializeToString())
    with opened() as (writer, _):
        put(writer, *backlog)
    written_at = time.time()
    with opened() as (_, reader):
        spans, clocks = 0, []
        while spans < len(backlog) * 500 * 4:
            entries, clock = reader.read(0.05)
            spans += sum(len(decode_spans(entry.payload)) for entry in entries)
            clocks.append(clock)
            assert len(clocks) < 1000
    assert max(clocks[:-1]) <= written_at


def test_a_closed_inbox_refuses(opened):
    with opened() as (writer, _):
        queued = writer.append("traces", A)
    assert queued.result(0) is None
    assert writer.append("traces", B).exception().reason == "shutting_down"
