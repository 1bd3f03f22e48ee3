"""Holds the runs that came whole in one request while they settle. Nearly always, nothing follows them.

Anything out of the ordinary makes one an open trace like any other, so this changes no result. Only runs
that are due at the very same time may close in another order.
"""

from collections import OrderedDict
from contextlib import suppress
from itertools import islice, takewhile

import msgspec
from msgspec.structs import replace

from spangauge.traces.assemble import limits
from spangauge.traces.assemble.closing import Closing, run_id
from spangauge.traces.assemble.forest import is_one_tree
from spangauge.traces.assemble.media import SHORTEST
from spangauge.traces.assemble.trace import FOLD_FROM_BYTES
from spangauge.traces.dialects import (
    DialectOptions,
    Rebuilt,
    Role,
    RunSpans,
    is_plain,
    rebuild_all,
    reduce_plain,
    role_of,
)
from spangauge.traces.otlp.records import Span

_REBUILT_TOGETHER = 64


class WholeRun(msgspec.Struct, gc=False):
    spans: list[Span]
    """As they came, with the root last."""
    position: int
    received_at: float
    size: int


class WholeRuns:
    """Only for traces of which nothing else is known."""

    def __init__(self, options: DialectOptions) -> None:
        self._options = options
        self._keep = frozenset(options.keep_attributes)
        self.settling: OrderedDict[bytes, WholeRun] = OrderedDict()
        self.size = 0
        self.closed: dict[bytes, Closing] = {}
        """Those that the store cannot know yet."""

    def __contains__(self, trace_id: bytes) -> bool:
        return trace_id in self.settling or trace_id in self.closed

    def take(self, trace_id: bytes, spans: list[Span], position: int, received_at: float) -> bool:
        if size := _size_if_ordinary(spans):
            self.settling[trace_id] = WholeRun(spans, position, received_at, size)
            self.size += size
        return size > 0

    def release(self, trace_id: bytes) -> WholeRun | None:
        if found := self.settling.pop(trace_id, None):
            self.size -= found.size
        return found

    def oldest(self, clock: float, wait: float = 0.0, most: int | None = None) -> list[bytes]:
        """The traces that have waited so long."""
        first = islice(self.settling.items(), most)
        return [
            trace_id for trace_id, _ in takewhile(lambda each: each[1].received_at + wait <= clock, first)
        ]

    def settled(self, clock: float, settle: float) -> list[tuple[bytes, WholeRun, Rebuilt | None]]:
        """The next few, which stay here. Runs are quicker to make together. None if one is faulty."""
        ids = self.oldest(clock, settle, _REBUILT_TOGETHER)
        wholes = [self.settling[trace_id] for trace_id in ids]
        with suppress(Exception):  # as open traces they are read one by one, which finds the fault
            made = rebuild_all([self._run_spans(each.spans) for each in wholes], self._options)
            return list(zip(ids, wholes, made, strict=True))
        return [(trace_id, whole, None) for trace_id, whole in zip(ids, wholes, strict=True)]

    def _run_spans(self, given: list[Span]) -> RunSpans:
        root, spans = given[-1], [self._reduced(span) if is_plain(span) else span for span in given]
        return RunSpans(run_id(root.trace_id, root.span_id), root, spans, [])

    def _reduced(self, span: Span) -> Span:
        """A copy, since the trace may yet be opened."""
        reduce_plain([copy := replace(span)], self._keep)
        return copy


def _size_if_ordinary(spans: list[Span]) -> int:
    """0 unless they are one agent's run, uncut, and too small to fold."""
    size = 0
    for span in spans:
        if span.size >= SHORTEST or limits.WAS_CUT in span.attributes:
            return 0
        size += span.size
    if not (size < FOLD_FROM_BYTES and limits.allows(len(spans), size) and is_one_tree(spans[::-1])):
        return 0
    try:
        return size if role_of(spans[-1]) is Role.ENTRY else 0
    except Exception:  # the open trace reports it
        return 0
