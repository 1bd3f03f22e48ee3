"""One agent in depth."""

from grafana_foundation_sdk.builders import timeseries
from grafana_foundation_sdk.builders.dashboard import Dashboard

from .incidents import annotations, open_incidents
from .panels import SHARE, chart, lay_out, page, styled, with_note
from .queries import Scope, chosen, chosen_or_unset
from .variables import any_of, one_of, one_or_unset, web_address

SERVICE = Scope((chosen_or_unset("service_name"),))
ENVIRONMENT = SERVICE.where(chosen_or_unset("environment"))
ONE = ENVIRONMENT.where(chosen("agent"))
SCORER = ONE.where(chosen("scorer"))


def build() -> Dashboard:
    board = page("agent", "Agent", "One agent's quality, and what may have changed it.")
    for variable in (
        *one_or_unset("service_name", Scope()),
        *one_or_unset("environment", SERVICE),
        one_of("agent", ENVIRONMENT),
        any_of("scorer", ONE, "quality_samples"),
        web_address(),
    ):
        board.with_variable(variable)
    for annotation in annotations(ONE):
        board.annotation(annotation)
    return lay_out(
        board,
        {
            "Incidents": [open_incidents(ONE)],
            "Quality": [_quality()],
            "Versions": _versions(),
            "Tools and coverage": _tools_and_coverage(),
            "Latency and tokens": _usage(),
            "Cost": _cost(),
        },
    )


def _quality() -> timeseries.Panel:
    def colour(name: str) -> dict[str, object]:
        return {"color": {"mode": "fixed", "fixedColor": name}}

    edge = colour("blue") | {
        "custom.lineWidth": 0,
        "custom.showPoints": "never",
        "custom.hideFrom": {"legend": True, "tooltip": False, "viz": False},
    }
    lines = {
        "Pass ratio": ("quality_pass_ratio", colour("blue") | {"custom.lineWidth": 2}),
        "95% upper": (
            "quality_pass_ratio_upper",
            edge | {"custom.fillBelowTo": "95% lower", "custom.fillOpacity": 15},
        ),
        "95% lower": ("quality_pass_ratio_lower", edge),
        "Mean score": ("quality_score", colour("purple")),
        "Baseline": (
            "quality_baseline",
            colour("purple") | {"custom.lineStyle": {"fill": "dash", "dash": [8, 8]}},
        ),
    }
    panel = chart(
        "$scorer",
        "The band is the pass ratio's 95% interval. The baseline is the healthy level of the mean score.",
        SHARE,
        {name: SCORER.gauge(metric) for name, (metric, _) in lines.items()},
    )
    for name, (_, style) in lines.items():
        panel.override_by_name(name, styled(style))
    return panel.min(0).max(1).span(24).repeat("scorer").repeat_direction("h").max_per_row(3)


def _versions() -> list[timeseries.Panel]:
    scored = SCORER.where('outcome=~"pass|fail"')
    return [
        chart(
            "Runs a minute",
            "By version.",
            "short",
            {"version {{version}}": f"60 * {ONE.rate('runs_total', 'version')}"},
        ),
        chart(
            "Pass ratio by version",
            "Noisy when runs are few. `spangauge compare` gives intervals.",
            SHARE,
            {
                "{{scorer}}, version {{version}}": scored.share(
                    "scores_total", 'outcome="pass"', "scorer, version"
                )
            },
        ).max(1),
        chart(
            "Runs that went wrong",
            "The share that ended in an error, or whose root span never came.",
            SHARE,
            {
                f"{status}, version {{{{version}}}}": ONE.share("runs_total", f'status="{status}"', "version")
                for status in ("error", "incomplete")
            },
        ),
    ]


def _tools_and_coverage() -> list[timeseries.Panel]:
    per_run = f"{ONE.rate('tool_calls_total', 'tool')} / on () group_left () ({ONE.rate('runs_total')} > 0)"
    return [
        chart("Tool calls in a run", "The mean, by tool.", "short", {"{{tool}}": per_run}),
        chart(
            "Tool errors",
            "The share of each tool's calls that failed.",
            SHARE,
            {"{{tool}}": ONE.share("tool_calls_total", 'status="error"', "tool")},
        ),
        _unscored(),
    ]


def _unscored() -> timeseries.Panel:
    def counted(outcomes: str) -> str:
        scores = ONE.where(f'outcome=~"{outcomes}"').series("scores_total")
        return f"group by (scorer) (max_over_time({scores}[$__range] @ end()) > 0)"

    # Over the whole range, so that a scorer which stops applying keeps its line as that rises to 100%.
    applies = counted("pass|fail|error")
    share = ONE.share("scores_total", 'outcome=~"error|skipped"', "scorer")
    panel = chart(
        "Unscored",
        "The share of scores that were skipped or broke. They count neither for nor against quality."
        " A scorer that has skipped every run is named, but has no line.",
        SHARE,
        {"{{scorer}}": f"{share} and {applies}"},
    )
    return with_note(panel, "{{scorer}} (always skipped)", f"{counted('skipped')} unless {applies}")


def _usage() -> list[timeseries.Panel]:
    tokens, runs = (ONE.rate(f"run_tokens_{part}", "direction") for part in ("sum", "count"))
    return [
        chart(
            "Run duration",
            "Percentiles of complete runs, estimated from a histogram.",
            "s",
            {f"p{level}": ONE.quantile(level / 100, "run_duration_seconds") for level in (50, 95, 99)},
        ),
        chart(
            "Tokens in a run",
            "The mean of the runs that report tokens.",
            "short",
            {"{{direction}}": f"{tokens} / ({runs} > 0)"},
        ),
        chart(
            "Tokens a minute",
            "The agent's own, without judges'.",
            "short",
            {"{{direction}}": f"60 * {tokens}"},
        ),
    ]


def _cost() -> list[timeseries.Panel]:
    return [
        chart(
            "Cost an hour",
            "By model, without judges.",
            "currencyUSD",
            {"{{model}}": f"3600 * {ONE.rate('cost_usd_total', 'model')}"},
        ),
        chart(
            "Cost of a run",
            "The mean of the runs whose whole cost is known.",
            "currencyUSD",
            {"mean": f"{ONE.rate('run_cost_usd_sum')} / ({ONE.rate('run_cost_usd_count')} > 0)"},
        ),
        chart(
            "Runs a minute without a price",
            "Add these models to `prices` in the configuration.",
            "short",
            {"{{model}}": f"60 * {ONE.rate('runs_unpriced_total', 'model')}"},
        ),
    ]
