"""The service is away for longer than the idle timeout, and longer than an SDK retries."""

import signal
import time

import pytest

from tests.support.service import ServiceProcess, wait_until
from tests.support.spans import whole_run
from tests.support.traffic import Sender
from tests.support.wire import spans_request

pytestmark = pytest.mark.slow

CONFIG = {"assembly": {"settle": "200ms", "idle_timeout": "8s"}, "scorers": ["completion"]}


def send(service, *spans):
    with Sender(service) as sender:
        sender.send(spans_request(spans))


def test_no_run_fails_for_a_freeze_or_a_downtime(tmp_path):
    retried, dropped, crashed = (whole_run(trace=trace) for trace in (1, 2, 3))
    with ServiceProcess(tmp_path / "a", CONFIG) as frozen, ServiceProcess(tmp_path / "b", CONFIG) as killed:
        send(frozen, *retried[:2], *dropped[:2])
        frozen.process.send_signal(signal.SIGSTOP)
        send(killed, *retried[:2], *dropped[:2])
        killed.kill()
        time.sleep(10.5)
        for service, bring_back in (
            (frozen, lambda: frozen.process.send_signal(signal.SIGCONT)),
            (killed, killed.start),
        ):
            bring_back()
            wait_until(lambda each=service: each.get("/readyz").is_success)
            send(service, *retried[2:], *crashed[:2])
        for service in (frozen, killed):
            runs = sorted(service.wait_for_runs(3), key=lambda run: run["id"])
            assert [run["scores"][0]["outcome"] for run in runs] == ["pass", "skipped", "fail"]
            assert "spangauge was unreachable" in service.get(f"/runs/{runs[1]['id']}").text
            assert service.metric("spangauge_scores_skipped_total", reason="limit") == 1
