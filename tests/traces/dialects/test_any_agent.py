"""Spans of the shape that any-agent 1.18 writes: only a trace's first model call has its prompt."""

import pytest

from spangauge.traces.assemble import runs_in
from spangauge_scorers import AnswerGrounding
from tests.support.spans import agent, span

PROMPT = {"gen_ai.input.messages": '[{"role": "user", "content": "Where is my order?"}]'}


def step(number, operation, output, more):
    attributes = {"gen_ai.operation.name": operation, "gen_ai.output": output} | more
    return span(number, 1, start=number, end=number + 1, attributes=attributes, scope="any_agent")


@pytest.mark.parametrize(
    ("prompt", "others", "answer", "outcome"),
    [
        (PROMPT, [], "It is TRK-99812.", "pass"),
        (PROMPT, [], "It is TRK-11111.", "fail"),
        ({}, [], "It is TRK-11111.", "skipped"),
        (
            PROMPT,
            [agent(5, 3, name="inner", start=3, end=4, scope="any_agent")],
            "It is TRK-11111.",
            "skipped",
        ),
    ],
)
def test_an_invented_id_is_caught_where_all_that_the_model_saw_is_known(prompt, others, answer, outcome):
    spans = [
        step(2, "call_llm", '[{"tool.name": "lookup", "tool.args": "{}"}]', prompt),
        step(3, "execute_tool", "TRK-99812", {"gen_ai.tool.name": "lookup", "gen_ai.tool.args": "{}"}),
        step(4, "call_llm", answer, {}),
        agent(1, start=2, end=5, scope="any_agent"),
    ]
    (run,) = runs_in(spans + others)
    assert AnswerGrounding()(run=run).outcome == outcome
