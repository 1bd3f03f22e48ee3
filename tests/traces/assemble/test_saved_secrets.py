"""A run whose spans were saved and read back is redacted as the same spans are at once."""

import copy
import json
import random
from itertools import pairwise

import pytest
from msgspec.structs import replace

from spangauge.config.privacy import PrivacySettings
from spangauge.scoring.privacy import Privacy
from spangauge.scoring.privacy.hidden_sources import GAP
from spangauge.scoring.privacy.seals import Sealer, searched_form
from spangauge.traces.assemble import runs_in
from spangauge_scorers import AnswerGrounding, ArgumentGrounding, DataLeak
from tests.scoring.privacy.secret_forms import DATA, KEY, PASSWORD, TEXTS
from tests.support.corpus import cases
from tests.support.spans import tool_loop
from tests.traces.assemble.bench import REDACTOR, Bench
from tests.traces.dialects.recorded import telemetry


def restart(bench, time):
    bench.take(bench.assembler.save())
    bench.restarted(time)


def park(bench, time):
    bench.take(bench.assembler.park(1.0))


def time_out(bench, time):
    bench.at(time + 400)


def stay(bench, time):
    bench.take(bench.assembler.save())


def assert_as_at_once(spans, between=restart, redactor=REDACTOR, hidden=None):
    """`hidden` must be off the disk by the time that only the root is missing."""
    [whole] = runs_in(list(map(copy.copy, spans)))
    bench, time = Bench(redactor=redactor), 0
    for each in spans[:-1]:
        bench.at(time, [each])
        between(bench, time)
        time += 500 if between is time_out else 1
    assert bench.parts
    assert not hidden or hidden.encode() not in bench.on_disk()
    bench.at(time, spans[-1:])
    bench.at(time + 100)
    [run] = bench.runs
    assert run.context_gap in (whole.context_gap, GAP)
    assert redactor.run(replace(run, context_gap=whole.context_gap)) == redactor.run(whole)
    assert DataLeak()(run=run).outcome == DataLeak()(run=whole).outcome
    for check in (AnswerGrounding(), ArgumentGrounding()):
        assert check(run=run).outcome != "fail" or check(run=whole).outcome == "fail"
    return redactor.run(run)


def without_history(spans):
    """As from an agent that keeps its history with the provider."""
    for each in spans[1:]:
        each.attributes.pop("gen_ai.input.messages", None)
    return spans


@pytest.mark.parametrize("between", [restart, park, time_out, stay])
@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("shape", [list, without_history])
def test_a_value_is_hidden_before_and_after_its_label(between, order, shape):
    results = [{"password": PASSWORD}, {"n": 1}, {"note": f"Tried\n{PASSWORD}."}][::order]
    spans = shape(tool_loop(results, answer=f"It is {PASSWORD}"))
    assert PASSWORD not in repr(assert_as_at_once(spans, between, hidden=PASSWORD))


def test_every_form_of_a_secret_is_hidden_where_it_is_repeated():
    for result, secret in [*DATA, *(({"text": text}, secret) for text, secret in TEXTS[::3])]:
        spans = tool_loop([result, {"note": f"Saw {secret} there"}], answer=f"Use {secret}")
        assert_as_at_once(without_history(spans))


def test_a_saved_answer_leaks_exactly_if_it_would_have_at_once():
    answers = [text for text, _ in TEXTS[1::2]] + ["Use ghp_" + "x" * 36, f"password: {KEY}"]
    stored = [assert_as_at_once(tool_loop([], answer=answer)) for answer in answers]
    assert {DataLeak()(run=run).outcome for run in stored} == {"pass", "fail"}


@pytest.mark.parametrize(
    ("result", "answer", "at_once", "read_back"),
    [
        ({"n": 1}, "Try 4242 4242 4242 4242.", "pass", "pass"),
        ({"n": 1}, "Use ghp_R8x2Lq9Zt4Vn7Bc1Km5Wd3Hs6Jf0Py8Ga2Eu", "fail", "fail"),
        ({"token": KEY}, f"Use {KEY}", "pass", "pass"),
        ({"token": KEY}, "See ORD-48213.", "fail", "fail"),
        ({"n": 1}, f"Set token={KEY}", "fail", "fail"),
        ({"n": 1}, "Try redis://:Winter*2024x@cache", "pass", "skipped"),
        ({"note": "ab12-cd34-ef56"}, "Set api_key=AB12CD34EF56", "pass", "skipped"),
        ({"note": "Forgot the password for booking BK7x2Qa9"}, "It is BK7X2QA9", "pass", "skipped"),
        ({"command": f"curl -b 'sid={KEY}' x"}, f"It is {KEY}", "pass", "skipped"),
    ],
)
def test_grounding_skips_only_what_a_hidden_value_might_explain(result, answer, at_once, read_back):
    spans = tool_loop([result], answer=answer)
    runs = runs_in(list(map(copy.copy, spans)))[0], assert_as_at_once(spans)
    assert [AnswerGrounding()(run=run).outcome for run in runs] == [at_once, read_back]


def test_a_card_that_the_agent_only_tidied_is_not_invented():
    spans = tool_loop([{"note": "4242.4242.4242.4242"}, {"n": 1}])
    for key in ("gen_ai.tool.call.arguments", "gen_ai.output.messages"):
        for each in (each for each in spans[2:4] if key in each.attributes):
            each.attributes[key] = each.attributes[key].replace("{}", '{"card_id": "4242424242424242"}')
    run = assert_as_at_once(spans)
    assert ArgumentGrounding()(run=replace(run, context_gap=None)).outcome == "fail"
    assert ArgumentGrounding()(run=run).outcome == "skipped"


