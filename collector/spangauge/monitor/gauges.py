"""The monitor's state as Prometheus gauges."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import chain

from prometheus_client.core import CounterMetricFamily, Metric
from prometheus_client.registry import Collector

from spangauge.base.metrics.exposition import AgentFamily
from spangauge.base.metrics.labels import OTHER_AGENTS, label_value
from spangauge.detection.incidents.slices import RELEASE_DIMENSIONS, TOOL, Slice
from spangauge.monitor.agent import AgentState
from spangauge.monitor.monitor import Monitor

SCORER, INCIDENT = ("scorer",), ("incident", "kind", "scorer")
GAUGES = {
    "quality_score": (SCORER, "The mean score in the recent window."),
    "quality_pass_ratio": (SCORER, "The share of scored runs in the recent window that passed."),
    "quality_pass_ratio_lower": (SCORER, "The lower end of the pass ratio's 95% interval."),
    "quality_pass_ratio_upper": (SCORER, "The upper end of the pass ratio's 95% interval."),
    "quality_samples": (SCORER, "Runs in the recent window that passed or failed."),
    "quality_baseline": (SCORER, "The healthy level of the mean score."),
    "degraded": (SCORER, "1 while the scorer has an open incident."),
    "drifting": (("signal",), "1 while this side of the agent's behaviour is unlike its baseline."),
    "incident_info": ((*INCIDENT, "cause", "slice"), "1 for each open incident."),
    "incident_baseline": (INCIDENT, "An open incident's level before the change."),
    "incident_current": (INCIDENT, "An open incident's level now."),
    "incident_worst": (INCIDENT, "An open incident's worst level."),
    "incident_held": (INCIDENT, "1 while the latest runs are too unlike an incident's to show a recovery."),
    "incident_start_timestamp_seconds": (
        INCIDENT,
        "When an open incident's change is estimated to have begun.",
    ),
    "agent_info": (("team",), "1 for each agent whose runs name a team."),
    "last_run_timestamp_seconds": ((), "When the latest run closed."),
}

Sample = tuple[str, tuple[str, ...], float]


def public_dimensions(public_attributes: Iterable[str]) -> set[str]:
    """The dimensions whose values may leave the service without a token."""
    return {*RELEASE_DIMENSIONS, TOOL, *public_attributes}


class MonitorGauges(Collector):
    def __init__(self, monitor: Monitor, public_attributes: Iterable[str] = ()) -> None:
        self._monitor = monitor
        self._public = public_dimensions(public_attributes)

    def collect(self) -> Iterator[Metric]:
        families = {
            name: AgentFamily(f"spangauge_{name}", help_text, "gauge", labels)
            for name, (labels, help_text) in GAUGES.items()
        }
        with self._monitor.agents() as agents:
            causes = {
                key: _label((cause.dimension, cause.value), self._public)
                for key, cause in self._monitor.causes.items()
            }
            for state in agents:
                for name, labels, value in chain(_quality(state), _detection(state, causes, self._public)):
                    families[name].rows[state.key][labels] = value
        yield from families.values()
        yield CounterMetricFamily(
            "spangauge_runs_unwatched", "Runs of agents past the cap on agents.", self._monitor.unwatched_runs
        )


def _quality(state: AgentState) -> Iterator[Sample]:
    if state.key != OTHER_AGENTS:  # the pool has no team, and its silence is good news
        if state.last_run_at is not None and state.standing_runs:
            yield "last_run_timestamp_seconds", (), state.last_run_at
        if state.team:
            yield "agent_info", (state.team,), 1
    for scorer, window in state.windows.items():
        if quality := window.quality():
            yield "quality_score", (scorer,), quality.score
            yield "quality_pass_ratio", (scorer,), quality.pass_ratio
            yield "quality_pass_ratio_lower", (scorer,), quality.lower
            yield "quality_pass_ratio_upper", (scorer,), quality.upper
            yield "quality_samples", (scorer,), quality.samples


def _detection(state: AgentState, causes: Mapping[str, str], public: set[str]) -> Iterator[Sample]:
    watch = state.watch
    changed = {(incident.kind, incident.scorer) for incident in watch.incidents.values()}
    for scorer, baseline in watch.baselines().items():
        yield "quality_baseline", (scorer,), baseline
    for scorer in {*watch.latest, *(name for kind, name in changed if kind == "degradation")}:
        yield "degraded", (scorer,), ("degradation", scorer) in changed
    for signal in {*watch.drifts, *(name for kind, name in changed if kind == "drift")}:
        yield "drifting", (label_value(signal),), ("drift", signal) in changed
    for incident in watch.incidents.values():
        labels = (incident.id, incident.kind, label_value(incident.scorer))
        within = _label(incident.slice, public) if incident.slice else ""
        yield "incident_info", (*labels, causes.get(incident.id, within), within), 1
        yield "incident_baseline", labels, incident.baseline
        yield "incident_current", labels, incident.current
        yield "incident_worst", labels, incident.worst
        yield "incident_held", labels, incident.stays_open_because is not None
        yield "incident_start_timestamp_seconds", labels, incident.started_at


def _label(named: Slice, public: set[str]) -> str:
    """Anyone may read /metrics, and an attribute's value may be a customer's name or words."""
    return label_value("=".join(named) if named[0] in public else named[0])
