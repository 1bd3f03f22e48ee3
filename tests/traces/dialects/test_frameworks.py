"""Frameworks without recorded traces. The spans have the shapes that each one writes."""

import json
from functools import partial

import pytest

from spangauge.traces.assemble import runs_in
from spangauge_scorers import AnswerGrounding, ArgumentGrounding
from tests.traces.dialects.recorded import span

ORDER = {"order_id": "A-1"}
SHIPPED = {"status": "shipped"}
SCHEMA = {"type": "object", "properties": {"order_id": {"type": "string"}}}


def only_run(*spans):
    (run,) = runs_in(spans)
    assert not run.partial
    return run


def calls(run):
    return [(call.name, call.args, call.result) for call in run.tool_calls]


def openinference(framework):
    def make(number, name, kind, attributes):
        scope = f"openinference.instrumentation.{framework}"
        place = {"parent": None, "end": 99} if number == 1 else {"parent": 1}
        attributes = {"openinference.span.kind": kind} | attributes
        return span(number, operation=None, attributes=attributes, name=name, scope=scope, **place)

    return make


llama, smol = openinference("llama_index"), openinference("smolagents")


def exchange(question, *, says=None, asks=None):
    attributes = {
        "llm.input_messages.0.message.role": "user",
        "llm.input_messages.0.message.content": question,
        "llm.output_messages.0.message.role": "assistant",
    }
    if says:
        return attributes | {"llm.output_messages.0.message.content": says}
    call = "llm.output_messages.0.message.tool_calls.0.tool_call.function"
    return attributes | {f"{call}.name": asks[0], f"{call}.arguments": asks[1]}


def llama_agent():
    stop = "StopEvent(result=AgentOutput(response=ChatMessage(role=..."
    start = {"init_state": {}, "start_event": "AgentWorkflowStartEvent()"}
    setup = {"ev": "AgentInput(input=[], current_agent_name='support')"}
    return [
        llama(1, "FunctionAgent.run", "CHAIN", {"input.value": start, "output.value": stop}),
        llama(2, "BaseWorkflowAgent.setup_agent", "CHAIN", {"input.value": setup}),
    ]


def llama_tool(name, kwargs, raw, *, is_error=False):
    envelope = {"blocks": [{"text": "As shown."}], "raw_output": raw, "is_error": is_error}
    return llama(
        5, name, "TOOL", {"tool.name": "find", "input.value": {"kwargs": kwargs}, "output.value": envelope}
    )


def test_a_llamaindex_agent():
    run = only_run(
        *llama_agent(),
        llama(3, "OpenAI._prepare_chat_with_tools", "LLM", {}),
        llama(4, "OpenAI.astream_chat", "LLM", exchange("Where?", asks=("find", ORDER))),
        llama_tool(
            "FunctionTool.acall", ORDER | {"ctx": "<workflows.context.context.Context object>"}, SHIPPED
        ),
        llama(6, "OpenAI.astream_chat", "LLM", exchange("Where?", says="Shipped.")),
    )
    assert (run.agent, run.input, run.inputs, run.output) == ("support", "Where?", None, "Shipped.")
    assert (calls(run), run.steps, run.history) == ([("find", ORDER, SHIPPED)], 2, [])


@pytest.mark.parametrize("is_error", [False, True])
def test_a_llamaindex_react_agent_with_a_retriever_tool(is_error):
    document = {"retrieval.documents.0.document.content": "Returns take 30 days."}
    run = only_run(
        *llama_agent(),
        llama(4, "OpenAI.astream_chat", "LLM", exchange("When?", says="Thought: Look.\nAction: find")),
        llama_tool("RetrieverTool.acall", {"input": "returns"}, [{"node": {}}], is_error=is_error),
        llama(6, "VectorIndexRetriever.aretrieve", "RETRIEVER", document),
        llama(7, "OpenAI.astream_chat", "LLM", exchange("When?", says="Thought: Done.\nAnswer: In 30 days.")),
    )
    assert (run.output, run.retrieved) == ("In 30 days.", ["Returns take 30 days."])
    assert (calls(run), run.tool_calls[0].failed) == ([("find", {"input": "returns"}, "As shown.")], is_error)


def smol_tool(number, name, args, kwargs):
    given = {"args": args, "sanitize_inputs_outputs": False, "kwargs": kwargs}
    attributes = {"tool.name": name, "tool.parameters": SCHEMA["properties"], "output.value": SHIPPED}
    return smol(number, "SimpleTool", "TOOL", attributes | {"input.value": given})


