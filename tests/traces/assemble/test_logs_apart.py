"""Log records have an exporter of their own, so they come long before their spans, or twice."""

import copy

import pytest
import zstandard
from msgspec.structs import replace

from spangauge.traces.assemble import runs_in
from spangauge.traces.otlp.records import LogRecord
from tests.support.spans import agent, model, tool
from tests.traces.assemble.bench import REDACTOR, Bench
from tests.traces.dialects.recorded import telemetry

KEY = "ghp_" + "R8x2Lq9Zt4Vn7Bc1Km5Wd3Hs6Jf0Py8Ga2Eu"


def at_once(spans, logs):
    return [REDACTOR.run(run) for run in runs_in(list(map(copy.copy, spans)), list(map(copy.copy, logs)))]


def stored(bench):
    return [REDACTOR.run(run) for run in bench.runs]


def logged_run(parent=0):
    """With a record for each message, as ADK's first schema has them."""
    spans = [model(2, 1, start=1, end=2), tool(3, 1, start=3, end=4), model(4, 1, start=5, end=6)]
    call = {"id": "c1", "type": "function", "function": {"name": "lookup", "arguments": "{}"}}
    asked = "user.message", {"content": f"Check {KEY}"}
    said = {
        0: [asked, ("choice", {"index": 0, "message": {"tool_calls": [call]}})],
        2: [asked, ("choice", {"index": 0, "message": {"content": "It works."}})],
    }
    logs = []
    for at, messages in said.items():
        call_span = spans[at]
        del call_span.attributes["gen_ai.input.messages"], call_span.attributes["gen_ai.output.messages"]
        ids = call_span.trace_id, call_span.span_id
        for number, (name, body) in enumerate(messages):
            logs.append(LogRecord(*ids, f"gen_ai.{name}", call_span.start_ns + number, {}, body, 200))
    return [*spans, agent(1, parent, end=7)], logs


@pytest.mark.parametrize("restarts", [False, True])
@pytest.mark.parametrize("root_is_late", [False, True])
def test_logs_wait_for_a_span_that_comes_after_the_timeout(root_is_late, restarts):
    spans, logs = telemetry("adk-logs-content/sequential")
    spans.sort(key=lambda each: each.end_ns)
    last_call = max(at for at, each in enumerate(spans) if each.span_id in {log.span_id for log in logs})
    late = spans[last_call:] if root_is_late else [spans[last_call]]
    bench = Bench()
    bench.at(0, [each for each in spans if each not in late], logs)
    assert [run.partial or not run.complete for run in bench.at(900)] == [True]
    (bench.restarted(950) if restarts else bench).at(1000, late)
    bench.at(9999)
    assert stored(bench) == at_once(spans, logs)
    assert stored(bench)[0].output
    assert not bench.parts


def test_logs_of_a_trace_with_no_spans_are_not_kept():
    bench = Bench()
    bench.at(0, logs=logged_run()[1])
    bench.at(10)
    bench.at(900)
    assert not bench.parts


@pytest.mark.parametrize("other_start", [2, 50])
def test_a_run_keeps_no_logs_that_may_be_another_run_s(other_start):
    (first, looks_up, _, root), logs = logged_run(parent=99)
    other = [tool(13, 11, start=other_start, end=other_start + 1)]
    said = replace(logs[0], span_id=(12).to_bytes(8), time_ns=other[0].end_ns, body={"content": "Imelda"})
    bench = Bench()
    bench.at(0, [first, looks_up, root, *other], [*logs, said])
    bench.at(9999)
    [kept] = [part for part in bench.parts.values() if part.kept.run_id.endswith(root.span_id.hex())]
    words = zstandard.decompress(kept.body)
    assert (b"Imelda" in words, b"It works" in words) == (False, other_start == 50)


def test_logs_that_come_again_do_not_join_their_redacted_copies():
    (*steps, root), logs = logged_run()
    bench = Bench()
    bench.at(0, steps, logs)
    assert [run.complete for run in bench.at(900)] == [False]
    bench.at(1000, [root], logs)
    bench.at(9999)
    assert stored(bench) == at_once([*steps, root], logs)
    assert stored(bench)[0].history == []


def test_logs_that_come_again_take_no_scores_from_a_run_saved_without_content():
    spans, logs = logged_run(parent=99)
    bench = Bench(only=())
    bench.at(0, spans, logs)
    [run] = bench.at(100)
    assert (run.output, run.limit) == ("It works.", None)
    assert bench.at(200, logs=logs) + bench.at(9999) == []


def test_another_record_of_the_same_time_is_no_repeat():
    (*steps, root), (*early, answer) = logged_run()
    bench = Bench()
    bench.at(0, steps, early)
    bench.at(900)
    bench.at(1000, [root], [replace(answer, time_ns=early[-1].time_ns)])
    bench.at(9999)
    assert [run.output for run in bench.runs] == ["It works."]
