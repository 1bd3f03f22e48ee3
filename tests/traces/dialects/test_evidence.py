"""What the models were given reaches the scorers, and what was not captured makes them skip."""

import pytest

from spangauge.traces.dialects import gemini
from spangauge.traces.dialects.messages import read_message
from spangauge_scorers import AnswerGrounding, ArgumentGrounding, Budget, Completion
from tests.traces.dialects.recorded import rebuilt, span

KIND = "openinference.span.kind"
IMAGE = {"type": "blob", "modality": "image", "content": "AAAA"}


def said(role, *parts):
    return {"role": role, "parts": [{"type": "text", "content": p} if type(p) is str else p for p in parts]}


def chat(number, prompt, *reply, extra=None):
    messages = {"gen_ai.input.messages": prompt, "gen_ai.output.messages": [said("assistant", *reply)]}
    return span(number, 1, "chat", messages | (extra or {}))


def run_of(*steps):
    return rebuilt([span(1, 0, "invoke_agent", end=9), *steps]).run


def grounding(*steps):
    return AnswerGrounding()(run=run_of(*steps)).outcome


ASKED = [said("user", "My order?")]
ANSWER = "It is ORD-48213."


@pytest.mark.parametrize(("role", "outcome"), [("system", "pass"), ("user", "pass"), ("assistant", "fail")])
def test_a_later_prompt_is_evidence(role, outcome):
    later = chat(3, [*ASKED, said(role, "Order: ORD-48213")], ANSWER)
    assert grounding(chat(2, ASKED, "Looking."), later) == outcome


def test_later_instructions_are_context_and_the_opening_is_not():
    later = chat(3, ASKED, ANSWER, extra={"gen_ai.system_instructions": "Order: ORD-48213"})
    run = run_of(chat(2, [said("system", "Be kind."), *ASKED], "Looking."), later)
    assert (run.context, run.context_steps, run.context_gap) == (["Order: ORD-48213"], [1], None)


def test_a_reply_passed_on_as_a_user_message_is_no_evidence():
    assert grounding(chat(2, ASKED, ANSWER), chat(3, [said("user", ANSWER)], ANSWER)) == "fail"


@pytest.mark.parametrize(("told_at", "outcome"), [(3, "pass"), (5, "fail")])
def test_a_prompt_grounds_only_the_calls_that_follow_it(told_at, outcome):
    def prompt(number):
        return [*ASKED, said("system", "Order: ORD-48213")] if number >= told_at else ASKED

    call = {"type": "tool_call", "name": "find", "arguments": {"order_id": "ORD-48213"}}
    tool = span(4, 1, "execute_tool", {"gen_ai.tool.name": "find", "gen_ai.tool.call.result": "none"})
    run = run_of(chat(2, ASKED, "Looking."), chat(3, prompt(3), call), tool, chat(5, prompt(5), "Sorry."))
    assert ArgumentGrounding()(run=run).outcome == outcome


@pytest.mark.parametrize(
    ("attributes", "outcome"),
    [
        ({"gen_ai.retrieval.documents": [{"content": "text", "id": "ORD-48213"}]}, "pass"),
        ({"gen_ai.retrieval.documents": [{"content": "text", "metadata": {"of": "ORD-48213"}}]}, "pass"),
        ({"gen_ai.retrieval.documents": [{"content": "text", "id": "ORD-11111"}]}, "fail"),
        (
            {
                KIND: "RETRIEVER",
                "retrieval.documents.0.document.content": "text",
                "retrieval.documents.0.document.id": "ORD-48213",
            },
            "pass",
        ),
        ({}, "skipped"),
    ],
)
def test_a_citation_is_checked_against_the_documents(attributes, outcome):
    assert grounding(span(2, 1, "retrieval", attributes), chat(3, ASKED, ANSWER)) == outcome


def test_cut_off_instructions_are_a_gap():
    cut = {"gen_ai.system_instructions": '[{"type":"text","content":"' + "x" * 400}
    assert grounding(chat(2, ASKED, ANSWER, extra=cut)) == "skipped"


def test_an_image_in_the_prompt_is_a_gap():
    assert grounding(chat(2, [said("user", "Read it.", IMAGE)], ANSWER)) == "skipped"


def test_a_server_tool_result_is_evidence():
    result = {"type": "server_tool_call_response", "server_tool_call_response": {"url": "https://a.org/x"}}
    assert grounding(chat(2, ASKED, result, "See https://a.org/x")) == "pass"


def test_an_answer_that_is_only_an_image_is_not_empty():
    run = run_of(chat(2, ASKED, IMAGE))
    assert (run.output, Completion()(run=run).outcome) == (None, "skipped")


def test_the_providers_own_parts_are_recognised():
    parts = [{"type": "image_url", "image_url": {}}, {"type": "web_search_tool_result", "content": []}]
    gemini_parts = [{"inline_data": {"data": "AAAA"}}, {"code_execution_result": {"output": "7"}}]
    for turn in read_message({"content": parts}), gemini.read_content({"parts": gemini_parts}):
        assert (turn.has_media, len(turn.served)) == (True, 1)


SENTENCES = "Some words. " * 41 + "The end."


def output_of(answer, question="Hi"):
    return rebuilt(
        [span(1, 0, None, {KIND: "AGENT", "input.value": question, "output.value": answer})]
    ).run.output


@pytest.mark.parametrize(
    "answer", ["[[1]] is the source", '{"a": 1} is the JSON that you asked for', SENTENCES]
)
def test_an_intact_answer_is_kept(answer):
    assert output_of(answer) == answer


def test_json_cut_anywhere_is_unknown():
    whole = '{"a": [true, -1.5e+3, null], "b": "caf\\u00e9 \\"x\\""}'
    assert {output_of(whole[:end]) for end in range(1, len(whole))} == {None}


def test_a_round_length_with_other_evidence_is_a_cut():
    assert len(SENTENCES) == 500
    assert output_of(SENTENCES[:-1] + "s") is None
    assert output_of(SENTENCES, question=SENTENCES.upper()) is None


@pytest.mark.parametrize(("limit", "outcome"), [(14, "fail"), (20, "skipped")])
def test_tokens_of_only_some_calls_are_a_lower_bound(limit, outcome):
    usage = {"gen_ai.usage.input_tokens": 10, "gen_ai.usage.output_tokens": 5}
    run = run_of(span(2, 1, "chat", usage), span(3, 1, "chat"))
    assert Budget(max_tokens=limit)(run=run).outcome == outcome
    assert Budget(max_steps=2)(run=run).outcome == "pass"


def test_an_inner_agents_model_calls_do_not_shift_the_steps():
    inner = span(4, 3, "chat", {"gen_ai.input.messages": [said("user", "Find ORD-11111")]})
    tool = span(3, 1, "execute_tool", {"gen_ai.tool.name": "ask"}, end=4.8)
    later = chat(5, [*ASKED, said("system", "Order: ORD-48213")], ANSWER)
    run = run_of(chat(2, ASKED, {"type": "tool_call", "name": "ask"}), tool, inner, later)
    assert (run.context, run.context_steps) == (["Order: ORD-48213"], [1])


def test_a_prompt_that_the_attribute_limit_cut_names_the_setting():
    kept = {f"llm.input_messages.{number}.message.role": "user" for number in range(9, 135)}
    kept |= {"llm.output_messages.0.message.content": "See ORD-48213.", "openinference.span.kind": "LLM"}
    run = rebuilt([span(1, None, "invoke_agent", end=9), span(2, 1, None, kept)]).run
    assert "OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT" in AnswerGrounding()(run=run).rationale
