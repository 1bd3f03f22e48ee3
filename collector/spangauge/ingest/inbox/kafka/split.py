"""Splits an export request into requests that each hold one trace and fit in one message."""

from collections import defaultdict
from typing import Any, NamedTuple

from spangauge.ingest.inbox.base import TooLarge
from spangauge.ingest.inbox.kafka.shrink import shrink
from spangauge.ingest.inbox.slices import slices_of
from spangauge.traces.otlp.records import Signal
from spangauge.traces.otlp.request import REQUEST_TYPES, Nested, records_in, request_of, span_fault, valid_ids

MAX_SPLIT_BYTES = 128 * 2**20
"""Every part repeats its resource and scope, so the parts can be far larger than the request."""


class SplitRequest(NamedTuple):
    parts: list[tuple[bytes, bytes]]
    """Trace ids with their requests."""
    too_large: list[int]
    """The sizes of the spans or log records that fit in no message, even without their long values."""


def split_by_trace(signal: Signal, payload: bytes, limit_bytes: int) -> SplitRequest:
    """Leaves out the records that no worker would use."""
    traces: defaultdict[bytes, list[Nested]] = defaultdict(list)
    for each in slices_of(payload):  # the receiver has checked these, and the whole may not parse
        for resource, scope, record in records_in(signal, REQUEST_TYPES[signal].FromString(each)):
            if _is_usable(signal, record):
                traces[record.trace_id].append((resource, scope, record))
    split, total_bytes = SplitRequest([], []), 0
    for trace_id, placed in traces.items():
        pending = [placed]
        while pending:
            some = pending.pop()
            if len(part := request_of(signal, some)) <= limit_bytes:
                split.parts.append((trace_id, part))
            elif half := len(some) // 2:
                pending += some[half:], some[:half]
                continue
            elif shrink(signal, some[0][-1], len(part) - limit_bytes):
                pending.append(some)
                continue
            else:
                split.too_large.append(len(part))
            if (total_bytes := total_bytes + len(part)) > MAX_SPLIT_BYTES:
                raise TooLarge(
                    f"with a copy of the resource for each trace, the request is above "
                    f"{MAX_SPLIT_BYTES // 2**20} MiB; send smaller batches or fewer resource attributes"
                )
    return split


def _is_usable(signal: Signal, record: Any) -> bool:
    if signal == "logs":
        return valid_ids(record.trace_id, record.span_id)
    return not span_fault(record.trace_id, record.span_id, record.parent_span_id, record.end_time_unix_nano)
