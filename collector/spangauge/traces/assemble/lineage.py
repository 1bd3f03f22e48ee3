"""Learns from each service's whole runs which agent the spans without a root belong to."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from spangauge.traces.assemble.make_up import Position, inner_agents_of, name_of, only_root_has
from spangauge.traces.assemble.shelf import KEPT_FOR_S, REMEMBERED_S, Nesting, Place
from spangauge.traces.assemble.waits import REMEMBERED_AGENTS
from spangauge.traces.dialects import Role, role_of
from spangauge.traces.otlp.records import Span
from spangauge_scorers import Run

ENOUGH_RUNS = 20
"""A shorter history proves nothing."""
_SURVEY_EVERY_S = 10.0
_SAVED_EVERY_S = 86_400.0
_MOST_INNER_AGENTS, _MOST_LOOSE_RUNS, _MOST_RELEASES = 256, 16, 8
_RECENT_RUNS = 1000
_LOOSE_SHARE = 0.1


@dataclass(slots=True)
class _Outer:
    """An agent that has had runs of its own. A loose run is whole, but its parent is missing."""

    runs: int = 0
    alone_at: float = -math.inf
    """When it last had a run that no parent can take in."""
    loose: dict[str, float] = field(default_factory=dict)
    """When each of its oldest loose runs closed, by id."""
    merged_after_s: float = 0.0
    """The longest that a parent took to take one in."""
    surveys: int = 0
    survey_at: float = -math.inf
    root_has_version: bool = False
    versions: dict[str, tuple[str | None, int]] = field(default_factory=dict)
    """By `service.version`: its latest version, and the count of `runs` from which that is beyond doubt."""

    def runs_alone(self, now: float) -> bool:
        # A slow orchestrator always has some sub-agents that are still to be merged.
        overdue = (at for at in self.loose.values() if at <= now - 2 * self.merged_after_s)
        return max([self.alone_at, *overdue]) > now - REMEMBERED_S


@dataclass(slots=True)
class _Inner:
    outer: str | None
    """The agent that it was last seen in, if that has a name."""
    position: Position
    runs: int = 0
    """How often in a row it was seen there."""
    has_moved: bool = False
    is_wrapper: bool = False
    """A framework's own span, such as ADK's `invocation`, stands both above agents and inside them."""
    saved: Nesting | None = None

    @property
    def owner(self) -> str | None:
        return self.outer if self.runs >= ENOUGH_RUNS and not self.is_wrapper else None

    def note(self, outer: str | None, position: Position) -> None:
        if outer == self.outer:
            self.position, self.runs = self.position.joined(position), self.runs + 1
        else:  # a release renamed the outer agent, or two of them share this one
            self.outer, self.position, self.runs, self.has_moved = outer, position, 1, True


@dataclass(slots=True)
class Family:
    """The agents of one service in one environment."""

    outer: dict[str, _Outer] = field(default_factory=dict)
    inner: dict[str, _Inner] = field(default_factory=dict)
    runs: int = 0
    loose_runs: int = 0
    """Both count recent runs only."""

    @property
    def sends_parents(self) -> bool:
        """Otherwise a missing parent is nothing unusual here."""
        return self.loose_runs < self.runs * _LOOSE_SHARE

    def is_inner(self, name: str) -> bool:
        return name in self.inner and bool(self.inner[name].outer) and not self.inner[name].is_wrapper

    def owner_of(self, name: str | None, now: float, has_ended: bool = False) -> str | None:
        """The agent whose runs hold the work under this name, or under none. None in doubt.

        If the named agent `has_ended` and yet the run has not, it was most likely inside another.
        """
        if name:
            owner = self.inner[name].owner if name in self.inner else None
        else:
            owners = [each for each, agent in self.outer.items() if agent.runs_alone(now)]
            owner = owners[0] if len(owners) == 1 else None
        agent = self.outer.get(owner) if owner else None
        runs = agent.runs if agent and agent.runs >= ENOUGH_RUNS and agent.runs_alone(now) else 0
        own = self.outer.get(name or "")
        if own and own.runs_alone(now) and not (has_ended and runs > own.runs):
            return name
        return owner if runs else None


class Lineage:
    def __init__(self) -> None:
        self.families: dict[Place, Family] = {}
        self._names = 0
        self._news: dict[tuple[Place, str], Nesting] = {}

    def recall(
        self, agents: Mapping[tuple[Place, str], tuple[int, float]], nestings: Iterable[Nesting]
    ) -> None:
        """Takes what the store knows. A crash loop after a restart gives no whole run to learn from."""
        for (place, name), (runs, last_at) in agents.items():
            _, agent = self._add(place, name)
            agent.runs, agent.alone_at = runs, last_at
        for each in sorted(nestings, key=lambda each: each.seen_at):
            if each.outer and (family := self.families.get(each.place)) and self._has_room(family):
                family.inner[each.name] = _Inner(each.outer, each.position, ENOUGH_RUNS, saved=each)
                family.runs, family.loose_runs = ENOUGH_RUNS, 0 if each.sends_parents else ENOUGH_RUNS
                self._names += 1

    def take_news(self) -> list[Nesting]:
        """What the store should know."""
        news, self._news = self._news, {}
        return list(news.values())

    def learn(self, run: Run, root: Span, spans: Sequence[Span], now: float, is_loose: bool = False) -> None:
        """Takes every run that has its root, so it looks inside only a few."""
        place, name = _place_of(run), run.agent or ""
        family = self.families.get(place)
        if family is None or (agent := family.outer.get(name)) is None:
            family, agent = self._add(place, name)
        agent.runs += 1
        family.runs += 1
        if family.runs >= _RECENT_RUNS:
            family.runs, family.loose_runs = family.runs // 2, family.loose_runs // 2
        if is_loose:
            family.loose_runs += not family.is_inner(name)
            _note_loose(agent, run.id, now)
        else:
            agent.alone_at = now
        if agent.root_has_version:
            _note_version(agent, run, root)
        if now >= agent.survey_at:
            self._survey(family, agent, run, root, spans, now)

    def merged(self, into: Run, replaced: Iterable[tuple[str | None, str]], now: float) -> None:
        """Takes the agents and ids of loose runs that turned out to be parts of another."""
        if family := self.families.get(_place_of(into)):
            for name, run_id in replaced:
                family.loose_runs = max(0, family.loose_runs - (not family.is_inner(name or "")))
                if (agent := family.outer.get(name or "")) and run_id in agent.loose:
                    agent.merged_after_s = max(agent.merged_after_s, now - agent.loose.pop(run_id))

    def owner_of(self, run: Run, first: Span, now: float) -> str | None:
        """For a run without a root. `first` is the top of its first tree of spans."""
        if (family := self.families.get(_place_of(run))) is None:
            return None
        return family.owner_of(run.agent, now, has_ended=role_of(first) > Role.STEP)

    def attribute(self, run: Run, first: Span, now: float) -> None:
        """Gives a run without a root the agent and the version that its root would have stated."""
        if not (owner := self.owner_of(run, first, now)):
            return
        family, release = self.families[_place_of(run)], _release_of(first)
        agent = family.outer[owner]
        # A version that its steps state stands, unless it may be that of an inner agent.
        may_differ = (run.version or "") == release or run.agent not in (None, owner)
        if agent.root_has_version and may_differ and release in agent.versions:
            version, sure_from = agent.versions[release]
            if agent.runs >= sure_from:
                run.version = version
        run.agent = owner

    def _add(self, place: Place, name: str) -> tuple[Family, _Outer]:
        if self._names >= REMEMBERED_AGENTS:
            self._make_room()
        family = self.families.setdefault(place, Family())
        self._names += name not in family.outer
        return family, family.outer.setdefault(name, _Outer())

    def _has_room(self, family: Family) -> bool:
        return len(family.inner) < _MOST_INNER_AGENTS and self._names < REMEMBERED_AGENTS

    def _make_room(self) -> None:
        """The largest go first, so that one service's one-off names cost the others nothing."""
        for place, family in sorted(self.families.items(), key=lambda each: -len(each[1].outer)):
            self._names -= len(family.outer) + len(family.inner)
            del self.families[place]
            if self._names < REMEMBERED_AGENTS * 0.9:
                return

    def _survey(
        self, family: Family, agent: _Outer, run: Run, root: Span, spans: Sequence[Span], now: float
    ) -> None:
        agent.surveys += 1
        is_learning = agent.surveys < ENOUGH_RUNS
        place, found, wrapper = _place_of(run), inner_agents_of(root, spans), name_of(root)
        found.setdefault(wrapper, Position(opens=False, is_wrapped=False, repeats=0, may_root=False))
        found.pop(run.agent or "", None)
        for name, position in found.items():
            if name not in family.inner:
                if not self._has_room(family):
                    continue
                family.inner[name] = _Inner(run.agent, position)
                self._names += 1
            inner = family.inner[name]
            inner.note(run.agent, position)
            inner.is_wrapper = inner.is_wrapper or name == wrapper
            nesting = Nesting(place, name, inner.owner, inner.position, family.sends_parents, now)
            if _is_news(nesting, inner.saved):
                self._news[place, name] = inner.saved = nesting
            # One that two agents share would be looked at in every run.
            is_learning = is_learning or (family.is_inner(name) and not (inner.owner or inner.has_moved))
        agent.root_has_version = only_root_has(run.version, root, spans)
        _note_version(agent, run, root)
        agent.survey_at = -math.inf if is_learning else now + _SURVEY_EVERY_S


