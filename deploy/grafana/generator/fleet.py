"""Every agent at a glance."""

from collections.abc import Callable

from grafana_foundation_sdk.builders import common, table, timeseries
from grafana_foundation_sdk.builders.dashboard import Dashboard

from .incidents import open_incidents
from .panels import SHARE, Column, lay_out, listing, number, page, recorded_chart, styled
from .queries import AGENT, Scope, chosen, naming_unset
from .variables import any_of, web_address

IDENTITY = ("agent", "service_name", "environment")
LEGEND = "{{agent}} {{service_name}} {{environment}}"
FLEET = Scope((chosen("service_name"), chosen("environment")))
LINES = {"[$__range] @ end()": 10, "[$__interval] @ end()": 5}
"""How many agents a chart picks by each window. Over a week, what began an hour ago would not stand out."""
FEW_RUNS = 10
"""In 15 minutes. An agent with this many ranks at half its value, so that one unlucky run takes no line."""
STATE = {
    "custom.cellOptions": {"type": "color-text"},
    "mappings": [
        {
            "type": "value",
            "options": {
                "0": {"text": "No incident", "color": "text"},
                "1": {"text": "Degraded", "color": "red"},
                "2": {"text": "Failing", "color": "red"},
            },
        }
    ],
}


def build() -> Dashboard:
    board = page("fleet", "Fleet", "Which agents need attention.")
    board.with_variable(any_of("service_name", Scope()))
    board.with_variable(any_of("environment", Scope((chosen("service_name"),))))
    board.with_variable(web_address())
    agents = f"count({FLEET.gauge('last_run_timestamp_seconds', AGENT)})"
    now = [
        number("Agents", "Agents that are being watched.", "short", agents).span(4),
        number(
            "Failing",
            "Agents that pass a scorer too seldom, whatever their baseline, as in the alert AgentQualityLow.",
            "short",
            f"count(group by ({AGENT}) ({_failing()})) or 0 * {agents}",
            "red",
        ).span(5),
        number(
            "Degraded",
            "Agents with a drop in quality.",
            "short",
            f"sum({FLEET.gauge('degraded', AGENT)})",
            "red",
        ).span(5),
        number(
            "Drifting",
            "Agents that behave differently.",
            "short",
            f"sum({FLEET.gauge('drifting', AGENT)})",
            "yellow",
        ).span(5),
        number("Runs a minute", "Of all these agents.", "short", f"60 * {FLEET.rate('runs_total')}").span(5),
        open_incidents(FLEET, *IDENTITY),
        _scorers(),
    ]
    return lay_out(board, {"Now": now, "Over time": _trends()})


def _trends() -> list[timeseries.Panel]:
    def mean(rule: str, window: str = "[$__interval]") -> str:
        return FLEET.recorded(f"agent_{rule}", AGENT, window)

    def total(rule: str, window: str) -> str:
        return f"sum by ({AGENT}) (sum_over_time({FLEET.select(f'spangauge:agent_{rule}')}{window}))"

    def weight(window: str) -> str:
        return f"(1 - {FEW_RUNS} / ({mean('runs_15m', window)} + {FEW_RUNS}))"

    def highest(line: str, rank: Callable[[str], str]) -> dict[str, str]:
        """`@ end()` picks the agents once. Picked at each point, hundreds would get a piece of a line."""
        picks = " or ".join(f"topk({count}, {rank(window)})" for window, count in LINES.items())
        return {LEGEND: f"{line} and ({picks})"}

    which = "At most {} agents: the {} {{}} over the time range, and the {} at its end.".format(
        sum(LINES.values()), *LINES.values()
    )
    return [
        recorded_chart(
            "Furthest below baseline",
            f"The lowest of an agent's mean scores minus their baselines. {which.format('worst')}",
            SHARE,
            highest(
                mean("score_change"), lambda window: f"-{total('score_change', window)} * {weight(window)}"
            ),
        ),
        recorded_chart(
            "Runs a minute",
            f"Averaged over 15 minutes. {which.format('busiest')}",
            "short",
            highest(f"{mean('runs_15m')} / 15", lambda window: total("runs_15m", window)),
        ),
        recorded_chart(
            "Runs that went wrong",
            "The share in 15 minutes that ended in an error, or whose root span never came. "
            + which.format("worst"),
            SHARE,
            highest(
                f"{mean('wrong_runs_15m')} / ({mean('runs_15m')} > 0)",
                lambda window: (
                    f"{mean('wrong_runs_15m', window)} / ({mean('runs_15m', window)} + {FEW_RUNS})"
                ),
            ),
        ),
        recorded_chart(
            "Cost an hour",
            f"Of the models that have a price, averaged over 15 minutes. {which.format('dearest')}",
            "currencyUSD",
            highest(f"4 * {mean('cost_usd_15m')}", lambda window: total("cost_usd_15m", window)),
        ),
    ]


def _failing() -> str:
    """The condition of AgentQualityLow, which needs no rules, or the alert itself, which a user may tune."""
    is_low = f"{_gauge('quality_pass_ratio')} < 0.8 and {_gauge('quality_samples')} >= 30"
    alert = FLEET.where('alertname="AgentQualityLow"', 'alertstate="firing"').select("ALERTS")
    return f"group by ({AGENT}, scorer) ({is_low} or {alert})"


def _gauge(metric: str) -> str:
    return FLEET.gauge(metric, f"{AGENT}, scorer")


def _change() -> str:
    return f"{_gauge('quality_score')} - {_gauge('quality_baseline')}"


def _scorers() -> table.Panel:
    columns = [
        Column("State", f"2 * {_failing()} or {_gauge('degraded')}", STATE),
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
