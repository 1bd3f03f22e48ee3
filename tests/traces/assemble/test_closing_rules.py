import random

import pytest
from msgspec.structs import replace

from spangauge.files import read_telemetry
from spangauge.traces.assemble import Arrival, runs_in
from spangauge.traces.assemble.timers import SETTLE_BYTES
from tests.support import corpus
from tests.support.spans import agent, model, span, tool, whole_run
from tests.traces.assemble.bench import Bench


@pytest.fixture
def bench():
    return Bench()


def test_a_run_closes_two_seconds_after_its_root(bench):
    *children, root = whole_run()
    assert bench.at(0, children) == bench.at(100, [root]) == bench.at(101.9) == []
    [run] = bench.at(102)
    assert (run.id, run.complete, run.output) == (f"{1:032x}-{1:016x}", True, "Done.")
    assert (bench.assembler.open_traces, bench.assembler.open_bytes) == (0, 0)


def test_a_burst_cuts_settling_short_but_not_the_wait_for_a_missing_span(bench):
    asks, _, answers, root = whole_run()
    whole = [replace(each, trace_id=b"w" * 16) for each in whole_run()]
    bulk = replace(
        asks, trace_id=b"b" * 16, size=SETTLE_BYTES, attributes=asks.attributes | {"": " " * SETTLE_BYTES}
    )
    assert bench.at(0, [asks, answers, root, *whole]) == []
    assert [run.trace_id for run in bench.at(0.1, [bulk])] == [(b"w" * 16).hex()]


def test_a_run_waits_for_the_span_of_a_requested_call(bench):
    asks, call, answers, root = whole_run()
    assert bench.at(0, [asks, answers, root]) == bench.at(6, [call]) == []
    [run] = bench.at(8)
    assert run.tool_calls[0].result == {"ok": True}


def test_that_wait_has_a_bound(bench):
    asks, _, answers, root = whole_run()
    assert bench.at(0, [asks, answers, root]) == bench.at(11.9) == []
    [run] = bench.at(12)
    assert [call.name for call in run.tool_calls] == ["lookup"]


def test_an_inner_agent_is_no_run_while_its_parent_is_on_the_way(bench):
    asks, call, answers, root = whole_run()
    inner = [model(11, 10, start=4, end=5), agent(10, 3, name="inner", start=3.5, end=5.5)]
    assert bench.at(0, [asks, *inner]) == bench.at(200, [call, answers, root]) == []
    assert [run.agent for run in bench.at(1000)] == ["helper"]


def test_a_remote_parent_is_not_waited_for(bench):
    bench.at(0, whole_run(parent=99, remote=True))
    assert [run.complete for run in bench.at(2)] == [True]


@pytest.mark.parametrize("marked", [True, False])
def test_an_agent_in_another_service_is_a_run_of_its_own(bench, marked):
    bench.at(0, whole_run() + whole_run(10, 3, at=3, name="far", service="desk", remote=marked))
    assert sorted(run.agent for run in bench.at(2)) == ["far", "helper"]


def test_an_unmarked_parent_is_waited_for_up_to_a_timeout(bench):
    assert bench.at(0, whole_run(parent=99)) == bench.at(59) == []
    assert [run.complete for run in bench.at(60)] == [True]


def test_the_web_span_above_ends_that_wait(bench):
    assert bench.at(0, whole_run(parent=99)) == bench.at(5, [span(99, end=20)]) == []
    assert len(bench.at(7)) == 1
    bench.at(20)
    assert (bench.assembler.open_traces, bench.ignored) == (0, {})


def test_two_runs_at_once_under_one_web_span_keep_their_own_spans(bench):
    first, second = whole_run(1, 99), whole_run(10, 99, at=0.5, name="second")
    bench.at(0, [span(99, end=20), *first, *second[:-1]])
    runs = bench.at(30, second[-1:]) + bench.at(1000)
    assert [(run.agent, len(run.tool_calls), run.complete) for run in runs] == [
        ("helper", 1, True),
        ("second", 1, True),
    ]


def test_a_run_without_a_root_is_incomplete_until_its_root_comes(bench):
    asks, call, answers, root = whole_run()
    assert bench.at(0, [asks]) == bench.at(100, [call]) == bench.at(399) == []
    [run] = bench.at(400)
    assert (run.status, run.id) == ("incomplete", f"{1:032x}-{1:016x}")
    bench.at(500, [answers, root])
    assert bench.at(502) == bench.runs == runs_in(whole_run())


def test_a_late_root_further_up_opens_no_second_run(bench):
    bench.at(0, [tool(3, 2, start=2, end=3)])
    assert len(bench.at(300)) == 1
    bench.at(400, [agent(1, end=9), model(5, 1, start=4, end=5)])
    bench.at(5000)
    assert [(run.complete, len(run.tool_calls)) for run in bench.runs] == [(True, 1)]


def test_late_and_repeated_spans_count_for_nothing(bench):
    bench.at(0, whole_run() * 2)
    assert len(bench.at(2)) == 1
    bench.at(10, whole_run())
    bench.at(11, [tool(20, 1, start=8, end=9)])
    bench.at(30, [tool(22, 21, start=8, end=9), agent(24, 23, name="inner", start=8, end=9)])
    assert bench.at(5000) == []
    assert bench.ignored == {"duplicate": 8, "late": 3}


