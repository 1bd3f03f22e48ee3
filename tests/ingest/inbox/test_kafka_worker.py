"""Workers in a consumer group, on a real broker and a real store."""

import random
import time
from contextlib import closing, suppress

import pytest
import sqlalchemy as sa
from confluent_kafka import Producer
from prometheus_client import CollectorRegistry

from spangauge.base.process.baton import Baton
from spangauge.base.process.loop import Loop
from spangauge.config import Settings
from spangauge.config.kafka import KafkaSettings
from spangauge.ingest.inbox.kafka import KafkaWriter
from spangauge.ingest.inbox.kafka.split import split_by_trace
from spangauge.ingest.inbox.pulse import BEAT_S
from spangauge.scoring import ScoringPlan
from spangauge.scoring.privacy import Privacy
from spangauge.store import StoreUnavailable, open_database
from spangauge.store.cleanup import Deletion
from spangauge.store.db.schema import runs, scores
from spangauge.store.runs import OpenTraces
from spangauge.store.runs.writer import RunWriter
from spangauge.traces.assemble import Assembler, Packer, Saver, Waits
from spangauge.traces.dialects import DialectOptions
from spangauge.worker.counters import RunCounters
from spangauge.worker.health import AssemblyMetrics
from spangauge.worker.outbox import Outbox
from spangauge.worker.partitions import PartitionedWorker
from spangauge.worker.pipeline import Pipeline
from spangauge.worker.worker import Worker
from tests.support.agent_runs import agent_runs
from tests.support.kafka import run_kafka
from tests.support.service import wait_until

pytestmark = pytest.mark.slow


def partitions_of(member):
    return sorted(member._consumer.readers)


class Group:
    def __init__(self, kafka, database):
        self.kafka, self.database = kafka, database
        self.members, self.commits, self.store_is_down = [], 0, False

    def on_topic(self, partitions, **settings):
        self.topic = self.kafka.new_topic(partitions)
        self.settings = KafkaSettings(
            brokers=self.kafka.brokers,
            topic=self.topic,
            collector_topic=self.topic,
            group=self.topic,
            **settings,
        )

    def join(self, idle_timeout=300.0):
        group, registry = self, CollectorRegistry()
        metrics, plan = AssemblyMetrics(registry), ScoringPlan.from_settings(Settings())

        class Writer(RunWriter):
            def commit(self, records):
                if group.store_is_down:
                    raise StoreUnavailable("the store is down")
                group.commits += 1
                return super().commit(records)

        def make_worker(inbox, name):
            writer, waits = Writer(self.database), Waits(settle=0.2, idle_timeout=idle_timeout)
            saver = Saver(shelf := OpenTraces(self.database, name), Packer())
            assembler = Assembler(waits, DialectOptions(), saver, listening_since=0.0)
            outbox, privacy = (
                Outbox(writer, shelf, RunCounters(100), metrics),
                Privacy(Settings().privacy, b"key"),
            )
            return Worker(inbox, 2**30, Pipeline(assembler, plan, privacy, outbox, metrics), Baton(0))

        member = PartitionedWorker(self.settings, make_worker)
        registry.register(member)
        member.metric = lambda name, **labels: registry.get_sample_value(f"spangauge_{name}", labels)
        self.members.append(member)
        return member

    def leave(self, member):
        self.members.remove(member)
        member.drain()

    def export(self, request, ago_s=0.0):
        """As a Collector does."""
        parts = split_by_trace("traces", request.SerializeToString(), 10**6).parts
        self.produce([(trace_id.hex(), part) for trace_id, part in parts], ago_s)

    def produce(self, messages, ago_s=0.0):
        producer = Producer({"bootstrap.servers": self.kafka.brokers})
        for key, value in messages:
            producer.produce(self.topic, value, key, timestamp=int((time.time() - ago_s) * 1000))
        assert producer.flush(60) == 0

    def work_until(self, check):
        def step():
            for member in self.members:
                with suppress(StoreUnavailable):
                    member.step()
            return check()

        wait_until(step, interval=0)

    def work_for(self, seconds):
        deadline = time.monotonic() + seconds
        self.work_until(lambda: time.monotonic() > deadline)

    def column(self, column=runs.c.status):
        with self.database.reading() as connection:
            return sorted(connection.scalars(sa.select(column)))


@pytest.fixture
def group(kafka, tmp_path):
    with closing(open_database(tmp_path / "store.db")) as database:
        group = Group(kafka, database)
        yield group
        for member in group.members:
            member.drain()


def whole(seed, count):
    return agent_runs(random.Random(seed), count)


