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
_TOLD = 3

Outage = tuple[float, float]


class OwnOutages:
    """When one receiver refused senders or stood still, while others may have been well."""

    def __init__(self, now: Callable[[], float]) -> None:
        self._clock = SteadyClock(now, now, not_before=0.0)
        self._lock = threading.Lock()
        self._latest: dict[float, float] = {}

    def note_refusal(self) -> None:
        with self._lock:
            self._clock.note_refusal(math.inf)  # another receiver may have taken requests meanwhile

    def header(self) -> dict[str, bytes]:
        """Every pulse repeats the latest few, since any one may be lost."""
        with self._lock:
            self._clock.now()
            latest = sorted((self._latest | dict(self._clock.take_outages())).items())[-_TOLD:]
            self._latest = dict(latest)
        return {OUTAGE_HEADER: msgspec.json.encode(latest)} if latest else {}


class Hearing:
    """The outages that one partition shows. A topic of the first release has no pulses, and so shows none."""

    def __init__(self) -> None:
        self._outages: dict[float, float] = {}
        self._silent_since = math.inf
        self._has_pulses = False
        self._last_stamp = -math.inf
        self._after_silence: set[int] = set()
        self._read_at = -math.inf

    def note(self, position: int, stamp: float, payload: bytes) -> None:
        """Takes each message as it is fetched. Its timestamp holds even if the worker's clock is off."""
        self._has_pulses = self._has_pulses or not payload
        if self._has_pulses and abs(stamp - self._last_stamp) >= SILENCE_S:
            self._after_silence.add(position)
        self._last_stamp = stamp

    def tell(self, header: bytes | str) -> None:
        with suppress(msgspec.DecodeError):
            for began_at, ended_at in msgspec.json.decode(header, type=list[Outage]):
                self._outages[began_at] = max(ended_at, self._outages.get(began_at, ended_at))

    def follow(self, delivery: Delivery, now: float) -> Delivery:
        """Holds the clock back while it is not known whether a silence is an outage."""
        entries, clock = delivery
        for entry in entries:
            if entry.position in self._after_silence:
                self._after_silence.remove(entry.position)
                self._is_outage_until(entry.received_at)
            self._silent_since, self._read_at = entry.received_at, now
        if self._read_at == -math.inf:  # a new owner may have come in the midst of one
            self._silent_since = min(self._silent_since, clock if clock > -math.inf else math.inf)
            return delivery if self._is_outage_until(clock) else Delivery([], -math.inf)
        if not self._has_pulses:
            return delivery
        if now - self._read_at < SILENCE_S <= clock - self._silent_since:
            return Delivery(entries, self._silent_since)
        self._is_outage_until(clock)
        return delivery

    def take_outages(self) -> list[Outage]:
        """Those that are new or have grown."""
        outages, self._outages = self._outages, {}
        return [*outages.items()]

    def _is_outage_until(self, time: float) -> bool:
        if is_outage := time - self._silent_since >= SILENCE_S:
            self._outages[self._silent_since] = time
        return is_outage
