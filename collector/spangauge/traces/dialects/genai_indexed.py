"""The oldest GenAI conventions, which flatten messages into keys like `gen_ai.prompt.0.content`."""

from collections.abc import Iterator
from typing import Any

from spangauge.traces.dialects.messages import MessagePrompt, add_request, one_reply, read_message, read_turns
from spangauge.traces.dialects.step import ModelMessage, Prompt, Step, declarations
from spangauge.traces.dialects.values import decoded, flattened, mapping, mappings, text
from spangauge.traces.otlp.records import Attributes
from spangauge_scorers.core.run import ToolDeclaration

KEYS = frozenset(
    f"gen_ai.{side}{field}" for side in ("prompt", "completion") for field in ("", ".0.role", ".0.content")
)


def read(step: Step) -> None:
    attributes = step.span.attributes
    step.has_content = True
    if "gen_ai.prompt" in attributes or "gen_ai.completion" in attributes:
        step.prompt = MessagePrompt(_whole(attributes.get("gen_ai.prompt"), "user"))
        step.reply = one_reply(read_turns(_whole(attributes.get("gen_ai.completion"), "assistant")))
        return
    step.prompt = _IndexedPrompt(attributes)
    if choices := flattened(attributes, "gen_ai.completion."):
        step.finish_reason = step.finish_reason or text(choices[0].get("finish_reason"))
        if choices[0].get("content", "") is not None:
            step.reply = _read_message(choices[0] | {"role": "assistant"})


def _whole(value: Any, role: str) -> Any:
    """Without an index, the attribute holds all the messages, or plain text."""
    return mappings(value) or (text(value) and [{"role": role, "content": value}])


class _IndexedPrompt(Prompt):
    _attributes: Attributes

    def newest_first(self) -> Iterator[ModelMessage]:
        return map(_read_message, reversed(flattened(self._attributes, "gen_ai.prompt.")))

    def tools(self) -> list[ToolDeclaration] | None:
        return read_tools(self._attributes)


def read_tools(attributes: Attributes) -> list[ToolDeclaration] | None:
    functions = flattened(attributes, "llm.request.functions.")
    if not functions:
        return declarations(mappings(attributes.get("gen_ai.tool.definitions")))
    return declarations([each | {"parameters": mapping(each.get("parameters"))} for each in functions])


def add_function_calls(reply: ModelMessage, attributes: Attributes) -> None:
    """LiteLLM leaves the calls out of its messages, and numbers them as if each were a completion."""
    for call in flattened(attributes, "gen_ai.completion."):
        add_request(reply, {key.removeprefix("function_call."): value for key, value in call.items()})


def _read_message(fields: Attributes) -> ModelMessage:
    content = fields.get("content")
    blocks = decoded(content)
    if type(blocks) is list and blocks and all(type(each) is dict and "type" in each for each in blocks):
        content = blocks
    calls = [
        {key.removeprefix("function."): value for key, value in call.items()}
        for call in flattened(fields, "tool_calls.")
    ]
    turn = read_message(fields | {"content": content, "tool_calls": calls})
    for request, call in zip(turn.requests, calls, strict=False):
        if call.get("arguments", "") is None:
            request.args = None
    return turn
