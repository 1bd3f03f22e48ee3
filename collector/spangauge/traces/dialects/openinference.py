"""The OpenInference conventions, which flatten lists into keys like `llm.tools.0.tool.json_schema`."""

import re
from collections.abc import Iterator
from functools import cached_property
from typing import Any

from spangauge.traces.dialects.application import read_inputs, read_outputs
from spangauge.traces.dialects.messages import one_reply
from spangauge.traces.dialects.step import (
    CallRequest,
    Kind,
    ModelMessage,
    Prompt,
    Result,
    Step,
    declarations,
    result_of,
    role_named,
)
from spangauge.traces.dialects.values import (
    count,
    flattened,
    json_or_text,
    mapping,
    mappings,
    structured,
    text,
)
from spangauge.traces.otlp.records import Attributes, Span
from spangauge_scorers.core.run import ToolDeclaration

KEYS = ("openinference.span.kind",)
_MESSAGES = "llm.input_messages."
_NO_WORDS = re.compile(r'\s*([{["]|(null|None)\Z)')
_REDACTED = "__REDACTED__"
_CONTENT_HINT = "OPENINFERENCE_HIDE_INPUTS=false OPENINFERENCE_HIDE_OUTPUTS=false"
_KINDS: dict[str, Kind] = {
    "AGENT": "agent",
    "CHAIN": "chain",
    "LLM": "model",
    "TOOL": "tool",
    "RETRIEVER": "retriever",
    "RERANKER": "detail",
    "GUARDRAIL": "detail",
}


def kind_of(span: Span) -> Kind | None:
    kind = span.attributes.get("openinference.span.kind")
    return _KINDS.get(kind.upper()) if type(kind) is str else None


def read(step: Step) -> None:
    attributes = step.span.attributes
    step.agent = step.agent or text(attributes.get("agent.name"))
    step.content_hint = _CONTENT_HINT
    if step.kind == "model":
        _read_model(step)
    elif step.kind == "tool":
        step.tool = step.tool or text(attributes.get("tool.name"))
        step.call_id = step.call_id or text(attributes.get("tool.id"))
        if step.args is None:
            step.args = mapping(attributes.get("input.value"))
        if step.result is None:
            step.result = result_of(_shown(attributes.get("output.value")))
    elif step.kind == "retriever":
        _read_documents(step)
    else:
        read_inputs(step, _read_value(attributes, "input"))
        read_outputs(step, _read_value(attributes, "output"))


def _read_documents(step: Step) -> None:
    attributes = step.span.attributes
    documents = flattened(attributes, "retrieval.documents.")
    # An empty list flattens to nothing, so only the output tells it from one that was not captured.
    if documents or _read_value(attributes, "output") in ([], {"documents": []}):
        step.read_documents([{key: _shown(value) for key, value in each.items()} for each in documents])


def _shown(value: Any) -> Any:
    return None if value == _REDACTED else value


def _read_value(attributes: Attributes, side: str) -> Any:
    """The input or output of an agent or chain: either text or a structure."""
    value = _shown(attributes.get(f"{side}.value"))
    if attributes.get(f"{side}.mime_type") == "application/json":
        if (parsed := structured(value)) is not None:
            return parsed
        # Some emitters give this type to plain text too.
        return value if side == "output" and type(value) is str and not _NO_WORDS.match(value) else None
    known, parsed = json_or_text(value)
    # Without a type, JSON in the input is a function's arguments. In the output it is the answer's text.
    return parsed if not known or (side == "input" and type(parsed) is dict) else value


def _lacks_words(message: Attributes) -> bool:
    return any(
        value in (None, _REDACTED) for key, value in message.items() if key.endswith((".content", ".text"))
    )


def _read_model(step: Step) -> None:
    attributes = step.span.attributes
    step.served_model = step.served_model or text(attributes.get("llm.model_name"))
    step.requested_model = step.requested_model or text(attributes.get("llm.request.model_name"))
    step.finish_reason = step.finish_reason or text(attributes.get("llm.finish_reason"))
    if step.input_tokens is None:
        step.input_tokens = count(attributes.get("llm.token_count.prompt"))
    if step.output_tokens is None:
        step.output_tokens = count(attributes.get("llm.token_count.completion"))
    if step.has_content:
        return
    # The place of the instructions stays empty if there are none.
    if "llm.input_messages.0.message.role" in attributes or _starts_at_one(attributes):
        step.prompt = _OpenInferencePrompt(attributes)
        step.has_content = True
    if choices := flattened(attributes, "llm.output_messages."):
        if not any(map(_lacks_words, choices)):
            step.reply = one_reply([_read_message(choice) for choice in choices])
        step.has_content = True


def _starts_at_one(attributes: Attributes) -> bool:
    """A span with too many attributes also lacks the first message, but may have lost only part of it."""
    return "llm.input_messages.1.message.role" in attributes and not any(
        key.startswith("llm.input_messages.0.") for key in attributes
    )


class _OpenInferencePrompt(Prompt, dict=True):
    _attributes: Attributes

    @cached_property
    def _messages(self) -> list[Attributes]:
        return flattened(self._attributes, _MESSAGES)

    def newest_first(self) -> Iterator[ModelMessage]:
        return map(_read_message, reversed(self._messages))

    def added_to(self, earlier: Prompt) -> list[ModelMessage] | None:
        if not isinstance(earlier, _OpenInferencePrompt):
            return None
        # Comparing is far cheaper than sorting every key into its message.
        now, before = self._attributes, earlier._attributes
        changed = [key for key, value in before.items() if now.get(key) != value]
        if any(key.startswith(_MESSAGES) for key in changed):
            return None
        added = flattened({key: now[key] for key in now if key not in before}, _MESSAGES)
        if not all("message.role" in each for each in added):
            return None
        return list(map(_read_message, added)) or None

    def tools(self) -> list[ToolDeclaration] | None:
        schemas = [
            mapping(tool.get("tool.json_schema")) for tool in flattened(self._attributes, "llm.tools.")
        ]
        if not schemas:
            parameters = mapping(self._attributes.get("llm.invocation_parameters")) or {}
            return declarations(mappings(parameters.get("tools")))
        # A span with too many attributes loses the first ones.
        if None in schemas or "llm.tools.0.tool.json_schema" not in self._attributes:
            return None
        return declarations([schema for schema in schemas if schema])


def _read_message(message: Attributes) -> ModelMessage:
    turn = ModelMessage(role_named(message.get("message.role")))
    content = _shown(message.get("message.content"))
    if turn.role == "tool":
        if "message.content" not in message:
            content = _shown(message.get("message.contents.0.message_content.text"))
        known, value = json_or_text(content)
        if known:
            name, call_id = text(message.get("message.name")), text(message.get("message.tool_call_id"))
            turn.results.append(Result(value, name, call_id))
        return turn
    for part in flattened(message, "message.contents."):
        words = text(_shown(part.get("message_content.text")))
        if words and part.get("message_content.type", "text") == "text":
            turn.texts.append(words)
        else:
            turn.add_other(part.get("message_content.type"), part)
    if not turn.texts and text(content):
        turn.texts.append(content)
    for call in flattened(message, "message.tool_calls."):
        if name := text(call.get("tool_call.function.name")):
            args = mapping(call.get("tool_call.function.arguments", {}))
            turn.requests.append(CallRequest(name, args, text(call.get("tool_call.id"))))
    return turn


def stated_turn(question: str, answer: str) -> dict[str, str]:
    """The attributes of an agent's span that says only what was asked and answered."""
    return {"openinference.span.kind": "AGENT", "input.value": question, "output.value": answer}
