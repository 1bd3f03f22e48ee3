"""Bounds how often something may be kept in vain."""

from collections.abc import Hashable

from spangauge.traces.assemble.waits import REMEMBERED_AGENTS


class Quota:
    """Each key may take `most` at once, and then another in each interval."""

    def __init__(self, most: int, interval_s: float) -> None:
        self._most, self._interval_s = most, interval_s
        self._clear_at: dict[Hashable, float] = {}

    def is_spent(self, key: Hashable, now: float) -> bool:
        return self._clear_at.get(key, now) > now + (self._most - 1) * self._interval_s

    def take(self, key: Hashable, now: float) -> bool:
        if self.is_spent(key, now):
            return False
        if len(self._clear_at) >= REMEMBERED_AGENTS:
            self._clear_at.clear()
        self._clear_at[key] = max(self._clear_at.get(key, now), now) + self._interval_s
        return True

    def give_back(self, key: Hashable, count: int = 1) -> None:
        if key in self._clear_at:
            self._clear_at[key] -= count * self._interval_s
