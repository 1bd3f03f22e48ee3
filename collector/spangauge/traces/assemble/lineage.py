"""Learns from each service's whole runs which agent the spans without a root belong to."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from spangauge.traces.assemble.closing import Closing
from spangauge.traces.assemble.forest import Tree
from spangauge.traces.assemble.loose_runs import LooseRuns
from spangauge.traces.assemble.make_up import Position, inner_agents_of, name_of, only_root_has
from spangauge.traces.assemble.marks import agents_like, with_marks_of
from spangauge.traces.assemble.shelf import REMEMBERED_S, Nesting, Place
from spangauge.traces.assemble.waits import REMEMBERED_AGENTS
from spangauge.traces.dialects import Role, role_of
from spangauge.traces.otlp.records import Span
from spangauge_scorers import Run

ENOUGH_RUNS = 20
"""A shorter history proves nothing."""
_SURVEY_EVERY_S = 10.0
_SAVED_EVERY_S, _MARKS_SAVED_EVERY_S = 86_400.0, 3600.0
_MOST_INNER_AGENTS, _MOST_RELEASES = 256, 8
_RECENT_RUNS = 1000
_LOOSE_SHARE = 0.1
_NOWHERE = Position(opens=False, is_wrapped=False, repeats=0, may_root=False)
_MARKS_OF = "\t"
"""Before an agent's name, it sets the stored row of its marks apart from that of where it runs."""


