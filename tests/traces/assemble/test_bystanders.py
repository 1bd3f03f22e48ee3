"""Traces that show no agent are held apart, and that changes no run."""

import copy

from hypothesis import given, settings
from hypothesis import strategies as st

from spangauge.traces.assemble import Arrival, Assembler, Waits, bystanders, runs_in
from spangauge.traces.dialects import DialectOptions
from tests.support.spans import model, span, whole_run
from tests.traces.assemble.bench import Bench


def test_a_whole_web_trace_goes_sooner_than_one_that_lacks_a_span():
    bench = Bench()
    bench.at(0, [span(2, 1, trace=1), span(2, 1, trace=2), span(2, 1, trace=3, parent_is_remote=True)])
    bench.at(5, [span(1, trace=1)])
    held = []
    for second in (11, 12, 16, 17, 299, 300):
        bench.at(second)
        held.append(bench.assembler.open_traces)
    assert held == [3, 2, 2, 1, 1, 0]
    assert (bench.ignored, bench.assembler.open_bytes) == ({"no_agent": 3}, 0)


def test_an_outage_counts_against_no_web_trace():
    bench = Bench()
    bench.at(0, [span(1)])
    bench.assembler.excuse(1, 100)
    bench.at(111)
    assert bench.assembler.open_traces == 1
    bench.at(112)
    assert bench.assembler.open_traces == 0


def test_a_model_call_in_an_unknown_convention_is_told_from_a_web_span():
    spans = [span(1), span(2, 1, service="bot", attributes={"llm.model": "x"}), span(1, trace=2)]
    result = Assembler(Waits(), DialectOptions()).feed([Arrival(1, 0.0, spans)], 100.0)
    assert result.runless == {("bot", "unknown_convention"): 1, ("shop", "not_ai"): 1}


def test_a_request_that_ended_before_its_model_call_arrived_is_its_root():
    bench = Bench()
    bench.at(0, [span(1, end=5)])
    bench.at(1, [model(2, 1, start=1, end=2)])
    [run] = bench.at(13)
    assert (run.span_id, run.output) == ((1).to_bytes(8).hex(), "Done.")


def test_a_web_span_that_a_stored_run_awaits_is_no_bystander():
    bench = Bench()
    bench.at(0, whole_run(2, 1))
    bench.at(61)
    assert len(bench.parts) == 1
    bench.restarted(70).at(80, [span(1, end=11)])
    bench.at(500)
    assert (len(bench.runs), bench.parts, bench.ignored) == (1, {}, {})


def test_a_web_trace_that_never_ends_is_bounded_and_drops_repeats():
    bench = Bench()
    for second in range(3 * bystanders.MOST_SPANS):
        bench.at(second / 100, [span(2, 1)])
    assert bench.assembler.open_bytes < 2000


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.permutations(range(9)), st.integers(1, 4))
def test_plain_spans_before_or_among_an_agents_give_the_same_run(order, per_request):
    query = span(7, 4, start=4, end=5, attributes={"user.id": "ada", "db.statement": "SELECT 1"})
    gateway = span(9, service="gateway", end=12)
    plain = [query, query, span(8, 4, start=5, end=6), span(1, 9, end=11, parent_is_remote=True), gateway]
    spans, bench = [*whole_run(2, 1), *plain], Bench()
    for at in range(0, len(order), per_request):
        bench.at(at / 10, [spans[each] for each in order[at : at + per_request]])
    bench.at(1000)
    assert bench.runs == runs_in(list(map(copy.copy, spans)))
    assert (len(bench.runs), bench.assembler.open_traces, bench.assembler.open_bytes) == (1, 0, 0)


def test_a_trace_that_was_held_apart_twice_leaves_no_bytes_behind():
    bench = Bench()
    bench.at(0, [span(1, end=1)])
    bench.at(20, [span(2, 1, start=15, end=16)])
    bench.at(21, [model(3, 1, start=17, end=18)])
    bench.at(1000)
    assert (len(bench.runs), bench.assembler.open_traces, bench.assembler.open_bytes) == (1, 0, 0)


def test_web_traces_make_room_without_disturbing_a_run_that_is_settling():
    bench = Bench()
    bench.at(0, [*whole_run(), *(span(1, trace=number) for number in range(100, 1100))])
    bench.take(bench.assembler.park(0.5))
    assert (bench.assembler.open_traces, bench.assembler._holding.traces, bench.parts) == (501, {}, {})
    assert [run.output for run in bench.at(2)] == ["Done."]
