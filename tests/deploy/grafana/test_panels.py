"""What single panels show of a given history, by promtool."""

import pytest
import yaml

from tests.deploy.grafana.dashboard_queries import DASHBOARDS, Pattern, filled, queries_in
from tests.support.prometheus import DEPLOY, GROUP_ORDER, promtool

VALUES = dict.fromkeys(("service_name", "environment", "agent"), Pattern(".*"))
VALUES |= {"has_service_name": "1", "has_environment": "1", "__range": "2h", "__interval": "1m"}
VALUES |= {"__rate_interval": "5m", "__rate_interval_ms": "300000"}
UP = {"spangauge_info": "1x120"}
RECORDED_CHARTS = [
    (name, panel)
    for name in ("fleet", "health")
    for panel in DASHBOARDS[f"spangauge-{name}"]["panels"]
    if panel["type"] == "timeseries" and (name == "fleet" or panel["title"] == "Runs stored")
]


def query(dashboard, title, **values):
    """The last of that title, which is the chart if a number shares it."""
    queries = {where: text for where, text, _ in queries_in(DASHBOARDS[f"spangauge-{dashboard}"])}
    return filled(queries[title], VALUES | values)


@pytest.fixture
def check(tmp_path):
    def check(series, wanted, *, by="agent", at="2h", rules=DEPLOY / "rules.yml"):
        """`series` has a sample a minute. `wanted` gives each query's values, summed by one label."""
        checks = [
            {
                "expr": f"round(100 * sum by ({by}) ({text})) / 100",
                "eval_time": at,
                "exp_samples": [
                    {"labels": f'{{{by}="{name}"}}' if name else "{}", "value": value}
                    for name, value in values.items()
                ],
            }
            for text, values in wanted.items()
        ]
        inputs = [{"series": name, "values": values} for name, values in series.items()]
        case = {"interval": "1m", "input_series": inputs, "promql_expr_test": checks}
        file = tmp_path / "test.yml"
        file.write_text(
            yaml.safe_dump({"rule_files": [str(rules)] if rules else [], "tests": [case]} | GROUP_ORDER)
        )
        promtool("test", "rules", file)

    return check


def quality(agent, ratio, samples, degraded=0, scorer="s"):
    gauges = {"quality_pass_ratio": ratio, "quality_samples": samples, "degraded": degraded}
    return {
        f'spangauge_{name}{{agent="{agent}", scorer="{scorer}"}}': f"{value}x120"
        for name, value in (gauges | {"last_run_timestamp_seconds": 7200}).items()
        if value is not None
    }


def runs(agent, ok, error="0x120"):
    return {
        f'spangauge_runs_total{{agent="{agent}", status="{status}"}}': values
        for status, values in {"ok": ok, "error": error}.items()
    }


def lines_of(text):
    """1 for each series that has a point in the time range."""
    return f"count_over_time(({text})[2h:10m]) > bool 0"


@pytest.mark.parametrize("rules", [DEPLOY / "rules.yml", None])
def test_an_agent_is_failing_just_when_its_quality_is_low_enough_to_alert(check, rules):
    series = quality("born_broken", 0, 30) | quality("learning", 0.79, 30, degraded=None)
    series |= quality("few", 0, 29) | quality("fine", 0.8, 900) | quality("fell", 0.9, 900, degraded=1)
    states = {"born_broken": 2, "learning": 2, "fell": 1, "few": 0, "fine": 0}
    alerts = {"born_broken": 1, "learning": 1} if rules else {}
    wanted = {query("fleet", "Quality A"): states, query("fleet", "Failing A"): {"": 2}}
    check(series, wanted | {'ALERTS{alertname="AgentQualityLow"}': alerts}, rules=rules)


@pytest.mark.parametrize(
    ("series", "count"),
    [({}, {}), (quality("a", 1, 50), {"": 0}), (quality("a", 0, 50) | quality("a", 0, 50, 0, "t"), {"": 1})],
)
def test_failing_counts_agents_and_is_zero_only_while_some_are_watched(check, series, count):
    check(UP | series, {query("fleet", "Failing A"): count})


def test_failing_follows_an_alert_that_was_made_stricter(check, tmp_path):
    rules = tmp_path / "rules.yml"
    rules.write_text((DEPLOY / "rules.yml").read_text().replace("< 0.8", "< 0.95"))
    check(quality("a", 0.9, 50), {query("fleet", "Quality A"): {"a": 2}}, rules=rules)


def test_failing_rows_sort_to_the_top():
    [table] = [each for each in DASHBOARDS["spangauge-fleet"]["panels"] if each["title"] == "Quality"]
    [state] = [each for each in table["fieldConfig"]["overrides"] if each["matcher"]["options"] == "State"]
    [[names]] = [each["value"] for each in state["properties"] if each["id"] == "mappings"]
    assert table["options"]["sortBy"] == [{"displayName": "State", "desc": True}]
    assert names["options"][max(names["options"])] == {"text": "Failing", "color": "red"}


