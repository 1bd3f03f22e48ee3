"""Counters of the runs that this process stored. Plain dictionaries, since every score passes through."""

import logging
import threading
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import get_args

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from spangauge.base.metrics.busiest import Busiest
from spangauge.base.metrics.exposition import AgentFamily
from spangauge.base.metrics.labels import IDLE_EXPIRY_S, OTHER_AGENTS, OVERFLOW, AgentKey, label_value
from spangauge.store.runs import Omission, Reason, RunRecord
from spangauge.worker.usage import UsageCounts, usage_families
from spangauge_scorers import Feedback, Run
from spangauge_scorers.core.feedback import Outcome
from spangauge_scorers.core.run import Status

log = logging.getLogger(__name__)

Labels = tuple[str, ...]

MAX_VERSIONS, MAX_TOOLS, MAX_MODELS = 4, 100, 20
"""For each agent. A version has some forty series, and a tool two."""
RETIRED_VERSION_S = 60.0
"""Long enough for a scrape to have seen the version's last runs."""

# For each counter: its help, its own labels, and the values of the last one that start at zero, so that
# the first failure shows up in rate().
FAMILIES: dict[str, tuple[str, Labels, Labels]] = {
    "runs": ("Runs stored.", ("version", "status"), get_args(Status)),
    "tool_calls": ("Tool calls whose outcome is known.", ("tool", "status"), ("ok", "error")),
    "cost_usd": ("What model calls cost, in US dollars.", ("model",), ()),
    "runs_unpriced": ("Runs that used tokens of a model with no known price.", ("model",), ()),
    "scores": ("Scores stored.", ("version", "scorer", "outcome"), get_args(Outcome)),
    "scores_skipped": ("Scores skipped, by what the scorer lacked.", ("scorer", "reason"), ()),
    "score_errors": ("Scores that ended in an error, by cause.", ("scorer", "reason"), ()),
    "extra_scores": ("Scores of runs that on_failure_of chose.", ("scorer", "outcome"), get_args(Outcome)),
    "runs_omitted": ("Runs that a deferred scorer will not score.", ("scorer", "reason"), get_args(Reason)),
}


