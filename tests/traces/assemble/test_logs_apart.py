"""Log records have an exporter of their own, so they come long before their spans, or twice."""

import copy
import json

import pytest
import zstandard
from msgspec.structs import replace

from spangauge.traces.assemble import early_logs, runs_in, saving
from spangauge.traces.otlp.records import LogRecord
from tests.scoring.privacy.secret_forms import PASSWORD
from tests.support.spans import agent, model, tool, whole_run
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


def slow_orders(spans, logs):
    """Requests, each as its spans and its logs."""
    own = {each.span_id: [log for log in logs if log.span_id == each.span_id] for each in spans}
    at, call = [(at, each) for at, each in enumerate(spans) if own[each.span_id]][-1]
    others = [log for log in logs if log.span_id != call.span_id]
    return {
        "logs first": [([], logs), (spans, [])],
        "logs twice": [([], logs), ([], logs), (spans, [])],
        "after a crash": [(spans[:at], others), ([], own[call.span_id]), (spans[at:], [])],
        "after the root": [(spans[:at] + spans[at + 1 :], others), ([], own[call.span_id]), ([call], [])],
        "one by one": [sent for each in spans for sent in (([], own[each.span_id]), ([each], []))],
    }


@pytest.mark.parametrize("restarts", [False, True])
@pytest.mark.parametrize(
    "order", ["logs first", "logs twice", "after a crash", "after the root", "one by one"]
)
@pytest.mark.parametrize("name", ["adk-logs-content/sequential", "adk-legacy-logs-content/parallel"])
def test_logs_wait_in_the_store_for_their_spans(name, order, restarts):
    spans, logs = telemetry(name)
    bench = Bench()
    for number, sent in enumerate(slow_orders(sorted(spans, key=lambda each: each.end_ns), logs)[order]):
        (bench.restarted(1000 * number) if restarts else bench).at(1000 * number, *sent)
        bench.at(1000 * number + 20)
        bench.at(1000 * number + 900)
        assert not bench.assembler.open_traces
    assert stored(bench) == at_once(spans, logs)
    assert not bench.parts


def test_the_logs_of_a_later_call_outlast_a_restart_when_the_first_call_has_come():
    (first, *rest), logs = logged_run()
    bench = Bench()
    bench.at(0, logs=logs)
    bench.at(900)
    bench.at(1000, [first, rest[-1]])
    bench.at(1020)
    bench.restarted(1021).at(1030, rest[:-1])
    bench.at(9999)
    assert stored(bench) == at_once([first, *rest], logs)


def test_an_application_s_own_logs_are_not_held():
    bench = Bench()
    bench.at(0, logs=[replace(each, event_name="") for each in logged_run()[1]])
    assert not bench.assembler.open_traces
    bench.at(900)
    assert not bench.written


def test_logs_behind_a_sampler_do_not_fill_the_store(monkeypatch):
    monkeypatch.setattr(early_logs, "MOST_IN_VAIN", 5)
    bench, (log, *_) = Bench(), logged_run()[1]
    for trace, service in enumerate(["sampled"] * 8 + ["slow"], 1):
        bench.at(trace, logs=[replace(log, trace_id=trace.to_bytes(16), resource={"service.name": service})])
    bench.at(900)
    assert [int.from_bytes(part.trace_id) for part in bench.parts.values()] == [1, 2, 3, 4, 5, 9]
    assert bench.ignored == {"no_spans": 3}


def test_a_run_whose_logs_were_not_allowed_to_wait_is_skipped(monkeypatch):
    monkeypatch.setattr(early_logs, "MOST_IN_VAIN", 1)
    bench, (spans, (first, *logs)) = Bench(), logged_run()
    bench.at(0, logs=[replace(first, trace_id=(9).to_bytes(16))])
    bench.at(1, logs=[first])
    bench.at(900)
    bench.at(901, spans, logs)
    bench.at(999)
    assert [bool(run.limit) for run in bench.runs] == [True]


