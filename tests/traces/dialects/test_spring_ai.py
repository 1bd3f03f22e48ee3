"""The spans are written here, in the shapes that Spring AI 1.1.2 and 2.1.1 export."""

import pytest
from msgspec.structs import replace

from spangauge.traces.assemble import runs_in
from spangauge.traces.otlp.records import Event
from spangauge_scorers import Completion
from tests.traces.dialects.recorded import span


@pytest.mark.parametrize("tool_operation", ["framework", "execute_tool"])
def test_a_chat_client_call_is_a_run_with_its_tool_calls(tool_operation):
    client = {"spring.ai.kind": "chat_client", "spring.ai.chat.client.conversation.id": "c-1"}
    tool = {
        "spring.ai.kind": "tool_call",
        "spring.ai.tool.definition.name": "get_order",
        "spring.ai.tool.definition.schema": {"type": "object", "properties": {"id": {"type": "string"}}},
        "spring.ai.tool.call.arguments": {"id": "ORD-1"},
        "spring.ai.tool.call.result": {"status": "shipped"},
    }
    last = {"gen_ai.response.finish_reasons": ["STOP"], "gen_ai.usage.input_tokens": "100"}
    spans = [
        span(1, 0, "framework", client, end=6),
        span(2, 1, "framework", {"spring.ai.kind": "advisor"}, end=6),
        span(3, 2, "chat"),
        span(4, 2, tool_operation, tool, name="tool_call get_order"),
        span(5, 2, "chat", last),
    ]
    [run] = runs_in([replace(each, resource={"service.name": "shop"}) for each in spans], [])
    assert (run.agent, run.session_id, run.finish_reason, run.partial) == ("shop", "c-1", "stop", False)
    assert run.usage.input_tokens == 100
    [call] = run.tool_calls
    assert (call.name, call.args, call.result) == ("get_order", {"id": "ORD-1"}, {"status": "shipped"})
    assert [each.name for each in run.tools] == ["get_order"]


def said(role, *parts):
    return {"role": role, "parts": [{"type": "text", "content": p} if type(p) is str else p for p in parts]}


QUESTION, ANSWER = said("user", "Where is ORD-1?"), said("assistant", "It has shipped.")
REQUEST = said(
    "assistant", {"type": "tool_call", "id": "a", "name": "get_order", "arguments": '{"id": "ORD-1"}'}
)
RESULT = said("tool", {"type": "tool_call_response", "id": "a", "response": '"shipped"'})
INPUT, OUTPUT = "gen_ai.input.messages", "gen_ai.output.messages"


def client(attributes=None, *, end=9.3, **fields):
    return span(1, 0, "framework", {"spring.ai.kind": "chat_client"} | (attributes or {}), end=end, **fields)


def advisor(number, name, *, end=9.3):
    return span(
        number, 1, "framework", {"spring.ai.kind": "advisor", "spring.ai.advisor.name": name}, end=end
    )


def chat(number, parent, reason, read, written, attributes=None, **fields):
    response = {
        "gen_ai.response.model": "gpt-4o-mini",
        "gen_ai.response.finish_reasons": [reason],
        "gen_ai.usage.input_tokens": str(read),
        "gen_ai.usage.output_tokens": str(written),
        "gen_ai.usage.total_tokens": str(read + written),
    }
    return span(number, parent, "chat", response | (attributes or {}), **fields)


def unanswered(number, parent, **fields):
    models = {"gen_ai.request.model": "gpt-4o-mini", "gen_ai.response.model": "none"}
    return span(number, parent, "chat", models, **fields)


def tool(number, parent):
    attributes = {
        "spring.ai.kind": "tool_call",
        "spring.ai.tool.definition.name": "get_order",
        "spring.ai.tool.definition.description": "Looks up an order",
        "spring.ai.tool.definition.schema": {"type": "object", "properties": {}},
        "spring.ai.tool.call.result": '"shipped"',
    }
    return span(number, parent, "framework", attributes)


def run_of(*spans, others=()):
    [run] = runs_in([*(replace(each, scope="org.springframework.boot") for each in spans), *others])
    return run


def tokens(run):
    return run.usage.input_tokens, run.usage.output_tokens


def test_the_running_totals_of_version_1_are_counted_once():
    run = run_of(
        *(client(), advisor(2, "call")),
        *(chat(3, 2, "TOOL_CALLS", 100, 10), tool(4, 2)),
        *(chat(5, 2, "TOOL_CALLS", 220, 20), tool(6, 2)),
        chat(7, 2, "STOP", 360, 50),
    )
    assert (tokens(run), run.steps) == ((360, 50), 3)
    assert run.tools[0].description == "Looks up an order"
    assert "ObservationFilter" in run.content_hint


def test_the_calls_of_a_model_that_asks_others_are_added_up():
    loop = chat(4, 2, "TOOL_CALLS", 104, 30), tool(5, 2), chat(6, 2, "STOP", 224, 40)
    assert tokens(run_of(client(), advisor(2, "call"), chat(3, 2, "STOP", 100, 10), *loop)) == (324, 50)


@pytest.mark.parametrize(("provider", "used"), [("zhipuai", (330, 40)), ("openai", (230, 30))])
def test_only_some_providers_report_running_totals(provider, used):
    named = {"gen_ai.system": provider}
    rounds = chat(3, 2, "TOOL_CALLS", 100, 10, named), chat(5, 2, "STOP", 230, 30, named)
    assert tokens(run_of(client(), advisor(2, "call"), *rounds)) == used