class _AgentCounts:
    def __init__(self, limit: int, overflows: Counter[str]) -> None:
        self._places: dict[str, Busiest[str]] = {
            "version": Busiest(min(limit, MAX_VERSIONS), partial(self._drop, "version"), RETIRED_VERSION_S),
            "tool": Busiest(min(limit, MAX_TOOLS), partial(self._drop, "tool")),
            "model": Busiest(min(limit, MAX_MODELS), partial(self._drop, "model")),
        }
        self._overflows = overflows
        self.used_at = 0.0
        self.counts: dict[str, dict[Labels, float]] = {name: defaultdict(int) for name in FAMILIES}
        self.usage = UsageCounts()
        self.content_hint: str | None = None
        self._was_warned = False

    def add(self, version: str | None, runs: Sequence[Run], feedback: Iterable[Feedback], now: float) -> None:
        """Takes runs of one version. They are tallied first, since most of them name the same things."""
        statuses: dict[str, int] = defaultdict(int)
        costs: dict[str, list[float]] = defaultdict(list)
        unpriced: dict[str, int] = defaultdict(int)
        for run in runs:
            statuses[run.status] += 1
            for model, dollars in run.cost_by_model.items():
                costs[model].append(dollars)
            for model in _unpriced(run):
                unpriced[model] += 1

        version = self.label("version", version, now, len(runs))
        for status, count in statuses.items():
            self.counts["runs"][version, status] += count
        for model, amounts in costs.items():
            self.counts["cost_usd"][(self.label("model", model, now, len(amounts)),)] += sum(amounts)
        for model, count in unpriced.items():
            self.counts["runs_unpriced"][(self.label("model", model, now, count),)] += count
        for (name, status), count in _calls(runs).items():
            self.counts["tool_calls"][self.label("tool", name, now, count), status] += count
        self.usage.add(runs)
        self.add_scores(version, feedback)

    def add_rest(self, heir: RunRecord, now: float) -> None:
        """Adds what a run has beyond the provisional runs that it replaced, which are counted already."""
        run = heir.run
        version = self.label("version", run.version, now)
        self.counts["runs"][version, run.status] += heir.corrects is None
        self.usage.add_rest(run, heir.corrects)
        for model, dollars in run.cost_by_model.items():
            rest = dollars - sum(each.cost_by_model.get(model, 0.0) for each in heir.counted)
            self.counts["cost_usd"][(self.label("model", model, now),)] += max(0.0, rest)
        for model in _unpriced(run) - (_unpriced(heir.corrects) if heir.corrects else set()):
            self.counts["runs_unpriced"][(self.label("model", model, now),)] += 1
        for (name, status), count in _further_calls(run, heir.counted):
            self.counts["tool_calls"][self.label("tool", name, now), status] += count
        changed = [each for each in heir.feedback if (each.name, each.outcome) not in heir.earlier_outcomes]
        self.add_scores(version, changed)

    def add_scores(self, version: str, feedback: Iterable[Feedback]) -> None:
        for (name, outcome, reason), count in Counter(
            [(f.name, f.outcome, f.reason) for f in feedback]
        ).items():
            self.counts["scores"][version, name, outcome] += count
            if outcome in ("skipped", "error"):
                family = "scores_skipped" if outcome == "skipped" else "score_errors"
                self.counts[family][name, reason or "unknown"] += count

    def note_content(self, name: str, runs: Iterable[Run]) -> None:
        for run in runs:
            if run.content_hint or run.input is not None:
                self.content_hint = run.content_hint
            if run.content_hint and not self._was_warned:
                self._was_warned = True
                log.warning(
                    "Agent %r exports no content, so its input, answer, arguments and results cannot "
                    "be scored. To capture them, start it with %s",
                    name,
                    run.content_hint,
                )

    def label(self, name: str, text: str | None, now: float, uses: int = 1) -> str:
        if self._places[name].admit(value := label_value(text), now, uses):
            return value
        self._overflows[name] += uses
        return OVERFLOW

    def late_version(self, text: str | None, now: float) -> str:
        """A late score does not show that its version still sends, so it keeps and wins back no place."""
        places, value = self._places["version"], label_value(text)
        if value in places.placed:
            return value
        return OVERFLOW if value in places.gave_way else self.label("version", text, now)

    def expire(self, now: float) -> None:
        for places in self._places.values():
            places.expire(now)

    def _drop(self, label: str, value: str) -> None:
        for family, counts in self.counts.items():
            if FAMILIES[family][1][0] == label:
                for labels in [labels for labels in counts if labels[0] == value]:
                    del counts[labels]


def _unpriced(run: Run) -> set[str]:
    return run.usage_by_model.keys() - run.cost_by_model.keys() if run.cost_usd is None else set()


def _calls(runs: Iterable[Run]) -> Counter[tuple[str, str]]:
    calls = (call for run in runs for call in run.all_tool_calls() if call.failed is not None)
    return Counter((call.name, "error" if call.failed else "ok") for call in calls)


def _further_calls(run: Run, counted: Iterable[Run]) -> Iterator[tuple[tuple[str, str], int]]:
    """A call whose outcome has changed, as when its late span shows a failure, is counted already."""
    after, before = _calls([run]), _calls(counted)
    changed = Counter[str]()
    for (name, _), count in (before - after).items():
        changed[name] += count
    for (name, status), count in (after - before).items():
        yield (name, status), max(0, count - changed[name])


