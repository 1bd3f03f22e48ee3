"""Real agents, passed as they are and with no instrumentation."""

import asyncio
import json
import sys
from pathlib import Path
from types import SimpleNamespace
from typing import TypedDict

import agents
import pytest
from agents.mcp import MCPServerStdio
from agents.tracing.processors import BatchTraceProcessor
from fastmcp import Client
from fastmcp.client.transports import StdioTransport
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain.mcp import MCPAdapter
from langchain_core.prompts import ChatPromptTemplate
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, StateGraph
from mcp import StdioServerParameters, stdio_client
from pydantic_ai.capabilities import NativeTool
from pydantic_ai.mcp import MCPToolset
from pydantic_ai.native_tools import MCPServerTool
from strands.hooks import BeforeToolCallEvent
from strands.session import FileSessionManager
from strands.tools.mcp import MCPClient

from spangauge import evaluate
from spangauge.base.errors import UserError
from spangauge.cli import main
from spangauge.datasets import Case, ToolResponse, Turn
from spangauge_scorers import Message, ToolCall, ToolErrors
from tests.frameworks import shops
from tests.frameworks.model import calling

pytestmark = pytest.mark.slow
each_shop = pytest.mark.parametrize("shop", shops.SHOPS.values(), ids=list(shops.SHOPS))

LOOK_UP, REFUND = ("look_up", {"order": "ORD-1"}), ("refund", {"payment": "PAY-1"})


def turn(text="Refund ORD-1", result="recorded", calls=(LOOK_UP, REFUND)):
    responses = [ToolResponse(name, {"was": result}, args=args) for name, args in calls]
    return Turn(text, {"question": text}, tool_responses=responses)


def rows_of(agent, *cases, **options):
    rows = evaluate(list(cases) or Case("a", [turn()]), agent, [ToolErrors()], **options).rows
    assert [row.error for row in rows] == [None] * len(rows)
    return rows


@each_shop
def test_calls_are_answered_from_recordings_and_seen(shop, really_ran):
    (row,) = rows_of(shop(calling(LOOK_UP, REFUND, ("refund", {"payment": "PAY-2"}))))
    assert really_ran == [] and row.run.tool_calls_known
    assert [(call.name, call.args, call.result, call.failed) for call in row.run.tool_calls[:2]] == [
        (*LOOK_UP, {"was": "recorded"}, False),
        (*REFUND, {"was": "recorded"}, False),
    ]
    assert [call.failed for call in row.run.tool_calls[2:]] == [True]
    assert [call.args for call in row.unrecorded] == [{"payment": "PAY-2"}]
    assert json.loads(json.loads(row.run.output)[1][1]) == {"was": "recorded"}


@each_shop
@pytest.mark.parametrize(("real_tools", "ran"), [("look_up", ["look_up"]), (True, ["look_up", "refund"])])
def test_only_the_tools_that_are_allowed_run(shop, really_ran, real_tools, ran):
    (row,) = rows_of(shop(calling(LOOK_UP, REFUND)), real_tools=real_tools)
    assert really_ran == ran
    assert [call.name for call in row.run.all_tool_calls()] == ["look_up", "refund"]
    assert row.run.tool_calls[0].result == {"payment": "PAY-1"}


@each_shop
def test_the_agent_is_itself_again_afterwards(shop, really_ran):
    rows_of(agent := shop(calling(REFUND)))
    asyncio.run(shops.ask(agent, "Refund ORD-1"))
    assert really_ran == ["refund"]


@each_shop
def test_earlier_turns_reach_the_model_and_no_other_case(shop):
    history = [
        Message("user", "Hello"),
        Message("assistant", None, [ToolCall(name="look_up", args={"order": "ORD-9"})]),
        Message("tool", '{"payment": "PAY-9"}', tool="look_up"),
        Message("assistant", "Found it"),
    ]
    cases = [Case("a", [turn("First"), turn("Second")], history), Case("b", [turn("Other")])]
    first, second, other = (json.loads(row.run.output) for row in rows_of(shop(calling()), *cases))
    earlier = [["user", "Hello"], ["tool", '{"payment": "PAY-9"}'], ["assistant", "Found it"]]
    assert first == [*earlier, ["user", "First"]]
    assert second == [*first, ["assistant", json.dumps(first)], ["user", "Second"]]
    assert other == [["user", "Other"]]


