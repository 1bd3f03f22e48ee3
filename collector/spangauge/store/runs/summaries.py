"""Each agent's quality over time and coverage, from running totals.

Times are seconds since the epoch. Totals are hourly, so `coverage` counts from the start of the
hour that holds `since`.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Any, NamedTuple

import sqlalchemy as sa

from spangauge.base.metrics.labels import MAX_LABEL_LENGTH, AgentKey
from spangauge.store.db.database import Database, WholePart, distinct_names, fetch_at_once
from spangauge.store.db.schema import (
    jobs,
    omissions,
    run_blocks,
    run_entries,
    runs,
    score_totals,
    score_trends,
    scores,
)
from spangauge.store.runs.catalogue import TOOL_FACET
from spangauge.store.runs.rollups import HOUR_S, TREND_WIDTHS_S, is_of_agent
from spangauge.store.runs.samples import IS_UNIFORM, agent_conditions, has_label
from spangauge.store.runs.search import OUTCOMES

MAX_CHOICES = 500
MAX_RUNS_READ = 5_000
"""For a trend whose buckets are finer than the totals."""


class TrendBucket(NamedTuple):
    start: float
    end: float
    runs: int
    passes: int
    pass_ratio: float
    mean: float
    """The ratio and the mean score weigh each run by how many it stands for."""


class Reason(NamedTuple):
    outcome: str
    reason: str
    runs: int
    example: str | None
    """The rationale of the latest such score."""


@dataclass
class Coverage:
    scorer: str
    outcomes: Counter[str] = field(default_factory=Counter)
    reasons: list[Reason] = field(default_factory=list)
    """Why runs were skipped or gave an error, the most frequent first."""
    omitted: Counter[str] = field(default_factory=Counter)
    """By `not_sampled`, `thinned`, `queue_full` and `expired`."""
    waiting: int = 0


class Choices(NamedTuple):
    agents: list[str]
    versions: list[str]
    scorers: list[str]
    tools: list[str]
    environments: list[str]
    models: list[str]


class Summaries:
    def __init__(self, database: Database) -> None:
        self._database = database

    def trends(
        self, key: AgentKey, since: float, until: float, points: int = 60
    ) -> dict[str, list[TrendBucket]]:
        """The uniform sample by scorer, in about `points` buckets or fewer. Empty buckets are left out.

        Buckets have round edges, so the first and the last may reach outside the period.
        """
        step = max(math.ceil((until - since) / points), 1)
        if step < TREND_WIDTHS_S[0] and self._has_few_runs(key, since, until):
            query = _trend_from_scores(key, since, until, step)
        else:
            width = max((each for each in TREND_WIDTHS_S if each <= step), default=TREND_WIDTHS_S[0])
            step = math.ceil(step / width) * width
            query = _trend_from_totals(key, width, since, until, step)
        found = defaultdict(list)
        for scorer, index, count, passes, weight, passed_weight, score in sorted(self._fetch(query)):
            if count > 0:
                ratio, mean = (min(max(each / weight, 0.0), 1.0) for each in (passed_weight, score))
                found[scorer].append(
                    TrendBucket(index * step, (index + 1) * step, count, passes, ratio, mean)
                )
        return dict(found)

    def coverage(self, key: AgentKey, since: float = 0.0) -> list[Coverage]:
        """What became of the agent's runs, by scorer. Scores count however their runs were chosen."""
        totals, omitted, waiting = map(
            self._fetch, (_outcomes(key, since), _omitted(key, since), _waiting(key, since))
        )
        found = {name: Coverage(name) for name in sorted({row[0] for row in (*totals, *omitted, *waiting)})}
        for scorer, outcome, reason, count, example in sorted(totals, key=lambda row: -row[3]):
            found[scorer].outcomes[outcome] += count
            if outcome in ("skipped", "error"):
                found[scorer].reasons.append(Reason(outcome, reason or "unknown", count, example))
        for scorer, reason, count in omitted:
            found[scorer].omitted[reason] = count
        for scorer, count in waiting:
            found[scorer].waiting = count
        return list(found.values())

    def choices(self) -> Choices:
        """The names that a filter's menus offer."""
        facets = ["agent"], ["version"], OUTCOMES, [TOOL_FACET], ["environment"], ["model"]
        return Choices(*map(self._names, facets))

    def _names(self, facets: Sequence[str]) -> list[str]:
        return sorted({name for facet in facets for (name,) in self._fetch(_marked(facet))})[:MAX_CHOICES]

    def _has_few_runs(self, key: AgentKey, since: float, until: float) -> bool:
        found = _runs_between(key, since, until).limit(MAX_RUNS_READ).subquery()
        [(count,)] = self._fetch(sa.select(sa.func.count()).select_from(found))
        return bool(count < MAX_RUNS_READ)

    def _fetch(self, query: sa.SelectBase) -> list[Any]:
        with self._database.reading() as connection:
            return fetch_at_once(connection, query)


