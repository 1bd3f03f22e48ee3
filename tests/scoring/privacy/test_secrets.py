import json
from datetime import datetime
from typing import Any, Literal, get_args, get_origin

import msgspec
import pytest
from msgspec.structs import fields, replace

from spangauge.config.privacy import PrivacySettings
from spangauge.config.scorers import default_scorers
from spangauge.datasets import ToolResponse
from spangauge.evaluation.recordings import Recordings
from spangauge.export.cases import case_of
from spangauge.scoring.privacy import Privacy, Redactor
from spangauge.scoring.privacy.content import without_content
from spangauge_scorers import DataLeak, JsonSchema, Message, Run, ToolCall, ToolDeclaration, ToolTrajectory
from tests.scoring.privacy.secret_forms import DATA, HARMLESS, KEY, PASSWORD, TEXTS, WORDS
from tests.support.planted import CARD, TOKEN

SCORERS = [entry.build() for entry in default_scorers()]
NOT_REDACTED = {
    *(f"Run.{name}" for name in ("id", "trace_id", "span_id", "service_name", "environment", "team")),
    *(
        "Run.version",
        "Run.agent",
        "Run.model",
        "ToolCall.name",
        "ToolCall.agent",
        "ToolCall.branch",
        "Message.tool",
        "ToolDeclaration.name",
    ),
}


def redacted(run):
    return Redactor(PrivacySettings(), b"key").run(run)


def as_text(value):
    return msgspec.json.encode(value).decode()


def call(args, result=None, name="find"):
    return ToolCall(name=name, args=args, result=result, result_captured=True, failed=False)


def assess(run):
    return [each for scorer in SCORERS for each in scorer.feedbacks_for(run)]


def outcomes(run):
    return {each.name: each.outcome for each in assess(run)}


def assert_hidden(run, secret):
    stored = redacted(run)
    assert secret in as_text(run)
    assert secret not in as_text(stored)
    assert redacted(stored) is stored


@pytest.mark.parametrize(("data", "secret"), DATA)
def test_a_secret_goes_from_arguments_and_results(data, secret):
    assert_hidden(Run(tool_calls=[call(data)]), secret)
    assert_hidden(Run(tool_calls=[call({}, [*[{"row": "ok"}] * 2000, data, *["ok"] * 99])]), secret)
    assert_hidden(Run(history=[Message("assistant", tool_calls=[call(data)])]), secret)


@pytest.mark.parametrize(("text", "secret"), TEXTS)
def test_a_secret_goes_from_text_also_inside_json(text, secret):
    assert_hidden(Run(input=text), secret)
    for _ in range(2):
        text = json.dumps({"stdout": f"$ run\n{text}\ndone"}, ensure_ascii=False)
        assert_hidden(Run(tool_calls=[call({}, text)]), secret)
        assert json.loads(redacted(Run(input=text)).input)["stdout"].startswith("$ run\n")


@pytest.mark.parametrize("text", [text for text, _ in TEXTS])
def test_data_leak_gives_the_same_outcome_on_the_stored_answer(text):
    run = Run(output=text)
    assert DataLeak().assess(redacted(run)).kind == DataLeak().assess(run).kind


@pytest.mark.parametrize("value", HARMLESS)
def test_what_only_looks_like_a_secret_stays(value):
    run = Run(tool_calls=[call({}, value)], output=json.dumps(value))
    assert redacted(run) == run


@pytest.mark.parametrize("secret", [PASSWORD, WORDS, "swordfish", "hunter2hunter", "p@ss/w0rd&"])
def test_an_argument_that_is_echoed_goes_from_prose_and_rationales(secret):
    calls = [call({"password": secret, "note": f"try {secret}"}, f"Bad login ines/{secret}")] * 3
    run = Run(input=f"Try {secret}", output=f"I tried {secret}.", history=[], tool_calls=calls)
    assert secret in as_text(assess(run))
    stored, feedback = Privacy(PrivacySettings(), b"key").keep(run, assess(run), assess)
    assert secret not in as_text([stored, feedback])
    assert outcomes(stored) == outcomes(run)


@pytest.mark.parametrize(
    ("result", "words"),
    [
        ("Forgot password: account locked", "account"),
        ("Which token: Ethereum", "Ethereum"),
        ("Unexpected token: identifier", "identifier"),
        ({"pwd": "/home/bob/app"}, "/home/bob/app"),
    ],
)
def test_an_ordinary_word_after_a_label_stays_elsewhere(result, words):
    run = Run(tool_calls=[call({}, result)], output=f"See {words} again.")
    assert redacted(run).output == run.output


@pytest.mark.parametrize("form", ["DB_PASS=%s", '{"password": "%s"}', "mysql -p%s", "redis://:%s@cache"])
def test_a_word_that_is_given_as_a_password_goes_everywhere(form):
    assert_hidden(Run(input=form % "swordfish", output="I tried swordfish."), "swordfish")


def test_columns_that_are_objects_hide_their_cells():
    table = {"columns": [{"name": "user"}, {"name": "password"}], "rows": [["ines", PASSWORD]]}
    for result in (table, json.dumps(table)):
        assert_hidden(Run(tool_calls=[call({}, result)]), PASSWORD)


