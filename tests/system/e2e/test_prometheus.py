import pytest

from spangauge.demo.stage import AgentProcess, demo_config
from tests.support.prometheus import DEPLOY, promtool, run_prometheus
from tests.support.service import ServiceProcess, wait_until

PASS_RATIO = 'spangauge_quality_pass_ratio{agent="travel_agent", scorer="tool_trajectory"}'
SAMPLES = 'spangauge_quality_samples{agent="travel_agent", scorer="tool_trajectory"}'


def test_the_shipped_configuration_is_valid():
    assert "SUCCESS" in promtool("check", "config", DEPLOY / "prometheus.yml")


@pytest.mark.slow
def test_the_shipped_rules_pass_their_cases():
    assert "SUCCESS" in promtool("test", "rules", *DEPLOY.glob("*.test.yml"))


def test_a_bad_release_of_a_real_agent_lowers_the_gauge_and_fires_the_alert(tmp_path):
    # A long window, so that the alert's minimum of runs is met however slow the machine is.
    config = demo_config(tmp_path) | {"metrics": {"window": "15m"}}
    with (
        ServiceProcess(tmp_path, config) as service,
        run_prometheus(tmp_path / "prometheus", service.web_port) as prometheus,
        AgentProcess(service.grpc_endpoint, tmp_path / "agent.log") as agent,
    ):

        def enough_runs():
            agent.check()
            return (prometheus.value(SAMPLES) or 0) >= 30

        def trajectory_alerts():
            wanted = {"alertname": "AgentQualityLow", "scorer": "tool_trajectory"}
            return [a for a in prometheus.alerts("firing") if wanted.items() <= a["labels"].items()]

        agent.release("1")
        wait_until(enough_runs, "30 scored runs", interval=0.25)
        assert prometheus.value(PASS_RATIO) >= 0.85
        assert [a["labels"]["alertname"] for a in prometheus.alerts("firing")] == ["SpangaugeWatchdog"]

        agent.release("2")
        (alert,) = wait_until(trajectory_alerts, "the alert", interval=0.25)
        assert alert["labels"] == {
            "alertname": "AgentQualityLow",
            "severity": "warning",
            "service_name": "travel-app",
            "environment": "demo",
            "agent": "travel_agent",
            "scorer": "tool_trajectory",
        }
        assert prometheus.value(PASS_RATIO) < 0.8
        assert service.metric("spangauge_scores_total", version="2", outcome="fail") > 0
        assert not service.metric("spangauge_scores_total", outcome="skipped")
        assert not service.metric("spangauge_scores_total", outcome="error")
        assert promtool("check", "metrics", stdin=service.metrics_text()) == ""