class RunCounters(Collector):
    def __init__(self, max_label_values: int, clock: Callable[[], float] = time.time) -> None:
        self._limit = max_label_values
        self._clock = clock
        self._agents: dict[AgentKey, _AgentCounts] = {}
        self._admitted: Busiest[AgentKey] = Busiest(max_label_values, self._agents.pop)
        self._overflows = Counter(agent=0, version=0, tool=0, model=0)
        self._limited_at = 0.0
        self._lock = threading.Lock()

    def count(self, stored: Iterable[tuple[Run, Sequence[Feedback]]]) -> None:
        now = self._clock()
        groups: dict[tuple[str | None, ...], tuple[list[Run], list[Feedback]]] = defaultdict(lambda: ([], []))
        for run, feedback in stored:
            runs, scores = groups[run.service_name, run.environment, run.agent, run.version]
            runs.append(run)
            scores += feedback
            if run.limit:
                self._limited_at = now
        with self._lock:
            for names, (runs, scores) in groups.items():
                key, agent = self._agent(names[:3], now, len(runs))
                agent.add(names[3], runs, scores, now)
                agent.note_content(key.agent, runs)

    def count_heirs(self, heirs: Iterable[RunRecord]) -> None:
        """For runs that replaced provisional ones."""
        now = self._clock()
        with self._lock:
            for heir in heirs:
                if (run := heir.run).limit:
                    self._limited_at = now
                self._agent((run.service_name, run.environment, run.agent), now)[1].add_rest(heir, now)

    def count_late(self, run: Run, feedback: Sequence[Feedback], *, is_uniform: bool) -> None:
        now = self._clock()
        with self._lock:
            _, agent = self._agent((run.service_name, run.environment, run.agent), now)
            if is_uniform:
                agent.add_scores(agent.late_version(run.version, now), feedback)
            else:
                for each in feedback:
                    agent.counts["extra_scores"][each.name, each.outcome] += 1

    def count_omitted(self, omitted: Mapping[Omission, int]) -> None:
        now = self._clock()
        with self._lock:
            for each, runs in omitted.items():
                _, agent = self._agent((each.service_name, each.environment, each.agent), now)
                agent.counts["runs_omitted"][each.scorer, each.reason] += runs

    def _agent(
        self, names: tuple[str | None, ...], now: float, uses: int = 1
    ) -> tuple[AgentKey, _AgentCounts]:
        if not self._admitted.admit(key := AgentKey.of(*names), now, uses):
            key = OTHER_AGENTS
            self._overflows["agent"] += uses
        if (agent := self._agents.get(key)) is None:
            # The versions and tools of pooled agents are no further cause for an alert.
            overflows = Counter[str]() if key == OTHER_AGENTS else self._overflows
            agent = self._agents[key] = _AgentCounts(self._limit, overflows)
        agent.used_at = now
        return key, agent

    def collect(self) -> Iterator[Metric]:
        with self._lock:
            self._expire(self._clock())
            families = [self._family(name) for name in FAMILIES]
            families += self._content_missing(), self._overflow_family(), self._last_limit()
            families += usage_families({key: agent.usage for key, agent in self._agents.items()})
        return iter(families)

    def _expire(self, now: float) -> None:
        self._admitted.expire(now)
        if (others := self._agents.get(OTHER_AGENTS)) and now - others.used_at > IDLE_EXPIRY_S:
            del self._agents[OTHER_AGENTS]
        for agent in self._agents.values():
            agent.expire(now)

    def _family(self, name: str) -> Metric:
        help_text, labels, from_zero = FAMILIES[name]
        family = AgentFamily(f"spangauge_{name}", help_text, "counter", labels)
        for key, agent in self._agents.items():
            counts = agent.counts[name]
            if len(starts := {seen[:-1] for seen in counts}) * len(from_zero) > len(counts):
                for start in starts:
                    for last in from_zero:
                        counts.setdefault((*start, last), 0)
            family.rows[key].update(counts)
        return family

    def _overflow_family(self) -> Metric:
        family = CounterMetricFamily(
            "spangauge_label_overflows", "Times that a value was counted as __other__.", labels=("label",)
        )
        for label, count in self._overflows.items():
            family.add_metric((label,), count)
        return family

    def _last_limit(self) -> Metric:
        """A time, since `increase` misses the first skips of each agent and after each restart."""
        help_text = "When a run that met a limit or an outage was last stored, or 0."
        return GaugeMetricFamily("spangauge_last_limit_timestamp_seconds", help_text, self._limited_at)

    def _content_missing(self) -> Metric:
        family = GaugeMetricFamily(
            "spangauge_content_missing",
            "1 while an agent exports no content. The label `setting` turns it on.",
            labels=(*AgentKey._fields, "setting"),
        )
        for key, agent in self._agents.items():
            if agent.content_hint:
                family.add_metric((*key, agent.content_hint), 1)
        return family
