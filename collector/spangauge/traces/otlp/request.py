"""An export request, and the rule for which of its spans and log records can be used."""

from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple

from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from spangauge.traces.otlp.records import Signal

REQUEST_TYPES: dict[Signal, Any] = {"traces": ExportTraceServiceRequest, "logs": ExportLogsServiceRequest}
_NESTING = {
    "traces": ("resource_spans", "scope_spans", "spans"),
    "logs": ("resource_logs", "scope_logs", "log_records"),
}
RECORD_FIELDS = frozenset({"spans", "log_records"})
"""The lists in which one bad item is left out, and the rest are kept."""

NO_TRACE_ID = bytes(16)
NO_SPAN_ID = bytes(8)
FAULTS = {
    "invalid_id": "a trace id must be 16 bytes and a span id 8, and neither all zero",
    "not_ended": "no end time; send a span when it has ended",
    "malformed": "cannot be decoded",
}
Nested = tuple[Any, Any, Any]
"""A resource, a scope in it, and a span or log record in that."""


class Undecodable(ValueError):
    """The request as a whole is not OTLP."""


class Request(NamedTuple):
    signal: Signal
    message: Any
    payload: bytes
    """The message as protobuf."""
    malformed: list[str]
    """What was wrong with each span or log record that had to be left out of the message."""


class Census(NamedTuple):
    usable: int
    rejected: Counter[str]
    """By key of FAULTS."""
    ignored: int = 0
    """Log records that are valid but belong to no span."""


def valid_ids(trace_id: bytes, span_id: bytes) -> bool:
    return span_fault(trace_id, span_id, b"", 1) is None


def span_fault(trace_id: bytes, span_id: bytes, parent_id: bytes, end_ns: int) -> str | None:
    if len(trace_id) != 16 or len(span_id) != 8 or (parent_id and len(parent_id) != 8):
        return "invalid_id"
    if trace_id == NO_TRACE_ID or span_id == NO_SPAN_ID:
        return "invalid_id"
    return None if end_ns else "not_ended"


def take_census(request: Request) -> Census:
    """Count what `decode_spans` or `decode_logs` will keep and leave out."""
    rejected = Counter({"malformed": len(request.malformed)} if request.malformed else {})
    if request.signal == "logs":
        attached = [valid_ids(log.trace_id, log.span_id) for _, _, log in records_in("logs", request.message)]
        return Census(attached.count(True), rejected, attached.count(False))
    faults = [
        span_fault(span.trace_id, span.span_id, span.parent_span_id, span.end_time_unix_nano)
        for resource in request.message.resource_spans
        for scope in resource.scope_spans
        for span in scope.spans[:]
    ]
    rejected.update(filter(None, faults))
    return Census(faults.count(None), rejected)


def records_in(signal: Signal, message: Any) -> Iterator[Nested]:
    resources, scopes, records = _NESTING[signal]
    for resource in getattr(message, resources)[:]:
        for scope in getattr(resource, scopes)[:]:
            for record in getattr(scope, records)[:]:
                yield resource, scope, record


def request_of(signal: Signal, nested: list[Nested]) -> bytes:
    """A request that holds only these records."""
    resources, scopes, records = _NESTING[signal]
    request = REQUEST_TYPES[signal]()
    last_resource = last_scope = None
    for resource, scope, record in nested:
        if resource is not last_resource:
            in_resource = getattr(request, resources).add(schema_url=resource.schema_url)
            in_resource.resource.CopyFrom(resource.resource)
        if scope is not last_scope:
            in_scope = getattr(in_resource, scopes).add(schema_url=scope.schema_url)
            if scope.HasField("scope"):
                in_scope.scope.CopyFrom(scope.scope)
            kept = getattr(in_scope, records)
        kept.add().CopyFrom(record)
        last_resource, last_scope = resource, scope
    return bytes(request.SerializeToString())