def _place_of(run: Run) -> Place:
    return run.service_name or "", run.environment or ""


def _is_news(nesting: Nesting, saved: Nesting | None) -> bool:
    if saved is None or saved.outer is None:
        return nesting.outer is not None
    is_stale = nesting.seen_at > saved.seen_at + _SAVED_EVERY_S
    return is_stale or nesting != saved._replace(seen_at=nesting.seen_at)


def _release_of(span: Span) -> str:
    return str(span.resource.get("service.version", ""))


def _note_version(agent: _Outer, run: Run, root: Span) -> None:
    known = agent.versions.get(release := _release_of(root))
    if known is None:
        if len(agent.versions) >= _MOST_RELEASES:
            del agent.versions[next(iter(agent.versions))]
        agent.versions[release] = run.version, 0
    elif known[0] != run.version:  # Two may be running side by side.
        agent.versions[release] = run.version, agent.runs + ENOUGH_RUNS


def _note_loose(agent: _Outer, run_id: str, now: float) -> None:
    if agent.loose and agent.loose[oldest := next(iter(agent.loose))] < now - KEPT_FOR_S:
        agent.alone_at = max(agent.alone_at, agent.loose.pop(oldest))
    if len(agent.loose) < _MOST_LOOSE_RUNS:
        agent.loose.setdefault(run_id, now)