def test_thoughts_in_a_running_total_are_counted_once():
    first = chat(3, 2, "STOP", 100, 10, {"gen_ai.usage.total_tokens": "610"})
    second = chat(5, 2, "STOP", 220, 20, {"gen_ai.usage.total_tokens": "790"})
    assert tokens(run_of(client(), advisor(2, "call"), first, tool(4, 2), second)) == (220, 570)


def test_a_stream_that_the_providers_sdk_records_too_is_one_call():
    model = chat(3, 2, "STOP", 100, 10, {INPUT: [QUESTION], OUTPUT: [ANSWER]}, end=9.3)
    again = replace(chat(4, 3, "stop", 100, 10), scope="io.opentelemetry.openai-java-1.1")
    run = run_of(client(), advisor(2, "stream"), model, others=[again])
    assert (tokens(run), run.steps, run.output) == ((100, 10), 1, "It has shipped.")


def test_the_rounds_of_version_2_are_added_up():
    first = advisor(2, "call", end=3.6), chat(3, 2, "TOOL_CALLS", 100, 10)
    run = run_of(client(), *first, tool(4, 1), advisor(5, "call"), chat(6, 5, "STOP", 220, 20))
    assert tokens(run) == (320, 30)


@pytest.mark.parametrize("has_content", [True, False])
def test_the_nested_rounds_of_a_stream_are_calls_of_their_own(has_content):
    outer = {INPUT: [QUESTION], OUTPUT: [ANSWER]} if has_content else {}
    inner = {INPUT: [QUESTION, REQUEST, RESULT], OUTPUT: [ANSWER]} if has_content else {}
    run = run_of(
        *(client(outer), advisor(2, "stream")),
        *(chat(3, 2, "STOP", 220, 20, outer, end=9.3), tool(4, 3)),
        chat(5, 3, "STOP", 220, 20, inner, end=9.3),
    )
    assert (tokens(run), run.steps, run.partial, run.usage_partial) == ((220, 20), 2, False, False)
    assert (run.output, run.intermediate) == ("It has shipped." if has_content else None, [])
    assert [(call.name, call.id) for call in run.tool_calls] == [("get_order", "a" if has_content else None)]


def test_a_stream_without_usage_is_not_free():
    run = run_of(client(), advisor(2, "stream"), chat(3, 2, "STOP", 0, 0))
    assert (tokens(run), run.cost_usd, run.usage_partial) == ((None, None), None, True)


@pytest.mark.parametrize(
    ("end", "ending"), [(4.3, (None, "cancelled", "skipped")), (43.3, ("CancelledError", None, "fail"))]
)
def test_a_cancelled_stream_is_a_stop_or_a_timeout(end, ending):
    run = run_of(client(end=end), advisor(2, "stream", end=end), unanswered(3, 2, end=end))
    assert (run.error, run.finish_reason, Completion().assess(run).outcome) == ending
    assert run.model == "gpt-4o-mini"


def test_a_failed_stream_is_named_after_the_error_inside_the_future():
    exception = {
        "exception.type": "java.util.concurrent.CompletionException",
        "exception.message": "com.openai.errors.BadRequestException: 400: Bad model",
    }
    failure = {"failed": True, "events": (Event(name="exception", time_ns=0, attributes=exception),)}
    run = run_of(client(**failure), advisor(2, "stream"), unanswered(3, 2, **failure))
    assert (run.error, run.error_message) == ("BadRequestException", "400: Bad model")


@pytest.mark.parametrize("streamed", [False, True])
def test_no_model_call_is_missing_after_a_tool_that_returns_directly(streamed):
    content = {INPUT: [QUESTION], OUTPUT: [said("assistant", '"shipped"')]}
    if streamed:
        steps = advisor(2, "stream"), chat(3, 2, "returnDirect", 100, 10, content, end=9.3), tool(4, 3)
    else:
        steps = (
            advisor(2, "call"),
            chat(3, 2, "TOOL_CALLS", 100, 10, content | {OUTPUT: [REQUEST]}),
            tool(4, 2),
        )
    run = run_of(client(content), *steps)
    assert (run.output, run.finish_reason, run.partial) == ('"shipped"', "tool_calls", False)


@pytest.mark.parametrize("documents", [["Returns take 30 days."], None])
def test_a_vector_store_gives_the_documents_if_it_holds_them(documents):
    search = {"spring.ai.kind": "vector_store"} | (
        {"gen_ai.retrieval.documents": documents} if documents else {}
    )
    content = {INPUT: [QUESTION], OUTPUT: [ANSWER]}
    run = run_of(client(), span(2, 1, None, search), advisor(3, "call"), chat(4, 3, "STOP", 9, 9, content))
    assert (run.retrieved, run.context_gap) == (documents, None)


@pytest.mark.parametrize("documents", [["Returns take 30 days."], None])
def test_the_turns_in_a_vector_memory_are_no_documents(documents):
    def search(number, parent, found):
        return span(
            number, parent, None, {"spring.ai.kind": "vector_store", "gen_ai.retrieval.documents": found}
        )

    memory = advisor(2, "VectorStoreChatMemoryAdvisor"), search(3, 2, ["Returns take 90 days."])
    answer = advisor(5, "call"), chat(6, 5, "STOP", 9, 9, {INPUT: [QUESTION], OUTPUT: [ANSWER]})
    run = run_of(client(), *memory, *([search(4, 1, documents)] if documents else []), *answer)
    assert (run.retrieved, run.context_gap, run.partial) == (documents, None, False)
