"""Large runs and crowded traffic, with the stock settings."""

import base64
import json
import random

import pytest
from msgspec.structs import replace

from tests.support.kafka import run_kafka
from tests.support.planted import TOKEN, found_in
from tests.support.service import ServiceProcess, wait_until
from tests.support.spans import span, tool_loop, whole_run
from tests.system.long_runs.shop import Shop, outcome

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    with ServiceProcess(tmp_path_factory.mktemp("stock")) as service:
        yield service
        assert "Traceback" not in service.log
        assert not service.metric("spangauge_runs_total", status="incomplete")
        assert not service.metric("spangauge_spans_ignored_total")
        assert service.get("/api/v1/incidents").json()["incidents"] == []


def test_raw_spans_leave_the_disk_while_their_run_is_open_and_deletion_reaches_it(service):
    shop, deleted = Shop(service), Shop(service)
    *steps, root = tool_loop([{"owner": "Imelda"}], answer=f"Use {TOKEN}")
    shop.send(steps)
    *private, private_root = tool_loop([{"owner": "Bartholomew"}])
    deleted.send(private)

    def on_disk():
        return found_in(service.data_dir, TOKEN, "Imelda", "Bartholomew")

    assert TOKEN in on_disk()
    wait_until(lambda: on_disk() == ["Imelda", "Bartholomew"], "the key to go", timeout=20, interval=0.5)
    assert shop.runs() == []
    assert service.delete_runs(trace_id=deleted.trace_id(root).hex())["overwritten"]
    assert on_disk() == ["Imelda"]
    assert "0 stored and 1 open" in service.log

    deleted.send([private_root])
    shop.send([root])
    [run] = shop.assert_as_if_at_once()
    assert outcome(run, "data_leak") == "fail"
    assert deleted.runs() == []
    wait_until(lambda: on_disk() == ["Imelda"], "the inbox to empty", timeout=20, interval=0.5)


def test_thirty_coding_agents_resend_a_growing_history(service):
    results = [{"file": f"line {number} " * 620} for number in range(60)]
    spans, crowd, alone = tool_loop(results), Shop(service), Shop(service)
    for step in spans:
        crowd.send([replace(step, trace_id=number.to_bytes(16)) for number in range(1, 31)])
    alone.send(spans)
    [wanted] = alone.wait_for("ok")
    assert [call["result"] for call in wanted["tool_calls"]] == results
    assert outcome(wanted, "completion") == "pass"
    wait_until(lambda: crowd.monitored() == 30, "the runs in the gauges", interval=0.5)
    ids = {key: wanted[key] for key in ("id", "trace_id")}
    assert [run | ids for run in crowd.runs()] == [wanted] * 30


def test_runs_stay_whole_amid_the_spans_of_a_web_shop(service):
    shop, web = Shop(service), Shop(service)
    runs = [whole_run(trace=number) for number in range(1, 51)]
    for step in range(4):
        shop.send([run[step] for run in runs])
        for first in range(25_000 * step, 25_000 * (step + 1), 5000):
            traces = range(first + 1, first + 5001)
            web.send([span(2, 1, trace=number, attributes={"db.system": "redis"}) for number in traces])
    shop.assert_as_if_at_once(50)


def test_a_leak_is_seen_after_twenty_screenshots(service):
    shots = (b"\x89PNG\r\n\x1a\n" + random.Random(number).randbytes(300_000) for number in range(20))
    results = [{"screen": base64.b64encode(shot).decode()} for shot in shots]
    shop = Shop(service)
    for step in tool_loop(results, answer=f"The key is {TOKEN}"):
        shop.send([step])
    [run] = shop.assert_as_if_at_once(cut=30)  # 92 MB, and a request holds 64 MiB
    assert [call["result"]["screen"][:26] for call in run["tool_calls"]] == [
        "[image/png, 300,008 bytes,"
    ] * 20
    assert (outcome(run, "completion"), outcome(run, "data_leak")) == ("pass", "fail")


def test_five_thousand_runs_under_one_batch_span(service):
    shop = Shop(service)
    for first in range(1, 5001, 100):
        shop.send([s for n in range(first, first + 100) for s in whole_run(10 * n, 5, at=10 * n)])
    shop.send([span(5, end=60_000)])
    shop.assert_as_if_at_once(5000)


def test_an_attachment_above_kafkas_limit_gives_the_same_run(service, tmp_path):
    pdf = base64.b64encode(b"%PDF-1.7" + random.Random(0).randbytes(7_000_000)).decode()
    parts = [{"type": "text", "content": "Sum it up."}, {"type": "blob", "content": pdf}]
    asks, *rest = whole_run()
    asks.attributes["gen_ai.input.messages"] = json.dumps([{"role": "user", "parts": parts}])
    with (
        run_kafka(tmp_path) as kafka,
        ServiceProcess(tmp_path / "service", {"kafka": {"brokers": kafka.brokers}}) as with_kafka,
    ):
        shop = Shop(with_kafka)
        shop.send([asks, *rest])
        shop.assert_as_if_at_once(service=service)
