"""A trace that sets off a bug is set aside and counted, and the others in its request are stored."""

import random
import shutil
import sqlite3
from pathlib import Path

import pytest
import sqlalchemy as sa

from spangauge.ingest.inbox.sqlite import SqliteInbox
from spangauge.store.db.errors import StoreUnavailable, typed_errors
from tests.support.faults import CONFIG, assert_each_run_is_stored_once
from tests.support.service import ServiceProcess, wait_until
from tests.support.traffic import RunStream, Sender

REASONS = {
    "decoder": "unreadable",
    "role": "unreadable",
    "dialect": "unreadable",
    "row": "unstorable",
    "body": "unstorable",
}


def brittle_service(directory):
    shutil.copy(Path(__file__).with_name("brittle_service.py"), directory)
    return ServiceProcess(directory, CONFIG, module="brittle_service")


def poison(spans, stage):
    for span in spans:
        span.attributes.add(key="note").value.string_value = f"POISON {stage}"
        for attribute in span.attributes:
            if attribute.key == "gen_ai.conversation.id":
                attribute.value.string_value = f"POISON {stage}"


def spans_of(request):
    return request.resource_spans[0].scope_spans[0].spans


@pytest.mark.slow
def test_poisoned_traces_are_set_aside_and_a_restart_gets_past_them(tmp_path):
    stream = RunStream(random.Random(0))
    size = stream.spans_per_run
    # The last run stays open, so the inbox keeps the request and a restart reads the poison again.
    request = stream.take(20 * size + 3)
    poisoned = {}
    for stage, number in zip(REASONS, (0, 4, 5, 11, 19), strict=True):
        spans = spans_of(request)[number * size : (number + 1) * size]
        poison(spans if REASONS[stage] == "unstorable" else spans[1:2], stage)
        poisoned[stage] = stream.trace_ids[number]

    def assert_they_are_set_aside():
        wait_until(lambda: service.metric("spangauge_traces_ignored_total") >= len(REASONS), "the count")
        for reason in set(REASONS.values()):
            expected = list(REASONS.values()).count(reason)
            assert service.metric("spangauge_traces_ignored_total", reason=reason) == expected
        assert service.get("/readyz").status_code == 200

    with brittle_service(tmp_path) as service:
        with Sender(service) as sender:
            sender.send(request)
        assert_they_are_set_aside()
        service.wait_for_runs(15)
        service.kill()
        service.start()
        assert_they_are_set_aside()
        with Sender(service) as sender:
            sender.send(stream.take_rest_of_run())
        assert_each_run_is_stored_once(service, stream, without=poisoned.values())
        wait_until(lambda: service.metric("spangauge_inbox_requests") == 0, "the inbox to let go")


def test_an_entry_that_is_not_otlp_and_a_run_that_cannot_be_scored_stall_nothing(tmp_path):
    inbox = SqliteInbox(tmp_path / "data" / "inbox.db", max_bytes=2**20)
    inbox.append("traces", b"\xff\xff\xff").result()
    inbox.close()
    stream = RunStream(random.Random(0))
    request = stream.take(2 * stream.spans_per_run)
    poison(spans_of(request)[: stream.spans_per_run], "scoring")
    with brittle_service(tmp_path) as service, Sender(service) as sender:
        sender.send(request)
        scores = {run["trace_id"]: len(run["scores"]) for run in service.wait_for_runs(2)}
        assert scores == dict(zip(stream.trace_ids, (0, 1), strict=True))
        assert service.metric("spangauge_traces_ignored_total", reason="unreadable") == 1


def is_outage(error):
    try:
        with typed_errors():
            raise error
    except Exception as raised:
        return isinstance(raised, StoreUnavailable)


@pytest.mark.parametrize(
    ("error", "expected"),
    [
        (sa.exc.OperationalError("", (), sqlite3.OperationalError("database or disk is full")), True),
        (sa.exc.DatabaseError("", (), sqlite3.DatabaseError("database disk image is malformed")), True),
        (MemoryError(), True),
        (sa.exc.DataError("", (), sqlite3.DataError("string or blob too big")), False),
        (sa.exc.ProgrammingError("", (), sqlite3.ProgrammingError("Error binding parameter")), False),
        (OverflowError(), False),
    ],
)
def test_no_run_is_blamed_for_a_fault_of_the_machine(error, expected):
    assert is_outage(error) == expected
