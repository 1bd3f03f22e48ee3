"""Checks a request's body, and gives what the inbox is to keep. A large one is parsed a slice at a time."""

import io
from collections import Counter
from collections.abc import Callable
from operator import add
from typing import NamedTuple

from spangauge.ingest.inbox.slices import slices_of
from spangauge.ingest.receive.json_slices import json_slices_of
from spangauge.ingest.receive.parts import check_json_parts, check_protobuf_parts
from spangauge.traces.otlp.from_json import parse_json
from spangauge.traces.otlp.from_protobuf import parse_protobuf
from spangauge.traces.otlp.records import Signal
from spangauge.traces.otlp.request import Census, take_census
from spangauge.traces.otlp.sound import count_if_sound

ToText = Callable[[bytes], str]


class Reading(NamedTuple):
    payload: bytes
    """The request as protobuf."""
    census: Census
    malformed: list[str]


def read_protobuf(signal: Signal, body: bytes) -> Reading:
    """Raises Undecodable or RequestRefused."""
    check_protobuf_parts(signal, body)
    total = Census(0, Counter())
    for each in slices_of(body):
        if signal == "traces" and (count := count_if_sound(each)):
            total = total._replace(usable=total.usable + count)
            continue
        request = parse_protobuf(signal, each)
        if request.payload is not each:  # it was repaired, and the inbox takes only the whole
            whole = request if each is body else parse_protobuf(signal, body)
            return Reading(whole.payload, take_census(whole), whole.malformed)
        total = _sum(total, take_census(request))
    return Reading(body, total, [])


def read_json(signal: Signal, body: bytes, to_text: ToText) -> Reading:
    """Raises Undecodable or RequestRefused."""
    check_json_parts(body)
    payload, total, malformed = io.BytesIO(), Census(0, Counter()), []
    for each in json_slices_of(body):
        request = parse_json(signal, to_text(each))
        payload.write(request.payload)  # one after the other, requests are one request
        total = _sum(total, take_census(request))
        malformed += request.malformed
    return Reading(payload.getvalue(), total, malformed)


def _sum(one: Census, other: Census) -> Census:
    return Census._make(map(add, one, other))