def steps_and_roots(seed, count):
    steps, roots = whole(seed, count), whole(seed, count)
    for request, has_parent in ((steps, True), (roots, False)):
        spans = request.resource_spans[0].scope_spans[0].spans
        for at in reversed(range(len(spans))):
            if bool(spans[at].parent_span_id) != has_parent:
                del spans[at]
    return steps, roots


def test_a_backlog_is_read_on_its_own_times_and_stored_in_batches(group):
    group.on_topic(3)
    (steps, roots), (abandoned, _) = steps_and_roots(0, 300), steps_and_roots(1, 1)
    group.export(abandoned, ago_s=7200)
    group.export(steps, ago_s=3600)
    group.export(whole(2, 5), ago_s=60)  # from a machine whose clock is an hour ahead
    group.export(whole(3, 5), ago_s=-3000)
    group.produce([("a", b"\xff not OTLP"), ("b", None)], ago_s=3600)
    group.export(roots, ago_s=3500)
    member = group.join()
    group.work_until(lambda: len(group.column()) == 311)
    assert group.column() == ["incomplete"] + ["ok"] * 310
    assert group.commits < 30
    assert member.metric("spans_received_total", transport="kafka") == 310 * 4 + 3
    assert member.metric("traces_ignored_total", reason="unreadable") == 1
    assert member.metric("inbox_depth") == member.metric("inbox_age_seconds") == 0


def test_a_worker_that_leaves_saves_its_open_traces_and_the_offset_passes_them(group):
    group.on_topic(1)
    steps, root = steps_and_roots(0, 1)
    for request in (whole(1, 2), steps, whole(2, 3)):
        group.export(request)
    member = group.join()
    group.work_until(lambda: len(group.column()) == 5)
    group.leave(member)
    assert group.kafka.committed(group.topic, group.topic) == 6
    group.export(root)
    group.join()
    group.work_until(lambda: group.kafka.committed(group.topic, group.topic) == 7)
    assert group.column() == ["ok"] * 6


def test_a_worker_that_leaves_stores_the_ended_run_whose_saved_spans_a_deletion_took(group, monkeypatch):
    monkeypatch.setattr("spangauge.traces.assemble.assembler.SAVE_AFTER_S", 0)
    group.on_topic(1)
    batch, (steps, _) = agent_runs(random.Random(0), 1, ago_s=30), steps_and_roots(1, 1)
    spans = batch.resource_spans[0].scope_spans[0].spans
    spans.extend(steps.resource_spans[0].scope_spans[0].spans)
    for number, each in enumerate(spans):
        each.trace_id, each.parent_span_id = b"t" * 16, each.parent_span_id or b"batchjob"
        each.attributes.add(key="session.id").value.string_value = "stays" if number < 4 else "goes"
    group.export(batch)
    member = group.join()
    group.work_until(lambda: group.kafka.committed(group.topic, group.topic) == 1)
    assert Deletion(group.database).delete([], ["goes"], time.time()).open_runs == 1
    assert group.column() == []
    group.leave(member)
    assert (group.column(), group.column(runs.c.session_id)) == (["ok"], ["stays"])


def test_the_offset_waits_for_an_open_trace_only_until_it_is_saved(group, monkeypatch):
    monkeypatch.setattr("spangauge.traces.assemble.assembler.SAVE_AFTER_S", 3600)
    group.on_topic(1)
    for request in (whole(1, 2), steps_and_roots(0, 1)[0], whole(2, 3)):
        group.export(request)
    group.join()
    group.work_until(lambda: len(group.column()) == 5 and group.kafka.committed(group.topic, group.topic))
    assert group.kafka.committed(group.topic, group.topic) == 2
    monkeypatch.setattr("spangauge.traces.assemble.assembler.SAVE_AFTER_S", 0)
    group.work_until(lambda: group.kafka.committed(group.topic, group.topic) == 6)


def test_open_traces_move_with_their_partitions(group):
    group.on_topic(4)
    steps, roots = steps_and_roots(0, 60)
    group.export(steps)
    first = group.join()
    group.work_until(lambda: first.metric("open_traces") == 60)
    second = group.join()
    group.work_until(lambda: second.metric("open_traces") == 60 - first.metric("open_traces") > 0)
    group.export(roots)
    group.work_until(lambda: first.metric("open_traces") == second.metric("open_traces") == 0)
    assert group.column() == ["ok"] * 60


def test_the_limit_on_open_traces_holds_for_the_process(group, monkeypatch):
    monkeypatch.setattr("spangauge.worker.worker.MAX_OPEN_TRACES", 50)
    group.on_topic(4)
    group.export(steps_and_roots(0, 100)[0])
    member = group.join()
    group.work_until(lambda: member.metric("open_traces") + member.metric("traces_parked_total") == 100)
    assert 40 < member.metric("open_traces") <= 50


