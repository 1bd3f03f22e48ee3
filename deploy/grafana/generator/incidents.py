"""Incidents as a table and as annotations, and releases as annotations."""

from grafana_foundation_sdk.builders import table
from grafana_foundation_sdk.builders.dashboard import AnnotationQuery

from .panels import PROMETHEUS, Column, listing, styled
from .queries import Scope

LEVEL = {"unit": "short"}  # fixed decimals would show the cost of a run as 0.00


def open_incidents(scope: Scope, *more_labels: str) -> table.Panel:
    labels = (*more_labels, "kind", "scorer", "cause", "incident")
    # A hand-over between monitors can briefly give an incident two causes.
    described = f"topk by (incident) (1, {scope.gauge('incident_info', ', '.join(labels))})"

    def value(metric: str) -> str:
        return f"{described} * on (incident) group_left () {scope.gauge(metric, 'incident')}"

    link = {"title": "Open the incident", "url": "${url:raw}/incidents/${__value.raw}", "targetBlank": True}
    return (
        listing(
            "Open incidents",
            "A degradation pages. Drift only informs, and its Scorer is the behaviour that changed.",
            labels,
            [
                Column("Baseline", value("incident_baseline"), LEVEL),
                Column("Now", value("incident_current"), LEVEL),
                Column(
                    "Began",
                    f"1000 * {value('incident_start_timestamp_seconds')}",
                    {"unit": "dateTimeFromNow"},
                ),
            ],
        )
        .height(6)
        .no_value("None")
        .override_by_name("Incident", styled({"links": [link]}))
    )


def annotations(scope: Scope) -> list[AnnotationQuery]:
    def mark(name: str, colour: str, title: str, query: str) -> AnnotationQuery:
        annotation = AnnotationQuery().name(name).datasource(PROMETHEUS).enable(True).icon_color(colour)
        return annotation.title_format(title).expr(query).step("1m")

    def while_open(kind: str) -> str:
        info = scope.where(f'kind="{kind}"').series("incident_info")
        return f"group by (incident, scorer, cause) (last_over_time({info}[$__interval]))"

    def versions(window: str) -> str:
        runs = scope.where('version!=""').series("runs_total")
        return f"group by (version) (last_over_time({runs}{window}))"

    # The estimate improves while an incident is open, so only the last one is drawn.
    start = scope.where('kind="degradation"').series("incident_start_timestamp_seconds")
    began = f"1000 * max by (incident, scorer) (last_over_time({start}[$__range] @ end()))"
    new_version = f"{versions('[$__interval]')} unless {versions('[1d] offset $__interval')}"
    return [
        mark("Degradations", "red", "{{scorer}} degraded", while_open("degradation")).text_format(
            "{{cause}}"
        ),
        mark("Estimated starts", "orange", "{{scorer}} began to fall", began).use_value_for_time(True),
        mark("Drift", "yellow", "{{scorer}} drifted", while_open("drift")).text_format("{{cause}}"),
        mark("Releases", "blue", "First run of version {{version}}", new_version),
    ]
