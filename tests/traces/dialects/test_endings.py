"""How runs end, and which model calls are their conversation."""

import pytest
from rich.console import Console

from spangauge.cli.run_tree import run_tree
from spangauge.traces.assemble import runs_in
from spangauge.traces.otlp.records import Event
from spangauge_scorers import Completion, ToolPolicy
from tests.support.spans import agent as invocation
from tests.support.spans import model, tool
from tests.traces.dialects.recorded import SECOND, named, rebuilt, span, telemetry, without

ASKED, ANSWER = "When do you open?", "We open at nine, and close at five."


def agent(**fields):
    return span(1, None, "invoke_agent", {"gen_ai.agent.name": "desk"}, end=20, **fields)


def chat(number, said, system="You help guests.", user=ASKED, model="big", response=None, **fields):
    def message(role, words):
        return {"role": role, "parts": [{"type": "text", "content": words}]}

    attributes = {
        "gen_ai.request.model": model,
        "gen_ai.input.messages": [message("system", system), message("user", user)],
        "gen_ai.usage.input_tokens": 100,
        "gen_ai.response.id": response or f"r{number}",
    }
    if said:
        attributes["gen_ai.output.messages"] = [message("assistant", said)]
    return span(number, 1, "chat", attributes, **fields)


def raised(name):
    return {"failed": True, "events": (Event("exception", 0, {"exception.type": name}),)}


def recorded(name):
    [run] = runs_in(*telemetry(f"endings/{name}"))
    return run


@pytest.mark.parametrize(
    ("spans", "error", "output"),
    [
        ([agent(**raised("CancelledError")), chat(2, ANSWER)], None, ANSWER),
        (
            [agent(**raised("CancelledError")), chat(2, None, **raised("CancelledError"))],
            "CancelledError",
            None,
        ),
        ([agent(), chat(2, None, **raised("CancelledError"))], "CancelledError", None),
        ([agent(**raised("GeneratorExit")), chat(2, "We open", **raised("GeneratorExit"))], None, "We open"),
        ([agent(), chat(2, None, **raised("APIError")), chat(3, ANSWER)], None, ANSWER),
        ([agent(), chat(2, None, **raised("APIError")), chat(3, None, **raised("Timeout"))], "Timeout", None),
        ([agent(), chat(2, ANSWER, end=9), chat(3, None, **raised("CancelledError"))], None, ANSWER),
        (
            [agent(), chat(2, None, **raised("APIError")), chat(3, "Hours", "Write a title.")],
            "APIError",
            None,
        ),
    ],
    ids=["left-after", "left-before", "timed-out", "closed", "retried", "gave-up", "hedged", "titled"],
)
def test_a_run_fails_only_if_a_failure_kept_it_from_answering(spans, error, output):
    run = rebuilt(spans).run
    assert (run.error, run.output) == (error, output)


@pytest.mark.parametrize(
    ("last", "output"),
    [
        (chat(3, "Öffnungszeiten", "Gib dem Gespräch einen Titel.", ANSWER, "small"), ANSWER),
        (chat(3, '{"ok": true}', "Review this.", ANSWER, "small"), ANSWER),
        (chat(3, "Opening hours.", "Write a short title.", ASKED), ANSWER),
        (chat(3, "Is there parking? Is there a bar?", "Suggest follow-up questions.", ANSWER), ANSWER),
        (chat(3, "Wir öffnen um neun.", "Translate.", ANSWER, "small"), "Wir öffnen um neun."),
        (chat(3, '{"opens": 9}', "Extract the hours.", ANSWER, "small"), '{"opens": 9}'),
        (chat(3, "nine", "Give the final answer only.", ANSWER), "nine"),
    ],
)
def test_a_call_after_the_answer_is_a_helper_or_the_next_stage(last, output):
    run = rebuilt([agent(), chat(2, ANSWER), last]).run
    assert (run.input, run.output, run.usage.input_tokens) == (ASKED, output, 200)


def test_a_short_answer_is_told_from_its_title():
    run = rebuilt([agent(), chat(2, "At nine"), chat(3, "Opening hours", "Write a title.", "At nine")]).run
    assert run.output == "At nine"


def test_a_classifier_behind_a_guard_gives_the_answer():
    guard = chat(2, "The text is safe.", "Is this text safe?", f"Text: {ASKED}")
    run = rebuilt([agent(), guard, chat(3, "hours", "Classify the ticket.")]).run
    assert (run.input, run.output) == (ASKED, "hours")


@pytest.mark.parametrize(("said", "tokens"), [(ANSWER, 100), ("At nine.", 200)])
def test_one_response_id_is_one_call_unless_the_replies_differ(said, tokens):
    run = rebuilt([agent(), chat(2, ANSWER, response="r"), chat(3, said, response="r")]).run
    assert run.usage.input_tokens == tokens


@pytest.mark.parametrize("name", ["mcp-fails-inside-ok-tool", "agents-mcp-fails"])
def test_a_failed_mcp_call_has_the_tools_own_message(name):
    [call] = recorded(name).all_tool_calls()
    assert call.error == "Error executing tool booking: The box office is closed."


def test_an_outage_has_the_providers_message():
    assert recorded("agents-outage").error_message == "Error code: 503 - The model is overloaded."