def test_a_store_outage_shows_as_a_backlog_and_costs_no_partition(group):
    group.on_topic(2, properties={"max.poll.interval.ms": 4000, "session.timeout.ms": 4000})
    member = group.join()
    group.store_is_down = True
    group.export(whole(0, 20))
    group.work_until(lambda: partitions_of(member))
    group.work_for(2)
    group.export(whole(1, 500))
    group.work_for(5)
    assert partitions_of(member) == [0, 1]
    assert member.metric("inbox_depth") >= 500
    assert member.metric("inbox_age_seconds") > 3
    assert not group.kafka.committed(group.topic, group.topic)
    group.store_is_down = False
    group.work_until(lambda: len(group.column()) == 520)
    assert member.metric("spans_received_total", transport="kafka") == 520 * 4


def test_a_worker_that_hung_until_it_lost_its_partitions_comes_back(group):
    group.on_topic(2, properties={"max.poll.interval.ms": 3000, "session.timeout.ms": 3000})
    steps, roots = steps_and_roots(0, 20)
    group.export(steps)
    member = group.join()
    group.work_until(lambda: member.metric("open_traces") == 20)
    time.sleep(4.5)  # librdkafka's clock cannot be injected
    group.export(roots)
    group.work_until(lambda: len(group.column()) == 20 and not member.fault)
    assert group.column() == ["ok"] * 20


def test_a_new_plan_reaches_present_and_later_partitions(group):
    group.on_topic(4)
    leaving, staying = group.join(), group.join()
    group.work_until(lambda: len(partitions_of(leaving)) == len(partitions_of(staying)) == 2)
    scorer = {"type": "tool_trajectory", "name": "renamed"}
    staying.adopt(ScoringPlan.from_settings(Settings.model_validate({"scorers": [scorer]})))
    group.leave(leaving)
    group.export(whole(0, 40))
    group.work_until(lambda: len(group.column()) == 40)
    assert group.column(scores.c.scorer) == ["renamed"] * 40


def test_a_missing_collector_topic_is_named(group):
    group.settings = KafkaSettings(brokers=group.kafka.brokers, collector_topic="otlp_spnas")
    member = group.join()
    group.work_until(lambda: "otlp_spnas (kafka.collector_topic) does not exist" in member.fault)
    assert "otlp_spnas" not in group.kafka.admin().list_topics(timeout=10).topics


def test_a_worker_that_cannot_join_is_not_ready_and_claims_no_empty_backlog(
    group, tmp_path, caplog, monkeypatch
):
    monkeypatch.setattr("spangauge.ingest.inbox.kafka.consumer.JOINING_S", 1)
    # Kafka's default, with which fewer than three brokers coordinate no group.
    with run_kafka(tmp_path, {"offsets.topic.replication.factor": 3}) as group.kafka:
        group.on_topic(1)
        member = group.join()
        group.work_until(lambda: "reads nothing" in caplog.text)
        assert f"coordinator of the group {group.topic}" in member.fault
        assert member.metric("inbox_depth") is None
        group.leave(member)


@pytest.mark.parametrize("protocol", ["classic", "consumer"])
def test_a_worker_beyond_the_last_partition_is_ready(group, protocol):
    group.on_topic(1, properties={"group.protocol": protocol})
    members = group.join(), group.join()
    group.work_until(
        lambda: any(partitions_of(each) for each in members) and not any(each.fault for each in members)
    )
    assert [each.metric("inbox_depth") for each in members] == [0, 0]


def test_a_broker_outage_is_refused_for_a_retry_and_times_nothing_out(group):
    group.on_topic(2)
    steps, roots = steps_and_roots(0, 20)
    member = group.join(idle_timeout=8)
    with closing(KafkaWriter(group.settings)) as writer, Loop("pulse", writer.pulse, BEAT_S):
        group.work_until(lambda: partitions_of(member))
        writer.append("traces", steps.SerializeToString()).result(30)
        group.work_until(lambda: member.metric("open_traces") == 20)
        group.kafka.stop()
        try:
            unanswered = writer.append("traces", roots.SerializeToString())
            group.work_until(lambda: unanswered.done() and writer.fault and member.fault)
            assert unanswered.exception().reason == "broker_error"
            assert writer.append("traces", roots.SerializeToString()).exception(0).reason == "broker_error"
            assert group.kafka.brokers in writer.fault
            assert "security.protocol" not in writer.fault + member.fault
            assert member.metric("inbox_depth") is None
        finally:
            group.kafka.start()
        group.work_until(lambda: not writer.fault)
        group.work_for(2)
        writer.append("traces", roots.SerializeToString()).result(30)
    group.work_until(lambda: len(group.column()) == 20 and not member.fault)
    assert group.column() == ["ok"] * 20
