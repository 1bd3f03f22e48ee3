"""Notices that a Collector or a network in front of us is away.

A hush is a time in which nothing at all arrives. A beat is a request in which a service sends a root span,
and a witness is a service with steady beats that the hush interrupts. One service alone may have died, so a
hush excuses a run only if another service is its witness.
"""

import math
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
_RARER_THAN_S = 36 * 3600.0
"""Hushes that recur sooner are a habit: a nightly job, bursts, or services that keep dying together."""
_MOST_SERVICES = 1000


@dataclass(slots=True)
class _Pulse:
    heard_at: float
    beats: int = 0
    usual_s: float = EXPORT_INTERVAL_S
    """The mean time between its latest beats."""

    def goes_on(self, now: float) -> bool:
        return now - self.heard_at <= _LONGEST_PAUSE_S


class _Hush(NamedTuple):
    began_at: float
    witnesses: frozenset[str]


class Hushes:
    def __init__(self) -> None:
        self._heard_at = self._swept_at = -math.inf
        self._pulses: dict[str, _Pulse] = {}
        self._outage = _Hush(-math.inf, frozenset())
        """The last hush that has ended and was no habit."""
        self._habit_until = -math.inf

    def hear(self, traces: Iterable[list[Span]], now: float) -> None:
        """Takes one request's spans, by trace."""
        if now - self._heard_at >= _MISSED_BEATS * EXPORT_INTERVAL_S and (hush := self._until(now)).witnesses:
            if hush.began_at > self._habit_until:
                self._outage = hush
            self._habit_until = hush.began_at + _RARER_THAN_S
        if now > self._swept_at + _LONGEST_PAUSE_S:
            self._pulses = {name: each for name, each in self._pulses.items() if each.goes_on(now)}
            self._swept_at = now
        self._heard_at = now
        for service in {service_of(spans[-1]) for spans in traces if not spans[-1].parent_id}:
            pulse = self._pulses.get(service)
            if pulse is None or not pulse.goes_on(now):
                if pulse or len(self._pulses) < _MOST_SERVICES:
                    self._pulses[service] = _Pulse(now)
            elif (pause_s := now - pulse.heard_at) >= EXPORT_INTERVAL_S:
                pulse.heard_at, pulse.beats = now, pulse.beats + 1
                pulse.usual_s += (pause_s - pulse.usual_s) / min(pulse.beats, _BEATS)

    def may_have_cut(self, service: str, heard_at: float, now: float) -> bool:
        """For a run without a root that was last heard of then, and whose wait is over now."""
        hushes = [self._outage, self._until(now)] if self._heard_at > self._habit_until else [self._outage]
        return any(
            heard_at <= each.began_at <= heard_at + _LONGEST_PAUSE_S
            for each in hushes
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
