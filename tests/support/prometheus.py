"""A real Prometheus with the shipped configuration and rules, on a faster clock."""

import json
import re
import subprocess
from contextlib import contextmanager

import httpx
import yaml

from tests.support.programs import require_program
from tests.support.service import wait_until
from tests.support.shared import CHECKOUT

DEPLOY = CHECKOUT / "deploy" / "prometheus"
GROUP_ORDER = {"group_eval_order": ["spangauge-agents", "spangauge-dashboards"]}
"""For promtool, which otherwise picks an order at random. The second group reads the first."""


def promtool(*arguments, stdin=None):
    """Runs promtool and fails with what it said unless it is content."""
    command = [require_program("promtool"), *map(str, arguments)]
    done = subprocess.run(command, input=stdin, capture_output=True, text=True, timeout=60)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout + done.stderr


class Prometheus:
    def __init__(self, client, directory):
        self._client = client
        self._directory = directory

    def scrape(self, web_port):
        """Replaces the target, as service discovery does when a process comes back elsewhere."""
        _write_target(self._directory, web_port)

    def query(self, expression):
        """The instant vector, as (labels, value) pairs."""
        found = self._get("/api/v1/query", query=expression)["result"]
        return [(series["metric"], float(series["value"][1])) for series in found]

    def query_range(self, expression, start, end, step):
        """Every point, as (labels, value) pairs."""
        found = self._get("/api/v1/query_range", query=expression, start=start, end=end, step=step)["result"]
        return [(series["metric"], float(value)) for series in found for _, value in series["values"]]

    def value(self, expression):
        """The value of a query that gives one series, or None if it gives none."""
        found = self.query(expression)
        assert len(found) <= 1, found
        return found[0][1] if found else None

    def alerts(self, state=None):
        return [alert for alert in self._get("/api/v1/alerts")["alerts"] if state in (None, alert["state"])]

    def _get(self, path, **query):
        return self._client.get(path, params=query).raise_for_status().json()["data"]


def _write_target(directory, web_port):
    draft = directory / "targets.draft"
    draft.write_text(json.dumps([{"targets": [f"127.0.0.1:{web_port}"]}]))
    draft.replace(directory / "targets.json")


@contextmanager
def listening(command, directory, ready=""):
    """Runs Prometheus or Alertmanager on a free port, and gives its address once its log says `ready`."""
    log = directory / "server.log"
    with log.open("wb") as output:
        command = [*command, "--web.listen-address=127.0.0.1:0"]
        process = subprocess.Popen(command, cwd=directory, stdout=output, stderr=output)

    def address():
        text = log.read_text()
        assert process.poll() is None, text
        return ready in text and re.search(r'"Listening on".* address=(127\.0\.0\.1:\d+)', text)

    try:
        yield wait_until(address, f"{command[0]} to start")[1]
    finally:
        process.kill()
        process.wait()


@contextmanager
def run_prometheus(directory, web_port, alertmanager=None):
    """Scrapes `web_port`. Only the addresses, the intervals and each `for` differ from deploy/."""
    program = require_program("prometheus")
    directory.mkdir(parents=True, exist_ok=True)
    config = yaml.safe_load((DEPLOY / "prometheus.yml").read_text())
    config["global"] = {"scrape_interval": "500ms", "evaluation_interval": "500ms"}
    del config["scrape_configs"][0]["static_configs"]
    config["scrape_configs"][0]["file_sd_configs"] = [{"files": ["targets.json"], "refresh_interval": "1s"}]
    _write_target(directory, web_port)
    targets = [alertmanager] if alertmanager else []
    config["alerting"]["alertmanagers"][0]["static_configs"] = [{"targets": targets}]
    (directory / "prometheus.yml").write_text(yaml.safe_dump(config))
    for name in config["rule_files"]:
        # Not less: Prometheus takes 5 s to discover its first target, and until then spangauge looks down.
        rules = re.sub(r"(?m)^(\s+for:) \w+$", r"\1 8s", (DEPLOY / name).read_text())
        (directory / name).write_text(re.sub(r"(?m)^\s+interval: \w+\n", "", rules))

    flags = ["--config.file=prometheus.yml", "--storage.tsdb.path=tsdb", "--rules.alert.resend-delay=1s"]
    with (
        listening([program, *flags], directory, ready="ready to receive") as address,
        httpx.Client(base_url=f"http://{address}", trust_env=False, timeout=30) as client,
    ):
        yield Prometheus(client, directory)
