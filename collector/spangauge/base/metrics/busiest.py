"""A cap on distinct values that keeps the busiest, so that one-off names cannot crowd out a real one."""

from collections import deque
from collections.abc import Callable, Hashable, KeysView
from heapq import nlargest
from typing import Generic, TypeVar

from spangauge.base.metrics.labels import IDLE_EXPIRY_S

K = TypeVar("K", bound=Hashable)

HALF_LIFE_S = 3600.0
MARGIN = 2.0
"""A newcomer must be this many times as busy as the value that it displaces, so equals do not take turns."""
FEWEST_CANDIDATES = 32
LONG_PAUSE_S = 600.0
"""A value that gave way and came back had only paused. It may pause this long, or slow ones take turns."""


class Busiest(Generic[K]):
    """Gives `limit` values a place, and tells `on_leave` of each one that loses it.

    Args:
        limit: How many values have a place.
        on_leave: Called with a value that was displaced, or went unused for a day.
        stale_s: A value unused for this long gives way to any newcomer, however busy it was.
    """

    def __init__(
        self, limit: int, on_leave: Callable[[K], object] | None = None, stale_s: float = IDLE_EXPIRY_S
    ) -> None:
        self._limit = limit
        self._on_leave = on_leave
        self._stale_s = stale_s
        self._uses: dict[K, float] = {}
        self._used_at: dict[K, float] = {}
        """In the order of their last use."""
        self._candidates: dict[K, float] = {}
        self._fewest_uses = 0.0
        """No placed value has fewer. It spares most newcomers a search."""
        self._faded_at = 0.0
        self.gave_way: deque[K] = deque(maxlen=FEWEST_CANDIDATES)
        """The latest values that lost their place for being unused."""

    @property
    def placed(self) -> KeysView[K]:
        return self._uses.keys()

    def admit(self, value: K, now: float, uses: int = 1) -> bool:
        """Counts uses of a value, and tells whether it has a place."""
        if abs(now - self._faded_at) >= HALF_LIFE_S:
            self._fade(now)
        if value in self._uses:
            self._uses[value] += uses
            del self._used_at[value]
        else:
            seen = self._candidates.pop(value, 0.0) + uses
            if len(self._uses) >= self._limit and not self._make_room(seen, now):
                self._remember(value, seen)
                return False
            self._uses[value], self._fewest_uses = seen, min(seen, self._fewest_uses)
        self._used_at[value] = now
        return True

    def expire(self, now: float) -> None:
        for value in [value for value, at in self._used_at.items() if now - at > IDLE_EXPIRY_S]:
            self._remove(value)

    def _make_room(self, seen: float, now: float) -> bool:
        for value, used_at in self._used_at.items():
            if now - used_at <= self._stale_s:
                break
            if now - used_at > LONG_PAUSE_S or value not in self.gave_way:
                self.gave_way.append(value)
                self._remove(value)
                return True
        if seen <= MARGIN * max(1.0, self._fewest_uses):
            return False
        leaver = min(self._uses, key=self._uses.__getitem__)
        self._fewest_uses = self._uses[leaver]
        if seen <= MARGIN * self._fewest_uses:
            return False
        self._remove(leaver)
        return True

    def _remember(self, value: K, seen: float) -> None:
        self._candidates[value] = seen
        kept = max(FEWEST_CANDIDATES, self._limit)
        if len(self._candidates) > 2 * kept:  # among equals, the latest stay
            latest_first = reversed(self._candidates.items())
            self._candidates = dict(nlargest(kept, latest_first, key=lambda each: each[1]))

    def _remove(self, value: K) -> None:
        del self._uses[value], self._used_at[value]
        if self._on_leave:
            self._on_leave(value)

    def _fade(self, now: float) -> None:
        share = 0.5 ** (max(0.0, now - self._faded_at) / HALF_LIFE_S)
        self._faded_at = now
        self._fewest_uses *= share
        for counts in (self._uses, self._candidates):
            for value in counts:
                counts[value] *= share
