"""Follows the store's feed of scores, and keeps each agent's recent quality and incidents."""

import logging
import threading
from collections import defaultdict, deque
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager

import msgspec

from spangauge.base.clock import Now, service_time
from spangauge.base.metrics.busiest import Busiest
from spangauge.base.metrics.labels import IDLE_EXPIRY_S, OTHER_AGENTS, AgentKey
from spangauge.detection.behaviour.behaviour import OTHER_TOOLS
from spangauge.detection.behaviour.clock import FUTURE_S
from spangauge.detection.behaviour.conversations import QUIET_S
from spangauge.detection.incidents.incident import Cause, Incident, Resolution
from spangauge.detection.incidents.releases import Release
from spangauge.detection.watcher import Sensitivity
from spangauge.monitor.agent import AgentState, restore, row_key
from spangauge.monitor.ordering import MAX_HELD, WaitingLine, stream_of
from spangauge.store import Database
from spangauge.store.incidents import Feed, FeedRun, IncidentStore

log = logging.getLogger(__name__)

SAVE_INTERVAL_S = 10.0
TICK_INTERVAL_S = 0.5
LEVEL_INTERVAL_S = 2.0
"""While an incident is open, its stored level is no older than this."""
PACK_FROM_AGENTS, PACK_AFTER_S = 200, 5.0
"""Packing takes about 2 ms, so it is done only in a large fleet, to agents that are idle."""


