"""Learns from each service's whole runs which agent the spans without a root belong to."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from spangauge.traces.assemble.make_up import Position, inner_agents_of, name_of, only_root_has
from spangauge.traces.assemble.shelf import KEPT_FOR_S, REMEMBERED_S, Place
from spangauge.traces.assemble.waits import REMEMBERED_AGENTS
from spangauge.traces.otlp.records import Span
from spangauge_scorers import Run

ENOUGH_RUNS = 20
"""A shorter history proves nothing."""
_SURVEY_EVERY_S = 10.0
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
    """None unless it is always the same other agent, and that has a name."""
    position: Position
    runs: int = 0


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
        return name in self.inner and self.inner[name].outer is not None

    def owner_of(self, name: str | None, now: float) -> str | None:
        """The agent whose runs hold all work under this name, or under none. None in doubt."""
        own = self.outer.get(name or "")
        if own and own.runs_alone(now):
            return name
        if name:
            inner = self.inner.get(name)
            owners = [inner.outer] if inner and inner.outer and inner.runs >= ENOUGH_RUNS else []
        else:
            owners = [each for each, agent in self.outer.items() if agent.runs_alone(now)]
        agent = self.outer.get(owners[0]) if len(owners) == 1 else None
        return owners[0] if agent and agent.runs >= ENOUGH_RUNS and agent.runs_alone(now) else None


class Lineage:
    def __init__(self) -> None:
        self.families: dict[Place, Family] = {}
        self._names = 0

    def recall(self, agents: Mapping[tuple[Place, str], tuple[int, float]]) -> None:
        """Takes what the store knows. An agent that seldom runs alone must not be forgotten in a restart."""
        for (place, name), (runs, last_at) in agents.items():
            _, agent = self._add(place, name)
            agent.runs, agent.alone_at = runs, last_at

    def learn(self, run: Run, root: Span, spans: Sequence[Span], now: float, is_loose: bool = False) -> None:
        """Takes every run that has its root, so it looks inside only a few."""
        place, name = (run.service_name or "", run.environment or ""), run.agent or ""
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
        if family := self.families.get(place_of_run(into)):
            for name, run_id in replaced:
                family.loose_runs = max(0, family.loose_runs - (not family.is_inner(name or "")))
                if (agent := family.outer.get(name or "")) and run_id in agent.loose:
                    agent.merged_after_s = max(agent.merged_after_s, now - agent.loose.pop(run_id))

    def owner_of(self, run: Run, now: float) -> str | None:
        family = self.families.get(place_of_run(run))
        return family.owner_of(run.agent, now) if family else None

    def attribute(self, run: Run, first: Span, now: float) -> None:
        """Gives a run without a root the agent and the version that its root would have stated."""
        if not (owner := self.owner_of(run, now)):
            return
        family, release = self.families[place_of_run(run)], _release_of(first)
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
        found = inner_agents_of(root, spans)
        # A framework's own span, such as ADK's `invocation`, stands both above agents and inside them.
        if (wrapper := name_of(root)) != run.agent:
            found.setdefault(wrapper, Position(opens=False, is_wrapped=False, repeats=0))
        for name, position in found.items():
            if name not in family.inner:
                if len(family.inner) >= _MOST_INNER_AGENTS or self._names >= REMEMBERED_AGENTS:
                    continue
                family.inner[name] = _Inner(run.agent, position)
                self._names += 1
            inner = family.inner[name]
            inner.runs, inner.position = inner.runs + 1, inner.position.joined(position)
            if inner.outer != run.agent or name in (wrapper, run.agent):
                inner.outer = None
            is_learning = is_learning or bool(inner.outer and inner.runs < ENOUGH_RUNS)
        agent.root_has_version = only_root_has(run.version, root, spans)
        _note_version(agent, run, root)
        agent.survey_at = -math.inf if is_learning else now + _SURVEY_EVERY_S


def place_of_run(run: Run) -> Place:
    return run.service_name or "", run.environment or ""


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