@dataclass(slots=True)
class _Outer:
    """An agent that has had runs of its own."""

    runs: int = 0
    alone_at: float = -math.inf
    """When it last had a run that no parent can take in."""
    loose: LooseRuns = field(default_factory=LooseRuns)
    surveys: int = 0
    survey_at: float = -math.inf
    marks: tuple[int, ...] | None = None
    marks_saved_at: float = -math.inf
    root_has_version: bool = False
    versions: dict[str, tuple[str | None, int]] = field(default_factory=dict)
    """By `service.version`: its latest version, and the count of `runs` from which that is beyond doubt."""

    def runs_alone(self, now: float) -> bool:
        return self.alone_at > now - REMEMBERED_S or bool(self.loose.latest(now))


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

    def runs_of(self, name: str | None, now: float) -> int:
        agent = self.outer.get(name or "")
        return agent.runs if agent and agent.runs_alone(now) else 0

    def outer_of(self, name: str, now: float) -> str | None:
        """The agent that this one runs in. None in doubt."""
        outer = self.inner[name].owner if name in self.inner else None
        return outer if outer and self.runs_of(outer, now) >= ENOUGH_RUNS else None

    def owner_of(self, name: str | None, now: float) -> str | None:
        """The agent whose runs most often hold the work under this name, or under none. None in doubt."""
        if name:
            outer, runs = self.outer_of(name, now), self.runs_of(name, now)
            return outer if outer and self.runs_of(outer, now) > runs else name if runs else None
        return self._only_owner([each for each in self.outer if self.runs_of(each, now)], now)

    def owner_by_marks(self, run: Run, now: float) -> str | None:
        known = {name: agent.marks for name, agent in self.outer.items() if self.runs_of(name, now)}
        return self._only_owner(agents_like(run, known), now)

    def _only_owner(self, names: list[str], now: float) -> str | None:
        owners = {each and self.owner_of(each, now) for each in names}
        owner = owners.pop() if len(owners) == 1 else None
        return owner if owner and self.runs_of(owner, now) >= ENOUGH_RUNS else None

    def note_loose(self, name: str, top: Span, now: float, *, is_crash: bool) -> None:
        loose = self.outer[name].loose
        if self.is_inner(name):
            loose.suspect(top, now, self.runs_of(self.inner[name].outer, now), is_crash=is_crash)
        else:
            self.loose_runs += 1
            loose.add(top.trace_id, now)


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
            if (family := self.families.get(each.place)) is None:
                continue
            if each.name.startswith(_MARKS_OF):
                if outer := family.outer.get(each.outer or "unknown"):  # as the totals name it
                    outer.marks = each.marks
            elif each.outer and self._has_room(family):
                family.inner[each.name] = _Inner(each.outer, each.position, ENOUGH_RUNS, saved=each)
                family.runs, family.loose_runs = ENOUGH_RUNS, 0 if each.sends_parents else ENOUGH_RUNS
                self._names += 1
                if outer := family.outer.get(each.outer):  # a quiet one's history is older than the totals
                    outer.runs = max(outer.runs, ENOUGH_RUNS)
                if each.loose_at:
                    self._add(each.place, each.name)[1].loose = LooseRuns(each.loose_at)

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
            family.note_loose(name, root, now, is_crash=False)
        else:
            agent.alone_at = now
        if agent.root_has_version:
            _note_version(agent, run, root)
        if now >= agent.survey_at:
            self._survey(family, agent, run, root, spans, now)

    def note_stranded(self, run: Run, tree: Tree, now: float) -> None:
        """Takes a crash of which nothing is left but one whole tree."""
        family, _ = self._add(_place_of(run), name := tree.name)
        if family.is_inner(name):
            family.note_loose(name, tree.top, now, is_crash=True)

    def corrected(self, run: Run, closing: Closing, replaced: Iterable[Closing], now: float) -> None:
        """Takes a run, and the provisional ones that turned out to be parts of it."""
        place, own = _place_of(run), run.agent or ""
        if (family := self.families.get(place)) is None:
            return
        for each in replaced:
            name, inner_names = each.agent or "", set()
            if each.complete and each.run_id != run.id:
                family.loose_runs = max(0, family.loose_runs - (not family.is_inner(name)))
                if agent := family.outer.get(name):
                    agent.runs = max(0, agent.runs - 1)
                inner_names = {name}
            elif run.complete and not each.complete:
                inner_names = family.inner.keys() - {own}
                if each.parent_id == closing.parent_id and name == family.outer_of(own, now):
                    self._add(place, own)[1].loose.add(closing.trace_id, now)  # its parent was no agent
            for inner_name in inner_names & family.outer.keys():
                family.outer[inner_name].loose.take_back(closing.trace_id, now)

    def owner_of(self, run: Run, first: Tree, now: float) -> str | None:
        """For a run without a root. `first` is its first tree of spans."""
        if (family := self.families.get(_place_of(run))) is None:
            return None
        # A span that could be a root has come, and yet the run has not ended. So it was inside another.
        outer = family.outer_of(first.name, now) if role_of(first.top) > Role.INNER_AGENT else None
        owner = outer or family.owner_of(run.agent, now)
        return owner if owner or run.agent else family.owner_by_marks(run, now)

    def attribute(self, run: Run, first: Tree, now: float) -> None:
        """Gives a run without a root the agent and the version that its root would have stated."""
        if not (owner := self.owner_of(run, first, now)):
            return
        family, release = self.families[_place_of(run)], _release_of(first.top)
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
        found.setdefault(wrapper, _NOWHERE)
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
            loose_at = family.outer[name].loose.latest(now) if name in family.outer else ()
            nesting = Nesting(place, name, inner.owner, inner.position, family.sends_parents, now, loose_at)
            if _is_news(nesting, inner.saved):
                self._news[place, name] = inner.saved = nesting
            # One that two agents share would be looked at in every run.
            is_learning = is_learning or (family.is_inner(name) and not (inner.owner or inner.has_moved))
        self._note_marks(family, agent, run, now)
        agent.root_has_version = only_root_has(run.version, root, spans)
        _note_version(agent, run, root)
        agent.survey_at = -math.inf if is_learning else now + _SURVEY_EVERY_S

    def _note_marks(self, family: Family, agent: _Outer, run: Run, now: float) -> None:
        known, agent.marks = agent.marks or (), with_marks_of(run, agent.marks)
        # Instructions with a user's name give a new mark each time, which is not worth a write.
        is_news = any(
            mark >= 0 or agent.surveys <= ENOUGH_RUNS for mark in set(agent.marks).difference(known)
        )
        if len(family.outer) > 1 and (is_news or now > agent.marks_saved_at + _MARKS_SAVED_EVERY_S):
            place, name = _place_of(run), _MARKS_OF + (run.agent or "")
            self._news[place, name] = Nesting(place, name, run.agent, _NOWHERE, True, now, marks=agent.marks)
            agent.marks_saved_at = now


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
