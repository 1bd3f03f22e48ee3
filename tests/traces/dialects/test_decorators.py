"""An app's own functions, as MLflow's and OpenLLMetry's decorators record them."""

import json

import pytest

from spangauge.config import Settings
from spangauge.scoring import ScoringPlan
from spangauge.traces.assemble import runs_in
from spangauge.traces.otlp.records import Event
from spangauge_scorers import ToolArguments
from tests.traces.dialects.recorded import span
from tests.traces.dialects.test_conventions import asks, chat, says

QUESTION = "Where is ORD-73100?"
ANSWER = "It is parcel PX-48213."
ORDER = {"order_id": "ORD-73100"}
PARCEL = {"parcel": "PX-48213"}
SCHEMA = {"type": "object", "properties": {"order_id": {"type": "string"}}, "additionalProperties": False}


def mlflow(number, parent, kind, name, given, *returned, **fields):
    values = {"mlflow.spanType": kind.upper(), "mlflow.spanFunctionName": name, "mlflow.spanInputs": given}
    if returned:
        values["mlflow.spanOutputs"] = returned[0]
    attributes = {key: json.dumps(value) for key, value in values.items()}
    return span(number, parent, None, attributes, name=name, scope="mlflow.tracing.provider", **fields)


def openllmetry(number, parent, kind, name, given, *returned, **fields):
    attributes = {
        "traceloop.span.kind": kind,
        "traceloop.entity.name": name,
        "traceloop.entity.input": {"args": [], "kwargs": given},
    }
    if returned:
        attributes["traceloop.entity.output"] = json.dumps(returned[0])
    return span(number, parent, None, attributes, name=name, scope="traceloop.tracer", **fields)


both = pytest.mark.parametrize("traced", [mlflow, openllmetry])


def root(traced, *returned, **fields):
    return traced(1, None, "agent", "support", {"question": QUESTION}, *returned, end=99, **fields)


def generator(chunks):
    top = root(mlflow, chunks, events=(Event("mlflow.chunk.item.0", 0, {}),) if chunks else ())
    del top.attributes["mlflow.spanFunctionName"]
    return top


def model(number, *parts, result=None, **fields):
    prompt = [{"role": "user", "parts": [says(QUESTION)]}]
    if result:
        prompt.append({"role": "assistant", "parts": [asks("get_order", **ORDER)]})
        prompt.append({"role": "tool", "parts": [{"type": "tool_call_response", "response": result}]})
    tools = [{"name": "get_order", "parameters": SCHEMA}]
    more = {"gen_ai.input.messages": prompt, "gen_ai.tool.definitions": tools} | fields.pop("more", {})
    return chat(number, *parts, more=more, **fields)


def only_run(*spans):
    (run,) = runs_in(list(spans))
    return run


def failures(run):
    return [each.name for each in ScoringPlan.from_settings(Settings()).score(run) if each.outcome == "fail"]


@pytest.mark.parametrize(
    ("traced", "returned", "answer"),
    [
        (mlflow, "<openai.Stream object at 0x7f8d6aa3d5d0>", ANSWER),
        (openllmetry, "JSONResponse", ANSWER),
        (openllmetry, json.dumps({"role": "assistant", "content": ANSWER}), ANSWER),
        (
            openllmetry,
            json.dumps({"id": "c", "model": "m", "usage": None, "choices": [{"message": ["ai", ANSWER]}]}),
            ANSWER,
        ),
        (openllmetry, "Blocked", "Blocked"),
        (openllmetry, "NoResponse", "NoResponse"),
        (openllmetry, "AutoReply", "AutoReply"),
        (mlflow, '{"text": "Ann"}\n{"text": "***"}\n', '{"text": "Ann"}\n{"text": "***"}\n'),
        (mlflow, "id: 4711\n\nIt has left.\n", "id: 4711\n\nIt has left.\n"),
        (mlflow, "It is parcel ***.", "It is parcel ***."),
        (mlflow, '{"id": 1, "model": "T", "usage": "low"}', '{"id": 1, "model": "T", "usage": "low"}'),
        (mlflow, "data: none\nSorry.\n", "data: none\nSorry.\n"),
    ],
)
def test_a_return_value_replaces_the_reply_only_if_it_is_an_answer(traced, returned, answer):
    assert only_run(root(traced, returned), model(2, says(ANSWER))).output == answer


