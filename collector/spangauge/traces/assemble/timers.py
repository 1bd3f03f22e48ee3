"""When to look at each trace again."""

import heapq
import math
from collections import deque

SETTLE_BYTES = 12 * 2**20
"""In a burst, a run stops settling once this much has arrived after it, so that memory stays bounded."""


class Timers:
    def __init__(self) -> None:
        self._due: dict[bytes, float] = {}
        self._heap: list[tuple[float, bytes]] = []

    def due_at(self, trace_id: bytes) -> float:
        return self._due.get(trace_id, math.inf)

    def set(self, trace_id: bytes, due_at: float) -> None:
        if due_at == math.inf:
            self._due.pop(trace_id, None)
            return
        self._due[trace_id] = due_at
        heapq.heappush(self._heap, (due_at, trace_id))
        if len(self._heap) > 4 * len(self._due) + 1000:
            self._heap = [(at, each) for each, at in self._due.items()]
            heapq.heapify(self._heap)

    def first_due(self, clock: float) -> tuple[float, bytes] | None:
        """It stays first until it is set again."""
        heap = self._heap
        while heap and heap[0][0] <= clock:
            if self._due.get(heap[0][1]) == heap[0][0]:
                return heap[0]
            heapq.heappop(heap)
        return None


class Burst:
    """Moves the timers ahead when much arrives at once."""

    def __init__(self) -> None:
        self.settle_bytes = SETTLE_BYTES
        self._received_bytes = 0
        self._settling: deque[tuple[float, int]] = deque()
        """For each arrival that may still be settling: when it ends, and the bytes received up to it."""

    def hurried_clock(self, now: float, settled_at: float, added_bytes: int) -> float:
        self._received_bytes += added_bytes
        settling, clock = self._settling, -math.inf
        settling.append((settled_at, self._received_bytes))
        while settling and settling[0][0] <= now:
            settling.popleft()
        while settling and self._received_bytes - settling[0][1] > self.settle_bytes:
            if (earliest := settling.popleft()[0]) < settling[0][0]:
                clock = earliest
        return clock