class Monitor:
    def __init__(
        self,
        database: Database,
        window_s: float,
        max_agents: int,
        clock: Now = service_time,
        sensitivity: Sensitivity = Sensitivity(),  # noqa: B008 - frozen
        epoch: int | None = None,
    ) -> None:
        self.causes: dict[str, Cause] = {}
        """The top cause of each open incident that has one. A scrape must not wait for the store."""
        self.unwatched_runs = 0
        """Runs of agents that had no place."""
        self._incidents = IncidentStore(database)
        self._feed = Feed(database, epoch)
        self._has_many_writers = database.is_shared
        self._window_s = window_s
        self._sensitivity = sensitivity
        self._clock = clock
        self._admitted: Busiest[AgentKey] = Busiest(max_agents)
        self._agents: dict[AgentKey, AgentState] = {}
        self._changed: set[AgentKey] = set()
        self._saved_at = self._ticked_at = clock()
        self._fed_at: dict[AgentKey, float] = {}
        self._unobserved: list[FeedRun] = []
        self._unsaved: dict[str, Incident] = {}
        self._saved_open: set[str] = set()
        self._requests: deque[tuple[AgentKey, Callable[[AgentState], object]]] = deque()
        """From other threads. The next tick carries them out."""
        self._lock = threading.Lock()
        for saved_key, body in self._feed.saved_state().items():
            state = restore(msgspec.json.decode(saved_key, type=AgentKey), body)
            runs = max((window.runs for window in state.windows.values()), default=1)
            if state.key != OTHER_AGENTS:
                self._admitted.admit(state.key, state.last_run_at or 0.0, runs)
            self._agents[state.key] = state  # the next save parks one without a place, which the pages read
            if len(self._agents) >= PACK_FROM_AGENTS:
                state.watch.pack()
        for stored in self._incidents.find(state="open"):
            if (orphan := stored.incident).id not in self._open_ids():
                orphan.resolved_at, orphan.resolution = clock(), "baseline_lost"
                self._unsaved[orphan.id] = orphan

    def watch_only(self, versions: Collection[str]) -> None:
        """Takes the configured scorers' versions, and resolves the incidents of any others."""
        with self._lock:
            for state in self._agents.values():
                state.watch.keep_only(versions, self._sensitivity, self._clock())
            self._changed.update(self._agents)
        self.save()

    def step(self) -> bool:
        """Takes in new scores, and tells whether there were any."""
        self._unobserved = scored = self._unobserved or self._feed.read()
        by_name: dict[tuple[str | None, ...], list[FeedRun]] = defaultdict(list)
        for run in scored:
            by_name[run.service_name, run.environment, run.agent].append(run)
        fed = [each for runs in by_name.values() for each in self._share_out(runs)]
        self._unobserved = []
        now = self._clock()
        with self._lock:
            self._follow_clock_back(now)
            for run in scored:
                if run.closed_at > now + FUTURE_S:
                    run.closed_at = now
            # One stage at a time, since the processor's caches hold the code of one but not of both.
            for state, runs in fed:
                self._add_to_windows(state, runs, now)
            for state, runs in fed:
                _each_alone(self._detect, state, runs, now)
                state.settle(now)
                self._changed.add(state.key)
            if self._has_many_writers:
                self._release_lines(now)
        self._fed_at.update((state.key, now) for state, _ in fed)
        if now - self._ticked_at >= TICK_INTERVAL_S:
            self._tick(now)
        open_ids = self._open_ids()
        interval_s = LEVEL_INTERVAL_S if open_ids else SAVE_INTERVAL_S
        if open_ids != self._saved_open or now - self._saved_at >= interval_s or self._feed.needs_saving:
            self.save()
        return bool(scored)

    def save(self) -> None:
        if self._unobserved:  # saving would take them off the feed
            return
        now = self._clock()
        with self._lock:
            self._admitted.expire(now)
            placeless = self._agents.keys() - self._admitted.placed
            idle = {key for key in placeless if not _is_needed(self._agents[key])}
            if (others := self._agents.get(OTHER_AGENTS)) and now - (others.last_run_at or 0) < IDLE_EXPIRY_S:
                idle.remove(OTHER_AGENTS)
            changed = [self._agents[key] for key in self._changed | idle]
            self._unsaved.update((each.id, each) for state in changed for each in state.watch.report())
            bodies = {row_key(state.key): msgspec.msgpack.encode(state) for state in changed}
        self._feed.save(bodies, {row_key(key) for key in idle}, list(self._unsaved.values()), now)
        with self._lock:
            for key in idle:
                del self._agents[key]
                self._fed_at.pop(key, None)
        self._changed, self._unsaved = set(), {}
        self._saved_at, self._saved_open = now, self._open_ids()

    @contextmanager
    def agents(self) -> Iterator[list[AgentState]]:
        """Every active agent with its windows up to date. Nothing changes until the block ends."""
        now = self._clock()
        with self._lock:
            for state in self._agents.values():
                for window in state.windows.values():
                    window.expire(now, self._window_s)
            yield list(self._agents.values())

    def releases(self, since: float) -> list[tuple[AgentKey, Release, float]]:
        """The versions and models that have appeared since then, each with the start of its first run."""
        with self._lock:
            watched = [state for state in self._agents.values() if state.key != OTHER_AGENTS]
            return [(e.key, *found) for e in watched for found in e.releases.established_since(since)]

    def team_of(self, key: AgentKey) -> str:
        with self._lock:
            return self._agents[key].team if key in self._agents else ""

    def has_left(self, key: AgentKey, release: Release) -> bool:
        with self._lock:
            return key in self._agents and self._agents[key].releases.is_gone(release)

    def forget_release(self, key: AgentKey, release: Release) -> None:
        self._requests.append((key, lambda state: state.releases.forget(release)))

    def open_incident(self, incident: Incident) -> bool:
        """Takes on one that was found elsewhere, unless its agent is no longer watched."""
        key = incident.agent_key
        self._requests.append((key, lambda state: state.watch.adopt(incident)))
        return key in self._agents

    def resolve_incident(self, key: AgentKey, incident_id: str, resolution: Resolution) -> None:
        """Only for one that `open_incident` was given."""

        def resolve(state: AgentState) -> None:
            if incident_id in state.watch.incidents:
                state.watch.resolve(incident_id, self._clock(), resolution)

        self._requests.append((key, resolve))

    def _follow_clock_back(self, now: float) -> None:
        """State from the future would never leave its window, and would stop every timer."""
        if now < self._ticked_at - FUTURE_S:
            self._saved_at = self._ticked_at = now
            self._fed_at.clear()
        dates = {key: state.last_run_at or 0.0 for key, state in self._agents.items()}
        if (latest_at := max(dates.values(), default=0.0)) > now + FUTURE_S:
            for key in [key for key, at in dates.items() if at > now + FUTURE_S]:
                self._agents[key].set_back(latest_at - now)
                self._changed.add(key)

    def _share_out(self, runs: list[FeedRun]) -> list[tuple[AgentState, list[FeedRun]]]:
        """Takes runs of one agent. What takes a score back goes where that was counted, place or no place."""
        key = AgentKey.of(runs[0].service_name, runs[0].environment, runs[0].agent)
        new = [each for each in runs if not each.is_backdated]
        uses = len([each for each in new if not each.late])
        if not self._admitted.admit(key, self._clock(), uses) and key not in self._agents:
            parked = self._saved(key) if len(new) < len(runs) else None
            if not (parked and any(each.is_backdated and parked.has_counted(each) for each in runs)):
                return [(self._state_of(OTHER_AGENTS), runs)]
        state = self._state_of(key)
        state.extend_stay([each.closed_at for each in new])
        if len(new) == len(runs) or OTHER_AGENTS not in self._agents:
            return [(state, runs)]
        own = [each for each in runs if state.has_counted(each)]
        return [(state, own), (self._agents[OTHER_AGENTS], [e for e in runs if not state.has_counted(e)])]

    def _state_of(self, key: AgentKey) -> AgentState:
        if (state := self._agents.get(key)) is None:
            state = self._saved(key)
            state.begin_stay()
            with self._lock:
                self._agents[key] = state
        return state

    def _saved(self, key: AgentKey) -> AgentState:
        return restore(key, self._feed.state_of(row_key(key)))

    def _add_to_windows(self, state: AgentState, runs: list[FeedRun], now: float) -> None:
        is_watched = state.key != OTHER_AGENTS  # then `take_outcome` decides which outcomes count
        runs = [e for e in runs if not (e.outcome_turn and (is_watched or e.outcome_turn == "start_over"))]
        try:
            state.update_windows(runs, now, self._window_s)
        except Exception:
            log.exception("The monitor left runs of %s out of its gauges", state.key.agent)

    def _detect(self, state: AgentState, run: FeedRun, now: float) -> None:
        if state.key == OTHER_AGENTS:  # a changing mixture of agents has no baseline
            self.unwatched_runs += not (run.late or run.is_retracted)
        elif run.outcome_turn:
            state.take_outcome(run, self._sensitivity, now, self._window_s)
        elif not self._has_many_writers:
            state.detect(run, self._sensitivity)
        elif not state.lines.setdefault(stream_of(run), WaitingLine()).holds(run, now):
            self._detect_in_turn(state, run, now)

    def _detect_in_turn(self, state: AgentState, run: FeedRun, _now: float) -> None:
        state.detect(run, self._sensitivity, state.lines[stream_of(run)].takes_in_turn(run))

    def _release_lines(self, now: float) -> None:
        lines = [(state, line) for state in self._agents.values() for line in state.lines.values()]
        held = sum(len(line.held) for _, line in lines)
        for state, line in sorted((each for each in lines if each[1].held), key=lambda e: -len(e[1].held)):
            self._fed_at[state.key] = now
            if held > MAX_HELD or line.is_due(now):
                held -= len(line.held)
                _each_alone(self._detect_in_turn, state, line.release(), now)
                state.settle(now)
                self._changed.add(state.key)

    def _tick(self, now: float) -> None:
        self._ticked_at = now
        stored = self._incidents.find(state="open") if self._open_ids() else []
        accepted = [each.incident.id for each in stored if each.accept_asked]
        explained = [(each.incident.id, each.explanation.causes) for each in stored if each.explanation]
        self.causes = {incident_id: causes[0] for incident_id, causes in explained if causes}
        with self._lock:
            while self._requests:
                key, carry_out = self._requests.popleft()
                if key in self._agents:
                    carry_out(self._agents[key])
                    self._changed.add(key)
            for key, state in self._agents.items():
                # Runs that are still coming out of a backlog arrived long ago, but that is no silence.
                is_quiet = now - self._fed_at.setdefault(key, now) >= QUIET_S
                if is_quiet and state.watch.tick(self._sensitivity, now):
                    state.settle(now)
                    self._changed.add(key)
                if len(self._agents) >= PACK_FROM_AGENTS and now - self._fed_at[key] >= PACK_AFTER_S:
                    state.watch.pack()
                for incident_id in state.watch.incidents.keys() & accepted:
                    state.watch.accept(incident_id, now)
                    self._changed.add(key)

    def _open_ids(self) -> set[str]:
        return {incident_id for state in self._agents.values() for incident_id in state.watch.incidents}


def _is_needed(state: AgentState) -> bool:
    """An agent with an open incident or waiting runs stays, even without a place."""
    return bool(state.watch.incidents) or any(line.held for line in state.lines.values())


def _each_alone(
    stage: Callable[[AgentState, FeedRun, float], None], state: AgentState, runs: list[FeedRun], now: float
) -> None:
    """One run must not cost the rest of the batch."""
    for run in runs:
        try:
            stage(state, run, now)
        except Exception:
            log.exception("The monitor left out run %s", run.id)


def watched_tools(database: Database, incident: Incident) -> list[str]:
    """The tools with a drift signal of their own, if the incident is about all the other tools."""
    if incident.scorer != f"tool_mix:{OTHER_TOOLS}":
        return []
    key = incident.agent_key
    saved = Feed(database).state_of(row_key(key))
    return restore(key, saved).watch.behaviour.tools if saved else []