@pytest.mark.parametrize(("args", "kwargs"), [([], ORDER), (["A-1"], {}), ([ORDER], {})])
@pytest.mark.parametrize("writes_code", [False, True])
def test_a_smolagents_agent(args, kwargs, writes_code):
    def model(number, *request):
        reply = {"says": "<code>...</code>"} if writes_code else {"asks": request}
        return smol(number, "OpenAIModel.generate", "LLM", exchange("New task:\nWhere?", **reply))

    run = only_run(
        smol(
            1,
            "support.run",
            "AGENT",
            {"input.value": {"task": "Where?", "reset": True}, "output.value": "Shipped."},
        ),
        model(2, "find", ORDER),
        smol_tool(3, "find", args, kwargs),
        model(4, "final_answer", {"answer": "Shipped."}),
        smol_tool(5, "final_answer", [], {"answer": "Shipped."}),
    )
    assert (run.agent, run.input, run.inputs, run.output) == ("support", "Where?", None, "Shipped.")
    assert (calls(run), run.instructions) == ([("find", ORDER, SHIPPED)], None)


def test_a_managed_smolagents_agent_is_a_tool_call():
    task = {"task": "You're a helpful agent named 'clerk'. Find A-1."}
    clerk = smol(3, "clerk.run", "AGENT", {"input.value": task, "output.value": "Found."})
    inner = smol_tool(4, "find", [], ORDER)
    inner.parent_id = clerk.span_id
    run = only_run(
        smol(1, "support.run", "AGENT", {}),
        smol(2, "OpenAIModel.generate", "LLM", exchange("Where?", asks=("clerk", {"task": "Find A-1."}))),
        clerk,
        inner,
        smol(
            5, "OpenAIModel.generate", "LLM", exchange("Where?", asks=("final_answer", {"answer": "Sent."}))
        ),
    )
    assert (calls(run), run.output) == ([("clerk", {"task": "Find A-1."}, "Found.")], "Sent.")
    assert [call.name for call in run.tool_calls[0].children] == ["find"]


def test_agent_framework_declares_tools_on_the_agent_and_writes_lists_as_json():
    def chat(number, part, reason):
        reply = {"gen_ai.output.messages": [{"role": "assistant", "parts": [part]}]}
        return span(
            number, 1, "chat", reply | {"gen_ai.response.finish_reasons": [reason]}, scope="agent_framework"
        )

    declared = {"gen_ai.tool.definitions": [{"type": "function", "name": "find", "parameters": SCHEMA}]}
    run = only_run(
        span(1, None, "invoke_agent", declared, end=99, scope="agent_framework"),
        chat(2, {"type": "tool_call", "name": "find", "arguments": ORDER}, "tool_calls"),
        span(3, 1, "execute_tool", {"gen_ai.tool.name": "find"}, scope="agent_framework"),
        chat(4, {"type": "text", "content": "It has"}, "length"),
    )
    assert [(tool.name, tool.parameters) for tool in run.tools] == [("find", SCHEMA)]
    assert run.finish_reason == "length"


@pytest.mark.parametrize("session", ["s-1", "17", "대화"])
def test_mlflow_writes_the_session_id_as_json(session):
    attributes = {
        "mlflow.spanType": '"AGENT"',
        "session.id": json.dumps(session),
        "mlflow.spanOutputs": '"Hi"',
    }
    assert only_run(span(1, None, None, attributes)).session_id == session


def test_the_vercel_ai_sdk():
    def ai(number, operation, attributes, **place):
        return span(
            number, None if number == 1 else 1, None, {"ai.operationId": operation} | attributes, **place
        )

    said = [("system", "Be brief."), ("user", "Hello"), ("assistant", "Hi."), ("user", "Where?")]
    prompt = {"ai.prompt.messages": [{"role": role, "content": words} for role, words in said]}
    request = [{"toolCallId": "c1", "toolName": "find", "input": json.dumps(ORDER)}]
    usage = {"ai.usage.inputTokens": 10, "ai.usage.outputTokens": 2}
    asking = ai(2, "ai.generateText.doGenerate", prompt | usage | {"ai.response.toolCalls": request})
    asking.attributes["ai.prompt.tools"] = [json.dumps({"name": "find", "inputSchema": SCHEMA})]
    call = {"ai.toolCall.name": "find", "ai.toolCall.args": ORDER, "ai.toolCall.result": SHIPPED}
    run = only_run(
        ai(1, "ai.generateText", usage | {"ai.telemetry.functionId": "support"}, end=99),
        asking,
        ai(3, "ai.toolCall", call),
        ai(4, "ai.generateText.doGenerate", prompt | usage | {"ai.response.text": "Shipped."}),
    )
    assert (run.agent, run.instructions, run.input, run.output) == (
        "support",
        "Be brief.",
        "Where?",
        "Shipped.",
    )
    assert (calls(run), run.usage.input_tokens) == ([("find", ORDER, SHIPPED)], 20)
    assert ([each.text for each in run.history], run.tools[0].parameters) == (["Hello", "Hi."], SCHEMA)


