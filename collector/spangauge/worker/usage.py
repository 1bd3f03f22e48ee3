"""How long one agent's runs take, how many tokens they use, and what they cost."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Mapping, Sequence

from prometheus_client.core import Metric
from prometheus_client.utils import floatToGoString

from spangauge.base.metrics.exposition import AgentDistribution
from spangauge.base.metrics.labels import AgentKey
from spangauge.detection.behaviour.measures import MEASURES, tokens_by_direction
from spangauge_scorers import Run

DURATION_BUCKETS_S = (0.1, 0.25, 0.5, 1, 2, 3, 5, 7.5, 10, 15, 20, 30, 60, 120, 300, 900, float("inf"))
_BOUNDS: tuple[str, ...] = tuple(map(floatToGoString, DURATION_BUCKETS_S))


class UsageCounts:
    def __init__(self) -> None:
        self.runs_by_duration = [0] * len(DURATION_BUCKETS_S)
        self.seconds = 0.0
        self.tokens: dict[str, int] = defaultdict(int)
        self.runs_with_tokens: dict[str, int] = defaultdict(int)
        self.dollars, self.runs_with_cost = 0.0, 0

    def add(self, runs: Sequence[Run]) -> None:
        for seconds in map(MEASURES["latency"].of, runs):
            if seconds is not None:
                self.runs_by_duration[bisect_left(DURATION_BUCKETS_S, seconds)] += 1
                self.seconds += seconds
        for dollars in map(MEASURES["cost"].of, runs):
            if dollars is not None:
                self.dollars += dollars
                self.runs_with_cost += 1
        for counts in map(tokens_by_direction, runs):
            for direction, tokens in counts.items():
                self.tokens[direction] += tokens
                self.runs_with_tokens[direction] += 1

    def add_rest(self, run: Run, earlier: Run | None) -> None:
        """Of a run that was counted in an earlier form, adds only what that lacked."""
        if earlier is None:
            self.add([run])
            return
        latency, cost = MEASURES["latency"].of, MEASURES["cost"].of
        if latency(earlier) is None and (seconds := latency(run)) is not None:
            self.runs_by_duration[bisect_left(DURATION_BUCKETS_S, seconds)] += 1
            self.seconds += seconds
        if cost(earlier) is None and (dollars := cost(run)) is not None:
            self.dollars += dollars
            self.runs_with_cost += 1
        before = tokens_by_direction(earlier)
        for direction, tokens in tokens_by_direction(run).items():
            self.tokens[direction] += max(0, tokens - before.get(direction, 0))
            self.runs_with_tokens[direction] += direction not in before


def usage_families(agents: Mapping[AgentKey, UsageCounts]) -> list[Metric]:
    duration = AgentDistribution(
        "spangauge_run_duration_seconds", "How long complete runs took.", bounds=_BOUNDS
    )
    tokens = AgentDistribution("spangauge_run_tokens", "Tokens of the runs that report them.", ("direction",))
    cost = AgentDistribution("spangauge_run_cost_usd", "US dollars of the runs whose whole cost is known.")
    for key, counts in agents.items():
        if counts.runs_with_cost:
            cost.add(key, [counts.runs_with_cost], counts.dollars)
        duration.add(key, counts.runs_by_duration, counts.seconds)
        for direction, runs in counts.runs_with_tokens.items():
            tokens.add((*key, direction), [runs], counts.tokens[direction])
    return [duration, tokens, cost]
