"""`spangauge migrate` and `spangauge copy-store`."""

import random
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import httpx
import psycopg
import pytest
import sqlalchemy as sa

from spangauge.base.errors import UserError
from spangauge.store import open_database
from spangauge.store.cleanup.deletion import Deletion
from spangauge.store.db.keys import redaction_key
from spangauge.store.db.postgres import WRITE_LOCK
from spangauge.store.db.schema import metadata, runs
from spangauge.store.incidents.feed import Feed
from spangauge.store.opening.copying import copy_store
from spangauge.store.runs.reader import RunFilter, RunReader
from spangauge.store.runs.writer import RunWriter
from tests.support.agent_runs import agent_runs
from tests.support.judge_server import HANG, JudgeServer
from tests.support.postgres import WAITING, execute, postgres_only, run_postgres
from tests.support.records import record, verdict
from tests.support.service import ServiceProcess, wait_until
from tests.support.traffic import Sender

AWKWARD = "안녕\0\t\\N\n"


def command(*arguments):
    return [sys.executable, "-m", "spangauge", *map(str, arguments)]


def spangauge(*arguments):
    return subprocess.run(command(*arguments), capture_output=True, text=True, timeout=60)


def post(service, request):
    with Sender(service) as sender:
        sender.send(request, "http-protobuf")


def rows_of(database):
    with database.reading() as connection:
        return {
            name: connection.execute(table.select().order_by(*table.primary_key)).all()
            for name, table in metadata.tables.items()
        }


@pytest.fixture
def source(tmp_path):
    with closing(open_database(tmp_path / "store.db")) as source:
        RunWriter(source).commit([record(n, verdict(True), output=AWKWARD, at=0.1) for n in (1, 2, 3)])
        Feed(source).save({"baseline": b"\0\xff"})
        yield source


@postgres_only
def test_an_interrupted_copy_leaves_nothing_and_the_next_one_copies_every_row(source, database):
    def interrupt(done, total):
        if done == total:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        copy_store(source, database, interrupt)
    assert not any(rows_of(database).values())
    assert copy_store(source, database)["runs"] == 3
    assert rows_of(database) == rows_of(source)
    with pytest.raises(UserError, match="not empty: it holds runs"):
        copy_store(source, database)


@postgres_only
def test_the_number_of_a_deleted_run_is_not_given_again(source, database):
    Deletion(source).delete([record(3).run.trace_id], [], now=1)
    copy_store(source, database)
    RunWriter(database).commit([record(4, verdict(True))])
    with database.reading() as connection:
        assert sorted(connection.scalars(sa.select(runs.c.seq))) == [1, 2, 4]
    assert len(RunReader(database).find(RunFilter(), 10)) == 3


@postgres_only
def test_a_target_that_a_service_has_used_is_refused(source, database):
    redaction_key(database)
    with pytest.raises(UserError, match="no runs, but a service has used it"):
        copy_store(source, database)


@postgres_only
def test_a_monitor_that_starts_during_the_copy_loads_the_copied_state(source, database, store_place):
    loading = []

    def start_monitor(*_):
        if not loading:
            loading.append(pool.submit(Feed(database).saved_state))
            wait_until(lambda: loading[0].done() or execute(store_place, WAITING), "the monitor's read")

    with ThreadPoolExecutor(1) as pool:
        copy_store(source, database, start_monitor)
    assert loading[0].result() == {"baseline": b"\0\xff"}


@pytest.mark.slow
def test_copy_store_says_what_it_lacks(tmp_path):
    assert "Say where to copy to" in spangauge("copy-store", "--data-dir", tmp_path).stderr
    done = spangauge("copy-store", "--data-dir", tmp_path, "--store-url", "postgresql://127.0.0.1:1/store")
    assert (done.returncode, "holds no runs" in done.stderr, list(tmp_path.iterdir())) == (2, True, [])


@pytest.mark.slow
def test_two_processes_can_migrate_at_once(postgres):
    url = postgres.new_database()
    with psycopg.connect(url) as holder:  # so that both have found the database empty before either starts
        holder.execute(f"SELECT pg_advisory_xact_lock({WRITE_LOCK})")
        both = [
            subprocess.Popen(command("migrate", "--store-url", url), stdout=subprocess.PIPE) for _ in "ab"
        ]
        wait_until(lambda: len(execute(url, WAITING)) == 2, "both to wait")
    assert [(b"is up to date" in each.communicate()[0], each.returncode) for each in both] == [(True, 0)] * 2
    open_database(url, may_migrate=False).close()


