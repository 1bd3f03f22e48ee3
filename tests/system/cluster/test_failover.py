"""A cluster that loses each of its parts in turn makes what one undisturbed process makes."""

import random
import re
import threading
from contextlib import suppress
from itertools import count

import httpx
import pytest
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest

from tests.support.agent_runs import agent_runs
from tests.support.cluster import Cluster
from tests.support.postgres import execute
from tests.support.service import wait_until
from tests.support.spans import agent, model, tool
from tests.support.wire import spans_request

pytestmark = [pytest.mark.slow, pytest.mark.timeout(1200)]

RUNS_PER_BATCH = 5
BATCH_PAUSE_S = 0.2
PATIENCE_S = 240
SCORERS = ("tool_errors", "completion", "answered")
FILES = {
    "checks.py": "from spangauge_scorers import scorer\n\n@scorer\ndef answered(outputs):\n"
    "    return bool(outputs)\n"
}
CONFIG = {
    "metrics": {"window": "1h"},
    "detection": {"drift": False},
    "scorers": ["tool_errors", "completion", {"type": "checks:answered", "timeout": 60}],
}

LONG_RUNS_INBOX = f"SELECT inbox FROM trace_parts WHERE trace_id = '{1:032x}' AND kept IS NULL"


def post(client, receiver, request):
    signal = "logs" if isinstance(request, ExportLogsServiceRequest) else "traces"
    client.post(
        f"{receiver.http_url}/v1/{signal}",
        content=request.SerializeToString(),
        headers={"content-type": "application/x-protobuf"},
    ).raise_for_status()


def split_off_roots(request):
    roots = type(request).FromString(request.SerializeToString())
    for part, keeps_children in ((request, True), (roots, False)):
        spans = part.resource_spans[0].scope_spans[0].spans
        for index in reversed(range(len(spans))):
            if bool(spans[index].parent_span_id) != keeps_children:
                del spans[index]
    return request, roots


def split_off_content(request):
    logs = ExportLogsServiceRequest()
    records = logs.resource_logs.add().scope_logs.add().log_records
    for span in request.resource_spans[0].scope_spans[0].spans:
        if content := [pair for pair in span.attributes if pair.key.endswith(".messages")]:
            records.add(
                trace_id=span.trace_id,
                span_id=span.span_id,
                time_unix_nano=span.end_time_unix_nano,
                event_name="gen_ai.client.inference.operation.details",
                attributes=content,
            )
            for pair in content:
                span.attributes.remove(pair)
    return logs


class Traffic(threading.Thread):
    """Retries as an exporter does. Roots and content follow a batch later, so every fault meets open traces.

    One long run takes a step with each batch, and ends last.
    """

    def __init__(self, receivers):
        super().__init__(daemon=True)
        self.acknowledged = []
        self.whole_runs = 0
        self.long_steps = 0
        self.is_broken = False
        self._receivers = receivers
        self._turns = count()
        self._finishing, self._abandoned = threading.Event(), threading.Event()

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *exception):
        self._finishing.set()
        self.join(0 if exception[0] else PATIENCE_S)
        self._abandoned.set()

    def run(self):
        chance, waiting = random.Random(8), []
        with httpx.Client(trust_env=False, timeout=60) as client:
            while not self._finishing.wait(BATCH_PAUSE_S):
                children, roots = split_off_roots(agent_runs(chance, RUNS_PER_BATCH, broken=self.is_broken))
                content = split_off_content(children)
                for request in (children, self._long_step(), *waiting):
                    self._deliver(client, request)
                self.whole_runs += RUNS_PER_BATCH if waiting else 0
                waiting = [roots, content]
            end = self.long_steps + 1
            ending = [model(2, 1, start=end, end=end + 1), agent(1, name="marathon", end=end + 1)]
            for request in (*waiting, spans_request(ending)):
                self._deliver(client, request)
            self.whole_runs += RUNS_PER_BATCH + 1

    def _long_step(self):
        step = self.long_steps = self.long_steps + 1
        asks = model(10 * step, 1, calls="lookup", start=step, end=step + 0.4)
        return spans_request([asks, tool(10 * step + 1, 1, start=step + 0.5, end=step + 0.9)])

    def _deliver(self, client, request):
        while not self._abandoned.is_set():
            with suppress(httpx.HTTPError):
                post(client, self._receivers[next(self._turns) % len(self._receivers)], request)
                self.acknowledged.append(request)
                return
            self._abandoned.wait(0.5)


