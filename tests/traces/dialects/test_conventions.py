"""Hand-instrumented agents."""

import msgspec
import pytest

from spangauge.traces.dialects import Role, role_of
from spangauge.traces.otlp.records import LogRecord
from tests.traces.dialects.recorded import rebuilt, span


def agent(attributes=None, **fields):
    return span(
        1, None, "invoke_agent", {"gen_ai.agent.name": "helper"} | (attributes or {}), end=9999, **fields
    )


def chat(number, *parts, parent=1, more=None, **fields):
    reply = {"gen_ai.output.messages": [{"role": "assistant", "parts": list(parts)}]}
    return span(number, parent, "chat", reply | (more or {}), **fields)


def says(words):
    return {"type": "text", "content": words}


def asks(name, **args):
    return {"type": "tool_call", "name": name, "arguments": args}


def tool(number, name, args=None, result=None, parent=1):
    attributes = {
        "gen_ai.tool.name": name,
        "gen_ai.tool.call.arguments": args,
        "gen_ai.tool.call.result": result,
    }
    return span(number, parent, "execute_tool", attributes)


def test_calls_follow_the_order_of_the_request_and_not_of_their_start():
    model = chat(2, asks("find", q=1), asks("book"), asks("find", q=2))
    tools = [
        tool(3, "find", {"q": 2}, "second"),
        tool(4, "book", {}, "ok"),
        tool(5, "find", {"q": 1}, "first"),
    ]
    run = rebuilt([agent(), model, *tools, chat(6, says("Done."))]).run
    assert [call.result for call in run.tool_calls] == ["first", "ok", "second"]


def test_a_trace_may_mix_conventions():
    lookup = {
        "openinference.span.kind": "TOOL",
        "tool.name": "find",
        "input.value": {"q": 1},
        "output.value": "7",
    }
    reply = {
        "openinference.span.kind": "LLM",
        "llm.output_messages.0.message.role": "assistant",
        "llm.output_messages.0.message.content": "Seven.",
    }
    spans = [agent(), chat(2, asks("find", q=1)), span(3, 1, None, lookup), span(4, 1, None, reply)]
    run = rebuilt(spans).run
    assert (run.output, [(call.name, call.result) for call in run.tool_calls]) == ("Seven.", [("find", 7)])


@pytest.mark.parametrize(
    ("result", "failed"),
    [
        ({"error": "no seats"}, True),
        ({"error": {"code": 5}}, True),
        ({"status": "ERROR"}, True),
        ({"status": "failed", "reason": "sold out"}, True),
        ({"error": None, "rows": []}, False),
        ({"isError": False}, False),
        ({"payment": 17, "status": "failed"}, False),
        ("error", False),
    ],
)
def test_a_failure_reported_in_the_result(result, failed):
    assert rebuilt([agent(), tool(2, "find", {}, result)]).run.tool_calls[0].failed is failed


def test_an_answer_of_only_reasoning_is_empty_and_says_why_it_stopped():
    thought = {"type": "reasoning", "content": "Let me think"}
    run = rebuilt([agent(), chat(2, thought, more={"gen_ai.response.finish_reasons": "MAX_TOKENS"})]).run
    assert (run.output, run.finish_reason) == ("", "length")


@pytest.mark.parametrize(
    ("scope", "parts", "answer"),
    [
        ("gcp.vertex.agent", ["I should greet.", "Hel", "lo.", " Welcome."], "Hello. Welcome."),
        ("gcp.vertex.agent", ["Two fares:\n", "Osaka.\n", "Tokyo."], "Two fares:\nOsaka.\nTokyo."),
        ("gcp.vertex.agent", ["One.", "Two.", "Three."], "One.\nTwo.\nThree."),
        ("other", ["Hello.", "Welcome."], "Hello.\nWelcome."),
    ],
)
def test_only_adk_hides_reasoning_among_the_text_parts(scope, parts, answer):
    assert rebuilt([agent(), chat(2, *map(says, parts), scope=scope)]).run.output == answer


def test_tokens_come_from_the_innermost_model_spans():
    def used(count):
        return {"gen_ai.usage.input_tokens": count, "gen_ai.usage.output_tokens": 1}

    attempts = [span(3, 2, "chat", used(10)), span(4, 2, "chat", used(20))]
    run = rebuilt([agent(used(500)), chat(2, says("Hi"), more=used(20)), *attempts]).run
    assert (run.usage.input_tokens, run.usage.output_tokens, run.steps) == (30, 2, 1)