def work_on(service, run):
    with httpx.Client(base_url=f"{service.web_url}/api/v1", trust_env=False) as api:
        opinion = {"scorer": "tool_errors", "agrees": False, "note": AWKWARD, "reviewer": "민수"}
        api.post(f"/runs/{run['id']}/review", json=opinion).raise_for_status()
        api.put(f"/runs/{run['id']}/correction", json={"expected_response": AWKWARD}).raise_for_status()
        api.put(f"/datasets/회귀/runs/{run['id']}").raise_for_status()
        thumb = {"trace_id": run["trace_id"], "thumb": "down", "comment": AWKWARD}
        api.post("/feedback", json=thumb).raise_for_status()
    wait_until(lambda: service.runs(trace_id=run["trace_id"], scorer="user_feedback"), "the thumb")


def shown(service, run):
    api = ["runs", f"runs/{run['id']}/review", "datasets", "agreement", "compare"]
    paths = [*(f"/api/v1/{path}" for path in api), f"/runs/{run['id']}", "/datasets/회귀"]
    texts = [service.get(path).raise_for_status().text for path in paths]
    return [re.sub(r"<time.*?</time>", "", text) for text in texts]


def degradations(service):
    found = service.get("/api/v1/incidents").json()["incidents"]
    return [(each["id"], each["state"], each["baseline"]) for each in found if each["kind"] == "degradation"]


@pytest.mark.slow
def test_a_service_carries_on_in_postgres_also_over_its_crash(tmp_path):
    chance = random.Random(1)

    def send(count, **options):
        post(service, agent_runs(chance, count, **options))

    with run_postgres(tmp_path) as postgres, JudgeServer(lambda request: HANG) as judge:
        url = postgres.new_database()
        copy = ["copy-store", "--data-dir", tmp_path / "data", "--store-url", url]
        judged = {"type": "safety", "sample": 1, "num_samples": 1, "when": {"agent": "도우미"}}
        config = {
            "assembly": {"settle": "100ms"},
            "judge": judge.settings(),
            "scorers": ["tool_errors", judged],
        }
        with ServiceProcess(tmp_path, config) as service:
            send(300, ago_s=200)
            send(60, version="2", broken=True)
            send(2, agent="도우미", service="가게\0")
            work_on(service, run := service.wait_for_runs(362)[0])
            [(incident, _, baseline)] = wait_until(lambda: degradations(service), "an incident")
            unfinished = agent_runs(chance, 1, agent="straddler")
            spans = unfinished.resource_spans[0].scope_spans[0].spans
            root = spans.pop(0)
            post(service, unfinished)
            before = shown(service, run)
            assert "Stop it first" in spangauge(*copy).stderr
            assert service.stop() == 0

        said = spangauge(*copy).stdout
        assert "Copied 362 runs, 363 scores" in said

        with ServiceProcess(tmp_path, config | {"store": {"url": url, "migrate": False}}) as service:
            assert shown(service, run) == before
            assert degradations(service) == [(incident, "open", baseline)]
            assert service.metric("spangauge_degraded", agent="helper", scorer="tool_errors") == 1
            assert service.metric("spangauge_job_queue_depth", scorer="safety") == 2

            del spans[:]
            spans.append(root)
            post(service, unfinished)
            [whole] = service.wait_for_runs(1, agent="straddler")
            assert (whole["complete"], len(whole["tool_calls"])) == (True, 1)

            postgres.stop("immediate")
            send(400, version="3")
            wait_until(lambda: service.get("/readyz").status_code == 503, "the outage to show")
            postgres.start()
            wait_until(lambda: service.metric("spangauge_runs_total") == 401, "the backlog")
            wait_until(lambda: degradations(service) == [(incident, "resolved", baseline)], "the recovery")
            assert len(service.runs()) == 763
            assert service.stop() == 0


@pytest.mark.slow
def test_one_process_names_a_store_left_behind_and_answers_503_while_postgres_is_away(tmp_path):
    with run_postgres(tmp_path) as server:
        service = ServiceProcess(tmp_path / "service", {"store": {"url": server.new_database()}})
        service.data_dir.mkdir(parents=True)
        open_database(service.data_dir / "store.db").close()
        with service:
            assert "store.db is not read" in service.log
            server.stop()
            for path in ("/api/v1/runs", "/"):
                answer = service.get(path)
                assert (answer.status_code, answer.headers["retry-after"]) == (503, "5")
            server.start()
            assert service.runs() == []
