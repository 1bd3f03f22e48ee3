"""Notices that a Collector or a network in front of us is away: services fall silent all at once.

One service alone may have died. So a hush only speaks for a run if another service is its witness: one that
begins traces of its own, and so does not depend on that run's service for its traffic.
"""

import math
from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from spangauge.traces.assemble.closing import service_of
from spangauge.traces.assemble.waits import EXPORT_INTERVAL_S
from spangauge.traces.otlp.records import Span

_BEATS = 60
"""A witness was heard so often with no long pause. That takes five minutes or more."""
_LONGEST_PAUSE_S = 120.0
_MISSED_BEATS = 8
"""Traffic that comes at random pauses for so long once in 3,000 times."""
_MOST_SERVICES, _REMEMBERED = 1000, 16


@dataclass(slots=True)
class _Pulse:
    heard_at: float
    beats: int = 0
    usual_s: float = EXPORT_INTERVAL_S
    """The mean time between its latest beats."""


class _Hush(NamedTuple):
    began_at: float
    witnesses: frozenset[str]


class Hushes:
    def __init__(self) -> None:
        self._heard_at = -math.inf
        self._pulses: dict[str, _Pulse] = {}
        self._ended: deque[_Hush] = deque(maxlen=_REMEMBERED)

    def hear(self, traces: Iterable[list[Span]], now: float) -> None:
        """Takes one request's spans, by trace."""
        if now - self._heard_at >= _MISSED_BEATS * EXPORT_INTERVAL_S and (hush := self._until(now)).witnesses:
            self._ended.append(hush)
        self._heard_at = now
        for service in {service_of(spans[-1]) for spans in traces if not spans[-1].parent_id}:
            pulse = self._pulses.get(service)
            if pulse is None or now - pulse.heard_at > _LONGEST_PAUSE_S:
                if len(self._pulses) >= _MOST_SERVICES:
                    del self._pulses[min(self._pulses, key=lambda each: self._pulses[each].heard_at)]
                self._pulses[service] = _Pulse(now)
            elif (pause_s := now - pulse.heard_at) >= EXPORT_INTERVAL_S:
                pulse.heard_at, pulse.beats = now, pulse.beats + 1
                pulse.usual_s += (pause_s - pulse.usual_s) / min(pulse.beats, _BEATS)

    def may_have_cut(self, service: str, heard_at: float, now: float) -> bool:
        """For a run without a root that was last heard of then, and whose wait is over now."""
        return any(
            heard_at <= each.began_at <= heard_at + _LONGEST_PAUSE_S
            for each in (*self._ended, self._until(now))
            if each.witnesses - {service}
        )

    def _until(self, now: float) -> _Hush:
        """A witness was still there when everything fell silent, and is long overdue."""
        witnesses = (
            service
            for service, pulse in self._pulses.items()
            if pulse.beats >= _BEATS
            and self._heard_at - pulse.heard_at < _MISSED_BEATS * pulse.usual_s <= now - self._heard_at
        )
        return _Hush(self._heard_at, frozenset(witnesses))
