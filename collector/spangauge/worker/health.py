"""The pipeline's own health."""

from prometheus_client import CollectorRegistry, Counter, Gauge

from spangauge.base.metrics.counters import counter_by
from spangauge.traces.assemble import Assembled


class AssemblyMetrics:
    def __init__(self, registry: CollectorRegistry) -> None:
        self._spans = counter_by(
            registry,
            "spangauge_spans_ignored",
            "Spans that came twice, after their run had closed, or past a limit of their trace.",
            "reason",
            ("duplicate", "late", "over_limit"),
        )
        self._traces = counter_by(
            registry,
            "spangauge_traces_ignored",
            "Traces that gave no run.",
            "reason",
            ("no_agent", "no_spans", "unreadable", "unstorable"),
        )
        self._parked = Counter(
            "spangauge_traces_parked", "Open traces that were moved to disk to make room.", registry=registry
        )
        self.open_traces = Gauge("spangauge_open_traces", "Open traces in memory.", registry=registry)
        self.open_bytes = Gauge("spangauge_open_trace_bytes", "The size of their spans.", registry=registry)

    def count_set_aside(self, reason: str) -> None:
        self._traces.labels(reason).inc()

    def count(self, assembled: Assembled) -> None:
        for reason, count in assembled.ignored_spans.items():
            self._spans.labels(reason).inc(count)
        for reason, count in assembled.ignored_traces.items():
            self._traces.labels(reason).inc(count)
        self._parked.inc(assembled.parked_traces)