def test_one_log_record_for_each_message():
    model = span(2, 1, "chat")
    bodies = {
        "gen_ai.system.message": {"content": "Be brief."},
        "gen_ai.user.message": {"content": "Hello?"},
        "gen_ai.choice": {"index": 0, "finish_reason": "stop", "message": {"content": "Hi."}},
    }
    logs = [LogRecord(model.trace_id, model.span_id, name, body=body) for name, body in bodies.items()]
    run = rebuilt([agent(), model], logs).run
    assert (run.instructions, run.input, run.output) == ("Be brief.", "Hello?", "Hi.")


def test_labels_expectations_and_kept_attributes():
    resource = {
        "service.name": "shop",
        "service.version": 3,
        "deployment.environment.name": "prod",
        "zone": "b",
    }
    stated = {"spangauge.expected_tool_calls": [{"name": "find"}], "spangauge.case_id": 17, "tier": 2}
    spans = [agent({"spangauge.expected_response": "Hi"}, resource=resource), span(2, 1, None, stated)]
    run = rebuilt(spans, keep_attributes=("tier", "zone", "absent")).run
    assert (run.service_name, run.version, run.environment) == ("shop", "3", "prod")
    assert run.attributes == {"tier": "2", "zone": "b"}
    assert run.expectations == {
        "expected_tool_calls": [{"name": "find"}],
        "expected_response": "Hi",
        "case_id": "17",
    }
    assert rebuilt([agent({"gen_ai.agent.version": "v9"}, resource=resource)]).run.version == "v9"


def test_a_very_deep_tree_keeps_every_call_and_can_be_written():
    run = rebuilt([agent(), *(tool(n, f"tool{n}", parent=n - 1) for n in range(2, 5002))]).run
    assert sum(1 for _ in run.all_tool_calls()) == 5000
    assert msgspec.json.decode(msgspec.json.encode(run), type=type(run)) == run


def test_spans_that_are_each_others_parents_do_not_hang():
    assert rebuilt([tool(2, "a", parent=3), tool(3, "b", parent=2)], rootless=True).run.partial


@pytest.mark.parametrize("tools", [[], [tool(2, "find", {"q": 1}, "seven")]], ids=["alone", "with a tool"])
def test_an_agent_without_model_spans_is_whole(tools):
    content = {
        "gen_ai.input.messages": [{"role": "user", "parts": [says("How many?")]}],
        "gen_ai.output.messages": [{"role": "assistant", "parts": [says("Seven.")]}],
    }
    result = rebuilt([agent(content), *tools])
    run = result.run
    assert (run.input, run.output, len(run.tool_calls)) == ("How many?", "Seven.", len(tools))
    assert (run.partial, result.awaits_spans, run.steps, run.usage.input_tokens) == (False, False, None, None)


@pytest.mark.parametrize(
    ("result", "documents"),
    [
        (["one", "two"], ["one", "two"]),
        ({"hits": [{"text": "one", "score": 1}]}, ["one"]),
        ("one", ["one"]),
        ([], []),
        ({"error": "index is down"}, None),
        (None, None),
    ],
)
def test_the_results_of_retrieval_tools_are_documents(result, documents):
    spans = [agent(), tool(2, "search", {}, result), tool(3, "book", {}, "booked")]
    assert rebuilt(spans, retrieval_tools=frozenset({"search"})).run.retrieved == documents
    assert rebuilt(spans).run.retrieved is None


def test_a_plain_answer_cut_at_the_length_limit_is_unknown():
    def answer(length):
        attributes = {"openinference.span.kind": "AGENT", "input.value": "Why?", "output.value": "x" * length}
        return rebuilt([span(1, None, None, attributes)]).run.output

    assert (answer(1024), answer(1023)) == (None, "x" * 1023)


@pytest.mark.parametrize("operation", [["chat"], {"name": "chat"}, 1])
def test_an_operation_that_is_no_text_makes_no_step(operation):
    odd = span(1, None, None)
    odd.attributes["gen_ai.operation.name"] = operation
    assert role_of(odd) is Role.OTHER