def planted(annotation, inside=()):
    """Each way to hold TOKEN in a value of this type, with the field that holds it."""
    origin, inner = get_origin(annotation), get_args(annotation)
    if annotation in (str, Any):
        yield None, TOKEN
    elif origin is list:
        yield from ((field, [value]) for field, value in planted(inner[0], inside))
    elif origin is dict:
        yield from ((field, {"a": value}) for field, value in planted(inner[1], inside))
    elif origin is not Literal and inner:
        yield from (each for member in inner for each in planted(member, inside))
    elif origin is None and issubclass(annotation, msgspec.Struct):
        if inside.count(annotation) < 2:
            empty = annotation(**{each.name: "user" for each in fields(annotation) if each.required})
            for each in fields(annotation):
                for field, value in planted(each.type, (*inside, annotation)):
                    yield field or f"{annotation.__name__}.{each.name}", replace(empty, **{each.name: value})
    else:
        assert origin is Literal or annotation in (int, float, bool, datetime, type(None))


def test_every_text_field_is_redacted_unless_listed_as_safe():
    assert {field for field, run in planted(Run) if TOKEN in as_text(redacted(run))} == NOT_REDACTED


def test_without_content_only_listed_fields_keep_text():
    kept = {field for field, run in planted(Run) if TOKEN in as_text(without_content(run, None))}
    labels = ("session_id", "error", "attributes", "finish_reason", "context_gap", "content_hint")
    labels += ("guardrail", "limit")
    assert kept - NOT_REDACTED == {"ToolCall.id", *(f"Run.{name}" for name in labels)}


@pytest.mark.parametrize("session", [KEY, TOKEN, CARD.replace(" ", ""), f"token={KEY}"])
def test_a_conversation_keeps_one_id_which_deletion_can_work_out(session):
    turns = [Run(session_id=session), Run(session_id=session, tool_calls=[call({"token": session})])]
    ids = {redacted(turn).session_id for turn in turns}
    assert ids == {Redactor(PrivacySettings(), b"key").value(session)}


def paging(given, taken, tokens):
    schema = {"properties": {taken: {"type": "string", "pattern": r"^\w+$", "maxLength": 20}}}
    calls = [
        call({taken: this} if this else {}, {"rows": ["a"], given: following, "total_tokens": 123456})
        for this, following in zip([None, *tokens], [*tokens, None], strict=True)
    ]
    expected = [{"name": "find", "args": each.args} for each in calls]
    return Run(
        input="List all",
        output=f"The last page was {tokens[-1]}, of 123456 tokens.",
        history=[],
        tools=[ToolDeclaration("find", parameters=schema)],
        tool_calls=calls,
        expectations={"expected_tool_calls": expected},
    )


@pytest.mark.parametrize(
    "names", [("next_page_token", "page_token"), ("cursor", "cursor"), ("token", "token"), ("token", "after")]
)
@pytest.mark.parametrize(
    "tokens",
    [["CgE123ab", "Cge123ab", "CGE123ab", "cge123ab"], ["abcdefgh", "ijklmnop"], ["2", "3"], [KEY] * 30],
)
def test_paging_scores_and_replays_as_it_ran(names, tokens):
    run = paging(*names, tokens)
    stored = redacted(run)
    assert outcomes(stored) == outcomes(run)
    assert outcomes(run)["tool_loop"] == ("fail" if len(tokens) == 30 else "pass")

    case = case_of(stored, [], {})
    recordings, made, args = Recordings([case]), [], {}
    while args is not None:
        page = recordings.find(case, case.turns[0], call(args), made.count(args)).response
        made.append(args)
        assert page["total_tokens"] == 123456
        args = page[names[0]] and {names[1]: page[names[0]]}
    assert made == [each.args for each in stored.tool_calls]


def test_an_agent_with_a_secret_of_its_own_matches_a_redacted_recording():
    made = call({"url": f"/a?token={KEY}&n=1", "password": PASSWORD}, "ok")
    stored = redacted(Run(input="Go", tool_calls=[made]))
    case, recorded = case_of(stored, [], {}), stored.tool_calls[0].args
    other = call(made.args | {"url": f"/b?token={KEY}&n=1"})
    found = [Recordings([case]).find(case, case.turns[0], each, 0) for each in (made, other)]
    assert found == [ToolResponse("find", "ok", args=recorded), None]
    expectations = {"expected_tool_calls": [{"name": "find", "args": recorded}]}
    runs = [Run(tool_calls=[each], expectations=expectations) for each in (made, other)]
    assert [ToolTrajectory().assess(run).outcome for run in runs] == ["pass", "fail"]


def test_a_redacted_number_leaves_an_answer_valid_json():
    scorer = JsonSchema(schema={"properties": {"pin": {"type": "integer"}}})
    stored = redacted(Run(output='{"pin": 4821}'))
    assert ("4821" in stored.output, scorer.assess(stored).outcome) == (False, "pass")


def test_a_scorers_own_secret_goes_from_its_feedback():
    feedback = DataLeak().broke(f"HTTPError: 401 for https://example.org/check?api_key={KEY}")
    kept = Redactor(PrivacySettings(), b"key").value(feedback)
    assert (kept.name, kept.outcome, kept.reason) == (feedback.name, "error", feedback.reason)
    assert KEY not in as_text(kept)
