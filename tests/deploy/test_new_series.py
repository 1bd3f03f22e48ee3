"""The dashboards and alerts count what a series held at its first scrape, and only if that is new."""

import re

import pytest
import yaml
from prometheus_client import CollectorRegistry, Gauge

from spangauge.base.metrics.exposition import exposition
from spangauge.worker.counters import RunCounters
from spangauge_scorers import Run
from tests.deploy.grafana.dashboard_queries import DASHBOARDS, Pattern, filled, queries_in
from tests.support.prometheus import DEPLOY, GROUP_ORDER, promtool
from tests.support.records import verdict
from tests.support.shared import CHECKOUT


class History:
    """Real counters on an injected clock, scraped once a minute."""

    def __init__(self, directory):
        self._directory, self._scrapes = directory, []
        self.restart()

    @property
    def now(self):
        return 60 * len(self._scrapes)

    def restart(self, instance="a", started_s_ago=30):
        self._instance, self._registry = instance, CollectorRegistry()
        self._counters = RunCounters(1000, lambda: self.now)
        self._registry.register(self._counters)
        for name, value in (("spangauge_info", 1), ("process_start_time_seconds", self.now - started_s_ago)):
            Gauge(name, "", registry=self._registry).set(value)

    def send(self, version, runs, scores=(), complete=True):
        self._counters.count([(Run(agent="a", version=version, complete=complete), scores)] * runs)

    def scrape(self, times=1, labels=""):
        target = f'job="spangauge",instance="{self._instance}",{labels}'
        lines = re.findall(r"(?m)^(\w+)(?:\{(.*)\})? (\S+)$", exposition(self._registry).decode())
        self._scrapes += [{f"{name}{{{target}{own}}}": value for name, own, value in lines}] * times

    def fail_to_scrape(self):
        self._scrapes.append({})

    def check(self, wanted):
        """Each query's sum at the last scrape. None stands for no series."""
        series = [
            {"series": name, "values": " ".join(scrape.get(name, "stale") for scrape in self._scrapes)}
            for name in set().union(*self._scrapes)
        ]
        checks = [
            {
                "expr": f"round(sum({query}))",
                "eval_time": f"{self.now - 60}s",
                "exp_samples": [] if value is None else [{"labels": "{}", "value": value}],
            }
            for query, value in wanted.items()
        ]
        case = {"interval": "1m", "input_series": series, "promql_expr_test": checks}
        file = self._directory / "test.yml"
        file.write_text(
            yaml.safe_dump({"rule_files": [str(DEPLOY / "rules.yml")], "tests": [case]} | GROUP_ORDER)
        )
        promtool("test", "rules", file)

    def check_runs(self, runs):
        """By the dashboard, the rules and the docs, for runs that came in the last quarter of an hour."""
        values = dict.fromkeys(("service_name", "environment"), Pattern(".*"))
        values |= {"__rate_interval": "15m", "__rate_interval_ms": "900000", "__interval": "59s"}
        panels = [
            query
            for name in ("spangauge-fleet", "spangauge-health")
            for where, query, _ in queries_in(DASHBOARDS[name])
            if where in ("Runs a minute A", "Runs stored A")
        ]
        page = (CHECKOUT / "docs/reference/metrics.md").read_text(encoding="utf-8")
        documented = re.search(r"(?s)## Counting new series.*?```promql(.*?)```", page)[1]
        queries = [documented, *(f"15 * ({filled(query, values)})" for query in panels)]
        queries += [f"spangauge:runs_{window}" for window in ("15m", "30m", "1h")]
        self.check(dict.fromkeys(queries, runs))


@pytest.fixture
def history(tmp_path):
    return History(tmp_path)


def test_short_jobs_with_a_version_each_are_all_counted(history):
    history.scrape(70)
    for job in range(6):
        history.send(str(job), 40)
        history.scrape(2)
    history.check({"increase(spangauge_runs_total[15m])": 0})
    history.check_runs(240)


@pytest.mark.parametrize("instance", ["a", "b"])
def test_runs_from_before_the_first_scrape_of_a_new_process_are_counted(history, instance):
    history.scrape(5)
    history.restart(instance)
    history.send("1", 40)
    history.scrape()
    history.check_runs(40)


def test_one_status_lists_a_service_whose_runs_all_went_wrong(history):
    history.send("1", 5, complete=False)
    history.scrape()
    variables = {each["name"]: each for each in DASHBOARDS["spangauge-agent"]["templating"]["list"]}
    query = filled(variables["service_name"]["query"], {}).removeprefix("query_result")
    read = re.search(r"spangauge_runs_total(\{.*?\})?", query)[0]
    history.check({query: 1, f"count({read})": 1})


def test_old_runs_are_not_new_after_a_scrape_that_failed(history):
    history.send("1", 1000)
    history.scrape(10)
    for _ in range(65):
        history.fail_to_scrape()
    history.scrape(5)
    history.check_runs(0)


def test_old_runs_are_not_new_to_a_new_prometheus_even_after_a_restart(history):
    history.restart(started_s_ago=86_400)
    history.send("1", 1000)
    history.scrape(5)
    history.check_runs(0)
    history.restart()
    history.scrape(2)
    history.check_runs(0)


def test_old_runs_are_not_new_when_the_target_gains_a_label(history):
    history.send("1", 1000)
    history.scrape(70)
    history.scrape(5, 'cluster="eu",')
    history.check_runs(0)


@pytest.mark.parametrize(("labels", "runs"), [("", 40), ('cluster="eu",', 0)])
def test_a_worker_that_has_gone_keeps_its_new_runs_and_gains_no_old_ones(history, labels, runs):
    history.send("1", 1000)
    history.scrape(70)
    history.send("2", runs)
    history.scrape(3, labels)
    history.restart("b")
    history.scrape(3)
    history.check_runs(runs)


def test_a_restart_does_not_hide_what_a_new_version_had_counted(history):
    history.scrape(70)
    for _ in range(2):
        history.send("1", 1)
        history.scrape(2)
        history.send("1", 99)
        history.scrape(2)
        history.restart()
    history.check({"count(spangauge:runs_15m >= 199)": 1})


@pytest.mark.parametrize(
    ("job", "alert"),
    [
        ({"scores": [verdict(True)]}, None),
        ({}, "AgentNotScored"),
        ({"scores": [verdict(True)], "complete": False}, "AgentRunsIncomplete"),
    ],
)
def test_alerts_see_short_jobs_with_a_version_each(history, job, alert):
    for number in range(10):
        history.send(str(number), 40, **job)
        history.scrape(5)
    firing = 'ALERTS{{alertstate="firing", alertname=~"{}"}}'.format
    history.check({firing(alert or "Agent.*"): alert and 1, firing("Agent.*"): alert and 1})
