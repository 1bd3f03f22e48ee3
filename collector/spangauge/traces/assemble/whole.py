"""Assembles a finished collection of telemetry, such as a file's."""

import math
from collections.abc import Sequence

from spangauge.traces.assemble.arrival import Arrival
from spangauge.traces.assemble.assembler import Assembler
from spangauge.traces.assemble.result import Assembled
from spangauge.traces.assemble.waits import Waits
from spangauge.traces.dialects import DialectOptions
from spangauge.traces.otlp.records import LogRecord, Span
from spangauge_scorers import Run


def assemble_all(
    spans: Sequence[Span], logs: Sequence[LogRecord] = (), options: DialectOptions | None = None
) -> Assembled:
    """The runs by start time, and what gave none. The spans are folded in place."""
    assembler = Assembler(Waits(), options or DialectOptions())
    assembled = assembler.feed([Arrival(0, 0.0, spans, logs)], clock=math.inf)
    assembled.runs.sort(key=lambda each: each.closing.start_ns)
    return assembled


def runs_in(
    spans: Sequence[Span], logs: Sequence[LogRecord] = (), options: DialectOptions | None = None
) -> list[Run]:
    return [each.run for each in assemble_all(spans, logs, options).runs]
