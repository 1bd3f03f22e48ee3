"""Pages and exports of runs that do not fit in their budgets, which are made small here."""

import json

import httpx
import pytest

from spangauge.base.errors import UserError
from spangauge.datasets import read_cases
from spangauge.export.exporter import Exporter
from spangauge.store.cleanup.retention import Retention
from spangauge.store.review.reviews import Reviews
from spangauge.store.runs import reader
from spangauge.store.runs.reader import RunFilter, RunReader
from spangauge_scorers import Message, ToolCall
from tests.support.records import record, verdict
from tests.support.stored_traffic import open_incident, store
from tests.web.serving import serving

BUDGET = 100_000
SIZES = [10, 30_000, 30_000, 250_000, 10, 10, 60_000, 60_000, 10, 30_000] * 2


def large(number, size):
    """Half of the bulk is in the run's body, and half in pieces."""
    text = chr(ord("a") + number) * (size // 2)
    return record(
        number,
        verdict(False),
        at=1000 + number,
        input=f"Question {number}",
        session_id="s",
        history=[Message("user", text)],
        tool_calls=[ToolCall(name="read", args={}, result=text, result_captured=True)],
    )


RUNS = [large(number, size) for number, size in enumerate(SIZES, 1)]


@pytest.fixture(autouse=True)
def small_budgets(monkeypatch):
    monkeypatch.setattr(reader, "PAGE_BYTES", BUDGET)
    monkeypatch.setattr(reader, "HELD_BYTES", BUDGET)


@pytest.fixture
def client(database):
    with serving(database, RUNS) as url, httpx.Client(base_url=url, trust_env=False) as client:
        for each in RUNS:
            Reviews(database).add_to_dataset(each.run.id, "all")
        open_incident(database, agent="helper")
        yield client


@pytest.mark.parametrize("limit", [3, 100])
def test_pages_keep_to_the_budget_and_give_each_run_once_and_whole(client, limit):
    found, cursor = [], ""
    while cursor is not None:
        answer = client.get("/api/v1/runs", params={"cursor": cursor, "limit": limit})
        runs, cursor = answer.json()["runs"], answer.json()["next"]
        assert len(runs) == 1 or (runs and len(answer.content) < BUDGET + 100)
        found += runs
    assert [(run["id"], run["tool_calls"][0]["result"]) for run in reversed(found)] == [
        (each.run.id, each.run.tool_calls[0].result) for each in RUNS
    ]


@pytest.mark.parametrize("path", ["/runs", "/datasets/all", f"/runs/{RUNS[-1].run.id}"])
def test_a_list_shows_every_run(client, path):
    listed = RUNS[-4:] if path.startswith("/runs/") else RUNS  # a run's page lists the turns near it
    text = client.get(path).raise_for_status().text
    assert all(f"<bdi>{each.run.input}</bdi>" in text for each in listed)


@pytest.mark.slow
@pytest.mark.parametrize("format", ["adk", "mlflow"])
@pytest.mark.parametrize("wanted", [{"dataset": "all"}, {"agent": "helper"}, {"incident": "i1"}])
def test_an_export_is_whole(client, tmp_path, format, wanted):
    answer = client.get("/api/v1/export", params={"format": format, "per_kind": 100, **wanted})
    path = tmp_path / ("set.json" if format == "adk" else "set.jsonl")
    path.write_bytes(answer.content)
    assert {case.id: case.turns[0].tool_responses[0].response for case in read_cases(path)} == {
        each.run.id: each.run.tool_calls[0].result for each in RUNS
    }


def test_an_export_fails_if_a_run_is_deleted_under_it(database):
    store(database, *RUNS)
    exported = Exporter(database, per_kind=100).matching(RunFilter())
    Retention(database, 1, 2**40).sweep(now=1e9, replay_from=1e9)
    with pytest.raises(UserError, match="deleted during the export"):
        b"".join(exported.chunks("mlflow"))


def test_a_download_that_breaks_off_cannot_pass_for_a_set(client, monkeypatch):
    whole, asked = RunReader.whole, set()

    def gone_the_second_time(self, stored):
        is_gone = stored.seq == len(RUNS) and stored.seq in asked
        asked.add(stored.seq)
        return None if is_gone else whole(self, stored)

    monkeypatch.setattr(RunReader, "whole", gone_the_second_time)
    lines = []
    with (
        client.stream("GET", "/api/v1/export?dataset=all&format=mlflow") as answer,
        pytest.raises(httpx.RemoteProtocolError),
    ):
        lines.extend(answer.iter_lines())
    assert json.loads(lines[0])["id"] == RUNS[0].run.id
    assert "broke off" in lines[-1]