def test_charts_show_the_busiest_and_dearest_agents_and_one_that_just_began(check):
    series = UP | runs("new", "_x110 900x10") | {'spangauge_cost_usd_total{agent="new"}': "_x110 900x10"}
    for n in range(1, 21):
        series |= runs(n, f"0+{n}x120") | {f'spangauge_cost_usd_total{{agent="{n}"}}': f"0+{n}x120"}
    shown = {str(n): n for n in range(11, 21)} | {"new": 60}
    check(
        series,
        {
            query("fleet", "Runs a minute A"): shown,
            query("fleet", "Cost an hour A"): {agent: 60 * n for agent, n in shown.items()},
            lines_of(query("fleet", "Runs a minute A")): dict.fromkeys(shown, 1),
            query("health", "Runs stored A"): {"": 210 + 60},
        },
    )


def test_a_burst_between_two_points_is_counted(check):
    per_minute = query("fleet", "Runs a minute A", __interval="59m59s")
    check(UP | runs("a", "0x79 600x40"), {per_minute: {"a": 10}})


def test_the_worst_agents_are_not_crowded_out_by_busy_or_unlucky_ones(check):
    def agent(name, ok, error, score):
        gauges = {"score": score, "baseline": "1x120"}
        return runs(name, ok, error) | {
            f'spangauge_quality_{part}{{agent="{name}", scorer="s"}}': values
            for part, values in gauges.items()
        }

    series = UP | agent("small", "0+1x120", "0+1x120", "0.5x120")
    series |= agent("lately", "0+6x120", "0x104 4+4x15", "1x117 0.6x2")
    for n in range(16):
        series |= agent(f"busy{n}", "0+97x120", "0+3x120", "0.97x120")
        series |= agent(f"unlucky{n}", "0x120", "0x109 1x10", "_x110 0x10")
    worst = " and on (agent) spangauge_runs_total{agent=~'small|lately'}"
    wrong, below = (
        query("fleet", f"{title} A") for title in ("Runs that went wrong", "Furthest below baseline")
    )
    check(
        series,
        {
            f"({wrong}){worst}": {"small": 0.5, "lately": 0.4},
            f"({below}){worst}": {"small": -0.5, "lately": -0.4},
        }
        | {f"count({lines_of(text)}) <= bool 15": {"": 1} for text in (wrong, below)},
    )


@pytest.mark.parametrize(
    ("name", "panel"), RECORDED_CHARTS, ids=[each["title"] for _, each in RECORDED_CHARTS]
)
def test_a_chart_names_the_rules_only_while_they_are_missing(check, name, panel):
    hint = query(name, f"{panel['title']} B")
    assert "rules.yml" in panel["targets"][1]["legendFormat"]
    check(UP, {hint: {"": 0}}, rules=None)
    check(UP, {hint: {}}, rules=None, at="1m")
    check(UP, {hint: {}})


def test_unscored_has_no_line_for_a_scorer_that_never_applies(check):
    scorers = {
        "never": ("0x120", "0+4x120", "0x120"),
        "rising": ("0+3x120", "0+1x120", "0x120"),
        "stopped": ("0+4x60 240x59", "0x60 4+4x59", "0x120"),
        "broken": ("0x120", "0x120", "0+4x120"),
    }
    series = {
        f'spangauge_scores_total{{agent="a", scorer="{scorer}", outcome="{outcome}"}}': values
        for scorer, counts in scorers.items()
        for outcome, values in zip(("pass", "skipped", "error"), counts, strict=True)
    }
    lines = {"rising": 0.25, "stopped": 1, "broken": 1}
    check(
        series, {query("agent", "Unscored A"): lines, query("agent", "Unscored B"): {"never": 0}}, by="scorer"
    )


def test_charts_of_every_agent_cap_their_points():
    health = {each["title"]: each for each in DASHBOARDS["spangauge-health"]["panels"]}
    for panel in (*(each for _, each in RECORDED_CHARTS), health["Scorer errors"], health["Runs left out"]):
        assert panel["maxDataPoints"] <= 200


@pytest.mark.parametrize("name", ["spangauge-fleet", "spangauge-agent"])
def test_an_incidents_levels_are_not_rounded_to_fixed_decimals(name):
    [table] = [each for each in DASHBOARDS[name]["panels"] if each["title"] == "Open incidents"]
    styles = {each["matcher"]["options"]: each["properties"] for each in table["fieldConfig"]["overrides"]}
    assert styles["Baseline"] == styles["Now"] == [{"id": "unit", "value": "short"}]
