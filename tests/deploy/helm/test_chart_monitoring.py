import json
import re
import shutil

import pytest
import yaml

from tests.support.helm import CHART, HelmError, helm, render
from tests.support.prometheus import DEPLOY, promtool


def test_a_packaged_chart_carries_the_rules_and_dashboards_of_deploy(tmp_path, everything):
    helm("package", CHART, "--destination", tmp_path)
    objects = render(everything["cluster"], chart=next(tmp_path.glob("*.tgz")))

    rules = objects.named("PrometheusRule", "spangauge")["spec"]
    for rule in (rule for group in rules["groups"] for rule in group["rules"]):
        rule["expr"] = re.sub(r'\{namespace=~"[^"]*"\}|namespace=~"[^"]*", ', "", rule["expr"])
        del rule["labels"]["namespace"]
        if not rule["labels"]:
            del rule["labels"]
    assert rules == yaml.safe_load((DEPLOY / "rules.yml").read_text())
    carried = {
        name: json.loads(text)
        for each in objects.of("ConfigMap")
        if "grafana_dashboard" in each["metadata"]["labels"]
        for name, text in each["data"].items()
    }
    sources = (DEPLOY.parent / "grafana" / "dashboards").iterdir()
    assert carried == {path.name: json.loads(path.read_text()) for path in sources}


@pytest.mark.parametrize("feature", ["prometheusRule", "dashboards"])
def test_a_checkout_without_links_is_refused(tmp_path, feature):
    chart = shutil.copytree(CHART, tmp_path / "chart", symlinks=True)
    for link in (chart / "files").iterdir():
        target = link.readlink()
        link.unlink()
        link.write_text(str(target))  # as git does where it cannot link
    with pytest.raises(HelmError, match="symbolic links"):
        render({feature: {"enabled": True}}, chart=chart)


@pytest.mark.parametrize("has_rules", [True, False])
def test_the_notes_ask_for_the_rules_if_the_dashboards_lack_them(tmp_path, has_rules):
    chart = shutil.copytree(CHART, tmp_path / "chart")
    notes = '{kind: Notes, text: {{ include (print .Template.BasePath "/NOTES.txt") . | toJson }} }'
    (chart / "templates" / "shown.yaml").write_text(notes)  # `helm template` leaves the notes out
    values = {"dashboards": {"enabled": True}, "prometheusRule": {"enabled": has_rules}}
    (shown,) = render(values, chart=chart).of("Notes")
    assert ("Set prometheusRule.enabled" in shown["text"]) != has_rules


def test_promtool_accepts_the_prometheus_rule(tmp_path, rendered):
    rules = tmp_path / "rules.yml"
    rules.write_text(yaml.safe_dump(rendered["cluster"].named("PrometheusRule", "spangauge")["spec"]))
    assert re.search(r"SUCCESS: [1-9]\d* rules", promtool("check", "rules", rules))


@pytest.mark.parametrize("mode", ["standalone", "cluster"])
def test_every_pod_is_scraped_once_as_the_job_that_the_rules_select(everything, mode):
    objects = render(everything[mode], release="quality")
    (monitor,), (rule,) = objects.of("ServiceMonitor"), objects.of("PrometheusRule")
    wanted = monitor["spec"]["selector"]["matchLabels"].items()
    (service,) = (each for each in objects.of("Service") if wanted <= each["metadata"]["labels"].items())
    (endpoint,) = monitor["spec"]["endpoints"]

    assert objects.selected(service["spec"]["selector"]) == set(objects.pods()) - {
        "quality-spangauge-migrate"
    }
    assert endpoint["port"] in [port["name"] for port in service["spec"]["ports"]]
    (job,) = (step["replacement"] for step in endpoint["relabelings"] if step["targetLabel"] == "job")
    queries = " ".join(each["expr"] for group in rule["spec"]["groups"] for each in group["rules"])
    assert set(re.findall(r'\bjob\s*[=!~]+\s*"[^"]*"', queries)) == {f'job="{job}"'}


def in_namespace(series, namespace):
    name, _, labels = series.partition("{")
    return f'{name}{{namespace="{namespace}", {labels or "}"}'


def check_rules_in_namespace(tmp_path, tests):
    manifests = helm(
        "template", "a", CHART, "--namespace", "ours", values={"prometheusRule": {"enabled": True}}
    )
    (rule,) = (each for each in yaml.safe_load_all(manifests) if each and each["kind"] == "PrometheusRule")
    (tmp_path / "rules.yml").write_text(yaml.safe_dump(rule["spec"]))
    (tmp_path / "test.yml").write_text(yaml.safe_dump({"rule_files": ["rules.yml"]} | tests))
    assert "SUCCESS" in promtool("test", "rules", tmp_path / "test.yml")


@pytest.mark.slow
@pytest.mark.parametrize("is_labelled", [True, False])
@pytest.mark.parametrize("file", sorted(DEPLOY.glob("*.test.yml")), ids=lambda file: file.name)
def test_every_alert_fires_as_in_deploy_with_the_releases_namespace(tmp_path, file, is_labelled):
    text = re.sub(r"values: (0x\d+)\}", r"values: '\1'}", file.read_text())  # not hexadecimal
    tests = json.loads(json.dumps(yaml.safe_load(text)))  # without shared anchors
    for test in tests["tests"]:
        for each in test.get("input_series", ()) if is_labelled else ():
            each["series"] = in_namespace(each["series"], "ours")
        for alert in (alert for check in test["alert_rule_test"] for alert in check.get("exp_alerts", ())):
            alert["exp_labels"]["namespace"] = "ours"
    check_rules_in_namespace(tmp_path, tests)


def test_another_namespace_neither_raises_an_alert_nor_hides_one(tmp_path):
    theirs = {'up{job="spangauge"}': "1x10", "spangauge_config_last_reload_successful": "0x10"}
    down = {
        "exp_labels": {"namespace": "ours", "severity": "critical"},
        "exp_annotations": {
            "summary": "spangauge does not answer, so quality is not being watched",
            "runbook": "docs/reference/alerts.md#spangaugedown",
        },
    }
    test = {
        "interval": "1m",
        "input_series": [{"series": in_namespace(s, "theirs"), "values": v} for s, v in theirs.items()],
        "alert_rule_test": [
            {"eval_time": "9m", "alertname": "SpangaugeDown", "exp_alerts": [down]},
            {"eval_time": "9m", "alertname": "SpangaugeConfigReloadFailed", "exp_alerts": []},
        ],
    }
    check_rules_in_namespace(tmp_path, {"tests": [test]})
