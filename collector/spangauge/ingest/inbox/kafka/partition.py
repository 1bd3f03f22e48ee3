"""One partition as an inbox, with a clock of its own."""

import math
from collections import deque
from collections.abc import Callable
from typing import NamedTuple

from spangauge.ingest.inbox.base import Delivery, Entry, InboxStats
from spangauge.ingest.inbox.kafka.pulses import Hearing
from spangauge.ingest.inbox.kafka.watermarks import Watermark
from spangauge.traces.otlp.records import Signal

NEIGHBOURS = 32
"""A message's time is the median of its timestamp and this many on each side. That changes nothing where
timestamps rise, and outvotes a producer whose clock is wrong."""
LOOKAHEAD_BYTES = 512 * 1024
CLOCK_SKEW_S = 5.0


class _Read(NamedTuple):
    end: int
    total_bytes: int


class PartitionReader:
    """Holds what the consumer has fetched. `read` never waits, since one thread serves every partition."""

    def __init__(
        self,
        watermark: Callable[[], Watermark | None],
        commit: Callable[[int], None],
        wall: Callable[[], float],
        hearing: Hearing | None = None,
    ) -> None:
        self.hearing = hearing
        """None for a Collector's topic, which has no pulses."""
        self._watermark = watermark
        self._commit = commit
        self._wall = wall
        self._fetched: list[Entry] = []
        self._earlier_stamps: list[float] = []
        self._last_stamp: float | None = None
        self._clock = -math.inf
        self._awaited: Watermark | None = None
        self._fetched_until: int | None = None
        self._reads: deque[_Read] = deque()
        self._read_bytes = 0
        self._released: _Read | None = None

    @property
    def has_fetched(self) -> bool:
        return bool(self._fetched)

    @property
    def has_started(self) -> bool:
        """Whether a broker has answered a fetch."""
        return self._fetched_until is not None

    def add(self, offset: int, stamp: float, signal: Signal, payload: bytes) -> None:
        if self.hearing:
            self.hearing.note(offset, stamp, payload)
        now = self._wall()
        if not 0 < stamp <= now + CLOCK_SKEW_S:
            stamp = self._last_stamp or now
        self._last_stamp = min(stamp, now)
        self._fetched.append(Entry(offset, self._last_stamp, signal, payload))
        self._released = self._released or _Read(offset, 0)
        self._fetched_until = offset + 1

    def reach(self, offset: int) -> None:
        """Nothing more comes before this offset. Not every offset has a message."""
        self._released = self._released or _Read(offset, 0)
        self._fetched_until = offset

    def read(self, timeout_s: float) -> Delivery:
        latest = self._watermark()
        entries = self._take(len(self._fetched) - self._kept_as_lookahead(latest))
        if entries:
            self._read_bytes += sum(len(entry.payload) for entry in entries)
            self._reads.append(_Read(entries[-1].position + 1, self._read_bytes))
        # Under load the latest watermark may always be ahead, so an earlier one is kept until it is reached.
        position = self._first_unread()
        for mark in (self._awaited, latest):
            if mark and position is not None and position >= mark.end:
                self._clock, self._awaited = max(self._clock, mark.asked_at), None
            else:
                self._awaited = self._awaited or mark
        delivery = Delivery(entries, self._clock)
        return self.hearing.follow(delivery, self._wall()) if self.hearing else delivery

    def release(self, position: int) -> None:
        if self._released is None or position <= self._released.end:
            return
        total_bytes = self._released.total_bytes
        while self._reads and self._reads[0].end <= position:
            total_bytes = self._reads.popleft().total_bytes
        self._released = _Read(position, total_bytes)
        self._commit(position)

    def stats(self) -> InboxStats:
        """Any thread may ask. The size of what is unread is estimated from what was read."""
        released, position, latest = self._released, self._first_unread(), self._watermark()
        if released is None or position is None:
            return InboxStats(0, 0, 0, None)
        end = max(position, self._fetched_until or 0, latest.end if latest else 0)
        held, unread = max(0, position - released.end), end - position
        size = (self._read_bytes - released.total_bytes) * (held + unread) // max(1, held)
        waiting_since = max([self._clock, *(entry.received_at for entry in self._fetched[:1])])
        is_waiting = unread and waiting_since > -math.inf
        return InboxStats(held + unread, size, unread, waiting_since if is_waiting else None)

    def _first_unread(self) -> int | None:
        return next((entry.position for entry in self._fetched[:1]), self._fetched_until)

    def _kept_as_lookahead(self, latest: Watermark | None) -> int:
        """In a backlog the last messages wait for their neighbours, which are sure to come."""
        if latest and (self._fetched_until or 0) >= latest.end:
            return 0
        count = size = 0
        for entry in reversed(self._fetched[-NEIGHBOURS:]):
            if size >= LOOKAHEAD_BYTES:
                break
            count, size = count + 1, size + len(entry.payload)
        return count

    def _take(self, count: int) -> list[Entry]:
        if not count:
            return []
        stamps = [entry.received_at for entry in self._fetched]
        earlier = self._earlier_stamps or stamps[:1] * NEIGHBOURS
        stamps = earlier + stamps + stamps[-1:] * NEIGHBOURS
        entries = []
        for at, entry in enumerate(self._fetched[:count]):
            self._clock = max(self._clock, sorted(stamps[at : at + 2 * NEIGHBOURS + 1])[NEIGHBOURS])
            entries.append(Entry(entry.position, self._clock, entry.signal, entry.payload))
        self._earlier_stamps = stamps[count : count + NEIGHBOURS]
        self._fetched = self._fetched[count:]
        return entries
