"""Writes /metrics. The client library escapes every label of every series anew, which takes seconds."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import accumulate

from prometheus_client import CollectorRegistry, generate_latest
from prometheus_client.core import Metric, Sample
from prometheus_client.registry import Collector

from spangauge.base.metrics.labels import AgentKey

Labels = tuple[str, ...]


class AgentFamily(Metric):
    """A counter or gauge with series for each agent. `rows` has its values by their further labels."""

    def __init__(self, name: str, help_text: str, kind: str, labels: Labels) -> None:
        self.name, self.documentation, self.type, self.unit = name, help_text, kind, ""
        self.rows: defaultdict[AgentKey, dict[Labels, float]] = defaultdict(dict)
        self._labels = labels
        self._series = f"{name}_total" if kind == "counter" else name

    @property
    def samples(self) -> list[Sample]:  # type: ignore[override]
        names = AgentKey._fields + self._labels
        return [
            Sample(self._series, dict(zip(names, key + labels, strict=True)), float(value))
            for key, values in self.rows.items()
            for labels, value in values.items()
        ]

    def text(self) -> bytes:
        series, names = self._series, self._labels
        lines = [f"# HELP {series} {self.documentation}\n# TYPE {series} {self.type}\n"]
        for key, values in self.rows.items():
            start = f"{series}{{{_pairs(AgentKey._fields, key)[1:]}"
            lines += [f"{start}{_pairs(names, labels)}}} {value + 0.0}\n" for labels, value in values.items()]
        return "".join(lines).encode()


class AgentDistribution(Metric):
    """A histogram or summary for each agent. With `bounds`, it is a histogram."""

    def __init__(self, name: str, help_text: str, labels: Labels = (), bounds: Labels = ()) -> None:
        self.name, self.documentation, self.unit = name, help_text, ""
        self.type = "histogram" if bounds else "summary"
        self._labels, self._bounds = AgentKey._fields + labels, bounds
        self._rows: list[tuple[Labels, list[tuple[str, Labels, float]]]] = []

    def add(self, labels: Labels, counts: Sequence[int], total: float) -> None:
        """Takes the count in each bucket, or a summary's only one."""
        up_to = zip(self._bounds, accumulate(counts), strict=False)
        buckets: list[tuple[str, Labels, float]] = [("_bucket", (bound,), count) for bound, count in up_to]
        self._rows.append((labels, [*buckets, ("_count", (), sum(counts)), ("_sum", (), total)]))

    @property
    def samples(self) -> list[Sample]:  # type: ignore[override]
        names = (*self._labels, "le")
        return [
            Sample(self.name + suffix, dict(zip(names, labels + bound, strict=False)), float(value))
            for labels, series in self._rows
            for suffix, bound, value in series
        ]

    def text(self) -> bytes:
        name = self.name
        lines = [f"# HELP {name} {self.documentation}\n# TYPE {name} {self.type}\n"]
        for labels, series in self._rows:
            pairs = _pairs(self._labels, labels)[1:]
            lines += [
                f"{name}{suffix}{{{pairs}{_pairs(('le',), bound) if bound else ''}}} {value + 0.0}\n"
                for suffix, bound, value in series
            ]
        return "".join(lines).encode()


@lru_cache(maxsize=16384)
def _pairs(names: Labels, values: Labels) -> str:
    escaped = (value.replace("\\", r"\\").replace("\n", r"\n").replace('"', r"\"") for value in values)
    return "".join(f',{name}="{value}"' for name, value in zip(names, escaped, strict=True))


class _Collected(Collector):
    def __init__(self, family: Metric) -> None:
        self._family = family

    def collect(self) -> Iterator[Metric]:
        yield self._family


def exposition(registry: CollectorRegistry) -> bytes:
    """Everything in the registry, in Prometheus's text format."""
    return b"".join(
        family.text()
        if isinstance(family, AgentFamily | AgentDistribution)
        else generate_latest(_Collected(family))
        for family in registry.collect()
    )
