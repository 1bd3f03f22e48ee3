"""Holds the traces without an agent's span, in case one follows. A shared Collector sends very many."""

import math
from collections import Counter, OrderedDict
from collections.abc import Collection, Iterator

import msgspec

from spangauge.traces.assemble.closing import service_of
from spangauge.traces.assemble.look_alikes import why_no_step
from spangauge.traces.assemble.runless import Runless
from spangauge.traces.assemble.waits import Waits
from spangauge.traces.dialects import reduce_plain, role_of
from spangauge.traces.otlp.records import Span

MOST_SPANS = 128
"""A larger trace is opened like an agent's, which has limits and drops repeated spans."""
PAST_BYTES, STRANGERS_PAST_BYTES = 4 * 2**20, 2**19
_MOST_SERVICES = 10_000


class Bystander(msgspec.Struct, gc=False):
    spans: list[Span]
    received_at: list[float]
    """For each span."""
    size: int
    runless: tuple[str, Runless]


class _Past:
    """The latest whole traces that were let go. A background task may yet call models under one."""

    def __init__(self, room: int) -> None:
        self.traces: OrderedDict[bytes, Bystander] = OrderedDict()
        self._room = room

    def add(self, traces: list[Bystander]) -> None:
        for each in traces:
            if self.traces.setdefault(each.spans[0].trace_id, each) is each:
                self._room -= each.size
        while self._room < 0:
            self._room += self.traces.popitem(last=False)[1].size

    def pop(self, trace_id: bytes) -> Bystander | None:
        if found := self.traces.pop(trace_id, None):
            self._room += found.size
        return found


class Bystanders:
    """Only for traces of which the store knows nothing. They are never saved, and need no timers."""

    def __init__(self, waits: Waits, keep: frozenset[str]) -> None:
        self._waits = waits
        self._keep = keep
        # Each is in the order of the traces' latest arrivals.
        self._whole: OrderedDict[bytes, Bystander] = OrderedDict()
        self._unfinished: OrderedDict[bytes, Bystander] = OrderedDict()
        self.size = 0
        self._callers: set[str] = set()
        """The services that have sent an agent's step. Others' traffic does not crowd theirs out."""
        self._past, self._strangers_past = _Past(PAST_BYTES), _Past(STRANGERS_PAST_BYTES)

    def __len__(self) -> int:
        return len(self._whole) + len(self._unfinished)

    def has_seen(self, trace_id: bytes) -> bool:
        return (
            trace_id in self._whole
            or trace_id in self._unfinished
            or trace_id in self._past.traces
            or trace_id in self._strangers_past.traces
        )

    def strangers_among(self, trace_ids: Collection[bytes]) -> list[bytes]:
        return [each for each in trace_ids if each not in self._whole and each not in self._unfinished]

    def take(self, trace_id: bytes, spans: list[Span], received_at: float) -> bool:
        """False if the trace needs opening. Its earlier spans then wait for `release`."""
        earlier = self._whole.get(trace_id) or self._unfinished.get(trace_id)
        if len(spans) + (len(earlier.spans) if earlier else 0) > MOST_SPANS or not _are_plain(spans):
            if len(self._callers) < _MOST_SERVICES:
                self._callers.add(service_of(spans[0]))
            return False
        size, times = reduce_plain(spans, self._keep), [received_at] * len(spans)
        if earlier:
            self._remove(trace_id)
            spans, times, size = earlier.spans + spans, earlier.received_at + times, earlier.size + size
        queue = self._unfinished if lacks_a_parent(spans) else self._whole
        queue[trace_id] = Bystander(spans, times, size, why_no_step(spans))
        self.size += size
        return True

    def release(self, trace_id: bytes) -> Iterator[Bystander]:
        """What came of a trace that is being opened."""
        return filter(
            None, (self._past.pop(trace_id), self._strangers_past.pop(trace_id), self._remove(trace_id))
        )

    def _remove(self, trace_id: bytes) -> Bystander | None:
        found = self._whole.pop(trace_id, None) or self._unfinished.pop(trace_id, None)
        if found:
            self.size -= found.size
        return found

    def expire(self, clock: float, listening_since: float) -> Counter[tuple[str, Runless]]:
        """Lets go of those that have been silent for long enough, and counts them by service and reason."""
        gone: list[Bystander] = []
        waits = (self._whole, self._waits.missing_wait), (self._unfinished, self._waits.idle_timeout)
        for queue, wait in waits:
            count = 0
            for each in queue.values() if listening_since + wait <= clock else ():
                if each.received_at[-1] + wait > clock:
                    break
                count += 1
            gone += _oldest(queue, count)
            if gone and queue is self._whole:
                self._past.add([each for each in gone if each.runless[0] in self._callers])
                self._strangers_past.add([each for each in gone if each.runless[0] not in self._callers])
        return self._count(gone)

    def drop(self, share: float) -> Counter[tuple[str, Runless]]:
        """As `expire`, for the oldest of them. Those that lack no span are the first to go."""
        count = math.ceil(len(self) * share)
        gone = _oldest(self._whole, min(count, len(self._whole)))
        return self._count(gone + _oldest(self._unfinished, count - len(gone)))

    def _count(self, gone: list[Bystander]) -> Counter[tuple[str, Runless]]:
        self.size -= sum([each.size for each in gone])
        return Counter([each.runless for each in gone])


def lacks_a_parent(spans: Collection[Span]) -> bool:
    """Whether a span from one of their processes is still to come."""
    missing = {span.parent_id for span in spans if not span.parent_is_remote}
    missing.difference_update([span.span_id for span in spans], (b"",))
    return bool(missing)


def _are_plain(spans: list[Span]) -> bool:
    try:
        return not any(map(role_of, spans))
    except Exception:  # the open trace reports it
        return False


def _oldest(queue: OrderedDict[bytes, Bystander], count: int) -> list[Bystander]:
    return [queue.popitem(last=False)[1] for _ in range(count)]
