"""What a span costs each role, Kafka and PostgreSQL, and the sizes that follow.

See docs/guides/cluster.md.
"""

import argparse
import math
import os
import signal
import time
from contextlib import closing, contextmanager
from pathlib import Path

import psycopg

from benchmarks.service.load import SPANS_PER_REQUEST, Load
from benchmarks.service.report import print_table
from benchmarks.service.runs import references
from benchmarks.service.senders import http_sender, paced
from benchmarks.service.subject import MONITORED, checks_with_work, scratch_folder
from benchmarks.service.usage import cpu_seconds, megabytes
from spangauge.store.cleanup import Retention
from spangauge.store.db.postgres import PostgresDatabase
from tests.support.cluster import Cluster
from tests.support.kafka import run_kafka
from tests.support.postgres import run_postgres
from tests.support.service import wait_until

ROLES = ("receiver", "worker", "monitor")
SPANS_PER_PARTITION = 1000
"""A second. A partition's runs share transactions, so its rate decides their size."""
IDLE_S, WARM_UP_S = 10, 10
DAY_S = 86_400
DAILY_SPANS = {"10 million": 1e7, "100 million": 1e8, "1 billion": 1e9}
PEAK = 2
"""The busiest hour against the day's mean."""
BUSIEST_SHARE = 0.7
"""Of the one core that a process can use."""


class TimedDatabase(PostgresDatabase):
    held_s = 0.0
    """How long it has held the write lock alone, commits included."""

    @contextmanager
    def writing(self):
        with super().writing() as connection:
            began = time.perf_counter()
            yield connection
        self.held_s += time.perf_counter() - began


class Bench:
    def __init__(self, cluster, kafka, postgres, sql, topic_files, rate):
        self.processes = {role: cluster.add(role) for role in ROLES}
        self.pids = {role: each.process.pid for role, each in self.processes.items()}
        self.pids |= {"Kafka": kafka.pid, "PostgreSQL": postgres.pid}
        self._sql, self._topic_files, self._rate = sql, topic_files, rate
        self._load, self._runs, self._sent_bytes = Load(), 0, 0

    def send_for(self, seconds):
        """Returns the number of spans, once the monitor has seen their runs."""
        runs = math.ceil(seconds * self._rate / self._load.spans_per_run)
        with http_sender(self.processes["receiver"].http_port) as send:
            for _, request in paced(self._load.requests(runs), self._rate / SPANS_PER_REQUEST):
                send(request)
                self._sent_bytes += len(request)
        self._runs += runs
        wait_until(lambda: self._monitored() >= self._runs, "the monitor", timeout=600, interval=0.5)
        return runs * self._load.spans_per_run

    def cpu(self):
        return {name: cpu_seconds(pid) for name, pid in self.pids.items()}

    def sizes(self):
        return {
            "OTLP into a receiver": self._sent_bytes,
            "Kafka's disk, for one replica": sum(file.stat().st_size for file in self._topic_files()),
            "PostgreSQL's disk": self._value("SELECT pg_database_size(current_database())"),
            "PostgreSQL's write-ahead log": self._value("SELECT pg_current_wal_lsn() - '0/0'"),
        }

    def lock_seconds_per_span(self, url):
        """Deletes every run. In a full store, retention deletes as many as arrive, and shuts workers out."""
        with closing(TimedDatabase(url)) as database:
            runs = expire_all(database)
        return database.held_s / (runs * self._load.spans_per_run)

    def require_full_scoring(self):
        for name in checks_with_work():
            passed = self.processes["worker"].metric("spangauge_scores_total", scorer=name, outcome="pass")
            if passed != self._runs:
                raise SystemExit(f"The figures are void: {name} passed {passed} of {self._runs} runs.")

    def _monitored(self):
        return sum(map(float, MONITORED.findall(self.processes["monitor"].metrics_text())))

    def _value(self, query):
        return int(self._sql.execute(query).fetchone()[0])


def expire_all(database):
    retention, later, runs = Retention(database, 1, 2**62), time.time() + DAY_S, 0
    while deleted := retention.sweep(later, later)["age"]:
        runs += deleted
    return runs


