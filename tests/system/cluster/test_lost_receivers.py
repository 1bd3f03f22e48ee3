"""Runs whose exporters found no receiver are not taken for crashes. A crash in a lull still is."""

import socket
import time
from contextlib import closing

import pytest
from confluent_kafka import Consumer, TopicPartition

from spangauge.base.errors import UserError
from spangauge.config import load_settings
from spangauge.service import Service
from tests.support.cluster import Cluster
from tests.support.service import wait_until
from tests.support.spans import EPOCH_NS, model
from tests.support.traffic import Sender
from tests.support.wire import spans_request

pytestmark = pytest.mark.slow

IDLE_TIMEOUT_S = 8


def begin_a_run(receiver, number):
    now_s = time.time() - EPOCH_NS / 1e9
    step = model(2, 1, calls="lookup", start=now_s - 1, end=now_s)
    step.trace_id = number.to_bytes(16)
    with Sender(receiver) as sender:
        sender.send(spans_request([step]))


def completion_of(monitor, number):
    for run in monitor.runs():
        if int(run["trace_id"], 16) == number:
            (score,) = run["scores"]
            return run["complete"], score["outcome"], bool(run["limit"])
    return None


def test_losing_every_receiver_counts_against_no_agent(tmp_path, own_postgres, own_kafka):
    config = {
        "store": {"url": own_postgres.new_database()},
        "kafka": {"brokers": own_kafka.brokers, "topic": own_kafka.new_topic(2)},
        "assembly": {"idle_timeout": IDLE_TIMEOUT_S, "missing_wait": 4},
        "scorers": ["completion"],
    }
    with Cluster(tmp_path, config) as cluster:
        receiver, monitor, worker = map(cluster.add, ("receiver", "monitor", "worker"))
        begin_a_run(receiver, 1)
        assert wait_until(lambda: completion_of(monitor, 1), interval=0.5) == (False, "fail", False)

        begin_a_run(receiver, 2)
        receiver.kill()
        time.sleep(IDLE_TIMEOUT_S + 2)  # the brokers' clock cannot be injected
        assert worker.stop() == 0
        successor = cluster.add("worker")
        wait_until(lambda: "Reading partitions" in successor.log)
        time.sleep(IDLE_TIMEOUT_S + 2)
        assert completion_of(monitor, 2) is None

        cluster.add("receiver")
        assert wait_until(lambda: completion_of(monitor, 2), interval=0.5) == (False, "skipped", True)


@pytest.mark.parametrize("flag", ["grpc_port", "http_port", "web_port"])
def test_a_receiver_whose_port_is_in_use_writes_no_pulse(own_kafka, flag):
    brokers, topic = own_kafka.brokers, own_kafka.new_topic()
    given = {"role": "receiver", "kafka.brokers": brokers, "kafka.topic": topic}
    given |= {"grpc_port": 0, "http_port": 0, "web_port": 0}
    with closing(Consumer({"bootstrap.servers": brokers, "group.id": topic})) as consumer:

        def pulses():
            return consumer.get_watermark_offsets(TopicPartition(topic, 0), timeout=30)[1]

        with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(UserError, match="Cannot listen"):
            Service(load_settings(None, given | {flag: taken.getsockname()[1]}, {})).__enter__()
        assert pulses() == 0
        with Service(load_settings(None, given, {})):
            wait_until(pulses, "a pulse")
