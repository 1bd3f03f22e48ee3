"""Every agent at a glance."""

from grafana_foundation_sdk.builders import common, table
from grafana_foundation_sdk.builders.dashboard import Dashboard

from .incidents import open_incidents
from .panels import FLEET_POINTS, SHARE, Column, chart, lay_out, listing, number, page, styled
from .queries import AGENT, Scope, chosen, naming_unset
from .variables import any_of, web_address

IDENTITY = ("agent", "service_name", "environment")
LEGEND = "{{agent}} {{service_name}} {{environment}}"
FLEET = Scope((chosen("service_name"), chosen("environment")))
STATE = {
    "custom.cellOptions": {"type": "color-text"},
    "mappings": [
        {
            "type": "value",
            "options": {
                "0": {"text": "No incident", "color": "text"},
                "1": {"text": "Degraded", "color": "red"},
            },
        }
    ],
}


def build() -> Dashboard:
    board = page("fleet", "Fleet", "Which agents need attention.")
    board.with_variable(any_of("service_name", Scope()))
    board.with_variable(any_of("environment", Scope((chosen("service_name"),))))
    board.with_variable(web_address())
    runs = FLEET.rate("runs_total", AGENT)
    now = [
        number(
            "Agents",
            "Agents that are being watched.",
            "short",
            f"count({FLEET.gauge('last_run_timestamp_seconds', AGENT)})",
        ),
        number(
            "Degraded",
            "Agents with a drop in quality.",
            "short",
            f"sum({FLEET.gauge('degraded', AGENT)})",
            "red",
        ),
        number(
            "Drifting",
            "Agents that behave differently.",
            "short",
            f"sum({FLEET.gauge('drifting', AGENT)})",
            "yellow",
        ),
        number("Runs a minute", "Of all these agents.", "short", f"60 * {FLEET.rate('runs_total')}"),
        open_incidents(FLEET, *IDENTITY),
        _scorers(),
    ]
    trends = [
        chart(
            "Furthest below baseline",
            "For each agent, the lowest of its mean scores minus their baselines.",
            SHARE,
            {LEGEND: f"min by ({AGENT}) ({_change()})"},
        ),
        chart("Runs a minute", "By agent.", "short", {LEGEND: f"60 * {runs}"}),
        chart(
            "Runs that went wrong",
            "The share that ended in an error, or whose root span never came.",
            SHARE,
            {LEGEND: FLEET.share("runs_total", 'status=~"error|incomplete"', AGENT)},
        ),
        chart(
            "Cost an hour",
            "By agent, of the models that have a price.",
            "currencyUSD",
            {LEGEND: f"3600 * {FLEET.rate('cost_usd_total', AGENT)}"},
        ),
    ]
    return lay_out(board, {"Now": now, "Over time": [each.max_data_points(FLEET_POINTS) for each in trends]})


def _gauge(metric: str) -> str:
    return FLEET.gauge(metric, f"{AGENT}, scorer")


def _change() -> str:
    return f"{_gauge('quality_score')} - {_gauge('quality_baseline')}"


def _scorers() -> table.Panel:
    columns = [
        Column("State", _gauge("degraded"), STATE),
        Column("Mean score", _gauge("quality_score")),
        Column("Baseline", _gauge("quality_baseline")),
        Column("Change", _change()),
        Column("Pass ratio", _gauge("quality_pass_ratio")),
        Column("Runs scored", _gauge("quality_samples"), {"unit": "short"}),
    ]
    cells = {"agent": "Agent", "service_name": "Service", "environment": "Environment"}
    choice = "&".join(f"var-{label}=${{__data.fields.{cell}:percentencode}}" for label, cell in cells.items())
    url = f"/d/spangauge-agent?{choice}&${{datasource:queryparam}}&${{__url_time_range}}"
    return (
        listing(
            "Quality",
            "Over the recent window. A scorer has no baseline while it is still learning one.",
            (*IDENTITY, "scorer"),
            [
                each._replace(query=naming_unset(each.query, "service_name", "environment"))
                for each in columns
            ],
        )
        .height(12)
        .sort_by([common.TableSortByFieldState().display_name("State").desc(True)])
        .override_by_name("Agent", styled({"links": [{"title": "Open the agent", "url": url}]}))
    )
