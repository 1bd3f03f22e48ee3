"""Counts the spans of a protobuf request in which nothing is wrong, without a look at each of them."""

from typing import Any

from google.protobuf.message import DecodeError

from spangauge.traces.otlp.request import NO_SPAN_ID, NO_TRACE_ID
from spangauge.traces.otlp.shallow import ids_request_type, unread_request_type


def count_if_sound(payload: bytes) -> int | None:
    """None if the request is damaged or a span is at fault. `take_census` then tells what can be used."""
    try:
        counts = [len(spans) for spans in _spans_by_scope(unread_request_type(), payload)]
        merged = _spans_by_scope(ids_request_type(), payload)
    except DecodeError:
        return None
    return sum(counts) if all(map(_are_sound, merged, counts)) else None


def _spans_by_scope(request_type: Any, payload: bytes) -> list[Any]:
    resources = request_type.FromString(payload).resource_spans
    return [scope.spans for resource in resources[:] for scope in resource.scope_spans[:]]


def _are_sound(spans: Any, count: int) -> bool:
    """`span_fault` for many spans. A field that a span lacks makes its list shorter."""
    trace_ids, span_ids, ends = spans.trace_id[:], spans.span_id[:], spans.end_time_unix_nano[:]
    return (
        len(trace_ids) == len(span_ids) == len(ends) == count
        and {*map(len, trace_ids)} <= {len(NO_TRACE_ID)}
        and {*map(len, span_ids)} <= {len(NO_SPAN_ID)}
        and {*map(len, spans.parent_span_id[:])} <= {0, len(NO_SPAN_ID)}
        and NO_TRACE_ID not in trace_ids
        and NO_SPAN_ID not in span_ids
        and all(ends)
    )
