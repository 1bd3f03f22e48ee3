"""An app with no agent span calls models after its request has ended, and that request may be gone."""

import copy

import pytest
from msgspec.structs import replace

from spangauge.traces.assemble import runs_in
from spangauge_scorers import Completion
from tests.support.spans import agent, model, span, tool_loop, whole_run
from tests.traces.assemble.bench import Bench
from tests.traces.assemble.test_plain_apps import chat
from tests.traces.dialects.recorded import telemetry

REQUEST = span(1, end=0.1)


def loop():
    return tool_loop([{"a": 1}, {"b": 2}])[:-1]


def pipeline():
    return [
        chat(2, 1, "Open?", "hours", system="Rewrite."),
        chat(3, 1, "Open? 9-5", "Yes.", system="Answer."),
    ]


def batch():
    return [chat(2 + at, 1, f"Q{at}", f"A{at}", system="Answer.") for at in range(6)]


def outage():
    return [*loop()[:2], chat(9, 1, "Hi?", failed=True, status_message="RateLimitError: slow down")]


def without_content():
    steps = [model(2, 1), model(3, 1)]
    for step, reason in zip(steps, ("tool_calls", "stop"), strict=True):
        step.attributes = {"gen_ai.operation.name": "chat", "gen_ai.response.finish_reasons": [reason]}
    return steps


def send(bench, steps, delay, step_s=1):
    """Sends the steps as they end, and returns them."""
    for at, step in enumerate(steps):
        timed = span(1, start=delay + at * step_s, end=delay + (at + 1) * step_s)
        step.start_ns, step.end_ns = timed.start_ns, timed.end_ns
        bench.at(delay + (at + 1) * step_s, [step])
    return steps


def at_once(*spans):
    return runs_in(list(map(copy.copy, spans)))


def keep(bench):
    pass


def restart(bench):
    bench.restarted(1)


def move_partition(bench):
    bench.restarted(1, listening_since=0)


def crowd_out(bench):
    bench.at(0.5, [span(1, trace=trace) for trace in range(10, 600)])
    bench.at(13)


def run_out_of_memory(bench):
    bench.take(bench.assembler.park(1.0))


@pytest.mark.parametrize("delay", [1, 20, 400])
@pytest.mark.parametrize("step_s", [1, 6, 30])
def test_a_task_closes_soon_after_its_answer_and_takes_as_long_as_its_steps(delay, step_s):
    bench, request = Bench(), span(1, end=0.1, attributes={"session.id": "s7"})
    bench.at(0.1, [request])
    steps = send(bench, loop(), delay, step_s)
    [run] = bench.at(delay + 5 * step_s + 12)
    assert bench.runs == at_once(request, *steps)
    assert (run.status, run.output, run.session_id, run.duration_s) == ("ok", "Done.", "s7", 5 * step_s)


def test_other_services_traffic_does_not_crowd_out_a_request_with_a_task():
    bench = Bench()
    bench.at(0, [model(2, 0, trace=2), REQUEST])
    bench.at(1, [span(1, trace=trace, service="web") for trace in range(10, 5000)])
    send(bench, loop(), 60)
    bench.at(100)
    assert [run.status for run in bench.runs] == ["ok", "ok"]


@pytest.mark.parametrize("lose", [move_partition, crowd_out, run_out_of_memory])
def test_a_request_may_be_lost_in_any_way(lose):
    bench = Bench()
    bench.at(0.1, [REQUEST])
    lose(bench)
    steps = send(bench, loop(), 20)
    [run] = bench.at(1000)
    assert ([run], Completion()(run=run).outcome) == (at_once(REQUEST, *steps), "pass")


@pytest.mark.parametrize("lose", [keep, restart])
@pytest.mark.parametrize("task", [loop, pipeline, batch, outage, without_content, lambda: batch()[:1]])
@pytest.mark.parametrize("step_s", [1, 30, 400])
def test_a_task_is_the_same_however_slow_and_with_or_without_its_request(lose, task, step_s):
    bench = Bench()
    bench.at(0.1, [REQUEST])
    lose(bench)
    steps = send(bench, task(), 20, step_s)
    bench.at(10_000)
    assert bench.runs == at_once(REQUEST, *steps) != []
    assert len(bench.parts) == len(bench.runs)


@pytest.mark.parametrize("done", [1, 2, 3, 4])
def test_a_request_may_end_in_the_midst_of_its_tool_loop(done):
    bench, steps, request = Bench(), loop(), span(1, end=done + 0.1)
    send(bench, steps[:done], 0)
    bench.at(done + 0.1, [request])
    send(bench, steps[done:], 60)
    bench.at(1000)
    assert bench.runs == at_once(request, *steps)