@pytest.mark.parametrize(
    ("chunks", "answer"),
    [
        (["It", " is", "", "", " hidden."], "It is hidden."),
        (["Wait", "It", "It is", "It is hidden.", "It is hidden."], "It is hidden."),
        (['data: {"delta": "It is "}\n\n', 'data: {"delta": "***"}\n\n', "data: [DONE]\n\n"], "It is ***"),
        (['{"token": "It is "}\n', '{"token": "***"}\n'], "It is ***"),
        (['event: token\ndata: {"type": "text", "text": "It is ***"}\n\n'], "It is ***"),
        (['data: {"type": "reasoning", "text": "It is"}\n\n'], ANSWER),
        (["1", "10"], "110"),
        (["data: It is parcel PX-4\n\n", "data: 8213.\n\n"], ANSWER),
    ],
)
def test_the_chunks_of_a_generator_give_one_answer(chunks, answer):
    assert only_run(generator(chunks), model(2, says(ANSWER))).output == answer


def around(traced, *tools, result=PARCEL):
    first, last = model(2, asks("get_order", **ORDER)), model(8, says(ANSWER), result=result)
    return only_run(root(traced, ANSWER), first, *tools, last)


@both
@pytest.mark.parametrize(
    ("name", "given"),
    [
        ("get_order", {"kwargs": ORDER}),
        ("get_order", ORDER | {"tenant_id": "TEN-40417"}),
        ("Orders.get_order", ORDER),
        ("execute", {"name": "get_order", "arguments": ORDER}),
    ],
)
def test_a_traced_tool_is_the_call_that_the_model_asked_for(traced, name, given):
    run = around(traced, traced(3, 1, "tool", name, given, PARCEL))
    assert [(call.name, call.args, call.duration_s) for call in run.tool_calls] == [("get_order", ORDER, 0.5)]
    assert failures(run) == []


@both
def test_a_dispatcher_that_raises_fails_the_call(traced):
    run = around(traced, traced(3, 1, "tool", "execute", ORDER, failed=True), result="It broke.")
    assert [(call.name, call.failed) for call in run.tool_calls] == [("get_order", True)]


@both
@pytest.mark.parametrize("start", [1.2, 3, 9])
def test_a_tool_that_the_app_calls_is_not_held_against_the_model(traced, start):
    run = around(traced, traced(3, 1, "tool", "audit", ORDER | {"chat_id": "c-77a1b2c3"}, True, start=start))
    assert {call.name: call.by_app for call in run.tool_calls} == {"get_order": False, "audit": True}
    assert failures(run) == []


@both
@pytest.mark.parametrize("action", ["Action: ORD-99911", "Action: ord-99911"])
def test_an_id_that_the_app_takes_from_the_models_words_is_checked(traced, action):
    call = traced(3, 1, "tool", "get_order", {"order_id": "ORD-99911"}, PARCEL)
    run = only_run(root(traced, ANSWER), model(2, says(action)), call, model(4, says(ANSWER)))
    assert failures(run) == ["argument_grounding"]


LANGCHAIN = "opentelemetry.instrumentation.langchain"
REASONING = says(json.dumps({"type": "reasoning", "summary": [{"text": "Perhaps ZZ-99812."}]}))


def test_a_serialised_block_does_not_make_two_calls_of_one():
    request, block = asks("get_order", **ORDER), says(json.dumps({"type": "function_call"}))
    twins = model(2, REASONING, block, request, scope=LANGCHAIN), model(3, request, start=2.1, end=2.4)
    run = only_run(root(openllmetry, ANSWER), *twins, model(8, says(ANSWER), result=PARCEL))
    assert (run.steps, len(run.tool_calls), run.intermediate) == (2, 1, [])


@pytest.mark.parametrize(
    ("response", "messages"),
    [("msg_1", [[REASONING, says(ANSWER)]]), ("resp_1", [[REASONING], [says(ANSWER)]])],
)
def test_reasoning_is_no_answer_in_mlflows_genai_mode(response, messages):
    replies = [{"role": "assistant", "parts": parts} for parts in messages]
    more = {"gen_ai.response.id": response, "gen_ai.output.messages": replies}
    assert only_run(root(mlflow, None), model(2, more=more, scope="mlflow.tracing.provider")).output == ANSWER


@pytest.mark.parametrize(
    "more", [{"gen_ai.response.finish_reasons": ["refusal"]}, {"anthropic.message.stop_reason": "max_tokens"}]
)
def test_anthropics_stop_reasons_fail_a_run(more):
    run = only_run(root(openllmetry, "Well"), model(2, says("Well"), more=more))
    assert failures(run) == ["completion"]


CUT = {"type": "ai", "content": "Well", "response_metadata": {"stop_reason": "max_tokens"}}


