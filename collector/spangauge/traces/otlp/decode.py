"""Protobuf export requests to spans and log records."""

from typing import Any

from google.protobuf.message import DecodeError
from opentelemetry.proto.trace.v1.trace_pb2 import Status

from spangauge.traces.otlp.attributes import SpanAttributes, attributes_of, text_of, value_of
from spangauge.traces.otlp.from_protobuf import parse_protobuf
from spangauge.traces.otlp.records import Event, LogRecord, Span
from spangauge.traces.otlp.request import NO_SPAN_ID, span_fault, valid_ids
from spangauge.traces.otlp.shallow import shallow_request_type
from spangauge.traces.otlp.sieve import Sieve, Sifting
from spangauge_scorers.core.memo import Memo

_STATUS_ERROR = 2
_SAYS_IF_REMOTE, _PARENT_IS_REMOTE = 0x100, 0x200
_SERVER = 2
_FIXED_BYTES = 64
"""A span's ids, times and flags."""


class _Statuses(dict[bytes, tuple[bool, str]]):
    """Whether a span failed, and its message."""

    def __missing__(self, encoded: bytes) -> tuple[bool, str]:
        status = Status.FromString(encoded)
        self[encoded] = found = status.code == _STATUS_ERROR, text_of(status.message)
        return found


def decode_spans(payload: bytes, sieve: Sieve | None = None) -> list[Span]:
    """The spans that have valid ids and have ended. Raises Undecodable if the payload is not OTLP."""
    try:
        return _spans(payload, sieve)
    except (DecodeError, UnicodeDecodeError):
        return _spans(parse_protobuf("traces", payload).payload, sieve)


def _spans(payload: bytes, sieve: Sieve | None) -> list[Span]:
    spans: list[Span] = []
    attributes, statuses, sifting = SpanAttributes(), _Statuses(), Sifting(sieve, payload)
    # Spans that share a name or a trace id share one object, which is then hashed only once.
    names, last_id = Memo(text_of, max_keys=4096, max_length=2**18), b""
    for resource_index, resource_spans in enumerate(
        shallow_request_type().FromString(payload).resource_spans[:]
    ):
        resource = attributes_of(resource_spans.resource.attributes)
        for scope_index, scope_spans in enumerate(resource_spans.scope_spans[:]):
            scope, in_scope = text_of(scope_spans.scope.name), scope_spans.spans[:]
            is_needed = not sifting.passes_over(resource_index, scope_index, scope, in_scope)
            for span in in_scope:
                trace_id, span_id, parent_id = span.trace_id, span.span_id, span.parent_span_id
                end_ns = span.end_time_unix_nano
                if span_fault(trace_id, span_id, parent_id, end_ns):
                    continue
                if trace_id != last_id:
                    last_id = trace_id
                name, events, flags = span.name, span.events, span.flags
                failed, message = statuses[span.status]
                size = sum(map(len, pairs := span.attributes[:])) if is_needed else 0
                # Older SDKs do not say. A server's span answers another process.
                is_remote = flags & _PARENT_IS_REMOTE or (
                    not flags & _SAYS_IF_REMOTE and span.kind == _SERVER
                )
                made = Span(
                    last_id,
                    span_id,
                    b"" if parent_id == NO_SPAN_ID else parent_id,
                    names[name],
                    span.start_time_unix_nano,
                    end_ns,
                    {},
                    resource,
                    scope,
                    bool(is_remote),
                    failed,
                    message,
                    tuple(map(_event, events[:])) if events else (),
                    span.ByteSize() if events else _FIXED_BYTES + size + len(name) + len(message),
                )
                spans.append(made)
                if size:
                    attributes.add(made, pairs, size)
    attributes.fill_in()
    return spans


def decode_logs(payload: bytes) -> list[LogRecord]:
    """The log records that belong to a span. Raises Undecodable if the payload is not OTLP."""
    records = []
    for resource_logs in parse_protobuf("logs", payload).message.resource_logs[:]:
        own = [
            LogRecord(
                record.trace_id,
                record.span_id,
                text_of(record.event_name) or _event_name_attribute(record.attributes),
                record.time_unix_nano or record.observed_time_unix_nano,
                attributes_of(record.attributes),
                value_of(record.body),
                record.ByteSize(),
            )
            for scope_logs in resource_logs.scope_logs[:]
            for record in scope_logs.log_records[:]
            if valid_ids(record.trace_id, record.span_id)
        ]
        if events := [each for each in own if each.event_name]:
            resource = attributes_of(resource_logs.resource.attributes)
            for each in events:
                each.resource = resource
        records += own
    return records


def _event(event: Any) -> Event:
    return Event(text_of(event.name), event.time_unix_nano, attributes_of(event.attributes))


def _event_name_attribute(attributes: Any) -> str:
    """Where exporters put an event's name before OTLP had a field for it."""
    return next((text_of(each.value.string_value) for each in attributes if each.key == "event.name"), "")
