import itertools
import math
import random
import time

import pytest

from deploy.grafana.generator import OUTPUT, rendered
from tests.deploy.grafana.dashboard_queries import DASHBOARDS, choose, filled, queries_in
from tests.support.agent_runs import agent_runs
from tests.support.judge_server import JudgeServer, Status, instance_of
from tests.support.otlp import receivers
from tests.support.prometheus import run_prometheus
from tests.support.service import ServiceProcess, wait_until
from tests.support.traffic import Sender

AGENT = 'Bob\'s "c++" (v2) a.b\\c|d [여행] $1'
SERVICE = "shop/eu.*"
REGRESSED = {"agent": AGENT, "service": SERVICE}


def test_the_committed_json_is_current():
    committed = {path.name: path.read_text(encoding="utf-8") for path in OUTPUT.iterdir()}
    assert committed == rendered(), "run `make dashboards`"


@pytest.mark.parametrize("name", DASHBOARDS)
def test_panels_fit_the_grid_without_overlap(name):
    places = [panel["gridPos"] for panel in DASHBOARDS[name]["panels"]]
    cells = [
        cell
        for at in places
        for cell in itertools.product(range(at["x"], at["x"] + at["w"]), range(at["y"], at["y"] + at["h"]))
    ]
    assert len(cells) == len(set(cells))
    assert max(x for x, _ in cells) == 23


@pytest.fixture(scope="module")
def prometheus(tmp_path_factory):
    """It has watched a bad release of an agent with no environment, whose twins stayed healthy."""
    directory, chance, calls = tmp_path_factory.mktemp("grafana"), random.Random(5), itertools.count()
    with (
        JudgeServer(lambda request: instance_of(request.schema) if next(calls) % 4 else Status(400)) as judge,
        receivers(directory) as backend,
    ):
        config = {
            "judge": judge.settings(),
            "budget": {"calls_per_day": 100_000},
            "prices": [
                {"model": name, "input": 1, "output": 2} for name in ("small", judge.settings()["model"])
            ],
            "assembly": {"settle": "100ms"},
            "evaluation_events": {"endpoint": backend.url},
            "scorers": ["tool_errors", {"type": "safety", "sample": 0.2}],
        }
        with (
            ServiceProcess(directory / "service", config) as service,
            run_prometheus(directory / "prometheus", service.web_port) as prometheus,
            Sender(service) as sender,
        ):
            sender.send(agent_runs(chance, 400, **REGRESSED, ago_s=400, model="small"))
            sender.send(agent_runs(chance, 7, **REGRESSED, environment="prod (eu)"))
            sender.send(agent_runs(chance, 3, agent=AGENT, service="shop/eu-west"))
            sender.send(agent_runs(chance, 2, agent=AGENT, service=None))
            wait_until(lambda: prometheus.value("sum(spangauge_runs_total)") == 412, "the healthy runs")
            for ago_s in range(350, 0, -50):
                priced = {"model": "small"} if ago_s % 100 else {}
                sender.send(
                    agent_runs(chance, 50, **REGRESSED, **priced, version="2", broken=True, ago_s=ago_s)
                )
                sent = 412 + 400 - ago_s
                wait_until(
                    lambda sent=sent: prometheus.value("sum(spangauge_runs_total)") == sent, "a scrape"
                )
            wait_until(
                lambda: prometheus.value("count(group by (kind) (spangauge_incident_info))") == 2, "incidents"
            )
            yield prometheus


def data_of(prometheus, query, is_instant):
    now = time.time()
    found = prometheus.query(query) if is_instant else prometheus.query_range(query, now - 120, now, step=1)
    return [(labels, value) for labels, value in found if math.isfinite(value)]


def agent_data(prometheus, title, **choices):
    dashboard = DASHBOARDS["spangauge-agent"]
    values = choose(dashboard, prometheus, agent=AGENT, scorer="tool_errors", **choices)
    [(query, is_instant)] = [rest for where, *rest in queries_in(dashboard) if where == title]
    return data_of(prometheus, filled(query, values), is_instant)


@pytest.mark.slow
def test_on_a_real_prometheus(prometheus, subtests):
    """One test, so that parallel test processes do not each stage the regression."""
    for name, dashboard in DASHBOARDS.items():
        choices = {"service_name": SERVICE} | ({"environment": "(none)"} if name == "spangauge-agent" else {})
        values = choose(dashboard, prometheus, **choices)
        for where, query, is_instant in queries_in(dashboard):
            is_note = query.startswith("0 * ")  # of missing rules, or of a scorer that never applies
            with subtests.test(f"{name}: {where} has data, and no note"):
                assert bool(data_of(prometheus, filled(query, values), is_instant)) != is_note
                assert all("instance" not in labels for labels, _ in prometheus.query(filled(query, values)))

    regressed = {"service_name": SERVICE, "environment": "(none)"}
    twins = [
        {"service_name": SERVICE, "environment": "prod (eu)"},
        {"service_name": "shop/eu-west"},
        {"service_name": "(none)"},
    ]
    assert agent_data(prometheus, "$scorer A", **regressed)[-1][1] == pytest.approx(400 / 750)
    for twin in twins:
        assert {value for _, value in agent_data(prometheus, "$scorer A", **twin)} == {1}
        assert agent_data(prometheus, "Degradations", **twin) == []
    releases = agent_data(prometheus, "Releases", **regressed)
    assert [labels["version"] for labels, _ in releases] == ["1", "2"]
    assert max(
        value for _, value in agent_data(prometheus, "Tokens in a run A", **regressed)
    ) == pytest.approx(1000)
    assert all(0.5 < value <= 1 for _, value in agent_data(prometheus, "Run duration B", **regressed))
