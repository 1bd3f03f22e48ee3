"""Receivers say in each partition that they are listening, so that workers can tell an outage from a lull.

A pulse is an empty request. It takes the way that spans take, so a backlog shows the same outages.
"""

import math
import threading
from collections.abc import Callable
from contextlib import suppress

import msgspec

from spangauge.ingest.inbox.base import Delivery
from spangauge.ingest.inbox.clock import SteadyClock

OUTAGE_HEADER = "spangauge.outage"
SILENCE_S = 5.0
"""Two pulses are missing by then, and an SDK that finds a closed port begins to drop its batches."""

Outage = tuple[float, float]


class OwnOutages:
    """When one receiver refused senders or stood still, while others may have been well."""

    def __init__(self, now: Callable[[], float]) -> None:
        self._clock = SteadyClock(now, now, not_before=0.0)
        self._lock = threading.Lock()
        self._latest: bytes | None = None

    def note_refusal(self) -> None:
        with self._lock:
            self._clock.note_refusal()

    def header(self) -> dict[str, bytes]:
        """Every pulse repeats the latest, since any one may be lost."""
        with self._lock:
            self._clock.now()
            if outages := self._clock.take_outages():
                self._latest = msgspec.json.encode(min(outages))
        return {OUTAGE_HEADER: self._latest} if self._latest else {}


class Hearing:
    """The outages that one partition shows."""

    def __init__(self) -> None:
        self._outages: dict[float, float] = {}
        self._silent_since = math.inf
        self._has_heard = False

    def tell(self, header: bytes | str) -> None:
        with suppress(msgspec.DecodeError):
            began_at, ended_at = msgspec.json.decode(header, type=Outage)
            self._outages[began_at] = max(ended_at, self._outages.get(began_at, ended_at))

    def follow(self, delivery: Delivery) -> Delivery:
        """A new owner's clock waits for the first message, as it may have come in the midst of an outage."""
        for entry in delivery.entries:
            self._is_outage_until(entry.received_at)
            self._silent_since, self._has_heard = entry.received_at, True
        if delivery.clock > -math.inf:
            self._silent_since = min(self._silent_since, delivery.clock)
        is_known = self._is_outage_until(delivery.clock) or self._has_heard
        return delivery if is_known else Delivery([], -math.inf)

    def take_outages(self) -> list[Outage]:
        """Those that are new or have grown."""
        outages, self._outages = self._outages, {}
        return [*outages.items()]

    def _is_outage_until(self, time: float) -> bool:
        if is_outage := time - self._silent_since >= SILENCE_S:
            self._outages[self._silent_since] = time
        return is_outage
