"""Where no content may be stored, holds that of the latest kept parts in memory, to score corrections."""

import math
from collections import OrderedDict
from collections.abc import Iterable, Mapping

from spangauge.traces.assemble.shelf import KEPT_FOR_S, Part

MOST_BYTES = 32 * 2**20
_ENTRY_BYTES = 250


class Withheld:
    def __init__(self) -> None:
        self._bodies: OrderedDict[int, tuple[float, bytes]] = OrderedDict()
        """By part, oldest first, each with its `due_at`. They are not redacted."""
        self.size = 0

    def add(self, part: Part, body: bytes) -> None:
        self._bodies[part.id] = part.due_at, body
        self.size += len(body) + _ENTRY_BYTES
        while self.size > MOST_BYTES:
            self.drop([next(iter(self._bodies))])

    def __contains__(self, part_id: int) -> bool:
        return part_id in self._bodies

    def filled(self, stored: Mapping[int, bytes]) -> dict[int, bytes]:
        """Only what the store still has, so that nothing deleted comes back."""
        return {key: self._bodies[key][1] if key in self._bodies else body for key, body in stored.items()}

    def drop(self, part_ids: Iterable[int]) -> None:
        for part_id in part_ids:
            if found := self._bodies.pop(part_id, None):
                self.size -= len(found[1]) + _ENTRY_BYTES

    def drop_oldest(self, share: float) -> None:
        self.drop(list(self._bodies)[: math.ceil(len(self._bodies) * share)])

    def expire(self, clock: float) -> None:
        self.drop([key for key, (since, _) in self._bodies.items() if since + KEPT_FOR_S < clock])
