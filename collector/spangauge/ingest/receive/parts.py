"""Refuses a request of very many tiny parts before it is parsed: each would take 100 times its size."""

from functools import cache
from typing import Any

from spangauge.ingest.inbox.wire import DELIMITED, FIXED_SIZES, VARINT, varint
from spangauge.ingest.receive.refusal import RequestRefused
from spangauge.traces.otlp.records import Signal
from spangauge.traces.otlp.request import REQUEST_TYPES

MAX_MESSAGES = 2_000_000
"""A span is one protobuf message, an attribute two, and an item of an array one."""
MAX_JSON_MARKS = 3 * MAX_MESSAGES
_TOO_MANY = "the request holds too many spans and values; send smaller batches"


def check_protobuf_parts(signal: Signal, body: bytes) -> None:
    """A request of the usual size cannot hold too many, so it is not looked at."""
    if len(body) > 2 * MAX_MESSAGES and _has_too_many(REQUEST_TYPES[signal].DESCRIPTOR, body):
        raise RequestRefused("too_large", _TOO_MANY)


def check_json_parts(body: bytes) -> None:
    if len(body) > MAX_JSON_MARKS and sum(map(body.count, b"{[,")) > MAX_JSON_MARKS:
        raise RequestRefused("too_large", _TOO_MANY)


def _has_too_many(request_type: Any, data: bytes) -> bool:
    pending = [(request_type, 0, len(data))]
    messages = fields = 0
    while pending:
        descriptor, at, end = pending.pop()
        inner_types = _inner_types(descriptor)
        while at < end:
            tag, at = varint(data, at)
            if tag & 7 == DELIMITED:
                size, at = varint(data, at)
                if inner := inner_types.get(tag >> 3):
                    messages += 1
                    if size:
                        pending.append((inner, at, min(at + size, end)))
                at += size
            elif tag & 7 == VARINT:
                at = varint(data, at)[1]
            else:
                at += FIXED_SIZES.get(tag & 7, 0)
            fields += 1
            if messages > MAX_MESSAGES or fields > 4 * MAX_MESSAGES:
                return True
    return False


@cache
def _inner_types(descriptor: Any) -> dict[int, Any]:
    return {field.number: field.message_type for field in descriptor.fields if field.message_type}
