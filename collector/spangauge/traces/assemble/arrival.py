"""What one request of the inbox holds."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from spangauge.traces.otlp.records import LogRecord, Span


class Arrival(NamedTuple):
    position: int
    received_at: float
    spans: Sequence[Span] = ()
    logs: Sequence[LogRecord] = ()
    unreadable: Mapping[bytes, Exception] = {}
    """The traces of which a part could not be decoded."""

    def spans_by_trace(self) -> dict[bytes, list[Span]]:
        grouped = defaultdict(list)
        for span in self.spans:
            grouped[span.trace_id].append(span)
        return grouped
