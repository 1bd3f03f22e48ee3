"""Gives each agent its state. Only one that is running, scored and watched is healthy."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import Literal, NamedTuple, get_args

from spangauge.base.metrics.labels import OTHER_AGENTS, AgentKey
from spangauge.base.stats.intervals import wilson
from spangauge.base.text import counted
from spangauge.monitor.baselines import unwatched_agents
from spangauge.store import Database
from spangauge.store.incidents import IncidentStore, StoredIncident
from spangauge.store.runs import Glance, Recent
from spangauge.web.pages.events import worst_first
from spangauge.web.pages.formats import duration, percent

State = Literal[
    "degraded", "failing", "silent", "not scored", "drifting", "not watched", "still learning", "healthy"
]
STATES: tuple[State, ...] = get_args(State)
"""The worst first."""

LOW_PASS_RATIO = 0.8
"""The threshold of the alert AgentQualityLow. An agent that was bad from its first run has no incident."""
FEWEST_FAILURES = 3
SHORTEST_SILENCE_S = 30 * 60
MISSED_RUNS = 15
"""A pause is a silence once this many runs would have come at the agent's recent rate."""
MAX_OPEN_INCIDENTS = 5000


class Health(NamedTuple):
    glance: Glance
    incidents: list[StoredIncident]
    """The agent's open incidents, the worst first."""
    state: State
    reason: str
    """Empty where the incidents say it."""
    level: float
    """Orders the agents of one state, the worst first."""


def fleet_health(
    database: Database, agents: Sequence[Glance], learned: Collection[AgentKey], now: float
) -> list[Health]:
    """The worst first. An agent with an open incident is among them even if none of its runs is left."""
    by_agent: dict[AgentKey, list[StoredIncident]] = defaultdict(list)
    for stored in worst_first(IncidentStore(database).find(state="open", limit=MAX_OPEN_INCIDENTS)):
        by_agent[stored.incident.agent_key].append(stored)
    every = {key: Glance(key) for key in by_agent} | {each.key: each for each in agents}
    unwatched = unwatched_agents(database, agents)
    found = [
        Health(each, by_agent[key], *_judge(each, by_agent[key], key in learned, key not in unwatched, now))
        for key, each in every.items()
    ]
    return sorted(found, key=lambda each: (STATES.index(each.state), each.level, each.glance.key[::-1]))


def _judge(
    agent: Glance, incidents: list[StoredIncident], has_baseline: bool, is_watched: bool, now: float
) -> tuple[State, str, float]:
    recent, runs = agent.recent, agent.recent.statuses.total()
    if incidents and (worst := incidents[0].incident).kind == "degradation":
        return "degraded", "", worst.current - worst.baseline
    if failure := _worst_failure(recent):
        return "failing", failure[1], failure[0]
    if agent.last_run_at is None:
        return "silent", "No run is stored", 0
    pause = now - agent.last_run_at
    was_running_s = max(agent.last_run_at - recent.since, SHORTEST_SILENCE_S)
    if not runs or (pause > SHORTEST_SILENCE_S and pause * runs / was_running_s >= MISSED_RUNS):
        if agent.key == OTHER_AGENTS:  # its agents may have won places of their own
            return "not watched", f"Agents that were past the cap. No run was added for {duration(pause)}", 1
        return "silent", f"No run for {duration(pause)}", pause
    for lacking, what in (
        (recent.content_hints.total(), "hold no content, which most scorers need"),
        (recent.statuses["incomplete"], "arrive incomplete"),
    ):
        if lacking > runs / 2:
            return "not scored", f"{percent(lacking / runs)} of recent runs {what}", -runs
    if not recent.scores:
        return "not scored", "No scorer passed or failed a recent run", -runs
    if incidents:
        return "drifting", "", 0
    ratio, scorer = min((each.passes / each.runs, name) for name, each in recent.scores.items())
    if not is_watched:
        who = "These agents are" if agent.key == OTHER_AGENTS else "It is"
        why = "past the cap on agents (metrics.max_label_values), so a drop would open no incident"
        return "not watched", f"{who} {why}", ratio
    if not has_baseline:
        return "still learning", "No baseline yet, so a drop would open no incident", ratio
    if ratio == 1:
        return "healthy", "Every recent score passed", ratio
    return "healthy", f"Lowest: {scorer} passes {percent(ratio)}", ratio


def is_failing(runs: int, failed: int) -> bool:
    """Whether the pass ratio is lower than bad luck explains."""
    return failed >= FEWEST_FAILURES and wilson(1 - failed / runs, runs)[1] < LOW_PASS_RATIO


def _worst_failure(recent: Recent) -> tuple[float, str] | None:
    """The lowest pass ratio that is failing, with its words."""
    tallies = [(recent.statuses.total(), recent.statuses["error"], "{} of {} ended in an error", "")]
    tallies += [
        (each.runs, each.runs - each.passes, "{} of {} failed ", name) for name, each in recent.scores.items()
    ]
    failures = [
        (1 - failed / runs, words.format(f"{failed:,}", counted(runs, "recent run")) + name)
        for runs, failed, words, name in tallies
        if is_failing(runs, failed)
    ]
    return min(failures, key=lambda failure: failure[0], default=None)
