"""Learns how long each agent's slow steps take, so that they do not count as crashes.

The patience is only for the steps that were slow. Otherwise one approval tool would hide every crash.
"""

import zlib
from collections.abc import Iterable, Mapping, Sequence
from itertools import pairwise

from spangauge.traces.assemble.held import Held
from spangauge.traces.assemble.shelf import KEPT_FOR_S, REMEMBERED_S, Agent, Silence
from spangauge.traces.dialects import read_step

_LATEST, _LONGEST, _MOST = 20, 5, 200
"""How many are remembered for each step, and in all."""
_MARGIN, _MARGIN_OF_LONGEST = 2.0, 1.25
_TIMEOUTS_PER_SILENCE, _MOST_TIMEOUTS = 6, 72
"""One odd run must not hide crashes for long: by default it buys half an hour, and many buy six hours."""
_TIMEOUTS_FOR_A_NIGHT = 288
_A_MODEL, _SOME_TOOL = -1, -2


class Silences:
    def __init__(self, idle_timeout: float) -> None:
        self._idle_timeout = idle_timeout
        self.known: dict[Agent, list[Silence]] = {}

    def timeout(self, service: str, agent: str | None, members: Sequence[Held], now: float) -> float:
        """After this long a silence, a run with these spans and without its root has crashed."""
        seen = [each for each in self.known.get((service, agent or ""), ()) if _holds(each, now)]
        slow = [each for each in seen if not each.was_delivery]
        if len(slow) >= _LATEST:  # fewer do not show which steps are never slow
            awaits = _awaited_after(members)
            slow = [each for each in slow if _may_be_alike(each.awaited, awaits)]
        late = [each for each in seen if each.was_delivery]
        return max(self._idle_timeout, self._usual(slow), self._longest(slow), self._usual(late))

    def learn(self, agents: Iterable[Agent], members: Sequence[Held]) -> Mapping[Agent, list[Silence]]:
        """Takes a whole run's spans. Returns what changed."""
        arrivals = sorted({held.received_at for held in members})
        seconds, began_at = max(((later - at, at) for at, later in pairwise(arrivals)), default=(0.0, 0.0))
        if seconds * _MARGIN <= self._idle_timeout:
            return {}
        ends = sorted(held.span.end_ns for held in members)
        if max(later - at for at, later in pairwise(ends)) / 1e9 * _MARGIN < seconds:
            latest = Silence(arrivals[-1], seconds, was_delivery=True)
        else:
            before = [held for held in members if held.received_at <= began_at]
            latest = Silence(arrivals[-1], seconds, _awaited_after(before))
        changed = {agent: _with(latest, self.known.get(agent, [])) for agent in agents}
        self.known.update(changed)
        return changed

    def _usual(self, silences: list[Silence]) -> float:
        seen = sorted(each.seconds for each in silences[-_LATEST:])
        most = self._idle_timeout * min(_TIMEOUTS_PER_SILENCE * len(seen), _MOST_TIMEOUTS)
        return min(_MARGIN * seen[len(seen) * 9 // 10], most) if seen else 0.0

    def _longest(self, silences: list[Silence]) -> float:
        """A day's quick approvals must not push out those that waited for the morning."""
        if len(silences) < _LATEST:
            return 0.0
        seconds = sorted(each.seconds for each in silences)[-_LONGEST]
        return min(_MARGIN_OF_LONGEST * seconds, self._idle_timeout * _TIMEOUTS_FOR_A_NIGHT)


def _holds(silence: Silence, now: float) -> bool:
    """A Collector's outage says little about the days after it."""
    return silence.at > now - (KEPT_FOR_S if silence.was_delivery else REMEMBERED_S)


def _with(latest: Silence, known: list[Silence]) -> list[Silence]:
    known = [*(each for each in known if _holds(each, latest.at)), latest]
    kind = latest.awaited, latest.was_delivery
    older = [each for each in known if (each.awaited, each.was_delivery) == kind][:-_LATEST]
    for each in sorted(older, key=lambda each: each.seconds)[:-_LONGEST]:
        known.remove(each)
    return known[-_MOST:]


def _awaited_after(members: Sequence[Held]) -> tuple[int, ...]:
    """What the last call leaves a run waiting for. Tools go by a checksum, since a model may invent names."""
    for held in sorted((each for each in members if each.role), key=lambda each: -each.span.end_ns):
        step = read_step(held.span)
        if step and step.kind == "tool":
            return (_A_MODEL,)
        if step and step.kind == "model":
            names = {each.name for each in step.reply.requests} if step.reply else ()
            return tuple(sorted(zlib.crc32(name.encode(errors="replace")) for name in names)) or (_SOME_TOOL,)
    return ()


def _may_be_alike(one: tuple[int, ...], other: tuple[int, ...]) -> bool:
    either = {*one, *other}
    is_unsure = not (one and other) or (_SOME_TOOL in either and _A_MODEL not in either)
    return is_unsure or not set(one).isdisjoint(other)
