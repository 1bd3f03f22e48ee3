from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from opentelemetry.proto.common.v1.common_pb2 import AnyValue, KeyValue

from spangauge.traces.otlp.decode import decode_logs, decode_spans
from spangauge.traces.otlp.from_protobuf import parse_protobuf
from spangauge.traces.otlp.records import Event
from spangauge.traces.otlp.request import Undecodable, take_census
from tests.support.otlp import SPAN_ID, TRACE_ID, logs, span, traces

VALUES = [
    ({"string_value": "é"}, "é"),
    ({"string_value": ""}, ""),
    ({"string_value": "a\0b"}, "a\ufffdb"),
    ({"string_value": "long\0" * 200}, "long\ufffd" * 200),
    ({"int_value": 0}, 0),
    ({"int_value": -7}, -7),
    ({"bool_value": False}, False),
    ({"double_value": 0.5}, 0.5),
    ({"double_value": float("nan")}, None),
    ({"bytes_value": b"\xff"}, "/w=="),
    ({"array_value": {"values": [{"int_value": 1}, {}]}}, [1, None]),
    ({"kvlist_value": {"values": [{"key": "\0", "value": {"bool_value": True}}]}}, {"\ufffd": True}),
    ({}, None),
]


@pytest.mark.parametrize(("wire", "value"), VALUES, ids=range(len(VALUES)))
def test_attribute_values(wire, value):
    (decoded,) = decode_spans(traces(span(attributes=[{"key": "k", "value": wire}])))
    assert decoded.attributes == {"k": value}
    assert type(decoded.attributes["k"]) is type(value)


@settings(derandomize=True, max_examples=100, deadline=None)
@given(
    st.lists(st.dictionaries(st.sampled_from(["a", "b", "é", ""]), st.sampled_from([*VALUES, (None, None)])))
)
def test_each_span_keeps_its_own_values_whatever_the_others_hold(drawn):
    spans = [span(attributes=[{"key": k, "value": wire} for k, (wire, _) in each.items()]) for each in drawn]
    assert [each.attributes for each in decode_spans(traces(*spans))] == [
        {key: value for key, (_, value) in each.items()} for each in drawn
    ]


@pytest.mark.parametrize("key_length", [0, 1, 127, 128, 300])
def test_a_text_of_any_length_is_read_whole(key_length):
    lengths = [*range(135), 1990, 1999, 2000, 16_379, 16_384, 40_000, 40_001, 40_002, 60_000, 5]
    key = "k" * key_length
    spans = [span(attributes=[{"key": key, "value": {"string_value": "é" + "x" * n}}]) for n in lengths]
    assert [each.attributes for each in decode_spans(traces(*spans))] == [
        {key: "é" + "x" * n} for n in lengths
    ]


def test_a_text_that_is_not_utf_8_is_repaired():
    pair = KeyValue(key="k", value={"string_value": "a?b"})
    (decoded,) = decode_spans(traces(span(attributes=[pair])).replace(b"a?b", b"a\xffb"))
    assert decoded.attributes == {"k": "a\ufffdb"}


def test_changing_a_decoded_list_does_not_change_the_next_span():
    payload = traces(
        span(attributes=[{"key": "k", "value": {"array_value": {"values": [{"int_value": 1}]}}}])
    )
    decode_spans(payload)[0].attributes["k"].append(2)
    assert decode_spans(payload)[0].attributes == {"k": [1]}


def test_span_fields():
    fields = {"status": {"code": 2, "message": "no"}, "events": [{"name": "e", "time_unix_nano": 5}]}
    child, root = decode_spans(
        traces(span("a\0", parent_span_id=b"p" * 8, flags=0x301, **fields), span(parent_span_id=bytes(8)))
    )
    assert (child.name, child.parent_id, child.parent_is_remote) == ("a\ufffd", b"p" * 8, True)
    assert (child.failed, child.status_message, child.events) == (True, "no", (Event("e", 5, {}),))
    assert (root.parent_id, root.parent_is_remote, root.failed) == (b"", False, False)
    assert child.size > root.size > 24


def test_the_census_counts_what_the_decoder_leaves_out():
    bad_ids = [span(trace_id=bytes(16)), span(span_id=b"x"), span(parent_span_id=b"x")]
    payload = traces(*bad_ids, span(end_time_unix_nano=0), span("good"))
    assert [each.name for each in decode_spans(payload)] == ["good"]
    assert take_census(parse_protobuf("traces", payload)) == (1, {"invalid_id": 3, "not_ended": 1}, 0)


def test_invalid_utf8_is_replaced():
    payload = traces(span("a???", attributes=[{"key": "k", "value": {"string_value": "b???"}}]), span("c"))
    first, second = decode_spans(payload.replace(b"???", b"\xed\xa0\xbe"))
    assert (first.name[:2], first.attributes["k"][:2], first.end_ns) == ("a\ufffd", "b\ufffd", 2)
    assert second.name == "c"


def test_a_damaged_span_does_not_cost_its_batch():
    payload = traces(span("broken"), span("good")).replace(b"\x06broken", b"\x7fbroken")
    assert [each.name for each in decode_spans(payload)] == ["good"]
    assert take_census(parse_protobuf("traces", payload)).rejected == {"malformed": 1}


def test_a_span_nested_too_deeply_does_not_cost_its_batch():
    request = parse_protobuf("traces", traces(span("deep"), span("good"))).message
    value = request.resource_spans[0].scope_spans[0].spans[0].attributes.add(key="k").value
    for _ in range(60):
        value = value.array_value.values.add()
    value.CopyFrom(AnyValue(int_value=1))
    assert [each.name for each in decode_spans(request.SerializeToString())] == ["good"]


def test_logs_without_a_span_are_left_out():
    attached = {"trace_id": TRACE_ID, "span_id": SPAN_ID, "event_name": "e", "body": {"string_value": "hi"}}
    (record,) = decode_logs(logs({"time_unix_nano": 1}, attached | {"observed_time_unix_nano": 9}))
    assert (record.event_name, record.body, record.time_ns) == ("e", "hi", 9)


@settings(derandomize=True, max_examples=400, deadline=None)
@given(st.lists(st.tuples(st.integers(0, 10**4), st.integers(0, 255)), min_size=1, max_size=3))
def test_whatever_is_acknowledged_decodes_to_the_same_count(damage):
    attributes = [{"key": "k", "value": wire} for wire, _ in VALUES[4:]]
    payload = bytearray(traces(span(attributes=attributes), span()))
    for index, byte in damage:
        payload[index % len(payload)] = byte
    request = None
    with suppress(Undecodable):
        request = parse_protobuf("traces", bytes(payload))
    if request:
        assert len(decode_spans(request.payload)) == take_census(request).usable
