"""Spans and log records as plain Python values."""

from typing import Any, Literal

import msgspec

Signal = Literal["traces", "logs"]
Attributes = dict[str, Any]


class Event(msgspec.Struct, gc=False):
    name: str
    time_ns: int
    attributes: Attributes


class Span(msgspec.Struct, gc=False):
    trace_id: bytes
    span_id: bytes
    parent_id: bytes = b""
    """Empty if the span has no parent."""
    name: str = ""
    start_ns: int = 0
    end_ns: int = 0
    attributes: Attributes = {}
    resource: Attributes = {}
    """Shared between the spans of a request: do not change it."""
    scope: str = ""
    parent_is_remote: bool = False
    failed: bool = False
    status_message: str = ""
    events: tuple[Event, ...] = ()
    size: int = 0
    """About how many bytes it took on the wire."""


class LogRecord(msgspec.Struct, gc=False):
    trace_id: bytes
    span_id: bytes
    event_name: str = ""
    time_ns: int = 0
    attributes: Attributes = {}
    body: Any = None
    size: int = 0
    resource: Attributes = {}
    """Only an event's is read. It is shared, as a span's is."""
