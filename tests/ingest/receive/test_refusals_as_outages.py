"""A sender may drop what we keep turning away, wherever that happens."""

import asyncio
from contextlib import closing
from types import SimpleNamespace

import pytest
from prometheus_client import CollectorRegistry

from spangauge.ingest.inbox.entry_file import EntryFile
from spangauge.ingest.inbox.sqlite import SqliteInbox
from spangauge.ingest.receive.http import OtlpApp
from spangauge.ingest.receive.intake import Intake
from tests.support.otlp import span, traces

BODY = traces(span())


@pytest.fixture
def clock():
    return SimpleNamespace(now=1000.0)


@pytest.fixture
def inbox(tmp_path, clock):
    with closing(SqliteInbox(tmp_path / "inbox.db", max_bytes=1, clock=lambda: clock.now)) as inbox:
        yield inbox


@pytest.fixture
def app(inbox):
    return OtlpApp(Intake(inbox, CollectorRegistry()))


def post(app, body=BODY):
    """With no body, the sender stalls."""
    sent, headers = [], [(b"content-type", b"application/x-protobuf")]

    async def receive():
        if body is None:
            raise TimeoutError
        return {"type": "http.request", "body": body}

    async def send(message):
        sent.append(message)

    asyncio.run(
        app({"type": "http", "path": "/v1/traces", "method": "POST", "headers": headers}, receive, send)
    )
    return sent[0]["status"]


def tries(app, clock, body=BODY):
    statuses = set()
    for clock.now in range(1001, 1007):
        statuses.add(post(app, body))
    return statuses


def test_a_full_inbox(app, inbox, clock):
    post(app)
    assert (tries(app, clock), inbox.take_outages()) == ({503}, [(1001, 1006)])


def test_no_room_for_another_body(app, inbox, clock):
    app._spare_bytes = 0
    assert (tries(app, clock), inbox.take_outages()) == ({503}, [(1001, 1006)])


@pytest.mark.parametrize(("seconds", "outages"), [(9, []), (18, [(1000, 1018)])])
def test_a_disk_that_keeps_senders_waiting(app, inbox, clock, monkeypatch, seconds, outages):
    add = EntryFile.add

    def slowly(file, rows):
        for _ in range(seconds):
            clock.now += 1
            inbox.lead_s()  # the process is not frozen
        add(file, rows)

    monkeypatch.setattr(EntryFile, "add", slowly)
    assert (post(app), inbox.take_outages()) == (200, outages)


@pytest.mark.parametrize(("body", "status"), [(b"\xff", 400), (None, 503)], ids=["garbage", "a stall"])
def test_a_senders_own_fault_excuses_no_crash(app, inbox, clock, body, status):
    assert (tries(app, clock, body), inbox.take_outages()) == ({status}, [])
