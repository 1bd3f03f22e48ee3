"""Tells whether an agent runs under a span that is never exported.

One such run of a pipeline's first stage looks exactly like a pipeline that died after that stage. So it takes
several, and a process that is seen to outlive them.
"""

import re
from collections.abc import Iterable
from typing import NamedTuple

from spangauge.traces.assemble.shelf import KEPT_FOR_S, REMEMBERED_S
from spangauge.traces.otlp.records import Span

_HABIT = 3
_MOST_RUNS, _MOST_PROCESSES = 16, 64
_OUTLIVED_AFTER_S = 300.0
"""The runs that one death cuts off close at about the same time."""
_RANDOM_UUID = re.compile(r"[0-9a-f]{8}-[0-9a-f]{4}-4[0-9a-f]{3}-[0-9a-f]{4}-[0-9a-f]{12}")


class _Sighting(NamedTuple):
    trace_id: bytes
    at: float
    outer_runs: int


class LooseRuns:
    """Of one agent. A loose run is whole, but its parent is missing."""

    __slots__ = ("_closed_at", "_merged_after_s", "_processes")

    def __init__(self, recalled: Iterable[float] = ()) -> None:
        self._closed_at: dict[bytes | int, float] = dict(enumerate(recalled))
        """By trace, oldest first."""
        self._merged_after_s = 0.0
        """The longest that a parent took to take one in."""
        self._processes: dict[str, _Sighting] = {}

    def latest(self, now: float) -> tuple[float, ...]:
        """When the last few closed. A slow orchestrator always has some that are still to be merged."""
        since, until = now - REMEMBERED_S, now - 2 * self._merged_after_s
        return tuple(at for at in self._closed_at.values() if since < at <= until)[-_HABIT:]

    def are_a_habit(self, now: float) -> bool:
        return len(self.latest(now)) == _HABIT

    def add(self, trace_id: bytes, now: float) -> None:
        closed_at = self._closed_at
        # The newest may yet be merged, so they must not push out all that no longer can.
        if len(closed_at) == _MOST_RUNS and [*closed_at.values()][_HABIT] < now - KEPT_FOR_S:
            del closed_at[next(iter(closed_at))]
        if len(closed_at) < _MOST_RUNS:
            closed_at.setdefault(trace_id, now)

    def suspect(self, top: Span, now: float, outer_runs: int, *, is_crash: bool) -> None:
        """Takes one that may be all that is left of an outer agent, which has had so many whole runs."""
        # An id that no SDK drew, such as a host's name, may stay the same across a crash.
        if not _RANDOM_UUID.fullmatch(process := str(top.resource.get("service.instance.id"))):
            if not is_crash:
                self.add(top.trace_id, now)
            return
        first = self._processes.setdefault(process, _Sighting(top.trace_id, now, outer_runs))
        if len(self._processes) > _MOST_PROCESSES:
            del self._processes[next(iter(self._processes))]
        # A process also lives on if every run of the outer agent hangs.
        if now >= first.at + _OUTLIVED_AFTER_S and (outer_runs > first.outer_runs or not is_crash):
            self._processes[process] = first._replace(outer_runs=outer_runs)
            self.add(top.trace_id, now)

    def take_back(self, trace_id: bytes, now: float) -> None:
        """An agent's span above it has come."""
        self._processes = {key: each for key, each in self._processes.items() if each.trace_id != trace_id}
        self._merged_after_s = max(self._merged_after_s, now - self._closed_at.pop(trace_id, now))
