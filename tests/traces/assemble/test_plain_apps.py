"""Apps with no agent span, and the look-alikes that are no run."""

import json

import pytest

from spangauge.traces.assemble import assemble_all, runs_in
from spangauge_scorers.judges.question import FRAME
from tests.support.spans import agent, model, span, tool, whole_run


def chat(number, parent, question, answer="Done.", *, system=None, before=(), **fields):
    call = model(number, parent, says=answer, start=number, end=number + 0.5, **fields)
    said = [*([("system", system)] if system else []), *before, ("user", question)]
    messages = [{"role": role, "parts": [{"type": "text", "content": text}]} for role, text in said]
    call.attributes["gen_ai.input.messages"] = json.dumps(messages)
    return call


def request(**fields):
    return span(1, end=100, **fields)


def test_a_chatbot_is_named_after_its_service_and_takes_the_requests_conversation_id():
    [run] = runs_in([request(attributes={"session.id": "s7"}), chat(2, 1, "Hi?", "Hello.")])
    assert (run.agent, run.session_id, run.input, run.output) == ("shop", "s7", "Hi?", "Hello.")
    assert (run.status, run.partial) == ("ok", False)


@pytest.mark.parametrize("systems", [(None, None), ("Rewrite the query.", "Answer from the documents.")])
def test_the_calls_of_one_request_are_one_run(systems):
    calls = [
        chat(2, 1, "Open?", "hours", system=systems[0]),
        chat(3, 1, "Open? 9-5", "Yes.", system=systems[1]),
    ]
    assert [(run.output, run.steps) for run in runs_in([request(), *calls])] == [("Yes.", 2)]


@pytest.mark.parametrize("round_of", [["Answer."], [None], ["Rewrite.", "Answer."]])
def test_a_batch_under_one_span_is_a_run_for_each_question(round_of):
    calls = [chat(2 + at, 1, f"Q{at}", f"A{at}", system=each) for at, each in enumerate(round_of * 5)]
    runs = runs_in([request(), *calls])
    assert [run.output for run in runs] == [f"A{len(round_of) * turn - 1}" for turn in range(1, 6)]
    assert len({run.id for run in runs}) == 5


def test_each_turn_on_a_socket_is_a_run():
    second = chat(3, 1, "And?", "B.", before=[("user", "So?"), ("assistant", "A.")])
    runs = runs_in([request(), chat(2, 1, "So?", "A."), second])
    assert [(run.input, run.output) for run in runs] == [("So?", "A."), ("And?", "B.")]


def test_a_model_outage_is_an_error_even_with_no_parent():
    [run] = runs_in([chat(2, 0, "Hi?", failed=True, status_message="RateLimitError: slow down")])
    assert run.error == "RateLimitError"


def test_a_model_call_beside_an_agent_in_one_request_is_no_second_run():
    runs = runs_in([span(99, end=20), *whole_run(parent=99), chat(12, 99, "Make a title.")])
    assert [run.agent for run in runs] == ["helper"]


@pytest.mark.parametrize("remote", [True, False])
def test_a_proxy_or_a_tool_server_in_another_service_is_no_run(remote):
    proxy = [span(20, 2, service="proxy", parent_is_remote=remote), chat(21, 20, "Hi", service="proxy")]
    server = tool(30, 3, service="mcp", parent_is_remote=remote)
    assert [run.agent for run in runs_in([*whole_run(), *proxy, server])] == ["helper"]


def test_an_mcp_server_whose_caller_is_not_traced_did_not_crash():
    served = tool(30, 3)
    served.attributes["mcp.method.name"] = "tools/call"
    assert runs_in([served]) == []


@pytest.mark.parametrize("remote", [True, False])
def test_a_gateways_empty_agent_span_is_no_second_run(remote):
    gateway = agent(50, name="front", service="gateway", end=11)
    assert [run.agent for run in runs_in([gateway, *whole_run(parent=50, remote=remote)])] == ["helper"]


EMBEDDING = {"gen_ai.operation.name": "embeddings", "gen_ai.request.model": "small"}


@pytest.mark.parametrize(
    ("spans", "reason"),
    [
        ([request(), span(2, 1)], "not_ai"),
        ([request(), span(2, 1, attributes=EMBEDDING)], "not_ai"),
        ([request(), tool(2, 1)], "no_conversation"),
        ([chat(2, 0, "{}", system=f"{FRAME} Is it polite?")], "no_conversation"),
        ([request(), span(2, 1, attributes={"gen_ai.system": "acme"})], "unknown_convention"),
        ([chat(2, 1, "Hi?")], "missing_parent"),
        ([model(2, 0, calls="lookup")], "unfinished_turn"),
        ([request(), model(2, 1, calls="lookup")], "unfinished_turn"),
        ([request(), model(2, 1, calls="lookup", start=200, end=201)], "unfinished_turn"),
    ],
)
def test_a_trace_without_a_run_says_whose_it_is_and_why(spans, reason):
    assembled = assemble_all(spans)
    assert (assembled.runs, assembled.runless) == ([], {("shop", reason): 1})
