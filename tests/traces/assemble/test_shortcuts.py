"""What assembly skips for speed changes no result."""

import json
import random

import pytest
from opentelemetry.proto.common.v1.common_pb2 import KeyValue

from benchmarks.service.load import Load
from benchmarks.service.web_spans import web_mix
from spangauge.traces.assemble import Arrival, Assembler, Waits
from spangauge.traces.assemble.folding import Pieces
from spangauge.traces.dialects import DialectOptions, plumbing_sieve, reduce_plain, role_of
from spangauge.traces.otlp.decode import decode_spans
from spangauge.traces.otlp.folded import Folded
from tests.support import otlp
from tests.support.spans import span, whole_run


@pytest.mark.parametrize(("keep", "sifts"), [((), True), (("http.route",), False), (("http.rout",), True)])
def test_the_sieve_leaves_what_reducing_would(keep, sifts):
    (web,) = web_mix(Load(), 5)
    labelled = [{"key": key, "value": {"string_value": "x"}} for key in ("http.route", "user.id")]
    request = otlp.traces(otlp.span(attributes=labelled[:1]), otlp.span(attributes=labelled)) + web
    keep = frozenset(keep)
    sieved, whole = decode_spans(request, plumbing_sieve(keep)), decode_spans(request)
    assert (sum(not each.attributes for each in sieved) >= 600) == sifts
    for each in sieved + whole:
        if not role_of(each):
            reduce_plain([each], keep)
    assert sieved == whole


def test_an_attribute_with_a_field_of_a_later_otlp_is_not_sifted_out():
    plumbing = otlp.span(attributes=[{"key": "http.route", "value": {"string_value": "/"}}])
    later = KeyValue.FromString(
        KeyValue(key="user.id", value={"int_value": 7}).SerializeToString() + b"\x78\1"
    )
    request = otlp.traces(plumbing, otlp.span(attributes=[later]))
    assert decode_spans(request, plumbing_sieve(frozenset()))[1].attributes == {"user.id": 7}


@pytest.mark.parametrize("separators", [(",", ":"), (", ", ": ")])
@pytest.mark.parametrize("frame", [lambda history: history, lambda history: {"a": [1], "b": history, "c": 2}])
def test_a_history_that_grows_shrinks_and_changes_is_given_back_exactly(separators, frame):
    chance, pieces, history, folded = random.Random(0), Pieces(), [], 0
    for number in range(120):
        history.append({"text": chance.choice(["é}, {", '"]', "x"]) * chance.randrange(400)})
        if chance.random() < 0.2:
            history[chance.randrange(len(history))] = {"text": "summary"}
        if chance.random() < 0.05:
            del history[: len(history) // 2]
        written = json.dumps(frame(history), separators=separators, ensure_ascii=False)
        written = written[:-5] if number % 17 == 0 else written
        record = span(1, attributes={"history": written})
        pieces.fold(record)
        folded += type(dict.get(record.attributes, "history")) is Folded
        assert record.attributes["history"] == written
    assert folded > 80


def test_a_faulty_trace_does_not_harm_those_that_are_due_with_it():
    spans = [each for trace in range(1, 151) for each in whole_run(trace=trace)]
    spans[4 * 70].start_ns = None
    closed = Assembler(Waits(), DialectOptions()).feed([Arrival(1, 0.0, spans)], 1000.0)
    assert sorted(int(each.run.trace_id, 16) for each in closed.runs) == [*range(1, 71), *range(72, 151)]
    assert closed.ignored_traces == {"unreadable": 1}
