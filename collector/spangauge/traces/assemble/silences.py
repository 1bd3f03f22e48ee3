"""Learns how long each agent's slow steps take, so that they do not count as crashes."""

from collections.abc import Collection, Iterable, Mapping
from itertools import pairwise

from spangauge.traces.assemble.shelf import REMEMBERED_S, Agent, Silence

_REMEMBERED = 20
_MARGIN = 2.0
_TIMEOUTS_PER_SILENCE, _MOST_TIMEOUTS = 6, 72
"""One odd run must not hide crashes for long: by default it buys half an hour, and many buy six hours."""


class Silences:
    def __init__(self, idle_timeout: float) -> None:
        self._idle_timeout = idle_timeout
        self.known: dict[Agent, list[Silence]] = {}

    def timeout(self, service: str, agent: str | None, now: float) -> float:
        """After this long a silence, a run without its root has crashed."""
        seen = sorted(s for at, s in self.known.get((service, agent or ""), ()) if at > now - REMEMBERED_S)
        if not seen:
            return self._idle_timeout
        most = self._idle_timeout * min(_TIMEOUTS_PER_SILENCE * len(seen), _MOST_TIMEOUTS)
        return max(self._idle_timeout, min(_MARGIN * seen[len(seen) * 9 // 10], most))

    def learn(self, agents: Iterable[Agent], arrivals: Collection[float]) -> Mapping[Agent, list[Silence]]:
        """Takes the times at which a whole run's spans came. Returns what changed."""
        longest = max((later - at for at, later in pairwise(sorted(arrivals))), default=0.0)
        if longest * _MARGIN <= self._idle_timeout:
            return {}
        latest = (max(arrivals), longest)
        changed = {agent: [*self.known.get(agent, ()), latest][-_REMEMBERED:] for agent in agents}
        self.known.update(changed)
        return changed
