"""An outage of ours counts against no agent, whether exporters drop their spans or retry in any order."""

import pytest

from spangauge.traces.assemble.outages import Outages
from spangauge.traces.assemble.recorder import OUTAGE
from tests.support.spans import EPOCH_NS, agent, model, span, tool, whole_run
from tests.traces.assemble.bench import Bench

T = EPOCH_NS / 1e9


def away(began=10, ended=400):
    bench = Bench()
    bench.assembler.excuse(T + began, T + ended)
    return bench


def limits(bench):
    bench.at(T + 5000)
    return [(run.status, run.limit) for run in bench.runs]


def worker(end):
    """Instrumented by hand, so no prompt shows which calls it made."""
    root = agent(1, end=end)
    root.attributes["gen_ai.output.messages"] = model(9, 1).attributes["gen_ai.output.messages"]
    return tool(2, 1, end=5), tool(3, 1, start=5, end=end - 5), tool(4, 1, start=end - 5, end=end), root


def test_a_run_that_falls_silent_in_an_outage_is_not_scored_until_its_end_comes():
    bench = away()
    bench.at(T + 5, whole_run()[:2])
    assert not bench.at(T + 690)
    assert limits(bench) == [("incomplete", OUTAGE)]
    bench.at(T + 5001, whole_run()[2:])
    bench.at(T + 5020)
    assert [(run.status, run.limit, run.partial) for run in bench.runs] == [("ok", None, False)]


@pytest.mark.parametrize(
    ("heard_at", "outage"),
    [([5, 401], (10, 400)), ([401], (10, 400)), ([-300], (10, 400)), ([5], (10, 13))],
    ids=["heard of afterwards", "delivered afterwards", "timed out before", "a quick restart"],
)
def test_a_real_crash_is_still_one(heard_at, outage):
    bench = away(*outage)
    for at, step in zip(heard_at, whole_run(), strict=False):
        bench.at(T + at, [step])
        bench.at(T + at + 305)
    assert limits(bench) == [("incomplete", None)]


@pytest.mark.parametrize("seconds", [4, 6, 9])
def test_a_restart_counts_once_a_stock_exporter_may_drop_its_batch(seconds):
    bench = away(10, 10 + seconds)
    bench.at(T + 5, whole_run()[:2])
    assert limits(bench) == [("incomplete", OUTAGE)]


def test_a_receiver_holds_a_request_while_kafka_is_briefly_away():
    bench = Bench().restarted(T, listening_since=T)
    bench.assembler.excuse(T + 10, T + 16)
    bench.at(T + 5, whole_run()[:2])
    assert limits(bench) == [("incomplete", None)]


@pytest.mark.parametrize("is_first_lost", [False, True])
def test_a_run_that_lost_steps_is_not_scored(is_first_lost):
    first, _, *rest = worker(402)
    bench = away()
    bench.at(T + 5, [] if is_first_lost else [first])
    bench.at(T + 403, rest)
    assert limits(bench) == [("ok", OUTAGE)]


def test_a_root_that_a_frozen_socket_held_does_not_vouch_for_steps_that_are_visibly_missing():
    asks, call, _, root = whole_run(at=20)
    bench = away()
    bench.at(T + 401, [asks, call, root])
    assert limits(bench) == [("ok", OUTAGE)]


@pytest.mark.parametrize("end", [100, 402])
def test_a_root_that_overtakes_its_steps_waits_for_them(end):
    first, second, *rest = worker(end)
    bench = away()
    bench.at(T + 403, rest)
    bench.at(T + 440, [first, second])
    assert limits(bench) == [("ok", None)]
    assert len(bench.runs[0].tool_calls) == 3


@pytest.mark.parametrize(("end", "outage"), [(402, (10, 400)), (20, (100, 400)), (20, (-400, -10))])
def test_other_runs_are_final_as_ever(end, outage):
    first, second, *rest = worker(end)
    rest.insert(-1, model(5, 1, start=end - 1, end=end))  # with none, any run is provisional
    bench = away(*outage)
    bench.at(T + 403, [first, second, *rest] if end == 402 else [first, *rest])
    assert (limits(bench), bench.parts) == ([("ok", None)], {})


@pytest.mark.parametrize("has_request", [False, True])
def test_a_task_is_not_failed_for_a_call_that_it_may_have_tried_again_in_an_outage(has_request):
    bench = away()
    bench.at(T + 1)
    bench.assembler.park(1.0)  # so a request may have been let go
    bench.at(T + 9, [span(1, end=0.1)] * has_request + [model(2, 1, start=1, end=8, failed=True)])
    assert limits(bench) == [("error", OUTAGE)]


def overloaded(bench, seconds):
    """A full inbox takes a run at each of these times, refuses others, and is read a minute later."""
    for second in seconds:
        bench.assembler.excuse(T, T + second + 60)
        bench.at(T + second, whole_run(at=second - 10, trace=100 + second))


@pytest.mark.parametrize("every_s", [1, 20])
def test_runs_keep_closing_while_a_full_inbox_takes_some_requests(every_s):
    bench = Bench()
    overloaded(bench, range(1, 200 * every_s, every_s))
    assert len(bench.runs) > 190
    assert bench.assembler.open_traces < 10
    assert {(run.status, run.limit) for run in bench.runs} == {("ok", None)}


def test_a_run_whose_root_a_full_inbox_refuses_is_not_scored_until_it_comes():
    bench, (*steps, root) = Bench(), whole_run(at=-20)
    bench.at(T - 5, steps)
    overloaded(bench, range(1, 400))
    assert (bench.runs[0].status, bench.runs[0].limit) == ("incomplete", OUTAGE)
    bench.at(T + 400, [root])
    assert limits(bench)[0] == ("ok", None)


def test_waits_stop_when_a_full_inbox_takes_no_more():
    bench = away()
    bench.at(T + 25, whole_run()[:2])
    assert not any(bench.at(T + second) for second in range(26, 700))
    assert limits(bench) == [("incomplete", OUTAGE)]


def test_while_no_worker_ran_only_a_silence_is_an_outage():
    outages = Outages()
    outages.unwatched = 100, 300
    outages.watch([90, *range(100, 150, 5), 250], 250)
    outages.watch([*range(255, 400, 5), 900], 900)
    assert (outages.ends, outages.unwatched) == ({145: 250}, None)