@pytest.mark.parametrize(
    ("state", "response"),
    [
        ("Well", {"generations": [[{"message": CUT}]]}),
        ({"messages": [CUT]}, {"choices": [{"message": {"role": "assistant", "content": "Well"}}]}),
    ],
)
def test_a_message_of_langchain_says_that_it_was_cut_off(state, response):
    call = mlflow(2, 1, "chat_model", "ChatAnthropic", QUESTION, response)
    assert only_run(root(mlflow, state), call).finish_reason == "length"


def test_mlflow_keeps_a_tool_messages_status():
    message = {"type": "tool", "content": "db down", "tool_call_id": "c1", "status": "error"}
    (call,) = around(mlflow, mlflow(3, 1, "tool", "get_order", ORDER, message)).tool_calls
    assert (call.id, call.failed, call.error) == ("c1", True, "db down")


def test_a_graphs_thread_is_the_conversation_under_mlflow():
    top = root(mlflow, ANSWER)
    top.attributes["metadata"] = '{"thread_id": "t1"}'
    assert only_run(top).session_id == "t1"


def test_a_generator_that_gives_nothing_has_an_empty_answer():
    assert (only_run(generator([])).output, only_run(root(mlflow, [])).output) == ("", "[]")


def test_masked_model_calls_leave_the_arguments_unchecked():
    masked = [mlflow(at, 1, "chat_model", "Completions", "[REDACTED]", "[REDACTED]") for at in (2, 4)]
    masked[0].attributes["mlflow.chat.tools"] = json.dumps([{"name": "get_order", "parameters": SCHEMA}])
    call = mlflow(3, 1, "tool", "get_order", "[REDACTED]", "[REDACTED]")
    run = only_run(root(mlflow, ANSWER), *masked, call)
    assert ToolArguments()(run=run).outcome == "skipped"


def function_around(given, *returned, agents=("primary", "backup"), **fields):
    """The first agent fails, and the second answers."""
    first, second = ({"messages": [["user", QUESTION]]}, {"q": QUESTION})
    spans = [
        mlflow(1, None, "unknown", "handle", given, *returned, end=99, **fields),
        mlflow(2, 1, "agent", agents[0], first, failed=True),
        mlflow(3, 1, "agent", agents[1], second, ANSWER, end=5),
        model(4, says(ANSWER), parent=3),
    ]
    return [(run.status, run.output) for run in runs_in(spans)]


def test_a_function_that_answers_with_agents_is_one_run():
    assert function_around({"request": {"text": QUESTION}}, "It is parcel ***.") == [
        ("ok", "It is parcel ***.")
    ]
    assert function_around({"question": QUESTION}, failed=True) == [("error", None)]


def test_a_batch_job_or_a_handler_without_an_answer_is_no_run():
    apart = [("error", None), ("ok", ANSWER)]
    assert function_around({"questions": [QUESTION]}, ANSWER) == apart
    assert function_around({"question": QUESTION}, ANSWER, agents=("support", "support")) == apart
    for receipt in "ok", "Reply sent", "msg-8f3a9c21", "Saved it as TCK-88213.":
        assert function_around({"question": QUESTION}, receipt) == apart
    assert function_around({"question": QUESTION}, "<JSONResponse object at 0x7f>") == apart


@both
@pytest.mark.parametrize(
    ("earlier", "failed"), [("Let me look.", []), ("See TCK-55120.", ["answer_grounding"])]
)
def test_an_id_that_the_app_adds_to_the_answer_is_not_invented(traced, earlier, failed):
    first, last = model(2, says(earlier), asks("get_order", **ORDER)), model(8, says(ANSWER), result=PARCEL)
    assert failures(only_run(root(traced, f"See TCK-55120. {ANSWER}"), first, last)) == failed


def test_an_mlflow_function_that_never_returned_is_a_timeout():
    steps = model(2, asks("get_order", **ORDER)), mlflow(3, 1, "tool", "get_order", ORDER, end=99)
    assert only_run(root(mlflow), *steps).error == only_run(root(mlflow)).error == "CancelledError"
    assert only_run(root(mlflow, None), *steps).error is None


def test_a_chat_loop_that_crashes_leaves_its_turns_alone():
    run = only_run(
        mlflow(1, None, "unknown", "chat", {"user": "u-17"}, failed=True, end=99),
        mlflow(2, 1, "agent", "support", {"question": QUESTION, "user": "u-17"}, ANSWER, end=5),
        model(3, says(ANSWER), parent=2),
    )
    assert (run.status, run.output) == ("ok", ANSWER)


def test_an_id_that_the_app_takes_from_a_part_of_a_reply_is_the_models():
    first, last = model(2, says('{"refund": "RF-99120"}')), model(8, says("Goodbye."))
    run = only_run(root(mlflow, "Your refund is RF-99120. Goodbye."), first, last)
    assert failures(run) == ["answer_grounding"]