def test_traces_without_an_agent_are_counted_and_let_go(bench):
    web_only = [span(1), span(2, 1)]
    lone_tool = [span(1, trace=2), tool(2, 1, trace=2)]
    assert bench.at(0, web_only + lone_tool) == bench.at(12) == []
    assert (bench.ignored, bench.assembler.open_traces) == ({"no_agent": 2}, 0)


def test_a_cycle_of_parents_is_let_go(bench):
    assert bench.at(0, [span(1, 2), span(2, 1)]) == bench.at(1000) == []
    assert bench.assembler.open_traces == 0


def test_a_backlog_makes_the_same_decisions_as_live_traffic(bench):
    *children, root = whole_run()
    arrivals = [Arrival(1, 0, children), Arrival(2, 100, [root]), Arrival(3, 210, whole_run(trace=2)[:2])]
    for arrival in arrivals:
        bench.at(arrival.received_at, arrival.spans)
    bench.at(9000)
    late_reader = Bench()
    late_reader.take(late_reader.assembler.feed(arrivals, 9000))
    assert late_reader.closed == bench.closed
    assert [each.closed_at for each in bench.closed] == [102, 510]


def test_an_agent_that_outlives_its_web_request_is_a_run_in_a_backlog_too(bench):
    arrivals = [Arrival(1, 0, [span(99)]), Arrival(2, 30, whole_run(parent=99))]
    assert [run.status for run in bench.take(bench.assembler.feed(arrivals, 1000))] == ["ok"]


def test_one_crash_in_a_long_trace_leaves_the_other_turns_alone(bench):
    bench.at(0, whole_run(1, 99)[:2])
    for turn in range(1, 5):
        bench.at(turn * 100, whole_run(turn * 10, 99, at=turn * 100))
    assert [each.run.status for each in bench.closed] == ["ok", "ok", "incomplete", "ok"]
    bench.at(1000, whole_run(70, 99, at=1000)[:2])
    assert [run.status for run in bench.at(2000)] == ["incomplete"]


def test_orphans_of_one_parent_in_two_services_are_one_run(bench):
    bench.at(0, [tool(2, 1), tool(3, 1, service="desk")])
    assert [len(run.tool_calls) for run in bench.at(300)] == [2]


def test_a_restart_reads_from_the_oldest_open_trace_and_knows_the_tails(bench):
    *children, root = whole_run()
    bench.at(0, children[:2])
    bench.at(1, whole_run(trace=2)[:1])
    bench.at(2, [children[2], root])
    assert len(bench.at(4)) == 1
    assert bench.assembler.oldest() == (2, 1)
    restarted = bench.restarted(0)
    restarted.at(2, [children[2], root])
    assert restarted.at(5000) == []


def test_time_spent_down_times_no_trace_out():
    bench = Bench(started_at=10_000)
    *children, root = whole_run()
    assert bench.at(0, children) == bench.at(10_030, [root]) == []
    assert [run.complete for run in bench.at(10_032)] == [True]


def test_draining_closes_whole_runs_only(bench):
    bench.at(0, whole_run() + whole_run(trace=2)[:2])
    assert [run.trace_id for run in bench.take(bench.assembler.drain(0.1))] == [f"{1:032x}"]
    assert bench.assembler.open_traces == 1


def telemetry(case, tmp_path):
    file = tmp_path / "case.jsonl"
    file.write_bytes(b"\n".join(case.trace_lines + case.log_lines))
    spans, logs, _ = read_telemetry([file])
    return spans, logs


def test_only_agents_that_send_content_as_logs_wait_for_logs(bench, tmp_path):
    spans, logs = telemetry(corpus.case("adk-logs-content/sequential"), tmp_path)
    assert bench.at(0, spans) == bench.at(5, logs=logs * 2) == []
    assert bench.at(7)[0].output

    bench = Bench()
    bench.at(0, telemetry(corpus.case("adk-default/sequential"), tmp_path)[0])
    assert len(bench.at(7)) == 1
    bench.at(10, telemetry(corpus.case("adk-default/parallel"), tmp_path)[0])
    assert len(bench.at(12)) == 1


@pytest.mark.parametrize("case", corpus.cases(), ids=lambda case: case.name)
def test_spans_that_trickle_in_any_order_give_the_same_runs(case, tmp_path):
    spans, logs = telemetry(case, tmp_path)
    at_once = Bench()
    at_once.at(0, spans, logs)
    wanted = at_once.at(1000)
    # An agent that need not record model calls looks whole without them, so only `settle` covers those.
    seconds = 1.9 if case.name.startswith(("mlflow", "langgraph")) else 8
    for seed in range(3):
        bench = Bench()
        bench.at(0, logs=logs)
        for number, each in enumerate(random.Random(seed).sample(spans, len(spans))):
            bench.at(number * min(1.5, seconds / len(spans)), [each])
        bench.at(1000)
        assert sorted((each.run for each in bench.closed), key=lambda run: run.id) == sorted(
            wanted, key=lambda run: run.id
        )