@cache
def _marked(facet: str) -> sa.Select[Any]:
    names = distinct_names(run_blocks.c.name, run_blocks.c.facet == facet, MAX_CHOICES)
    if facet != "agent":
        return names
    # A block keeps its marks when a run expires, or is merged into its parent.
    name = names.subquery().c.name
    is_no_name = (name == AgentKey.of(None, None, None).agent) | (sa.func.length(name) >= MAX_LABEL_LENGTH)
    return sa.select(name).where(is_no_name | sa.exists().where(runs.c.agent == name))


def _trend_from_totals(key: AgentKey, width: int, since: float, until: float, step: int) -> sa.Select[Any]:
    trend = score_trends.c
    index = (trend.start // step).label("bucket")
    sums = map(sa.func.sum, trend["runs", "passes", "weight", "passed_weight", "weighted_score"])
    return (
        sa.select(trend.scorer, index, *sums)
        .where(is_of_agent(score_trends, key), trend.width == width)
        .where(trend.start >= int(since // step * step), trend.start < until)
        .group_by(trend.scorer, index)
    )


def _runs_between(key: AgentKey, since: float, until: float) -> sa.Select[Any]:
    return sa.select(runs.c.seq, runs.c.started_at).where(
        sa.or_(*agent_conditions(key.agent)),
        has_label(runs.c.service_name, key.service_name),
        has_label(runs.c.environment, key.environment),
        runs.c.started_at >= since,
        runs.c.started_at < until,
    )


def _trend_from_scores(key: AgentKey, since: float, until: float, step: int) -> sa.Select[Any]:
    found = _runs_between(key, since, until).subquery()
    index = (WholePart(found.c.started_at) // step).label("bucket")
    passed, weight = sa.case((scores.c.outcome == "pass", 1), else_=0), scores.c.weight
    sums = map(sa.func.sum, (passed, weight, passed * weight, scores.c.score * weight))
    return (
        sa.select(scores.c.scorer, index, sa.func.count(), *sums)
        .join_from(found, scores, scores.c.run_seq == found.c.seq)
        .where(IS_UNIFORM)
        .group_by(scores.c.scorer, index)
    )


def _outcomes(key: AgentKey, since: float) -> sa.Select[Any]:
    total = score_totals.c
    names = total["scorer", "outcome", "reason"]
    found = (
        sa.select(*names, sa.func.sum(total.runs).label("runs"), sa.func.max(total.last_seq).label("seq"))
        .where(is_of_agent(score_totals, key), total.hour > since - HOUR_S, total.runs != 0)
        .group_by(*names)
        .subquery()
    )
    example = sa.select(scores.c.rationale).where(
        scores.c.run_seq == found.c.seq,
        scores.c.scorer == found.c.scorer,
        scores.c.outcome == found.c.outcome,
    )
    columns = found.c["scorer", "outcome", "reason", "runs"]
    return sa.select(*columns, example.scalar_subquery()).where(found.c.runs > 0)


def _omitted(key: AgentKey, since: float) -> sa.Select[Any]:
    omission = omissions.c
    agent = sa.func.coalesce(sa.func.nullif(omission.agent, ""), AgentKey.of(None, None, None).agent)
    return (
        sa.select(omission.scorer, omission.reason, sa.func.sum(omission.runs))
        .where(omission.hour > since - HOUR_S, has_label(agent, key.agent))
        .where(has_label(omission.service_name, key.service_name))
        .where(has_label(omission.environment, key.environment))
        .group_by(omission.scorer, omission.reason)
    )


def _waiting(key: AgentKey, since: float) -> sa.SelectBase:
    is_wanted = is_of_agent(run_entries, key) & (run_entries.c.at >= since // HOUR_S * HOUR_S)
    query = sa.select(jobs.c.scorer, sa.func.count()).group_by(jobs.c.scorer)
    return query.where(sa.exists().where(run_entries.c.seq == jobs.c.run_seq, is_wanted))
