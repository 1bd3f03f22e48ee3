"""Without an answer's text, `completion` must still pass healthy runs, or only failures would be counted."""

import pytest

from spangauge.traces.assemble import runs_in
from spangauge_scorers import Completion, ToolArguments, ToolErrors
from tests.support.spans import agent, model, span, tool
from tests.traces.dialects.recorded import telemetry

INPUT, OUTPUT = "gen_ai.usage.input_tokens", "gen_ai.usage.output_tokens"
REASONING, FINISH = "gen_ai.usage.reasoning.output_tokens", "gen_ai.response.finish_reasons"
ASKED = {"gen_ai.input.messages": '[{"role": "user", "parts": [{"type": "text", "content": "Hi"}]}]'}


def call(attributes, number=2, **fields):
    return span(number, 1, attributes={"gen_ai.operation.name": "chat"} | attributes, **fields)


def outcome(spans, scorer=Completion):
    (run,) = runs_in(spans)
    return scorer()(run=run).outcome


@pytest.mark.parametrize(
    ("attributes", "expected"),
    [
        ({FINISH: ["stop"], INPUT: 90, OUTPUT: 12}, "pass"),
        ({FINISH: ["end_turn"]}, "pass"),  # a stream that reports no tokens
        ({INPUT: 90, OUTPUT: 12}, "pass"),
        ({FINISH: ["stop"], INPUT: 90, OUTPUT: 12, REASONING: 40}, "pass"),  # thoughts that are counted apart
        ({FINISH: ["stop"], INPUT: 90, OUTPUT: 40, REASONING: 40}, "skipped"),
        ({FINISH: ["stop"], INPUT: 90, OUTPUT: 0}, "skipped"),
        ({FINISH: ["stop"], INPUT: 90}, "skipped"),  # Gemini leaves out a count of 0
        ({FINISH: ["tool_calls"], INPUT: 90, OUTPUT: 12}, "skipped"),
        (
            {FINISH: ["stop"], INPUT: 90, OUTPUT: 12} | ASKED,
            "skipped",
        ),  # content is on, so a reply is lacking
        ({}, "skipped"),  # a stream that was abandoned
        ({FINISH: ["length"], INPUT: 90, OUTPUT: 12}, "fail"),
    ],
)
def test_the_last_model_call_decides(attributes, expected):
    assert outcome([call(attributes), agent(1)]) == expected


def test_a_run_that_ends_on_an_ordinary_tool_is_not_known_to_have_finished():
    asking = call({FINISH: ["stop"], INPUT: 90, OUTPUT: 12}, end=0.5)
    action = tool(3, 1, start=0.5)
    del action.attributes["gen_ai.tool.call.result"]
    assert outcome([asking, action, agent(1)]) == "skipped"


@pytest.mark.parametrize(("draft", "expected"), [("A first draft.", "pass"), ("", "skipped")])
def test_a_loop_that_a_tool_ends_needs_a_draft(draft, expected):
    adk = {"scope": "gcp.vertex.agent"}
    spans = [
        model(2, 1, says=draft, end=0.2, **adk),
        model(3, 1, calls="exit_loop", start=0.2, end=0.5, **adk),
        tool(4, 1, name="exit_loop", start=0.5, **adk),
        agent(1, **adk),
    ]
    assert outcome(spans) == expected


@pytest.mark.parametrize("name", ["sequential", "parallel", "handoff", "streaming", "agent_as_tool"])
def test_adk_passes_with_its_default_settings(name):
    runs = runs_in(telemetry(f"adk-default/{name}")[0])
    assert {(run.output, Completion()(run=run).outcome) for run in runs} == {(None, "pass")}


def claude_code(tool_name, *, fails=False, answers=False):
    def part(number, parent, name, start, end, attributes, **fields):
        where = {"scope": "com.anthropic.claude_code.tracing", "name": f"claude_code.{name}"}
        return span(number, parent, start=start, end=end, attributes=attributes, **where, **fields)

    reply = {"input_tokens": 90, "output_tokens": 12, "gen_ai.tool.definitions": '[{"name": "Read"}]'}
    return [
        part(1, 0, "interaction", 0, 9, {"user_prompt": "When does it ship?"}),
        part(2, 1, "llm_request", 0, 2, reply | {"stop_reason": "tool_use"}),
        part(3, 1, "tool", 2, 3, {"tool_name": tool_name}),
        part(4, 3, "tool.execution", 2.1, 3, {}, failed=fails, status_message="ShellError" * fails),
        *[part(5, 1, "llm_request", 4, 8, reply | {"stop_reason": "end_turn"})] * answers,
    ]


@pytest.mark.parametrize(
    ("spans", "expected"),
    [
        (claude_code("Read", answers=True), "pass"),
        (claude_code("Read"), "skipped"),
        (claude_code("StructuredOutput"), "pass"),
        (claude_code("StructuredOutput", fails=True), "skipped"),
    ],
)
def test_claude_code_never_records_its_answer(spans, expected):
    assert outcome(spans) == expected


def test_a_tool_that_claude_code_loads_on_demand_is_not_undeclared():
    assert outcome(claude_code("mcp__shop__lookup", answers=True), ToolArguments) == "skipped"


def test_a_failed_shell_command_can_be_expected():
    spans = claude_code("Bash", fails=True, answers=True)
    assert outcome(spans, ToolErrors) == "fail"
    assert outcome(spans, lambda: ToolErrors(expected=["ShellError"])) == "pass"