def growth(before, after, per):
    return {name: (after[name] - before[name]) / per for name in before}


def measure(bench, seconds, url):
    bench.send_for(WARM_UP_S)
    before = bench.cpu()
    time.sleep(IDLE_S)
    idle = growth(before, bench.cpu(), IDLE_S)
    sizes_before, before, began = bench.sizes(), bench.cpu(), time.perf_counter()
    spans = bench.send_for(seconds)
    used, wall_s = growth(before, bench.cpu(), 1), time.perf_counter() - began
    cpu = {name: max(0, used[name] - idle[name] * wall_s) / spans for name in used}
    sizes = growth(sizes_before, bench.sizes(), spans)
    bench.require_full_scoring()
    lock_s = bench.lock_seconds_per_span(url)

    memory = {role: f"{megabytes(bench.pids[role]):.0f} MB" for role in ROLES}
    rows = [(name, f"{cpu[name] * 1e6:.0f} µs", f"{idle[name]:.2f}", memory.get(name, "")) for name in cpu]
    print_table(("Process", "CPU a span", "Cores when idle", "Memory"), rows)
    print_table(("Place", "Bytes a span"), [(name, f"{size:,.0f}") for name, size in sizes.items()])
    print_sizing(cpu, idle, sizes, lock_s)


def print_sizing(cpu, idle, sizes, lock_s):
    def column(daily):
        peak = PEAK * daily / DAY_S
        figures = {"Spans a second at the peak": f"{peak:,.0f}"}
        for role in ("receiver", "worker"):
            needed = math.ceil(peak * cpu[role] / (BUSIEST_SHARE - idle[role]))
            figures[f"{role.title()}s, without a spare"] = str(needed)
        for name in ("monitor", "Kafka", "PostgreSQL"):
            figures[f"Cores of {'the monitor' if name in ROLES else name}"] = (
                f"{idle[name] + peak * cpu[name]:.2f}"
            )
        figures["Share of the time that retention holds the write lock"] = f"{peak * lock_s:.0%}"
        return figures | {f"{name}, GB a day": f"{daily * size / 1e9:,.1f}" for name, size in sizes.items()}

    columns = [column(daily) for daily in DAILY_SPANS.values()]
    print_table(
        ("Spans a day", *DAILY_SPANS), [(row, *(each[row] for each in columns)) for row in columns[0]]
    )
    ceilings = {"retention, once the store is full": lock_s, "the active monitor's one core": cpu["monitor"]}
    print(f"Retention holds the write lock for {lock_s * 1e6:.1f} µs a span. More processes cannot raise:")
    for name, cost_s in sorted(ceilings.items(), key=lambda item: -item[1]):
        print(f"- {name}: {1 / cost_s:,.0f} spans a second" if cost_s else f"- {name}: too little to measure")


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.cluster", description=__doc__)
    parser.add_argument("--rate", type=int, default=2000, help="spans a second (default: %(default)s)")
    parser.add_argument("--seconds", type=int, default=40, help="of measured load (default: %(default)s)")
    options = parser.parse_args()
    if options.rate < 1 or options.seconds < 1:
        parser.error("--rate and --seconds must be above 0")
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the servers are stopped
    print(f"{os.cpu_count()} cores, load {os.getloadavg()[0]:.1f} at the start.\n")
    with scratch_folder() as name, run_kafka(folder := Path(name)) as kafka, run_postgres(folder) as postgres:
        postgres.stop()
        postgres.start(tuning="")
        url, topic = postgres.new_database(), kafka.new_topic(math.ceil(options.rate / SPANS_PER_PARTITION))
        config = {
            "store": {"url": url},
            "kafka": {"brokers": kafka.brokers, "topic": topic},
            "metrics": {"window": "1d"},
            "references": ["references.jsonl"],
        }
        files = {"references.jsonl": references().decode()}
        with Cluster(folder, config, files) as cluster, psycopg.connect(url, autocommit=True) as sql:
            bench = Bench(
                cluster, kafka, postgres, sql, lambda: folder.rglob(f"{topic}-*/*.log"), options.rate
            )
            measure(bench, options.seconds, url)


if __name__ == "__main__":
    main()
