"""Learns how long each agent's slow steps take, so that they do not count as crashes.

A run waits longer only at a step that has been slow. Otherwise one approval tool would hide every crash.
A step is a model call, or a tool by the checksum of its name: a model may put any text into a name.
"""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from itertools import pairwise
from operator import attrgetter

from spangauge.traces.assemble.closing import checksum
from spangauge.traces.assemble.held import Held
from spangauge.traces.assemble.shelf import REMEMBERED_S, Agent, Silence
from spangauge.traces.dialects import read_step

_LATEST, _LONGEST = 20, 5
"""How many silences are remembered for each step."""
_MOST_OF_AN_AGENT = 200
_MARGIN, _MARGIN_OF_LONGEST = 2.0, 1.25
_TIMEOUTS_PER_SILENCE, _MOST_TIMEOUTS = 6, 72
"""One odd run must not hide crashes for long: by default it buys half an hour, and many buy six hours."""
_TIMEOUTS_FOR_A_NIGHT = 288
_DAY_S = 86_400.0
_A_MODEL, _SOME_TOOL = -1, -2
_SECONDS = attrgetter("seconds")


class Silences:
    def __init__(self, idle_timeout: float) -> None:
        self._idle_timeout = idle_timeout
        self.known: dict[Agent, list[Silence]] = {}

    def timeout(self, service: str, agent: str | None, members: Sequence[Held], now: float) -> float:
        """After this long a silence, a run with these spans and without its root has crashed."""
        seen = [each for each in self.known.get((service, agent or ""), ()) if _holds(each, now)]
        delayed = [each for each in seen if each.was_delivery]
        slow = [each for each in seen if not each.was_delivery]
        recent = [each for each in slow[:-_LATEST] if each.at > now - _DAY_S] + slow[-_LATEST:]
        # A step that is seldom slow has too short a history of its own, and the next may have a new name.
        counts = Counter(step for each in slow for step in each.awaited)
        rare = [each for each in recent if all(counts[step] < _LATEST for step in each.awaited)]
        awaited = _awaited_after(members) if slow else ()
        own = [each for each in slow if _may_be_alike(each.awaited, awaited)]
        is_often_slow = len(own) >= _LATEST
        if own and max(own, key=_SECONDS) not in recent:  # an incident may have stalled many runs at once
            own = _without_the_worst_day(own)
        longest = self._longest(own) if is_often_slow else 0.0
        return max(self._idle_timeout, longest, *map(self._usual, (own, rare, delayed)))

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
        seen = sorted(map(_SECONDS, silences[-_LATEST:]))
        most = self._idle_timeout * min(_TIMEOUTS_PER_SILENCE * len(seen), _MOST_TIMEOUTS)
        return min(_MARGIN * seen[len(seen) * 9 // 10], most) if seen else 0.0

    def _longest(self, silences: list[Silence]) -> float:
        """A day's quick approvals must not push out those that waited for the morning."""
        if len(silences) < _LONGEST:
            return 0.0
        seconds = sorted(map(_SECONDS, silences))[-_LONGEST]
        return min(_MARGIN_OF_LONGEST * seconds, self._idle_timeout * _TIMEOUTS_FOR_A_NIGHT)


def _holds(silence: Silence, now: float) -> bool:
    """A Collector's outage says little about the days after it."""
    return silence.at > now - (_DAY_S if silence.was_delivery else REMEMBERED_S)


def _without_the_worst_day(silences: list[Silence]) -> list[Silence]:
    worst = max(silences, key=_SECONDS)
    return [each for each in silences if abs(each.at - worst.at) > _DAY_S / 2]


def _with(latest: Silence, known: list[Silence]) -> list[Silence]:
    """Keeps of its step what `timeout` reads: the latest, and the longest with and without the worst day."""
    known = [*(each for each in known if _holds(each, latest.at)), latest]
    kind = latest.awaited, latest.was_delivery
    own = [each for each in known if (each.awaited, each.was_delivery) == kind]
    longest = [sorted(some, key=_SECONDS)[-_LONGEST:] for some in (own, _without_the_worst_day(own))]
    spare = set(map(id, own[:-_LATEST])).difference(*(map(id, some) for some in longest))
    return [each for each in known if id(each) not in spare][-_MOST_OF_AN_AGENT:]


def _awaited_after(members: Sequence[Held]) -> tuple[int, ...]:
    """The tools that the last model call asked for and that have not ended, or else the next model call."""
    ended: list[str | None] = []
    for held in sorted((each for each in members if each.role), key=lambda each: -each.span.end_ns):
        step = read_step(held.span)
        if step and step.kind == "tool":
            ended.append(step.tool)
        elif step and step.kind == "model":
            asked = Counter(each.name for each in step.reply.requests) if step.reply else Counter[str]()
            if ended and len(ended) >= asked.total():
                break
            names = asked - Counter(filter(None, ended))
            return tuple(sorted(map(checksum, names))) or (_SOME_TOOL,)
    return (_A_MODEL,) if ended else ()


def _may_be_alike(one: tuple[int, ...], other: tuple[int, ...]) -> bool:
    either = {*one, *other}
    is_unsure = not (one and other) or (_SOME_TOOL in either and _A_MODEL not in either)
    return is_unsure or not set(one).isdisjoint(other)
