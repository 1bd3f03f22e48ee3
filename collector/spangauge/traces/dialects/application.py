"""Finds the user's message and the answer in what an application's function took and returned."""

import ast
import re
from itertools import groupby, pairwise
from typing import Any

from spangauge.traces.dialects.messages import MessagePrompt, as_message, read_message, read_turns
from spangauge.traces.dialects.step import LIMIT_REACHED, Step
from spangauge.traces.dialects.values import first_of, mapping, mappings, text

_QUESTIONS = ("question", "query", "input", "user_input", "user_message", "message", "prompt", "task")
_ANSWERS = ("answer", "final_answer", "final_output", "output", "response", "result", "reply", "generation")
_MESSAGE_REPR = re.compile(
    r"""(?:\w+\()?content=('(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+"),? additional_kwargs="""
)
_OBJECT_REPR = re.compile(r"<[^\n]* at 0x[0-9a-fA-F]+>")
_EVENTS = re.compile(r"(?:(?:event|id|retry):[^\n]*\n[\r\n]*+)*+data:[^\n]*\n(?:\r?\n|data:|event:|id:)")
"""The start of server-sent events."""
_DELTAS = ("delta", "token", "text", "content")
ROUTE_KEY = r"(?:next\w*|goto|route|jump_to)"
# LangChain and LangGraph put these in the place of an answer, and return as if all were well.
_GAVE_UP = re.compile(
    r"Model call failed after \d+ attempts? with (?P<error>\w+): "
    r"|Model call limits exceeded: (?:thread|run) limit \("
    r"|(?:Tool|'[^']+' tool) call limit reached: (?:thread|run) limit exceeded \("
    r"|Sorry, need more steps to process this request\.$"
)


def read_inputs(step: Step, value: Any) -> None:
    if value is None:
        return
    if type(value) is not str:
        step.inputs = value
    if type(value) is dict:
        value = first_of(value, "messages", *_QUESTIONS) if as_message(value) is None else [value]
    if type(value) is list:
        asked = [turn for turn in read_turns(value) if turn.role == "user" and not turn.results]
        value = asked[-1].text if asked else value[-1] if value else None
    step.input = step.input or _out_of_repr(text(value))


def _out_of_repr(words: str | None) -> str | None:
    """An instrumentation that cannot serialise a message object records its Python repr."""
    if words and (found := _MESSAGE_REPR.match(words)):
        try:
            return text(ast.literal_eval(found[1]).encode(errors="replace").decode())
        except (SyntaxError, ValueError):
            return None
    return words


def joined(chunks: list[str]) -> str | None:
    """What a generator gave. Some give JSON lines, or the whole text so far each time."""
    if len(chunks) > 1 and all(chunk.startswith('{"') and chunk.endswith("\n") for chunk in chunks):
        return _out_of_frames("".join(chunks))
    distinct = [chunk for chunk, _ in groupby(filter(None, chunks))]
    growing = sum(later.startswith(earlier) for earlier, later in pairwise(distinct))
    return distinct[-1] if growing > 1 and 2 * growing >= len(distinct) else "".join(chunks)


def _out_of_frames(words: str) -> str | None:
    frames = (mapping(line.removeprefix("data:")) or {} for line in words.split("\n") if "{" in line)
    # A frame with other fields may be anything, such as reasoning or a tool's result.
    plain = (frame for frame in frames if len(frame) == 1 + (frame.get("type") in _DELTAS))
    return "".join(text(first_of(frame, *_DELTAS)) or "" for frame in plain) or None


def _unwrapped(words: str) -> Any:
    """A returned text may only carry the answer. None leaves the answer to the model's reply."""
    if _OBJECT_REPR.fullmatch(words):
        return None
    if words.endswith("\n") and _EVENTS.match(words):
        return _out_of_frames(words)
    fields = mapping(words) if words.startswith("{") else None
    if fields and (fields.get("role") == "assistant" or {"id", "model", "usage"} <= fields.keys()):
        return fields if _messages_in(fields) else words  # The provider's own response.
    return words


def read_outputs(step: Step, value: Any) -> None:
    if type(value) is str and (value := _unwrapped(value)) is None:
        return
    if type(value) is str:
        step.output = value if step.output is None else step.output
        return
    messages = _messages_in(value)
    last = as_message(messages[-1]) if messages else None
    stated = text(first_of(value, *_ANSWERS)) if type(value) is dict else None
    if last is None:
        step.outputs = value
    elif type(value) is dict:
        step.outputs = value.get("structured_response")
    is_last_word = True
    if last and not stated:
        reply = read_message(last)
        stated = reply.text if reply.role == "assistant" and not reply.requests else None
        if type(value) is dict and "messages" in value:  # A graph's state shows where the turn stands.
            step.paused, step.ends_turn = bool(reply.requests), reply.role == "tool"
            is_last_word = _gained_only_messages(step, value)
            if reply.answer in ("", step.input) and not (stated or step.paused or step.ends_turn):
                step.said_nothing = is_last_word
            elif is_last_word and reply.role == "user" and last.get("name") and step.input:
                stated = reply.text  # A supervisor's workers report as users, under their own names.
    if stated and is_last_word and (ending := _GAVE_UP.match(stated)):
        step.fail(ending["error"] or LIMIT_REACHED, stated)
    step.output = step.output or stated


def _gained_only_messages(graph: Step, state: dict[str, Any]) -> bool:
    """Otherwise the answer may stand under a key of the app's own."""
    given = graph.inputs if type(graph.inputs) is dict else {}
    return all(
        re.fullmatch(ROUTE_KEY, key)
        for key, value in state.items()
        if key != "messages" and value and not isinstance(value, int | float) and value != given.get(key)
    )


def _messages_in(value: Any) -> list[Any]:
    if as_message(value):
        return [value]
    if type(value) is dict:
        if choices := mappings(value.get("choices")):
            return [choices[0].get("message")]
        value = first_of(value, "messages", "output")
    return value if type(value) is list else []


def earlier_turns(step: Step) -> MessagePrompt | None:
    """The conversation, if the application was handed one."""
    messages = step.inputs.get("messages") if type(step.inputs) is dict else step.inputs
    return MessagePrompt(messages) if type(messages) is list else None
