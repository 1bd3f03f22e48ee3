"""Spans of the shape that Anthropic's SDK 2.25 writes by itself."""

import pytest

from spangauge.traces.assemble import runs_in
from spangauge_scorers import AnswerGrounding
from tests.support.spans import agent, model, span, tool

SCOPE = "com.anthropic.sdk.python"
THREAD = {"anthropic.beta": ["message-threads-2026-08-12"]}
INSTRUCTIONS = {"gen_ai.system_instructions": '[{"type": "text", "content": "You help with orders."}]'}


@pytest.mark.parametrize(
    ("attributes", "input_tokens", "outcome"),
    [(THREAD, 900, "skipped"), (THREAD, 12, "fail"), (THREAD | INSTRUCTIONS, 900, "fail"), ({}, 900, "fail")],
)
def test_an_id_may_come_from_the_turns_that_a_thread_keeps(attributes, input_tokens, outcome):
    call = model(1, 0, says="Order ORD-73100 has shipped.", scope=SCOPE)
    call.attributes |= attributes | {"gen_ai.usage.input_tokens": input_tokens}
    (run,) = runs_in([call])
    assert AnswerGrounding()(run=run).outcome == outcome


def test_the_hint_names_its_own_switch():
    attributes = {"gen_ai.operation.name": "chat", "anthropic.message.stop_reason": "end_turn"}
    (run,) = runs_in([span(1, attributes=attributes, scope=SCOPE)])
    assert run.content_hint == "ANTHROPIC_OPEN_TELEMETRY_TRACES_CONTENT_MODE=content"


def test_a_runner_that_stops_at_its_limit_has_no_answer():
    asking = model(2, 1, calls="lookup", end=0.5, scope=SCOPE)
    (run,) = runs_in([asking, tool(3, 1, start=0.5, scope=SCOPE), agent(1, scope=SCOPE)])
    assert (run.output, run.answer_unseen) == (None, False)
