"""Runs that are slow, large or many give what the same spans give at once."""

import base64
import copy
import json
import random
import textwrap

import pytest

from spangauge.traces.assemble import limits, runs_in
from spangauge.traces.assemble.folding import Pieces
from spangauge.traces.assemble.media import without_media
from spangauge.traces.dialects import spellings_of
from spangauge_scorers import Completion, DataLeak
from tests.support.corpus import cases, untidy_cases
from tests.support.spans import agent, model, span, tool, tool_loop, whole_run
from tests.traces.assemble.bench import REDACTOR, Bench
from tests.traces.dialects.recorded import telemetry

KEY = "ghp_" + "R8x2Lq9Zt4Vn7Bc1Km5Wd3Hs6Jf0Py8Ga2Eu"


@pytest.fixture
def bench():
    return Bench()


def at_once(spans):
    return runs_in(list(map(copy.copy, spans)))


def test_a_resent_history_is_held_once_and_saved_once(bench):
    results = [{"file": f"line {number} " * 600} for number in range(60)]
    *steps, root = spans = tool_loop(results)
    for second, step in enumerate(steps):
        bench.at(second, [step])
    new, sent = len(json.dumps(results)), sum(each.size for each in spans)
    assert sent > 25 * new
    assert bench.assembler.open_bytes < 3.5 * new
    assert len(bench.on_disk()) < 3 * new
    bench.at(130, [root])
    [run] = bench.at(132)
    assert ([call.result for call in run.tool_calls], run.output, run.partial) == (results, "Done.", False)
    assert (bench.parts, bench.assembler.open_bytes) == ({}, 0)


@pytest.mark.parametrize(
    "write", [json.dumps, lambda v: json.dumps(v, indent=1), lambda v: json.dumps(v, separators=",:")]
)
@pytest.mark.parametrize(
    "wrap", [lambda v: v, lambda v: {"a": 1, "b": {"messages": [v]}}, lambda v: {"x": "\0", "m": v}]
)
def test_folding_loses_no_character(write, wrap):
    written = write(wrap([{"role": "user", "text": f"주문 {number} " * 40} for number in range(20)]))
    Pieces().fold(folded := span(1, attributes={"value": written}))
    assert folded.attributes["value"] == folded.attributes.get("value") == written


@pytest.mark.parametrize("film_bytes", [30_000, 7_000_000])
def test_a_history_keeps_all_but_its_media_at_any_size(film_bytes):
    film = base64.b64encode(random.Random(0).randbytes(film_bytes)).decode()
    written = json.dumps([{"text": "Look 😀"}, {"film": film}, {"text": "And?"}], ensure_ascii=False)
    Pieces().fold(folded := span(1, attributes={"value": written}))
    first, reduced, last = json.loads(folded.attributes["value"])
    assert (first, last) == ({"text": "Look 😀"}, {"text": "And?"})
    assert reduced["film"].startswith("[binary data, ")


def test_screenshots_are_reduced_and_a_leak_in_the_answer_is_seen(bench):
    shots = [
        base64.b64encode(b"\x89PNG\r\n\x1a\n" + random.Random(n).randbytes(30_000)).decode()
        for n in range(20)
    ]
    bench.at(0, tool_loop([{"screen": shot} for shot in shots], answer=f"The key is {KEY}"))
    assert bench.assembler.open_bytes < 200_000
    [run] = bench.at(2)
    assert run.tool_calls[0].result["screen"].startswith("[image/png, 30,008 bytes, sha256 ")
    assert DataLeak()(run=run).outcome == "fail"


@pytest.mark.parametrize("text", ["ACGT" * 5000, "-" * 20_000, "0f9a" * 5000, "word " * 5000])
def test_long_text_is_no_media(text):
    assert without_media(text) is text


def test_media_after_an_escape_leaves_json_whole():
    data = base64.b64encode(random.Random(0).randbytes(9001)).decode()
    assert json.loads(without_media(json.dumps(f"File:\n{data} ends")))[:19] == "File:\n[binary data,"


SPELLINGS = {
    "escaped slashes": lambda data: json.dumps(data).replace("/", "\\/"),
    "escaped plus": lambda data: json.dumps(data).replace("+", "\\u002B"),
    "escaped twice": lambda data: json.dumps(json.dumps(data).replace("/", "\\/")),
    "lines": lambda data: "\n".join(textwrap.wrap(data, 76)),
    "lines in JSON": lambda data: json.dumps("File:\n" + "\n".join(textwrap.wrap(data, 64))),
    "mail in JSON": lambda data: json.dumps("\r\n".join(textwrap.wrap(data, 76))).replace("/", "\\/"),
}