@pytest.mark.parametrize("shape", [list, without_history])
def test_the_users_own_rules_reach_across_a_restart(shape):
    settings = PrivacySettings(redact_arguments=["city", "guest"], redact_emails=True)
    results = [{"city": "São Paulo", "guest": "김민수", "to": "a@example.org"}, {"n": "SÃO PAULO, 김민수는"}]
    spans = shape(tool_loop(results, answer="See /a?q=S%C3%A3o+Paulo"))
    run = assert_as_at_once(spans, redactor=Privacy(settings, b"key").redactor, hidden="Paulo")
    assert not any(word in repr(run) for word in ("Paulo", "PAULO", "김민수"))


@pytest.mark.parametrize("private", ["city", "name", "content", "type"])
def test_a_private_name_is_no_schemas_and_no_messages_own(private):
    spans = tool_loop([{private: "Marmalade"}], answer="The lookup found a string.")
    schema = {"type": "object", "properties": {private: {"type": "string", "description": "found"}}}
    tools = json.dumps([{"type": "function", "name": "lookup", "parameters": schema}])
    spans[0].attributes["gen_ai.tool.definitions"] = tools
    redactor = Privacy(PrivacySettings(redact_arguments=[private]), b"key").redactor
    run = assert_as_at_once(spans, redactor=redactor, hidden="Marmalade")
    assert (run.output, run.tools[0].parameters) == ("The lookup found a string.", schema)


def test_a_private_argument_in_json_inside_json_is_known_later():
    spans = without_history(tool_loop([{"body": json.dumps({"city": "Busan"})}], answer="It is Busan."))
    redactor = Privacy(PrivacySettings(redact_arguments=["city"]), b"key").redactor
    assert "Busan" not in repr(assert_as_at_once(spans, redactor=redactor, hidden="Busan"))


def test_a_secret_inside_a_larger_one_is_known_later():
    results = [{"Authorization": f"https://ines:{PASSWORD}@example.org"}]
    assert_as_at_once(without_history(tool_loop(results, answer=f"It is {PASSWORD}")), hidden=PASSWORD)


@pytest.mark.parametrize("name", [case.name for case in cases()[::9]] + ["crossed/langgraph-ol-mcp"])
def test_a_recording_with_private_arguments_gives_the_same_runs_when_it_is_read_back(name):
    spans, logs = telemetry(name)
    private = ["origin", "destination", "date", "flight_id", "query", "plot_id"]
    redactor = Privacy(PrivacySettings(redact_arguments=private), b"key").redactor
    wanted = runs_in(list(map(copy.copy, spans)), list(map(copy.copy, logs)))
    bench = Bench(redactor=redactor)
    for each in sorted(spans, key=lambda each: each.end_ns):
        bench.at(0, [each], [log for log in logs if log.span_id == each.span_id])
        restart(bench, 0)
    bench.at(100_000)
    assert list(map(redactor.run, bench.runs)) == list(map(redactor.run, wanted))


def test_a_cookie_that_equals_the_conversations_id_does_not_split_the_conversation():
    spans = tool_loop([{"headers": {"Cookie": f"sid={KEY}"}}])
    for each in spans:
        each.attributes["gen_ai.conversation.id"] = KEY
    assert assert_as_at_once(spans).session_id == KEY


def test_a_word_that_was_saved_under_a_harmless_name_is_hidden_under_a_secrets():
    first, second, *_ = spans = tool_loop([{"n": 1}])
    first.attributes["app.note"] = second.attributes["db.password"] = PASSWORD
    assert_as_at_once(spans, stay, hidden=PASSWORD)


@pytest.mark.parametrize("between", [stay, park])
@pytest.mark.parametrize("is_labelled_late", [False, True])
def test_secrets_do_not_make_a_trace_be_saved_again_and_again(between, is_labelled_late):
    def written(name):
        bench, chance = Bench(), random.Random(0)
        keys = [chance.randbytes(12).hex() for _ in range(41)]
        results = [
            {name: key, "next": following if is_labelled_late else "", "file": chance.randbytes(2000).hex()}
            for key, following in pairwise(keys)
        ]
        for time, step in enumerate(tool_loop(results)[:-1]):
            bench.at(time, [step])
            between(bench, time)
        assert between is park or bench.read < 4 * len(results)
        return bench.written, sum(key.encode() in bench.on_disk() for key in keys[:-1])

    (private, shown), (plain, all_shown) = written("api_key"), written("commit")
    assert (shown, all_shown) == (0, 40)
    assert private < 2.5 * plain < 2.5 * 40 * 8000


@pytest.mark.parametrize("value", ["4821", 'a "b" \\ quince', "pässwörd", "k" + "0f9a" * 900])
@pytest.mark.parametrize("at", [0, 2**16 - 12, 2**16 - 3, 2**17 - 5])
def test_a_seal_opens_only_to_its_value_and_key(value, at):
    seals = list(Sealer(b"key").seal("credential", value))
    assert not any(value[:4].encode() in seal for seal in seals)
    for written in (value, json.dumps(json.dumps(value))):
        text = searched_form([" " * at + written])
        assert Sealer(b"key").open(seals, text) == {("credential", value)}
        assert Sealer(b"other").open(seals, text) == set()
    assert Sealer(b"key").open(seals, searched_form([" " * at + value[:-1] + "#"])) == set()
