"""A prompt is read only from where the one before it ended, and no message is missed for that."""

import json

import pytest

from spangauge.base.text import loads
from spangauge.traces.assemble.folding import Pieces
from spangauge.traces.otlp.folded import Unfolding
from tests.traces.dialects.recorded import rebuilt, span


def user(words):
    return {"role": "user", "parts": [{"type": "text", "content": words, "text": words}]}


def genai(messages):
    return {"gen_ai.input.messages": json.dumps(messages)}


def adk(messages):
    return {"gcp.vertex.agent.llm_request": json.dumps({"contents": messages})}


def openinference(messages):
    return {"openinference.span.kind": "LLM"} | {
        f"llm.input_messages.{number}.message.{key}": value
        for number, message in enumerate(messages)
        for key, value in (("role", "user"), ("content", message["parts"][0]["text"]))
    }


def run_of(*prompts):
    calls = [span(number, 1, "chat", prompt) for number, prompt in enumerate(prompts, 2)]
    return rebuilt([span(1, None, "invoke_agent", {}, end=9999), *calls]).run


@pytest.mark.parametrize("written", [genai, adk, openinference])
@pytest.mark.parametrize(
    ("second", "context"),
    [(["A", "B", "C"], ["B", "C"]), (["A"], []), (["B", "C"], ["B", "C"]), (["B", "A"], ["B"])],
)
def test_later_messages_become_context_whether_or_not_the_start_is_kept(written, second, context):
    run = run_of(written([user("A")]), written([user(words) for words in second]))
    assert (run.input, run.context, run.context_gap) == ("A", context, None)


def test_a_prompt_cut_off_after_the_repeated_part_is_a_gap():
    longer = genai([user("A"), user("B")])
    longer["gen_ai.input.messages"] = longer["gen_ai.input.messages"][:-9]
    assert run_of(genai([user("A")]), longer).context_gap == "a model's prompt was not captured"


CALL = {"type": "tool_call", "name": "find", "arguments": {"city": "Oslo"}, "id": "1"}
RESULT = {"type": "tool_call_response", "response": {"found": 2}, "id": "1"}
ECHOES = [{"role": "assistant", "parts": [CALL]}, {"role": "user", "parts": [RESULT]}]


@pytest.mark.parametrize(
    ("role", "part", "context", "gap"),
    [
        ("assistant", {"type": "text", "content": "B"}, [], None),
        ("user", {"type": "text", "content": "B"}, ["B"], None),
        ("user", {"type": "text", "content": "B\0"}, ["B\ufffd"], None),
        ("system", RESULT, [], "the instructions were not captured"),
        ("tool", {"type": "blob"}, [], "the model was given an image, a sound or a file"),
    ],
)
def test_a_message_after_the_repeated_calls_and_results_is_read(role, part, context, gap):
    run = run_of(genai([user("A")]), genai([user("A"), *ECHOES, {"role": role, "parts": [part]}]))
    assert (run.context, run.context_gap) == (context, gap)


@pytest.mark.parametrize("words", ["B", "B\0", "B\ud800", ""])
def test_messages_read_the_same_as_text_and_as_nested_values(words):
    messages = [user("A"), *ECHOES, user(words)]
    as_text = run_of(genai(messages))
    call = span(2, 1, "chat")
    call.attributes["gen_ai.input.messages"] = loads(json.dumps(messages))
    assert as_text == rebuilt([span(1, None, "invoke_agent", {}, end=9999), call]).run
    assert [message.role for message in as_text.history] == ["user", "assistant", "tool"]


@pytest.mark.parametrize("words", ["B", "B\0", "B\ud800"])
def test_a_long_request_reads_the_same_as_a_short_one(words):
    short, long = (run_of(adk([user("A" * size), user(words)])) for size in (1, 9001))
    assert (long.input, len(long.history)) == (short.input, 1)


@pytest.mark.parametrize("second", ["AB", "ABC", "ABCD", "AC", "ACD", "BAC", "A"])
@pytest.mark.parametrize("separator", [",", ", "])
def test_folded_prompts_read_as_they_did_whole(second, separator):
    prompts = [
        json.dumps([user(letter * 1000) for letter in letters], separators=(between, ":"))
        for letters, between in (("AB", ","), (second, separator))
    ]
    calls = [span(at, 1, "chat", {"gen_ai.input.messages": each}) for at, each in enumerate(prompts, 2)]
    spans = [span(1, None, "invoke_agent", {}, end=9999), *calls]
    whole, pieces = rebuilt(spans).run, Pieces()
    for call in calls:
        pieces.fold(call)
    assert type(calls[0].attributes) is Unfolding
    assert rebuilt(spans).run == whole
    assert [words[0] for words in whole.context] == [letter for letter in second if letter in "CD"]
