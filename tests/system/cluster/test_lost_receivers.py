"""Runs whose exporters found no receiver are not taken for crashes. A crash in a lull still is."""

import time

import pytest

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
