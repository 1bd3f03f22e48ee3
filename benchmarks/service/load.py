"""Makes OTLP requests cheaply, by filling the holes in spans that are already serialised."""

import random
import re
import time
from itertools import islice

from opentelemetry.proto.trace.v1.trace_pb2 import Span

from benchmarks.service.runs import RECORDED_TRIP, TRIPS, recorded_run, spans_of

SPANS_PER_REQUEST = 512
TURNS_PER_CONVERSATION = 4
RECORDED_SESSION, RECORDED_BOOKING = b"sess-ba986033", b"BK-KE703"
UUID = re.compile(rb"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")
# What stands in a span until a run's own value does.
TRACE_MARK, SPAN_MARK, CLOCK_MARK = b"\xf8" * 16, b"\xf9\xf8" * 3, b"\xfa\xfb\xfc\xfd"


def field(number, payload):
    """A length-delimited protobuf field."""
    head, length = [number << 3 | 2], len(payload)
    while length > 127:
        head.append(length & 127 | 128)
        length >>= 7
    return bytes([*head, length]) + payload


def make_span(name, start_ns, duration_ns, attributes, **fields):
    """Serialised, as `Load.pack` takes it."""
    span = Span(name=name, start_time_unix_nano=start_ns, end_time_unix_nano=start_ns + duration_ns, **fields)
    for key, value in attributes.items():
        setattr(
            span.attributes.add(key=key).value, "int_value" if type(value) is int else "string_value", value
        )
    return field(2, span.SerializeToString())


class Load:
    """Endless copies of a run of under 4 s, with new ids, times, trips and booking references."""

    def __init__(self, request=None, seed=0):
        request = request or recorded_run()
        resource = request.resource_spans[0]
        self._resource = field(1, resource.resource.SerializeToString())
        self._scope = field(1, resource.scope_spans[0].scope.SerializeToString())
        self._chance = random.Random(seed)
        serialised = list(_marked(spans_of(request)))
        uuids = sorted({found for span in serialised for found in UUID.findall(span)})
        self._uuid_holes = [b"uuid%d" % number for number in range(len(uuids))]
        holes = {TRACE_MARK: b"trace", SPAN_MARK: b"span", CLOCK_MARK: b"clock"}
        holes |= {RECORDED_SESSION: b"session", RECORDED_BOOKING: b"booking"}
        holes |= {value: name.encode() for name, value in RECORDED_TRIP.items()}
        holes |= dict(zip(uuids, self._uuid_holes, strict=True))
        pattern = re.compile(b"|".join(map(re.escape, holes)))
        self._templates = [
            pattern.sub(lambda found: b"%%(%b)b" % holes[found[0]], span.replace(b"%", b"%%"))
            for span in serialised
        ]
        self.spans_per_run = len(self._templates)

    def run(self, conversation, *, keeps_facts=False, trace_id=None):
        """The spans of one run, root last. With `keeps_facts`, a conversation's history stays the same."""
        chance = random.Random(conversation) if keeps_facts else self._chance
        values = {name.encode(): value for name, value in chance.choice(TRIPS).items()}
        values |= {hole: chance.randbytes(18).hex().encode() for hole in self._uuid_holes}
        values[b"trace"], values[b"span"] = self._chance.randbytes(16), self._chance.randbytes(6)
        values[b"trace"] = trace_id or values[b"trace"]
        values[b"session"] = b"sess-%08x" % conversation
        values[b"booking"] = b"BK-X%04d" % chance.randrange(10_000)
        values[b"clock"] = ((time.time_ns() >> 32) - 1).to_bytes(4, "little")
        return [template % values for template in self._templates]

    def spans(self, runs, trace_id=None):
        for number in range(runs):
            if number % TURNS_PER_CONVERSATION == 0:
                conversation = self._chance.getrandbits(32)
            yield from self.run(conversation, trace_id=trace_id)

    def pack(self, spans, size=SPANS_PER_REQUEST):
        spans = iter(spans)
        while batch := b"".join(islice(spans, size)):
            yield field(1, self._resource + field(2, self._scope + batch))

    def requests(self, runs, size=SPANS_PER_REQUEST):
        return self.pack(self.spans(runs), size)


def _marked(spans):
    """The clock's mark is the upper half of each time, which counts steps of 4.3 s."""
    began = min(span.start_time_unix_nano for span in spans)
    shift = (int.from_bytes(CLOCK_MARK, "little") << 32) - began
    ids = {span.span_id: SPAN_MARK + number.to_bytes(2) for number, span in enumerate(spans)}
    for recorded in spans:
        span = type(recorded).FromString(recorded.SerializeToString())
        span.trace_id, span.span_id = TRACE_MARK, ids[span.span_id]
        span.parent_span_id = ids.get(span.parent_span_id, span.parent_span_id)
        span.start_time_unix_nano += shift
        span.end_time_unix_nano += shift
        yield field(2, span.SerializeToString())