@pytest.mark.parametrize("spell", SPELLINGS.values(), ids=SPELLINGS)
@pytest.mark.parametrize("head", [b"\x89PNG\r\n\x1a\n", b"\xff\xd8\xff\xe0"])
def test_media_is_reduced_alike_however_it_is_written(spell, head):
    data = base64.b64encode(head + random.Random(0).randbytes(30_000)).decode()
    written, expected = spell(data), spell("HERE").replace("HERE", without_media(data))
    for before in ("." * count for count in range(4000, 4100)):
        assert without_media(f"{before} {written}\nends") == f"{before} {expected}\nends"


NEXT_LINES = [
    "password=Xk29vmQ83zzPq",
    'DbToken="Xk29vmQ83zzPq"',
    "AKIA" + "IOSFODNN7EXAMPL2",
    KEY,
    "ORD-48213 shipped",
    "myApiKey: Xk29vmQ83zzPq",
    "Done",
    "aB3dE5gH7jK9",
    "0f9a" * 15,
]


@pytest.mark.parametrize("line", NEXT_LINES)
@pytest.mark.parametrize("spell", [str, json.dumps])
@pytest.mark.parametrize("width", [64, 76])
def test_wrapped_media_of_any_size_leaves_the_lines_around_it(line, spell, width):
    for size in range(12_000, 12_057):
        data = base64.b64encode(b"\x89PNG\r\n\x1a\n" + random.Random(size).randbytes(size)).decode()
        lines = [data[at : at + width] for at in range(0, len(data), width)]
        reduced = without_media(spell("\n".join([line, *lines, line])))
        before, summary, *rest, after = (json.loads(reduced) if spell is json.dumps else reduced).split("\n")
        assert (before, summary[:11], after) == (line, "[image/png,", line)
        assert rest in ([], lines[-1:])
        assert "=" not in "".join(rest)


@pytest.mark.parametrize("line", ["aB3dE5gH7jK9", "T3JkZXI6MTIzNA=="])
@pytest.mark.parametrize(
    ("head", "end"),
    [(b"\x89PNG\r\n\x1a\n", b"IEND\xaeB`\x82"), (b"\xff\xd8\xff\xe0", b"\xff\xd9"), (b"%PDF", b"%%EOF\n")],
    ids=["PNG", "JPEG", "PDF"],
)
def test_wrapped_media_ends_where_its_file_does(head, end, line):
    for size in range(9000, 9057):
        file = head + random.Random(size).randbytes(size) + end
        summary = without_media(base64.b64encode(file).decode())
        assert without_media(base64.encodebytes(file).decode() + line) == f"{summary}\n{line}"


def test_a_list_of_long_ids_is_no_media():
    text = "\n".join(base64.b64encode(random.Random(n).randbytes(48)).decode() for n in range(500))
    assert without_media(text) is text


def test_web_spans_cost_no_run_no_disk_and_no_place_in_the_inbox(bench):
    *steps, root = whole_run()
    bench.at(0, steps)
    bench.at(1, [span(1, 9, trace=n, attributes={"db.statement": "x" * 5000}) for n in range(2, 500)])
    bench.at(7)
    assert bench.assembler.oldest() is None
    assert bench.assembler.open_bytes < 600_000
    bench.take(bench.assembler.park(1.0))
    assert (len(bench.parts), bench.assembler.open_traces, bench.ignored) == (1, 1, {"no_agent": 498})
    bench.at(20, [root])
    assert bench.at(22) == runs_in(whole_run())


def test_a_slow_step_is_corrected_and_then_expected(bench):
    asks, *rest = whole_run()
    asks.attributes["gen_ai.agent.name"] = "helper"
    bench.at(0, [tool(9, 1), asks])
    assert [run.status for run in bench.at(300)] == ["incomplete"]
    bench.at(330, rest)
    assert bench.at(332) == bench.runs == at_once([tool(9, 1), asks, *rest])
    assert bench.parts == {}

    bench.restarted(400).at(1000, whole_run(trace=2)[:2] + whole_run(trace=3)[:2])
    assert bench.at(1400, whole_run(trace=2)[2:]) == []
    assert [run.status for run in bench.at(1402)] == ["ok"]
    assert [run.status for run in bench.at(1800)] == ["incomplete"], "a real crash is still noticed"


