"""A Collector sends batches at once, so one that it has to retry arrives after the root."""

import copy
import json
import random
from collections import Counter

import pytest

from spangauge.config import Settings
from spangauge.scoring.plan import ScoringPlan
from spangauge.traces.assemble import runs_in
from spangauge.traces.assemble.doubts import MOST_IN_VAIN
from tests.support.corpus import cases, untidy_cases
from tests.support.spans import agent, model, span, tool
from tests.traces.assemble.bench import REDACTOR, Bench
from tests.traces.dialects.recorded import telemetry

PLAN = ScoringPlan.from_settings(Settings())


def three_rounds():
    history, spans = [{"role": "user", "parts": [{"type": "text", "content": "Hi"}]}], []
    for at in range(0, 8, 2):
        spans.append(asks := model(10 + at, 1, start=at, end=at + 1))
        asks.attributes["gen_ai.input.messages"] = json.dumps(history)
        if at < 6:
            request = {"type": "tool_call", "id": f"c{at}", "name": "lookup", "arguments": {}}
            result = {"type": "tool_call_response", "id": f"c{at}", "response": {"ok": True}}
            history += {"role": "assistant", "parts": [request]}, {"role": "tool", "parts": [result]}
            asks.attributes["gen_ai.output.messages"] = json.dumps([history[-2]])
            spans.append(tool(11 + at, 1, start=at + 1, end=at + 2))
            spans[-1].attributes["gen_ai.tool.call.id"] = f"c{at}"
    return [*spans, agent(1, end=8)]


@pytest.mark.parametrize("first", [1, 2, 3])
def test_a_run_waits_for_a_round_that_its_history_shows(first):
    spans, bench = three_rounds(), Bench()
    bench.at(10, spans[:first] + spans[first + 2 :])
    assert [run.partial for run in bench.at(30)] == [True]
    bench.at(40, spans[first : first + 2])
    bench.at(50)
    assert [(run.partial, len(run.tool_calls)) for run in bench.runs] == [(False, 3)]


@pytest.mark.parametrize("restarts", [False, True])
@pytest.mark.parametrize("batch_at", [85, 390, 5000])
@pytest.mark.parametrize("late", [slice(2, 4), slice(0, 2), slice(5, 6)])
def test_a_request_s_span_does_not_end_the_wait_for_a_batch(late, batch_at, restarts):
    *spans, root = three_rounds()
    root.parent_id, bench = (request := span(99, end=60)).span_id, Bench()
    bench.at(10, [*spans[: late.start], *spans[late.stop :], root])
    assert len(bench.at(71)) == 1
    bench.at(72, [request])
    bench.at(80)
    (bench.restarted(81) if restarts else bench).at(batch_at, spans[late])
    bench.at(9999)
    assert bench.runs == runs_in([*spans, root, request])
    assert not bench.ignored["late"]


def by_end(name):
    spans, logs = telemetry(name)
    return sorted(spans, key=lambda each: each.end_ns), logs


def with_a_late_batch(spans, logs, start, end):
    """The runs before the batch arrives, those after it, and those of the same spans sent at once."""
    bench = Bench()

    def send(time, batch):
        ids = {each.span_id for each in batch}
        bench.at(time, batch, [each for each in logs if each.span_id in ids])

    send(1, spans[:start])
    send(2, spans[end:])
    bench.at(34)
    before = bench.runs
    send(35, spans[start:end])
    bench.at(9999)
    at_once = runs_in(list(map(copy.copy, spans)), list(map(copy.copy, logs)))
    return before, *([REDACTOR.run(run) for run in runs] for runs in (bench.runs, at_once))


def failures(runs):
    return Counter(each.name for run in runs for each in PLAN.score(run) if each.outcome == "fail")


@pytest.mark.slow
def test_a_late_batch_seldom_changes_a_recording_and_fails_none():
    names, differing, failing = [case.name for case in cases() + untidy_cases()], [], []
    for name in names:
        spans, logs = by_end(name)
        if len(spans) > 1:
            start, end = sorted(random.Random(name).sample(range(len(spans)), 2))
            _, after, at_once = with_a_late_batch(spans, logs, start, end)
            if after != at_once:
                differing.append(name)
                failing += [name] * bool(failures(after) - failures(at_once))
    assert failing == []
    assert len(differing) <= len(names) / 20


