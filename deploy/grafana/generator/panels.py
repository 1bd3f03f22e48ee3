"""The kinds of panel that the dashboards share."""

from collections.abc import Mapping, Sequence
from string import ascii_uppercase
from typing import Any, NamedTuple

from grafana_foundation_sdk.builders import common, dashboard, prometheus, stat, table, timeseries
from grafana_foundation_sdk.models import common as options
from grafana_foundation_sdk.models import dashboard as models
from grafana_foundation_sdk.models.prometheus import PromQueryFormat

PROMETHEUS = options.DataSourceRef(type_val="prometheus", uid="${datasource}")
SHARE = "percentunit"
FLEET_POINTS = 200
"""For charts that read every agent's series. With a point a pixel, 1,000 agents pass Prometheus's limit."""


class Column(NamedTuple):
    title: str
    query: str
    style: Mapping[str, Any] = {"unit": SHARE, "decimals": 1}


def page(uid: str, title: str, description: str) -> dashboard.Dashboard:
    others = dashboard.DashboardLink("spangauge").type(models.DashboardLinkType.DASHBOARDS)
    return (
        dashboard.Dashboard(f"spangauge: {title}")
        .uid(f"spangauge-{uid}")
        .description(description)
        .tags(["spangauge"])
        .time("now-6h", "now")
        .refresh("1m")
        .tooltip(models.DashboardCursorSync.CROSSHAIR)
        .link(others.tags(["spangauge"]).keep_time(True))
        .with_variable(dashboard.DatasourceVariable("datasource").label("Data source").type("prometheus"))
    )


def lay_out(board: dashboard.Dashboard, rows: Mapping[str, Sequence[Any]]) -> dashboard.Dashboard:
    for title, panels in rows.items():
        board.with_row(dashboard.Row(title))
        for panel in panels:
            board.with_panel(panel.datasource(PROMETHEUS))
    return board


def styled(style: Mapping[str, Any]) -> list[models.DynamicConfigValue]:
    return [models.DynamicConfigValue(id_val=name, value=value) for name, value in style.items()]


def _target(index: int, query: str) -> prometheus.Dataquery:
    return prometheus.Dataquery().ref_id(ascii_uppercase[index]).expr(query)


def number(title: str, description: str, unit: str, query: str, alarm: str | None = None) -> stat.Panel:
    """The value now. It takes the colour `alarm` from 1 upwards."""
    steps = [models.Threshold(color="text")] + ([models.Threshold(value=1, color=alarm)] if alarm else [])
    return (
        stat.Panel()
        .title(title)
        .description(description)
        .unit(unit)
        .span(6)
        .height(4)
        .graph_mode(options.BigValueGraphMode.NONE)
        .reduce_options(common.ReduceDataOptions().calcs(["lastNotNull"]))
        .thresholds(dashboard.ThresholdsConfig().mode(models.ThresholdsMode.ABSOLUTE).steps(steps))
        .with_target(_target(0, query).instant())
    )


def chart(title: str, description: str, unit: str, lines: Mapping[str, str]) -> timeseries.Panel:
    """`lines` maps a legend to its query."""
    legend = common.VizLegendOptions().show_legend(True).display_mode(options.LegendDisplayMode.LIST)
    tooltip = common.VizTooltipOptions().mode(options.TooltipDisplayMode.MULTI)
    panel = (
        timeseries.Panel()
        .title(title)
        .description(description)
        .unit(unit)
        .span(8)
        .height(8)
        .axis_soft_min(0)
        .legend(legend.placement(options.LegendPlacement.BOTTOM))
        .tooltip(tooltip.sort(options.SortOrder.DESCENDING))
    )
    for index, (name, query) in enumerate(lines.items()):
        panel.with_target(_target(index, query).range().legend_format(name))
    return panel


def with_note(panel: timeseries.Panel, text: str, query: str) -> timeseries.Panel:
    """Adds `text` to the legend for each series of `query`, and draws nothing."""
    index = len(panel.build().targets or ())
    note = _target(index, f"0 * ({query})").range().legend_format(text)
    unseen = {
        "color": {"mode": "fixed", "fixedColor": "text"},
        "custom.lineWidth": 0,
        "custom.showPoints": "never",
        "custom.hideFrom": {"legend": False, "tooltip": True, "viz": False},
    }
    return panel.with_target(note).override_by_query(ascii_uppercase[index], styled(unseen))


def recorded_chart(title: str, description: str, unit: str, lines: Mapping[str, str]) -> timeseries.Panel:
    """A chart of what the rules' group spangauge-dashboards records, once a minute."""
    # The offset gives a new Prometheus time for its first evaluation.
    is_missing = "absent(spangauge:dashboard_rules_loaded) and on () spangauge_info offset 2m"
    hint = "Blank where Prometheus had not loaded the current deploy/prometheus/rules.yml"
    panel = chart(title, description, unit, lines).interval("1m").max_data_points(FLEET_POINTS)
    return with_note(panel, hint, is_missing)


def listing(title: str, description: str, labels: Sequence[str], columns: Sequence[Column]) -> table.Panel:
    """A row for each set of `labels`, which every column's query must group by."""
    panel = table.Panel().title(title).description(description).span(24).height(8)
    titles = {label: label.removesuffix("_name").capitalize() for label in labels}
    for index, column in enumerate(columns):
        panel.with_target(_target(index, column.query).instant().format(PromQueryFormat.TABLE))
        panel.override_by_name(column.title, styled(column.style))
        titles[f"Value #{ascii_uppercase[index]}"] = column.title
    arrangement = {
        "excludeByName": {"Time": True},
        "indexByName": {name: place for place, name in enumerate(titles)},
        "renameByName": titles,
    }
    return panel.transformations(
        [
            models.DataTransformerConfig(id_val="merge", options={}),
            models.DataTransformerConfig(id_val="organize", options=arrangement),
        ]
    )