@pytest.mark.parametrize("name", ["agents-input-tripped-first", "agents-output-tripped"])
def test_a_tripped_guardrail_is_shown_and_nothing_is_said_to_be_missing(name):
    run, console = recorded(name), Console(record=True)
    console.print(run_tree(run))
    shown = console.export_text()
    assert f"by the guardrail {run.guardrail}" in shown
    assert "missing" not in shown
    assert (run.partial, run.content_hint, run.intermediate) == (False, None, [])


@pytest.mark.parametrize("operation", ["execute_tool", None], ids=["server", "client"])
@pytest.mark.parametrize("outcomes", [[True], [True, False], [True, True]])
def test_the_last_mcp_attempt_decides_a_call(operation, outcomes):
    mcp = (
        {"mcp.method.name": "tools/call", "gen_ai.tool.name": "hours"}
        if operation
        else {"mcp.method.name": "tools/call"}
    )
    attempts = [span(3 + n, 2, operation, mcp, failed=failed) for n, failed in enumerate(outcomes)]
    tool = span(2, 1, "execute_tool", {"gen_ai.tool.name": "shop_hours"}, end=9)
    [call] = rebuilt([agent(), tool, *attempts]).run.all_tool_calls()
    assert call.failed is outcomes[-1]


@pytest.mark.parametrize(
    ("other_s", "error"),
    [((1, 2), "CancelledError"), ((1, 9.99), None), ((10.001, 12), None), ((0.5, 15), None)],
    ids=["a branch answered long before", "it ended the run", "a fallback", "a branch went on"],
)
def test_a_cancelled_tool_fails_a_run_that_was_waiting_for_it(other_s, error):
    cut = tool(3, 1, start=1, end=10, scope="gcp.vertex.agent")
    del cut.attributes["gen_ai.tool.call.result"]
    cut.attributes |= {"gen_ai.tool.call.id": "<not specified>", "gen_ai.tool.type": "FunctionTool"}
    other = model(2, 1, start=other_s[0], end=other_s[1], scope=cut.scope)
    assert rebuilt([invocation(1, end=max(10, other_s[1])), other, cut]).run.error == error


def test_a_response_that_lost_its_first_attributes_to_a_limit_was_not_cancelled():
    spans, _ = telemetry("stops/agents-responses-deadline")
    spans[-1].attributes |= {"input.value": "[]", "llm.input_messages.70.message.role": "user"}
    assert spans[-1].name == "response"
    assert [run.error for run in runs_in(spans)] == [None]


def lasting(name, seconds):
    """A recorded run whose last call went on until then."""
    spans, _ = telemetry(f"stops/{name}")
    for each in spans:
        if each.end_ns > spans[-1].start_ns:
            each.end_ns = spans[0].start_ns + int(seconds * SECOND)
    [run] = runs_in(spans)
    return run


@pytest.mark.parametrize("name", ["adk-stopped", "agents-chat-stopped", "agents-responses-stopped"])
@pytest.mark.parametrize(
    ("seconds", "outcome"),
    [
        (3.002, "fail"),
        (9.98, "fail"),
        (60.1, "fail"),
        (3.02, "skipped"),
        (10.1, "skipped"),
        (17.3, "skipped"),
        (28.7, "fail"),
    ],
)
def test_a_call_that_may_be_a_stopped_stream_fails_only_at_a_deadline_or_after_long(name, seconds, outcome):
    feedback = Completion()(run=lasting(name, seconds))
    assert feedback.outcome == outcome
    assert "was stopped" in feedback.rationale


@pytest.mark.parametrize(("name", "lost"), [("graph-cache-miss", "C"), ("pydantic-call-ran", "execute_tool")])
def test_a_lost_span_is_not_taken_for_a_cached_reply_or_a_skipped_call(name, lost):
    spans, _ = telemetry(f"stops/{name}")
    assert rebuilt(without(spans, *named(spans, lost))).awaits_spans


@pytest.mark.parametrize(
    "name",
    [
        "graph-cache-hit",
        "pydantic-call-skipped",
        "pydantic-stream-call-skipped",
        "pydantic-stream-call-ran",
    ],
)
def test_a_call_that_was_never_made_is_not_missing(name):
    result = rebuilt(telemetry(f"stops/{name}")[0])
    assert (result.run.partial, result.awaits_spans) == (False, False)


@pytest.mark.parametrize(
    ("name", "listed", "outcome"),
    [("adk-branches-race", ["check", "book"], "fail"), ("adk-branches-in-time", ["book", "check"], "pass")],
)
def test_the_clock_orders_the_calls_of_parallel_branches(name, listed, outcome):
    [run] = runs_in(*telemetry(f"stops/{name}"))
    assert [call.name for call in run.tool_calls] == listed
    assert ToolPolicy(before={"check": "book"})(run=run).outcome == outcome


@pytest.mark.parametrize(
    ("name", "models", "lost"),
    [("strands/sequential", "chat", -1), ("features/adk-task", "generate_content", 0)],
)
def test_a_lost_model_call_is_noticed_where_the_span_around_it_came(name, models, lost):
    spans, _ = telemetry(name)
    assert rebuilt(without(spans, named(spans, models)[lost])).run.partial