@pytest.mark.parametrize(
    ("name", "start", "end"),
    [
        ("adk-span-content/same_tool_twice", 2, 4),  # a round whose calls have no ids
        ("adk-span-content/workflow", 4, 6),  # the start of a later agent
        ("crossed/langgraph-oi-search", 0, 1),  # a node's model call
        ("sources/langsmith-direct", 0, 6),  # every node that called a model
        ("adk-legacy/agent_as_tool", 3, 8),  # the parents of steps that came
    ],
)
def test_a_run_that_visibly_lacks_spans_fails_nothing_and_is_corrected(name, start, end):
    before, after, at_once = with_a_late_batch(*by_end(name), start, end)
    assert [run.partial for run in before] == [True]
    assert not failures(before) - failures(at_once)
    assert after == at_once


@pytest.mark.parametrize(
    ("name", "start", "end"),
    [
        ("adk-default/http_parent", 1, 3),  # a hole at the start, with content off
        ("adk-default/streaming", 1, 2),  # a quick tool, with content off
        ("adk-openinference/handoff", 0, 5),  # the agent that handed over
        ("strands/handoff", 0, 8),  # all that an agent did
        ("pydantic-ai/same_tool_twice", 0, 1),  # looks like a resumption
        ("crossed/strands-retry", 2, 3),  # the attempt that worked
        ("endings/handler-title-fails", 1, 2),  # a plain app's answer
        ("turns/langgraph-ol-retry", 3, 20),  # every model call
        ("features/vercel-approval", 3, 8),  # the same, under a root that states the answer
    ],
)
def test_a_run_with_room_for_a_batch_is_corrected(name, start, end):
    before, after, at_once = with_a_late_batch(*by_end(name), start, end)
    assert [REDACTOR.run(run) for run in before] != at_once == after


@pytest.mark.parametrize(
    "attributes",
    [{"mlflow.spanType": '"UNKNOWN"'}, {"mlflow.spanType": '"AGENT"', "mlflow.spanOutputs": '"Done."'}],
    ids=["function", "agent"],
)
def test_a_root_that_need_not_have_steps_takes_them_when_they_come(attributes):
    *steps, root = three_rounds()
    root.attributes, bench = attributes, Bench()
    bench.at(10, [root])
    bench.at(40, steps)
    bench.at(9999)
    assert [(run.status, len(run.tool_calls)) for run in bench.runs] == [("ok", 3)]


def test_a_whole_run_is_final_wherever_its_batches_are_cut():
    spans = [*three_rounds()[:-1], agent(1, end=7)]
    for cut in range(len(spans)):
        bench = Bench()
        bench.at(10, spans[:cut])
        bench.at(11, spans[cut:])
        assert ([run.partial for run in bench.at(13)], bench.parts) == ([False], {})


def test_a_service_that_filters_spans_is_still_scored():
    bench = Bench()
    for trace, cut in (1, 0), (2, 2):
        spans = three_rounds()
        spans[1].parent_id = (99).to_bytes(8)
        for each in spans:
            each.trace_id = trace.to_bytes(16)
        bench.at(100 * trace, spans[:cut])
        bench.at(100 * trace + 1, spans[cut:])
        assert [run.partial for run in bench.at(100 * trace + 20)] == [False]


def test_an_app_whose_every_request_ends_at_a_tool_call_does_not_fill_the_disk():
    bench = Bench()
    for trace in range(1, 2 * MOST_IN_VAIN):
        asks = three_rounds()[0]
        asks.trace_id = trace.to_bytes(16)
        bench.at(trace / 10, [asks, span(1, trace=trace, end=1.1)])
    bench.at(999)
    assert len(bench.parts) == MOST_IN_VAIN


def test_a_parent_that_comes_late_shows_that_its_service_does_not_filter():
    bench = Bench()
    # The first time, the requests on either side of the late one share a commit, and so a time.
    for trace, apart_s in (1, 0), (2, 1):
        spans, late = three_rounds(), span(99, 1, start=1, end=2)
        spans[1].parent_id = late.span_id
        for each in (*spans, late):
            each.trace_id = trace.to_bytes(16)
        bench.at(100 * trace, spans[:2])
        bench.at(100 * trace + apart_s, spans[2:])
        (before,) = bench.at(100 * trace + 20)
        bench.at(100 * trace + 30, [late])
        bench.at(100 * trace + 50)
    assert before.partial
    assert [run.partial for run in bench.runs] == [False, False]
