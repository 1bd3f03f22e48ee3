"""PromQL that is right for one process or many: counters are summed, and shared gauges take the maximum."""

from dataclasses import dataclass

AGENT = "service_name, environment, agent"
UNSET = "(none)"


def chosen(label: str) -> str:
    """Matches the label's variable. In a raw string, Grafana's `regex` format is the only escaping needed."""
    return f"{label}=~`${{{label}:regex}}`"


def chosen_or_unset(label: str) -> str:
    """A variable cannot offer an empty value, so it offers UNSET. Repeated zero times, that matches empty."""
    return f"{label}=~`(?:${{{label}:regex}}){{${{has_{label}}}}}`"


def naming_unset(query: str, *labels: str) -> str:
    for label in labels:
        query = f'label_replace({query}, "{label}", "{UNSET}", "{label}", "")'
    return query


def _from_birth(function: str, series: str, window: str, seconds: str) -> str:
    """`rate` or `increase`, which alone miss what a series held at its first scrape.

    A series that began in the window counts whole. One that Prometheus only began to see must not.
    """
    whole = f"max_over_time({series}[{window}])" + (f" / ({seconds})" if function == "rate" else "")
    was_relabelled = f"last_over_time(spangauge_info[{window}]) unless spangauge_info offset {window}"
    was_scraped_alike = f"spangauge_info offset {window} unless on (job, instance) ({was_relabelled})"
    is_new_process = f"min_over_time(process_start_time_seconds[{window}]) > time() - {seconds}"
    return (
        f"{whole} unless {series} offset {window} unless resets({series}[{window}]) > 0"
        f" and on (job, instance) ({was_scraped_alike} or {is_new_process})"
        f" or {function}({series}[{window}])"
    )


@dataclass(frozen=True)
class Scope:
    """Queries over the series that have these matchers."""

    matchers: tuple[str, ...] = ()

    def where(self, *matchers: str) -> "Scope":
        return Scope(self.matchers + matchers)

    def series(self, metric: str) -> str:
        return self.select(f"spangauge_{metric}")

    def select(self, name: str) -> str:
        return name + (f"{{{', '.join(self.matchers)}}}" if self.matchers else "")

    def recorded(self, rule: str, by: str, window: str = "[$__interval]") -> str:
        """The mean of what a rule recorded. One sample a point would miss the bursts between points."""
        return f"sum by ({by}) (avg_over_time({self.select(f'spangauge:{rule}')}{window}))"

    def gauge(self, metric: str, by: str = "") -> str:
        return f"max by ({by}) ({self.series(metric)})"

    def rate(self, metric: str, by: str = "") -> str:
        rates = _from_birth("rate", self.series(metric), "$__rate_interval", "$__rate_interval_ms / 1000")
        return f"sum by ({by}) ({rates})"

    def total(self, metric: str, by: str = "") -> str:
        """Over the dashboard's time range."""
        totals = _from_birth("increase", self.series(metric), "$__range", "$__range_s")
        return f"sum by ({by}) ({totals})"

    def share(self, metric: str, part: str, by: str = "") -> str:
        """With no traffic there is no share, rather than a share of zero."""
        return f"{self.where(part).rate(metric, by)} / ({self.rate(metric, by)} > 0)"

    def quantile(self, level: float, histogram: str, by: str = "") -> str:
        buckets = self.rate(f"{histogram}_bucket", f"le, {by}" if by else "le")
        return f"histogram_quantile({level}, {buckets})"
