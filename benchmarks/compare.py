"""How long a comparison and an explanation take with a million stored runs. See docs/reference/causes.md."""

import argparse
import random
import statistics
import tempfile
import time
from contextlib import closing
from pathlib import Path

from benchmarks.bodies import pack_run
from spangauge.detection.incidents.incident import Incident
from spangauge.monitor.causes.comparison import compare
from spangauge.monitor.causes.explainer import explain
from spangauge.store import open_database
from spangauge.store.db.inserting import insert_rows
from spangauge.store.db.schema import runs
from spangauge.store.runs.scores import insert_scores
from spangauge.store.runs.versions import AgentScope
from spangauge_scorers.core.run import Message, Run, ToolCall, Usage

COLUMNS = (
    "seq",
    "id",
    "agent",
    "version",
    "session_id",
    "status",
    "started_at",
    "closed_at",
    "closing",
    "body",
)
CHECKS = ("a", "b", "c", "d", "e", "f")
BATCH = 10_000


def body(version, chance):
    """About 8 kB of JSON."""
    text = " ".join(chance.choices(("order", "flight", "refund", "the", "seat", "today"), k=150))
    calls = [ToolCall(name=name, result=text) for name in ("search", "book")]
    texts = {"instructions": text, "output": text, "history": [Message("user", text)] * 5}
    return pack_run(Run(version=version, duration_s=1.0, usage=Usage(900, 90), tool_calls=calls, **texts))


def fill(database, size, chance):
    """Six checks score every run, and a judge 1%. A 10% canary runs in the last tenth."""
    bodies = {version: body(version, chance) for version in "12"}
    for start in range(1, size + 1, BATCH):
        run_rows, score_rows = [], []
        for seq in range(start, start + BATCH):
            version = "2" if seq > 0.9 * size and chance.random() < 0.1 else "1"
            names = (f"{seq:032x}", "agent", version, str(seq // 3), "ok")
            run_rows.append((seq, *names, seq, seq, b"", bodies[version]))
            for scorer in (*CHECKS, "judge") if chance.random() < 0.01 else CHECKS:
                score = float(chance.random() < (0.9 if version == "1" else 0.3))
                outcome = "pass" if score else "fail"
                score_rows.append((seq, scorer, outcome, score, None, None, None, "", "sample", 1.0, 1.0))
        with database.writing() as connection:
            insert_rows(connection, runs, COLUMNS, run_rows)
            insert_scores(connection, score_rows)


def report(name, work):
    walls, cpus = [], []
    for _ in range(5):
        wall, cpu = time.perf_counter(), time.thread_time()
        work()
        walls.append(time.perf_counter() - wall)
        cpus.append(time.thread_time() - cpu)
    print(f"| {name} | {statistics.median(walls) * 1000:.0f} ms | {statistics.median(cpus) * 1000:.0f} ms |")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=1_000_000)
    size = parser.parse_args().runs
    with (
        tempfile.TemporaryDirectory() as folder,
        closing(open_database(Path(folder, "store.db"))) as database,
    ):
        fill(database, size, random.Random(0))
        print(f"| With {size:,} stored runs | Time | CPU |\n|---|---|---|")
        report("Compare the latest version with the incumbent", lambda: compare(database, AgentScope(None)))
        for scorer, name in (("a", "a check"), ("judge", "a judge on 1% of runs")):
            names = {"id": "", "event": "", "service_name": "", "environment": "", "agent": "agent"}
            levels = {"baseline": 0.9, "current": 0.84, "started_at": 0.9 * size, "opened_at": 0.95 * size}
            incident = Incident(kind="degradation", scorer=scorer, **names, **levels)
            report(f"Explain an incident of {name}", lambda incident=incident: explain(database, incident))


if __name__ == "__main__":
    main()