@each_shop
def test_dialogues_that_run_at_once_keep_to_their_own_recordings(shop):
    cases = [Case(name, [turn(result=name)]) for name in "abcd"]
    rows = rows_of(shop(calling(LOOK_UP, REFUND)), *cases, concurrency=4)
    for row, name in zip(rows, "abcd", strict=True):
        told = [json.loads(text) for role, text in json.loads(row.run.output) if role == "tool"]
        assert told == [call.result for call in row.run.tool_calls] == [{"was": name}] * 2


@pytest.mark.parametrize("shop", [shops.langgraph, shops.pydantic, shops.strands_agent])
@pytest.mark.parametrize("call", [("refund", {"amount": 3}), ("cancel", {})])
def test_a_call_that_the_framework_refuses_is_seen_to_fail(shop, call):
    (row,) = rows_of(shop(calling(call)))
    assert [(each.name, each.failed) for each in row.run.tool_calls] == [(call[0], True)]


def langgraph_on_mcp(prompt, command):
    client = Client(StdioTransport(command[0], command[1:], keep_alive=False))
    return shops.langgraph(prompt, asyncio.run(MCPAdapter(client).list_tools()))


def openai_agents_on_mcp(prompt, command):
    server = MCPServerStdio({"command": command[0], "args": command[1:]}, client_session_timeout_seconds=60)
    return shops.openai_agents(prompt, [], mcp_servers=[server])


def pydantic_on_mcp(prompt, command):
    transport = StdioTransport(command[0], command[1:], keep_alive=False)
    return shops.pydantic(prompt, [], toolsets=[MCPToolset(transport, init_timeout=60)])


def strands_on_mcp(prompt, command):
    server = StdioServerParameters(command=command[0], args=command[1:])
    return shops.strands_agent(prompt, [MCPClient(lambda: stdio_client(server))])


@pytest.mark.parametrize("shop", [langgraph_on_mcp, openai_agents_on_mcp, pydantic_on_mcp, strands_on_mcp])
def test_mcp_tools_are_held_back(shop, tmp_path):
    trace = tmp_path / "ran"
    agent = shop(calling(REFUND), [sys.executable, str(Path(__file__).with_name("mcp_shop.py")), str(trace)])
    (row,) = rows_of(agent)
    assert [call.result for call in row.run.tool_calls] == [{"was": "recorded"}] and not trace.exists()
    rows_of(agent, real_tools=True)
    assert trace.exists()


def test_a_handoff_happens_and_the_next_agent_is_replayed(really_ran):
    clerk = shops.openai_agents(calling(("never", {}), REFUND), name="clerk")
    (row,) = rows_of(shops.openai_agents(calling(("transfer_to_clerk", {})), [], handoffs=[clerk]))
    assert [call.name for call in row.run.tool_calls] == ["transfer_to_clerk", "refund"]
    assert really_ran == row.unrecorded == []


@pytest.mark.parametrize("shop", [shops.openai_agents, shops.strands_agent])
def test_an_agent_used_as_a_tool_runs_and_its_tools_do_not(shop, really_ran):
    clerk = shop(calling(REFUND), name="clerk")
    tool = clerk.as_tool() if shop is shops.strands_agent else clerk.as_tool("clerk", "Refunds.")
    (row,) = rows_of(shop(calling(("clerk", {"input": "Refund it"})), [tool]))
    assert [call.name for call in row.run.all_tool_calls()] == ["clerk", "refund"]
    assert really_ran == row.unrecorded == []