def monitored(cluster, scorer="completion"):
    return sum(each.metric("spangauge_quality_samples", scorer=scorer) or 0 for each in cluster.leaders())


def wait_for(cluster, runs, what, scorers=("completion",)):
    def has_them():
        return all(monitored(cluster, scorer) >= runs for scorer in scorers)

    wait_until(has_them, f"{runs} runs {what}", timeout=PATIENCE_S, interval=0.5)


def holds_long_run(worker, store):
    """Whether the run is open, in a partition that the worker's log says it still reads."""
    inboxes = set()
    for verb, numbers in re.findall(r"(Reading|Gave up) partitions \[(.*?)\]", worker.log):
        named = {f"partition {number}" for number in numbers.split(", ")}
        inboxes = named if verb == "Reading" else inboxes - named
    return any(inbox in inboxes for (inbox,) in execute(store, LONG_RUNS_INBOX))


def results(cluster):
    monitor = cluster.leader()
    runs = {run["id"]: run for run in monitor.runs()}
    for run in runs.values():
        run["scores"].sort(key=lambda score: score["scorer"])
    gauges = {
        (name, scorer): monitor.metric(f"spangauge_quality_{name}", scorer=scorer)
        for name in ("samples", "pass_ratio")
        for scorer in SCORERS
    }
    incidents = monitor.get("/api/v1/incidents").json()["incidents"]
    return runs, gauges, [(each["scorer"], each["kind"], each["state"]) for each in incidents]


def test_faults_in_every_part_change_no_run_no_score_and_no_incident(tmp_path, own_postgres, own_kafka):
    kafka = {"brokers": own_kafka.brokers, "topic": own_kafka.new_topic(6)}
    store = own_postgres.new_database()
    config = CONFIG | {"store": {"url": store}, "kafka": kafka}
    with Cluster(tmp_path / "cluster", config, FILES) as cluster:
        for role in ["monitor"] * 2 + ["worker"] * 3 + ["receiver"] * 2:
            cluster.add(role)
        with Traffic(cluster.running("receiver")) as traffic:

            def carry_on(after):
                wait_for(cluster, traffic.whole_runs + 50, after)

            wait_for(cluster, 200, "before any fault")
            workers = cluster.running("worker")
            wait_until(lambda: all("Reading partitions" in each.log for each in workers), "the rebalance")
            [holder] = wait_until(lambda: [e for e in workers if holds_long_run(e, store)], "the long run")
            holder.kill()
            assert holds_long_run(holder, store)
            carry_on("after a worker was killed")
            added = cluster.add("worker")
            wait_until(lambda: added.metric("spangauge_runs_total"), "work for the new worker", interval=0.5)
            carry_on("after a worker was added")
            traffic.is_broken = True
            cluster.leader().kill()
            carry_on("after the active monitor was killed")
            cluster.add("monitor")
            own_kafka.restart()
            carry_on("after the broker restarted")
            own_postgres.restart()
            carry_on("after PostgreSQL restarted")
        wait_for(cluster, traffic.whole_runs, "in the end", SCORERS)
        for each in cluster.running("receiver", "worker", "monitor"):
            wait_until(lambda each=each: each.get("/readyz").is_success, f"a {each.role} to be ready")
        wait_until(lambda: all(run["output"] for run in cluster.leader().runs()), "corrections", interval=1)
        assert [each.stop() for each in cluster.running("receiver", "worker")] == [0] * 5
        runs, gauges, incidents = results(cluster)

    with Cluster(tmp_path / "embedded", CONFIG, FILES) as embedded, httpx.Client(trust_env=False) as client:
        single = embedded.add("all")
        for request in traffic.acknowledged:
            post(client, single, request)
        wait_for(embedded, traffic.whole_runs, "in one process", SCORERS)
        expected_runs, expected_gauges, expected_incidents = results(embedded)

    assert len(runs) == traffic.whole_runs
    long_runs = [run for run in runs.values() if run["agent"] == "marathon"]
    assert [len(run["tool_calls"]) for run in long_runs] == [traffic.long_steps]
    assert runs == expected_runs
    assert gauges == expected_gauges
    assert incidents == expected_incidents == [("tool_errors", "degradation", "open")]
