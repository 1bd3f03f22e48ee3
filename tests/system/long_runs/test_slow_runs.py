"""Runs that outlast the timeouts, which are scaled down here, and kills while they wait or are corrected."""

import random
import shutil
import time

import pytest

from tests.scoring.privacy.secret_forms import PASSWORD
from tests.support.planted import found_in
from tests.support.service import ServiceProcess, wait_until
from tests.support.shared import CHECKOUT
from tests.support.spans import agent, model, span, tool_loop, whole_run
from tests.system.long_runs.shop import QUICK, Shop, outcome

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    with ServiceProcess(tmp_path_factory.mktemp("quick"), QUICK) as service:
        yield service
        assert "Traceback" not in service.log


def test_a_run_that_waited_for_an_approval_is_corrected(service):
    shop, spans = Shop(service), tool_loop([{"order": 1}, {"approved": True}])
    shop.send(spans[:3])
    [crashed] = shop.wait_for("incomplete")
    assert outcome(crashed, "completion") == "fail"
    wait_until(shop.monitored, "the crash in the gauges")
    shop.send(spans[3:])
    shop.assert_as_if_at_once()
    assert service.get(f"/api/v1/runs/{shop.trace_id(spans[0]).hex()}-{1:016x}").json()["complete"]
    assert service.metric("spangauge_runs_total", service_name=shop.name) == 1


def test_slow_sub_agents_end_up_in_their_orchestrator(service):
    shop = Shop(service)
    for turn, number in enumerate((10, 20, 30)):
        shop.send(whole_run(number, 1, at=1 + 70 * turn, name="researcher"))
        shop.wait_for(*["ok"] * (turn + 1))
    shop.send([model(2, 1, start=211, end=212), agent(1, name="boss", end=212)])
    [run] = shop.assert_as_if_at_once()
    assert run["agent"] == "boss"


def test_a_kill_while_a_run_is_on_disk_changes_nothing(tmp_path):
    with ServiceProcess(tmp_path) as service:
        shop, spans = Shop(service), tool_loop([{"order": 1}, {"approved": True}])
        shop.send(spans[:3])
        wait_until(lambda: service.metric("spangauge_inbox_requests") == 0, "the run to leave the inbox")
        service.kill()
        service.start()
        assert shop.runs() == []
        shop.send(spans[3:])
        shop.assert_as_if_at_once()


def test_a_kill_between_a_request_and_its_background_task_changes_nothing(tmp_path):
    with ServiceProcess(tmp_path, QUICK) as service:
        shop = Shop(service)
        shop.send([span(1, end=0.1)])
        wait_until(lambda: service.metric("spangauge_inbox_requests") == 0, "the request to leave the inbox")
        service.kill()
        service.start()
        shop.send(tool_loop([{"order": 1}])[:-1])
        (twin := Shop(service)).send(shop.sent)
        [run] = shop.wait_for("ok")
        assert ([run], outcome(run, "completion")) == (twin.wait_for("ok"), "pass")


def test_kills_while_runs_are_corrected_change_nothing(tmp_path):
    chance, count = random.Random(0), 300
    runs = [whole_run(trace=number + 1) for number in range(count)]
    shutil.copy(CHECKOUT / "tests/system/faults/stalling_service.py", tmp_path)
    with ServiceProcess(tmp_path, QUICK, module="stalling_service") as service:
        shop = Shop(service)
        shop.send([span for run in runs for span in run[:2]])
        shop.wait_for(*["incomplete"] * count)
        shop.send([span for run in runs[:100] for span in run[2:]])
        wait_until((tmp_path / "stalled").exists, "a correction to reach its commit")
        service.kill()
        assert [statuses for statuses, _ in shop.totals().values()] == [{"incomplete": count}]
        service.start()
        for third in (1, 2):
            # Corrections begin one `settle` after the first request, and go on past the kill.
            for first in range(100 * third, 100 * (third + 1), 5):
                shop.send([span for run in runs[first : first + 5] for span in run[2:]])
            time.sleep(chance.uniform(0, 0.2))
            service.kill()
            service.start()
        shop.assert_as_if_at_once(count)


def test_a_secret_that_only_saved_spans_labelled_is_hidden_after_a_kill(tmp_path):
    spans = tool_loop([{"owner": "Imelda", "password": PASSWORD}], answer=f"Log in with {PASSWORD}")
    del spans[2].attributes["gen_ai.input.messages"]
    with ServiceProcess(tmp_path) as service:
        shop = Shop(service)
        shop.send(spans[:2])
        wait_until(lambda: found_in(service.data_dir, "Imelda", PASSWORD) == ["Imelda"], "a save", timeout=30)
        service.kill()
        service.start()
        shop.send(spans[2:])
        [run] = shop.assert_as_if_at_once()
        assert run["output"].startswith("Log in with <redacted:")


def results(run):
    return [call["result"] for call in run["tool_calls"]]


def test_a_daemons_early_run_is_corrected_after_many_more_and_a_kill(tmp_path):
    turns = [whole_run(10 * number, 5, at=20 * number) for number in range(1, 601)]
    late = turns[0].pop(1)
    with ServiceProcess(tmp_path, QUICK) as service:
        shop = Shop(service)
        for at in range(0, 600, 100):
            shop.send([each for turn in turns[at : at + 100] for each in turn])
        wait_until(lambda: len(shop.runs()) == 600, "the runs", interval=0.5)
        assert results(shop.runs()[0]) != [{"ok": True}]
        service.kill()
        service.start()
        shop.send([late, *turns[1][:2]])
        wait_until(lambda: results(shop.runs()[0]) == [{"ok": True}], "the correction", interval=0.5)
        assert list(map(results, shop.wait_for(*["ok"] * 600))) == [[{"ok": True}]] * 600
        assert not service.metric("spangauge_spans_ignored_total", reason="late")
        assert "Traceback" not in service.log
