from hypothesis import example, given, settings
from hypothesis import strategies as st

from spangauge.traces.otlp.from_protobuf import parse_protobuf
from spangauge.traces.otlp.request import Undecodable, take_census
from spangauge.traces.otlp.sound import count_if_sound
from tests.support.otlp import span, traces

SOUND = [{}, {"parent_span_id": b"p" * 8}, {"parent_span_id": bytes(8)}]
FAULTY = [
    *({"trace_id": each} for each in (b"", b"short", bytes(16))),
    *({"span_id": each} for each in (b"", b"s" * 16, bytes(8))),
    {"parent_span_id": b"short"},
    {"end_time_unix_nano": 0},
    {"trace_id": b"", "span_id": b"", "end_time_unix_nano": 0},
]


def counted_one_by_one(payload):
    try:
        request = parse_protobuf("traces", payload)
    except Undecodable:
        return None
    census = take_census(request)
    return None if census.rejected or request.payload is not payload else census.usable


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.lists(st.lists(st.sampled_from(SOUND * 8 + FAULTY), max_size=4), max_size=3))
@example([[{}], [], SOUND])
def test_one_faulty_span_in_any_scope_is_noticed(scopes):
    payload = b"".join(traces(*(span(**fields) for fields in scope)) for scope in scopes)
    spans = [fields for scope in scopes for fields in scope]
    expected = len(spans) if all(fields in SOUND for fields in spans) else None
    assert count_if_sound(payload) == expected == counted_one_by_one(payload)


def test_no_damaged_byte_passes_that_the_whole_parser_would_refuse():
    nested = {"kvlist_value": {"values": [{"key": "in", "value": {"string_value": "text"}}]}}
    attributes = [{"key": "a", "value": nested}, {"key": "b", "value": {"string_value": "text"}}]
    whole = traces(span(attributes=attributes, events=[{"name": "event"}]), span(status={"message": "no"}))
    damaged = [whole[:at] for at in range(len(whole))]
    damaged += [
        whole[:at] + bytes([new]) + whole[at + 1 :] for at in range(len(whole)) for new in (0, 1, 255)
    ]
    counts = [count_if_sound(payload) for payload in damaged]
    assert counts == [counted_one_by_one(payload) for payload in damaged]
    assert {None, 2} <= set(counts)
