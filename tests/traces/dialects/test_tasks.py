"""Whether an agent that is invoked again was given something new, which decides what is a loop."""

import pytest

from spangauge.traces.assemble import runs_in
from spangauge_scorers import ToolLoop
from tests.traces.dialects.recorded import span

FILLER = ["One moment.", "Let me check.", "Hold on."]
DRAFTS = [f"Dear customer, we are glad to say that your order left our warehouse on day {n}." for n in "123"]


def outcome(*invocations, scope=""):
    """Each invocation is an agent's name, the tools that it calls, and the message that it ends on."""
    spans = [span(1, None, "invoke_workflow", end=99, scope=scope)]
    told = [message("Where is my order?", role="user")]

    def add(parent, operation, attributes, **fields):
        spans.append(span(len(spans) + 1, parent, operation, attributes, scope=scope, **fields))
        return len(spans)

    for name, tools, last in invocations:
        ends = len(spans) + 2 * len(tools) + 2.5
        agent = add(1, "invoke_agent", {"gen_ai.agent.name": name}, end=ends)
        for tool, reply in [*((tool, message(calls=tool)) for tool in tools), (None, last)]:
            add(agent, "chat", {"gen_ai.input.messages": told, "gen_ai.output.messages": [reply]})
            if tool:
                call = {"gen_ai.tool.call.arguments": {}, "gen_ai.tool.call.result": [{"text": "None."}]}
                add(agent, "execute_tool", call | {"gen_ai.tool.name": tool})
        told = [*told, last]
    (run,) = runs_in(spans)
    run.partial = False
    run.tool_calls = [call for call in run.tool_calls if call.name != "pass_on"]
    return ToolLoop()(run=run).outcome


def message(words=None, *, calls=None, role="assistant"):
    parts = [{"type": "text", "content": words}] if words else []
    parts += [{"type": "tool_call", "name": calls, "arguments": {}}] if calls else []
    return {"role": role, "parts": parts}


@pytest.mark.parametrize(
    ("answers", "feedback", "wanted"),
    [
        (["Not yet."] * 3, ["Try again."] * 3, "fail"),
        (DRAFTS, ["Too long."] * 3, "pass"),
        (["Fine."] * 3, ["Chapter 2", "Chapter 3", "Done."], "pass"),
    ],
)
def test_three_rounds_are_a_loop_if_nothing_moves(answers, feedback, wanted):
    rounds = [
        each
        for answer, remark in zip(answers, feedback, strict=True)
        for each in (("clerk", ["find"], message(answer)), ("critic", [], message(remark)))
    ]
    assert outcome(*rounds) == wanted


@pytest.mark.parametrize(
    ("remarks", "answer", "wanted"),
    [
        (FILLER, None, "fail"),
        (DRAFTS, None, "pass"),
        (["Chapter 1", "Chapter 2", "Chapter 3"], "Fine.", "pass"),
    ],
)
def test_filler_beside_a_handoff_is_no_new_task(remarks, answer, wanted):
    back = ("clerk", ["find"], message(answer, calls="pass_on"))
    rounds = [each for words in remarks for each in (("front", [], message(words, calls="pass_on")), back)]
    assert outcome(*rounds) == wanted


def test_a_handoff_that_is_a_call_decides_by_its_arguments():
    rounds = [
        (name, tools, message(f"{name}: {words}"))
        for words in FILLER
        for name, tools in (("front", ["handoff_to_agent"]), ("clerk", ["find", "handoff_to_agent"]))
    ]
    assert outcome(*rounds, scope="strands.telemetry.tracer") == "fail"


def test_a_draft_beside_a_handoff_that_is_a_call_is_a_new_task():
    rounds = [
        (name, [*tools, "handoff_to_agent"], message(words))
        for draft in DRAFTS
        for name, tools, words in (("writer", [], draft), ("critic", ["read_guide"], "Too long."))
    ]
    assert outcome(*rounds, scope="strands.telemetry.tracer") == "pass"