def said(role, words):
    return [{"role": role, "parts": [{"type": "text", "content": words}]}]


@pytest.mark.parametrize("name", ["Concurrent", "desk"])
@pytest.mark.parametrize("aggregator", ["_AggregateAgentConversations", "_CallbackAggregator", "Pick"])
def test_the_answer_is_unknown_after_an_aggregator_of_the_apps_own(name, aggregator):
    step = partial(span, scope="agent_framework")
    spans = [step(1, None, "invoke_workflow", {"gen_ai.workflow.name": name}, end=9)]
    for number, words in (2, "Shipped."), (4, "No ide"):
        content = {
            "gen_ai.input.messages": said("user", "Hi"),
            "gen_ai.output.messages": said("assistant", words),
        }
        spans += [
            step(number, 1, "invoke_agent", content | {"gen_ai.agent.name": f"agent{number}"}, end=6),
            step(number + 1, number, "chat", content | {"gen_ai.response.finish_reasons": ["length"]}, end=6),
        ]
    run = only_run(
        *spans,
        step(7, 1, None, name="edge_group.process FanInEdgeGroup"),
        step(8, 1, None, {"executor.type": aggregator}, name="executor.process aggregator"),
    )
    if aggregator == "_AggregateAgentConversations":
        assert run.output == ("Shipped.\n\nNo ide" if name == "Concurrent" else "No ide")
    else:
        assert (run.output, run.finish_reason) == (None, None)


@pytest.mark.parametrize(("tools", "outcome"), [(["find", "shot"], "fail"), (["shot", "find"], "skipped")])
def test_an_image_from_a_tool_explains_only_what_comes_after_it(tools, outcome):
    step = partial(span, scope="gen_ai")
    spans, told = [step(1, None, "invoke_agent", end=9)], said("user", "Where is my order?")
    for number, tool in zip((2, 4), tools, strict=True):
        args = {"order_id": "ORD-55555"} if tool == "find" else {}
        asks = [
            {
                "role": "assistant",
                "parts": [{"type": "tool_call", "id": tool, "name": tool, "arguments": args}],
            }
        ]
        call = {"gen_ai.tool.name": tool, "gen_ai.tool.call.id": tool, "gen_ai.tool.call.result": SHIPPED}
        spans += [
            step(number, 1, "chat", {"gen_ai.input.messages": told, "gen_ai.output.messages": asks}),
            step(number + 1, 1, "execute_tool", call),
        ]
        shown = SHIPPED if args else {"type": "content", "value": [{"type": "image-data", "data": "aGk="}]}
        result = {"type": "tool_call_response", "id": tool, "response": shown}
        told = [*told, *asks, {"role": "tool", "parts": [result]}]
    answer = {
        "gen_ai.input.messages": told,
        "gen_ai.output.messages": said("assistant", "It is parcel PX-48213."),
    }
    run = only_run(*spans, step(6, 1, "chat", answer))
    assert ArgumentGrounding()(run=run).outcome == outcome
    assert AnswerGrounding()(run=run).outcome == "skipped"
    assert run.answer_gap


@pytest.mark.parametrize(
    ("words", "returned", "paused"),
    [
        (None, "I have tools to execute, but I need confirmation.", True),
        (None, "Team run paused. The following require input:", True),
        (None, "", True),
        ("Let me look.", "Let me look.", True),
        ("Let me look.", "Let me look.It has shipped.", False),
    ],
)
def test_what_agno_returns_at_a_pause_is_no_answer(words, returned, paused):
    agno = openinference("agno")
    reply = exchange("Hi", asks=("find", json.dumps(ORDER))) | (exchange("Hi", says=words) if words else {})
    root = agno(1, "support.run", "AGENT", {"input.value": "Hi", "output.value": returned})
    (run,) = runs_in([root, agno(2, "OpenAIChat.invoke", "LLM", reply)])
    assert (run.paused, run.partial, run.output) == (paused, not paused, None if paused else returned)