def test_a_first_step_that_is_slow_is_kept_for_its_root(bench):
    asks, *rest = spans = whole_run()
    asks.attributes.pop("gen_ai.output.messages")
    assert bench.at(0, [asks]) == bench.at(1000) == []
    bench.at(2000, rest)
    assert bench.at(2012) == at_once(spans)


@pytest.mark.parametrize("under", [None, span, tool])
def test_slow_sub_agents_are_merged_into_their_orchestrator(bench, under):
    sent = []
    for turn, number in enumerate((10, 20, 30)):
        work = whole_run(number, number + 9 if under else 1, at=1 + 70 * turn, name="researcher")
        wrapper = [under(number + 9, 1, start=70 * turn, end=70 * turn + 69)] if under else []
        bench.at(140 * turn, work)
        bench.at(140 * turn + 70, wrapper)
        sent += work + wrapper
    bench.restarted(500).at(500, ending := [model(2, 1, start=211, end=212), agent(1, name="boss", end=212)])
    bench.at(5000)
    assert [run.agent for run in bench.runs] == ["boss"]
    assert bench.runs == at_once(sent + ending)
    assert bench.parts == {}


def test_a_batchs_span_makes_its_runs_final_without_storing_them_again(bench):
    for number in range(1, 41):
        bench.at(number * 3, whole_run(number * 10, 5, at=number * 3))
    assert len(bench.runs) > 10
    early = list(bench.closed)
    bench.at(125, [span(5, end=200)])
    bench.at(1000)
    assert (len(bench.runs), bench.closed[: len(early)], bench.parts) == (40, early, {})


def test_a_tool_span_or_a_log_that_comes_after_the_wait_corrects_the_run(bench):
    asks, call, answers, root = whole_run()
    bench.at(0, [asks, answers, root])
    bench.at(100, [call])
    assert bench.at(102) == bench.runs == runs_in(whole_run())

    spans, logs = telemetry("adk-logs-content/sequential")
    bench.at(200, spans, logs[:1])
    assert bench.at(300, logs=logs) != (whole := runs_in(spans, logs))
    assert bench.at(302) == whole


def test_a_span_that_only_its_children_showed_corrects_the_run(bench):
    spans = [*whole_run(), model(11, 10, says="Found.", start=4, end=5)]
    inner = agent(10, 3, name="inner", start=3.5, end=5.5)
    bench.at(0, spans)
    assert len(bench.at(12)) == 1
    bench.at(100, [inner])
    bench.at(200)
    assert (bench.runs, bench.ignored, bench.parts) == (at_once([*spans, inner]), {}, {})


def test_a_chain_that_comes_before_its_steps_waits_for_them(bench):
    *steps, _ = whole_run()
    chain = span(1, end=10, name="rag", attributes={"openinference.span.kind": "CHAIN"})
    bench.at(0, [chain])
    bench.at(60, steps)
    assert bench.at(1000) == at_once([chain, *steps])
    assert [run.status for run in bench.runs] == ["ok"]


def test_saved_spans_are_redacted_and_a_leak_in_them_still_counts(bench):
    results = [{"note": "It is Tr0ub4dor&3x"}, {"password": "Tr0ub4dor&3x"}]
    *steps, root = tool_loop(results, answer=f"Use {KEY}")
    for number, step in enumerate(steps):
        bench.at(10 * number, [step])
    bench.at(100)
    assert b"Fix it." in bench.on_disk()
    assert KEY.encode() not in bench.on_disk()
    assert b"Tr0ub4dor" not in bench.on_disk()
    bench.restarted(110).at(110, [root])
    assert DataLeak()(run=bench.at(200)[0]).outcome == "fail"