def test_a_call_after_the_response_adds_nothing_to_the_turns_duration():
    [run] = runs_in([span(1, end=3), chat(2, 1, "Hi?"), chat(9, 1, "Make a title.", "Greeting")])
    assert run.duration_s == 3


def test_a_task_with_a_span_of_its_own_needs_no_request():
    bench = Bench()
    bench.at(0.1, [REQUEST])
    own = span(50, 1, start=20, end=25, attributes={"session.id": "s7"})
    steps = loop()
    for step in steps:
        step.parent_id = own.span_id
    send(bench.restarted(1), steps, 20)
    bench.at(25, [own])
    assert bench.at(1000) == at_once(REQUEST, own, *steps)


def test_a_task_that_pauses_between_wrapped_steps_leaves_no_crash_behind():
    bench, steps, wrappers = Bench(), loop(), []
    bench.at(0.1, [REQUEST])
    bench.restarted(1)
    for at, step in enumerate(steps):
        wrappers.append(own := span(60 + at, 1, start=20 + 400 * at, end=21 + 400 * at))
        step.parent_id, step.start_ns, step.end_ns = own.span_id, own.start_ns, own.end_ns
        bench.at(21 + 400 * at, [step, own])
    bench.at(10_000)
    assert bench.runs == at_once(REQUEST, *steps, *wrappers)


@pytest.mark.parametrize("root", [agent(1, end=500), span(1, end=500, attributes={"session.id": "s7"})])
def test_a_root_that_was_only_slow_corrects_the_guess(root):
    bench = Bench()
    bench.at(0, [span(1, trace=2)])
    steps = send(bench, loop(), 20)
    assert [(run.agent, run.output) for run in bench.at(400)] == [("shop", "Done.")]
    bench.restarted(450).at(500, [root])
    bench.at(1000)
    assert (bench.runs, bench.parts) == (at_once(root, *steps), {})


def named(steps, name="helper"):
    for step in steps:
        step.attributes["gen_ai.agent.name"] = name
    return steps


@pytest.mark.parametrize(
    ("before", "steps"),
    [
        ([REQUEST], loop()[:3]),
        ([REQUEST], loop()[:4]),
        ([REQUEST], named(loop())),
        ([REQUEST], named(loop(), "shop")),
        ([REQUEST], [replace(each, scope="strands.telemetry.tracer") for each in loop()]),
        ([span(1, trace=3), *whole_run(trace=2)], loop()),
        ([span(1, trace=3), *whole_run(trace=2)[::-1]], loop()),
        ([], loop()),
    ],
    ids=[
        "in a tool",
        "after a tool",
        "named",
        "named as its service",
        "framework",
        "service has agents",
        "as before, unordered",
        "nothing lost",
    ],
)
def test_a_crash_is_still_noticed(before, steps):
    bench = Bench()
    bench.at(0.1, before)
    if before == [REQUEST]:
        restart(bench)
    send(bench, steps, 20)
    [run] = [run for run in bench.at(1000) if run.trace_id == REQUEST.trace_id.hex()]
    assert (run.status, Completion()(run=run).outcome) == ("incomplete", "fail")


def test_a_service_with_agents_may_have_tasks_too():
    bench = Bench()
    bench.at(0.1, [REQUEST, *whole_run(trace=2), model(2, 0, trace=3)])
    run_out_of_memory(bench)
    bench.at(10)
    steps = send(bench, loop(), 20)
    assert bench.at(1000) == at_once(REQUEST, *steps)


def test_a_task_after_an_agents_run_in_the_same_request_is_no_crash():
    bench, spans = Bench(), [*whole_run(20, 1), span(1, end=11)]
    bench.at(11, spans)
    steps = send(bench, loop(), 60)
    bench.at(1000)
    assert bench.runs == at_once(*spans, *steps)


@pytest.mark.parametrize("name", ["crossed/langgraph-oi-mcp", "crossed/langgraph-langfuse-mcp"])
def test_a_graph_that_is_killed_after_its_model_answered_is_no_task(name):
    bench = Bench()
    bench.at(0, [span(1, trace=7)])
    bench.at(100, [min(telemetry(name)[0], key=lambda each: each.end_ns)])
    bench.at(9999)
    assert [run.status for run in bench.runs] == ["incomplete"]
