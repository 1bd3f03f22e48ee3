"""A large request is read and kept in slices, and gives just what it would give whole."""

import json
import random
from contextlib import closing

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from spangauge.ingest.inbox import slices
from spangauge.ingest.inbox.base import InboxUnavailable
from spangauge.ingest.inbox.entry_file import EntryFile
from spangauge.ingest.inbox.slices import slices_of
from spangauge.ingest.inbox.sqlite import SqliteInbox
from spangauge.ingest.receive.json_slices import json_slices_of
from spangauge.ingest.receive.reading import read_json, read_protobuf
from spangauge.traces.otlp.decode import decode_logs, decode_spans
from spangauge.traces.otlp.from_json import json_text
from spangauge.traces.otlp.request import Undecodable
from tests.support.otlp import SPAN_ID, TRACE_ID, json_span, json_traces, logs, span, traces

SLICE = 400


@pytest.fixture(autouse=True)
def small_slices(monkeypatch):
    monkeypatch.setattr(slices, "WHOLE_BYTES", 500)
    monkeypatch.setattr(slices, "SLICE_BYTES", SLICE)
    monkeypatch.setattr(slices, "MOST_SHARED_BYTES", 150)


def document(chance):
    """Resources and scopes of every size, each with fields before and after its list."""

    def scope(number):
        names = (f"é{at}" * chance.choice([1, 9, 200]) for at in range(chance.choice([0, 1, 12])))
        spans = [json_span(name, endTimeUnixNano=chance.choice(["2", "2", "0", "soon"])) for name in names]
        return {"scope": {"name": f"scope {number}"}, "spans": spans, "schemaUrl": "inner"}

    def resource(number):
        name = {"key": "service.name", "value": {"stringValue": f"shop {number}" * chance.choice([1, 1, 40])}}
        scopes = list(map(scope, range(chance.randrange(4))))
        return {"resource": {"attributes": [name]}, "scopeSpans": scopes, "schemaUrl": "outer"}

    return {"resourceSpans": list(map(resource, range(4)))}


def damaged(chance, body):
    at = chance.randrange(len(body))
    return chance.choice([body[:at], body[:at] + chance.randbytes(1) + body[at + 1 :]])


def outcome(read, *arguments):
    try:
        payload, census, malformed = read("traces", *arguments)
    except Undecodable:
        return None
    return [each for part in slices_of(payload) for each in decode_spans(part)], census, malformed


@pytest.mark.parametrize("seed", range(30))
def test_sound_and_damaged_requests_give_the_same_in_slices(monkeypatch, seed):
    chance = random.Random(seed)
    text = json.dumps(document(chance), ensure_ascii=False, indent=chance.choice([None, 1]))
    texts = [text.encode(), text.encode("utf-16"), text.encode("utf-8-sig"), text.replace("é", "\n").encode()]
    texts += [damaged(chance, texts[0]) for _ in range(4)]
    binary = read_json("traces", texts[0], json_text).payload
    binaries = [binary, *(damaged(chance, binary) for _ in range(8))]

    def outcomes():
        from_json = [outcome(read_json, each, json_text) for each in texts]
        return from_json + [outcome(read_protobuf, each) for each in binaries]

    sliced = outcomes()
    monkeypatch.setattr(slices, "WHOLE_BYTES", 10**9)
    assert sliced == outcomes()


def test_slices_are_small_unless_one_record_is_not():
    names = ["a" * 50] * 30 + ["b" * 5000] + ["c" * 50] * 30
    binary, text = traces(*map(span, names)), json.dumps(json_traces(*map(json_span, names))).encode()
    for cut in (slices_of(binary), json_slices_of(text)):
        *small, largest = sorted(map(len, cut))
        assert 5000 < largest < 5300
        assert SLICE / 2 < max(small) < SLICE + 100


def test_log_records_are_cut_too():
    payload = logs(*({"trace_id": TRACE_ID, "span_id": SPAN_ID, "event_name": f"{n:50}"} for n in range(30)))
    assert len(cut := list(slices_of(payload))) > 5
    assert [record for each in cut for record in decode_logs(each)] == decode_logs(payload)


def test_a_large_resource_is_not_repeated():
    resource = {"attributes": [{"key": "a" * 300}]}
    outer = {"resource": resource, "scope_spans": [{"spans": [span("a" * 50)] * 30}]}
    payload = ExportTraceServiceRequest(resource_spans=[outer]).SerializeToString()
    assert list(slices_of(payload)) == [payload]


def test_the_inbox_takes_all_of_a_request_at_one_time_or_none_of_it(tmp_path, monkeypatch):
    payload = traces(*(span(f"{number:50}") for number in range(30)))
    with closing(SqliteInbox(tmp_path / "inbox.db", max_bytes=10**6)) as inbox:
        with monkeypatch.context() as patch:
            patch.setattr(EntryFile, "add", lambda *_: 1 / 0)
            with pytest.raises(InboxUnavailable):
                inbox.append("traces", traces(*[span("refused" * 9)] * 30)).result()
        assert inbox.stats()[:2] == (0, 0)
        inbox.append("traces", payload).result()
        entries = inbox.read(0).entries
    assert len(entries) > 5
    assert len({entry.received_at for entry in entries}) == 1
    assert [each for entry in entries for each in decode_spans(entry.payload)] == decode_spans(payload)