@pytest.mark.parametrize("restarts", [False, True])
def test_with_content_off_no_words_are_saved_and_a_restart_costs_the_agent_nothing(restarts):
    bench = Bench(only=spellings_of(["tenant"]))
    *steps, root = tool_loop([{"owner": "Imelda"}])
    steps[0].attributes |= {"user.name": "Imelda", "user.id": "Imelda", "file.name": "Imelda.pdf"}
    steps[0].attributes["langsmith.metadata.tenant"] = "northwind"
    bench.at(0, steps)
    bench.at(10)
    assert bench.parts
    assert b"Imelda" not in bench.on_disk() and b"Fix it" not in bench.on_disk()
    assert b"northwind" in bench.on_disk()
    (bench.restarted(20) if restarts else bench).at(20, [root])
    [run] = bench.at(100)
    assert (run.agent, len(run.tool_calls)) == ("helper", 1)
    feedback = Completion()(run=run)
    assert (feedback.outcome, feedback.reason) == (("skipped", "limit") if restarts else ("pass", None))


def test_past_a_limit_the_answer_and_root_stay_and_scorers_skip(bench, monkeypatch):
    monkeypatch.setattr(limits, "MAX_SPANS", 20)
    bench.at(0, tool_loop([{"n": number} for number in range(30)]))
    [run] = bench.at(100)
    assert (run.complete, run.output, Completion()(run=run).reason) == (True, "Done.", "limit")
    assert bench.ignored["over_limit"] > 40


def test_database_spans_past_the_limit_cost_nothing(bench, monkeypatch):
    monkeypatch.setattr(limits, "MAX_SPANS", 20)
    asks, *rest = whole_run()
    bench.at(0, [asks, *(span(number, 3, start=4, end=5) for number in range(100, 200)), *rest])
    assert bench.at(100) == runs_in(whole_run())


RECORDED = [case.name for case in cases()[::4] + untidy_cases()[::3]]
RECORDED += ["endings/agents-input-tripped-first", "langgraph-openinference/rag_graph"]


@pytest.mark.parametrize("name", sorted(set(RECORDED)))
def test_a_recording_that_comes_slowly_through_restarts_gives_the_same_runs(name):
    spans, logs = telemetry(name)
    wanted = list(map(REDACTOR.run, runs_in(list(map(copy.copy, spans)), list(map(copy.copy, logs)))))
    bench, chance, time = Bench(), random.Random(name), 0
    for each in sorted(spans, key=lambda each: each.end_ns):
        is_awaited = any(other.span_id == each.parent_id and other.end_ns > each.end_ns for other in spans)
        bench.at(time, [each], [log for log in logs if log.span_id == each.span_id])
        if is_awaited and len({other.resource.get("service.name") for other in spans}) == 1:
            bench.at(time := time + chance.choice([6, 70, 400]))
            bench.take(bench.assembler.save())
            bench = bench.restarted(time) if chance.random() < 0.5 else bench
    bench.at(time + 100_000)
    assert list(map(REDACTOR.run, bench.runs)) == wanted


def test_a_crash_is_noticed_in_time_while_workers_come_and_go():
    bench = Bench()
    bench.at(10, whole_run()[:2])
    bench.at(20)
    for time in (100, 200, 300):
        assert not bench.restarted(time, listening_since=0).at(time + 5)
    assert [run.status for run in bench.at(310)] == ["incomplete"]


def test_a_slow_run_that_then_passes_a_limit_still_replaces_its_crash(monkeypatch):
    monkeypatch.setattr("spangauge.traces.assemble.limits.MAX_SPANS", 40)
    bench = Bench()
    bench.at(0, [tool(10, 1)])
    assert [(run.status, run.limit) for run in bench.at(300)] == [("incomplete", None)]
    bench.at(400, [tool(10 + at, 1, start=at, end=at + 0.5) for at in range(1, 100)])
    bench.at(401, [model(2, 1, start=100, end=101), agent(1, end=102)])
    bench.at(1000)
    assert [(run.status, run.output, bool(run.limit)) for run in bench.runs] == [("ok", "Done.", True)]


@pytest.mark.parametrize("every_s", [1, 60])
@pytest.mark.parametrize("restarts", [False, True])
def test_a_run_past_a_limit_is_marked_also_without_its_root(monkeypatch, every_s, restarts):
    monkeypatch.setattr("spangauge.traces.assemble.limits.MAX_SPANS", 40)
    bench = Bench()
    bench.at(0, [tool(10 + at, 1, start=at * every_s, end=at * every_s + 0.5) for at in range(100)])
    bench.at(10)
    [run] = (bench.restarted(10) if restarts else bench).at(310)
    assert (run.status, Completion()(run=run).reason) == ("incomplete", "limit")
    assert run.started_at == runs_in([tool(10, 1)])[0].started_at