def test_a_guard_in_the_agents_own_hook_comes_first():
    def guard(event: BeforeToolCallEvent):
        event.cancel_tool = "Not allowed."

    (row,) = rows_of(shops.strands_agent(calling(REFUND), hooks=[guard]))
    assert json.loads(row.run.output)[-1] == ["tool", "Not allowed."]


def test_nothing_reaches_the_processor_that_uploads_to_openai():
    uploaded = []
    processor = BatchTraceProcessor(SimpleNamespace(export=uploaded.extend))
    agents.set_trace_processors([processor])
    try:
        rows_of(agent := shops.openai_agents(calling(REFUND)))
        processor.force_flush()
        assert uploaded == []
        asyncio.run(shops.ask(agent, "Refund ORD-1"))
    finally:
        processor.shutdown()
        agents.set_trace_processors([])
    assert uploaded


def test_a_graphs_checkpointer_gets_no_case():
    rows_of(shops.langgraph(calling(REFUND), checkpointer=(saver := InMemorySaver())))
    assert list(saver.list(None)) == []


def test_a_request_that_offers_a_hosted_mcp_server_is_not_sent():
    hosted = {"type": "mcp", "server_label": "payments", "server_url": "http://127.0.0.1:1"}
    (row,) = evaluate(Case("a", [turn()]), shops.langgraph("", [*shops.TOOLS, hosted]), [ToolErrors()]).rows
    assert "would call the MCP server payments" in row.error


def test_a_chain_is_asked_by_its_own_keys():
    prompt = [("system", calling()), ("placeholder", "{chat_history}"), ("user", "{input}")]
    chain = ChatPromptTemplate(prompt) | ChatOpenAI(model="scripted")
    _, second = rows_of(chain, Case("a", [turn("First", calls=()), turn("Second", calls=())]))
    assert [role for role, _ in json.loads(second.run.output)] == ["user", "assistant", "user"]


def test_what_cannot_be_held_back_stops_the_start(tmp_path, really_ran):
    class State(TypedDict):
        question: str

    graph = StateGraph(State).add_node("pay", lambda state: shops.refund("PAY-1")).add_edge(START, "pay")
    hosted = NativeTool(MCPServerTool(id="payments", url="http://127.0.0.1:1"))
    for agent, said in [
        (graph.compile(), "pay_out"),
        (shops.openai_agents("", [agents.LocalShellTool(lambda request: "")]), "local_shell"),
        (shops.pydantic("", capabilities=[hosted]), "payments"),
        (shops.strands_agent("", session_manager=FileSessionManager("s", str(tmp_path))), "session manager"),
    ]:
        with pytest.raises(UserError, match=f"{said}.*--all-real-tools"):
            rows_of(agent, Case("a", [turn(calls=[("pay_out", {})])]))
    assert really_ran == []


@pytest.mark.parametrize("example", ["langgraph_agent", "plain_agent"])
def test_the_examples_pass_and_fail_as_they_say(example, monkeypatch, capsys):
    monkeypatch.chdir(Path(__file__).parents[2] / "examples" / "refunds")
    monkeypatch.setattr(sys, "path", list(sys.path))
    for name, more, status in [("agent", "", 0), ("careless_agent", "", 1), ("agent", "--all-real-tools", 0)]:
        command = f"evaluate cases.jsonl --agent {example}:{name} --fail-under tool_trajectory=1 {more}"
        monkeypatch.setattr(sys, "argv", ["spangauge", *command.split()])
        with pytest.raises(SystemExit) as exit_:
            main()
        said = "".join(capsys.readouterr())
        assert (exit_.value.code, "REALLY REFUNDED" in said) == (status, bool(more)), said


def test_a_call_that_needs_approval_pauses_the_turn(really_ran):
    middleware = [HumanInTheLoopMiddleware({"refund": True})]
    graph = shops.langgraph(calling(LOOK_UP, REFUND), middleware=middleware, checkpointer=InMemorySaver())
    (row,) = rows_of(graph)
    assert (row.run.status, row.run.output, really_ran) == ("paused", None, [])