def test_a_trace_that_never_falls_silent_does_not_gather_logs():
    bench, (log, *_) = Bench(), logged_run()[1]
    for number in range(1, 60):
        lost = replace(log, span_id=(1000 + number).to_bytes(8), body={"content": f"Words {number}."})
        bench.at(number * 100, whole_run(number * 10, 5, at=number * 100, remote=True), [lost])
    assert bench.assembler.open_bytes < 2000
    assert min(part.due_at for part in bench.parts.values()) == 100


@pytest.mark.parametrize("root_comes", [False, True])
@pytest.mark.parametrize("logs_at", [0, 1000, 2000])
def test_a_value_that_a_span_labels_is_hidden_in_the_logs_that_wait(logs_at, root_comes):
    (first, looks_up, _, root), (*early, answer) = logged_run()
    looks_up.attributes["gen_ai.tool.call.arguments"] = json.dumps({"password": PASSWORD})
    said = replace(answer, body={"index": 0, "message": {"content": f"Imelda typed {PASSWORD} there."}})
    bench = Bench()
    for at in 0, 1000, 2000:
        spans = [first, looks_up, *[root] * root_comes] if at == 1000 else []
        bench.restarted(at).at(at, spans, early[:2] * bool(spans) + [said] * (at == logs_at))
        for wait in 20, 900:
            bench.at(at + wait)
            assert at == 0 or PASSWORD.encode() not in bench.on_disk()
    assert b"Imelda" in bench.on_disk()


def test_a_run_whose_logs_were_saved_without_content_is_not_told_to_export_some():
    spans, logs = logged_run()
    bench = Bench(only=())
    bench.at(0, logs=logs)
    bench.at(10)
    bench.restarted(20).at(20, spans)
    [run] = bench.at(900)
    assert run.limit
    assert not run.content_hint


def test_logs_that_had_no_words_to_lose_cost_their_run_nothing():
    spans, logs = telemetry("adk-default/handoff")
    bench = Bench(only=())
    bench.at(0, logs=logs)
    bench.at(900)
    bench.restarted(950).at(1000, spans)
    bench.at(1100)
    assert stored(bench) == at_once(spans, logs)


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


@pytest.mark.parametrize("labelled_in", ["the span", "the record"])
def test_a_record_that_is_saved_apart_is_redacted_together_with_the_spans(labelled_in):
    labelled, bare = {"password": PASSWORD}, {"note": f"Try {PASSWORD} now"}
    call, record = tool(3, 1), logged_run()[1][0]
    in_span, in_record = (labelled, bare) if labelled_in == "the span" else (bare, labelled)
    call.attributes["gen_ai.tool.call.arguments"] = json.dumps(in_span)
    bench = Bench()
    bench.at(0, [call], [replace(record, body=in_record)])
    bench.at(10)
    assert len(bench.parts) == 2
    assert b"Try " in bench.on_disk() and PASSWORD.encode() not in bench.on_disk()


def test_the_records_of_a_slow_span_are_not_written_anew_with_every_save():
    (slow, *_, root), (record, *_) = logged_run()
    bench, calls = Bench(), [model(10 + number, 1) for number in range(20)]
    waiting = replace(record, body={"content": "Slow words"})
    written = set()
    for number, call in enumerate(calls):
        logs = [replace(record, span_id=call.span_id), *[waiting] * (not number)]
        bench.at(10 * number, calls[:number][-1:], logs)
        bench.at(10 * number + 6)
        written |= {key for key, part in bench.parts.items() if b"Slow" in zstandard.decompress(part.body)}
    assert len(written) == 2
    bench.restarted(200).at(200, [calls[-1], slow, root])
    bench.at(9999)
    assert "Slow words" in repr(bench.runs)


def test_saving_reads_a_calls_records_a_few_times_however_many_it_has(monkeypatch):
    read, stated_session = [], saving.stated_session
    monkeypatch.setattr(
        saving, "stated_session", lambda records: read.extend(records) or stated_session(records)
    )
    (call, *_), (record, *_) = logged_run()
    bench = Bench()
    bench.at(0, [call], [replace(record, time_ns=record.time_ns + number) for number in range(100)])
    bench.at(10)
    assert 100 <= len(read) < 300
