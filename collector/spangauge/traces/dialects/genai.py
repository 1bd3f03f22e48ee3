"""The OpenTelemetry GenAI conventions: `gen_ai.*` attributes of a span, its events or its log records."""

from collections.abc import Iterator, Sequence
from typing import Any

from spangauge.traces.dialects import genai_events, genai_indexed, genai_plain, provider
from spangauge.traces.dialects.messages import read_message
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
from spangauge.traces.dialects.tokens import read_token_attributes
from spangauge.traces.dialects.values import (
    count,
    decoded,
    json_or_text,
    mapping,
    mappings,
    remembering,
    structured,
    text,
)
from spangauge.traces.otlp.folded import added_objects
from spangauge.traces.otlp.records import Attributes, LogRecord, Span
from spangauge_scorers.core.run import ToolDeclaration
from spangauge_scorers.core.shared import Toolset

_OPERATION = "gen_ai.operation.name"
_INPUT = "gen_ai.input.messages"
_OUTPUT = "gen_ai.output.messages"
_INSTRUCTIONS = "gen_ai.system_instructions"
_NO_INSTRUCTIONS: tuple[Any, ...] = ("", "[]", [])
_READ, _WRITTEN = "gen_ai.usage.input_tokens", "gen_ai.usage.output_tokens"
TOOL_DEFINITIONS = "gen_ai.tool.definitions"
SESSION_ID = "session.id"
_DETAILS_EVENT = "gen_ai.client.inference.operation.details"
_CONTENT_HINT = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT=SPAN_ONLY"
_AGENT_CONTENT_HINT = f"{_INPUT} and {_OUTPUT} set on its own span"
_AGENT_CONTENT = frozenset((_INPUT, _OUTPUT, _INSTRUCTIONS, TOOL_DEFINITIONS))
_KINDS: dict[str, Kind] = {
    "invoke_agent": "agent",
    "invoke_workflow": "chain",
    "chat": "model",
    "generate_content": "model",
    "text_completion": "model",
    "execute_tool": "tool",
    "retrieval": "retriever",
    "RETRIEVER": "retriever",  # MLflow passes its own span type on.
    "execute_task": "detail",
}


def kind_of(span: Span) -> Kind | None:
    try:
        return _KINDS.get(span.attributes.get(_OPERATION, ""))
    except TypeError:  # The operation is a list or a map.
        return None


def kind_without_operation(span: Span) -> Kind | None:
    """Older emitters, and people who instrument by hand, leave the operation out."""
    attributes = span.attributes
    if _OPERATION in attributes:
        return None
    if "gen_ai.tool.name" in attributes:
        return "tool"
    return (
        "model" if "gen_ai.completion.0.role" in attributes or "gen_ai.prompt.0.role" in attributes else None
    )


def read(step: Step, logs: Sequence[LogRecord]) -> None:
    kind, attributes = step.kind, step.span.attributes
    step.agent = text(attributes.get("gen_ai.agent.name"))
    if "gen_ai.agent.version" in attributes:
        step.version = text(attributes["gen_ai.agent.version"])
    if "gen_ai.conversation.id" in attributes or SESSION_ID in attributes:
        step.session_id = text(attributes.get("gen_ai.conversation.id")) or text(attributes.get(SESSION_ID))
    if kind == "model":
        _read_model(step, attributes)
        _read_messages(step, _with_details(step.span) if step.span.events else attributes, logs)
    elif kind == "tool":
        step.tool = text(attributes.get("gen_ai.tool.name"))
        step.call_id = text(attributes.get("gen_ai.tool.call.id"))
        step.args = mapping(attributes.get("gen_ai.tool.call.arguments"))
        step.result = result_of(attributes.get("gen_ai.tool.call.result"))
    elif kind == "retriever":
        step.read_documents(structured(attributes.get("gen_ai.retrieval.documents")))
    else:
        if kind == "chain":
            step.agent = text(attributes.get("gen_ai.workflow.name")) or step.agent
        step.content_hint = _AGENT_CONTENT_HINT
        attributes = _with_details(step.span) if step.span.events else attributes
        if not _AGENT_CONTENT.isdisjoint(attributes):
            _read_agent_content(step, attributes)


def _read_model(step: Step, attributes: Attributes) -> None:
    get = attributes.get
    step.requested_model = text(get("gen_ai.request.model"))
    step.served_model = text(get("gen_ai.response.model"))
    step.input_tokens = count(get(_READ if _READ in attributes else "gen_ai.usage.prompt_tokens"))
    step.output_tokens = count(get(_WRITTEN if _WRITTEN in attributes else "gen_ai.usage.completion_tokens"))
    read_token_attributes(step)
    if type(reasons := get("gen_ai.response.finish_reasons")) is str:
        reasons = decoded(reasons)
    step.finish_reason = text(reasons[0] if type(reasons) is list and reasons else reasons)
    if step.finish_reason is None:
        step.finish_reason = text(get("anthropic.message.stop_reason"))
    step.content_hint = _CONTENT_HINT


def holds_messages(record: LogRecord) -> bool:
    """ADK sends a record for each model call even with content off."""
    return bool(record.body) or _INPUT in record.attributes or _OUTPUT in record.attributes


def _with_details(span: Span) -> Attributes:
    attributes = span.attributes
    for event in span.events:
        if event.name == _DETAILS_EVENT:
            attributes = attributes | event.attributes
    return attributes


def _read_messages(step: Step, attributes: Attributes, logs: Sequence[LogRecord]) -> None:
    step.has_content = _INPUT in attributes or _OUTPUT in attributes
    if not step.has_content:
        for record in logs:
            if record.event_name == _DETAILS_EVENT:
                attributes = attributes | record.attributes
                step.logs_arrived = True
                step.has_content = step.content_from_logs = _INPUT in attributes or _OUTPUT in attributes
    step.prompt = _GenAiPrompt(attributes)
    step.has_instructions = attributes.get(_INSTRUCTIONS, "") not in _NO_INSTRUCTIONS
    if plain := genai_plain.messages(written := attributes.get(_OUTPUT)):
        step.reply = plain[0].turn()
        step.finish_reason = step.finish_reason or plain[0].finish_reason or None
    elif choices := mappings(written):
        step.reply = _read_reply(choices[0])
        step.finish_reason = step.finish_reason or text(choices[0].get("finish_reason"))
        provider.read_objects(step, choices[0])
    if "gen_ai.completion.0.function_call.name" in attributes and step.reply and not step.reply.requests:
        genai_indexed.add_function_calls(step.reply, attributes)
    if not step.has_content and (logs or step.span.events):
        genai_events.read(step, logs)
    if not step.has_content and not attributes.keys().isdisjoint(genai_indexed.KEYS):
        genai_indexed.read(step)


def _read_reply(message: dict[str, Any]) -> ModelMessage | None:
    """With content off, some emitters still send the parts, but only their types."""
    parts = message.get("parts")
    if type(parts) is not list:
        return read_message(message) if "content" in message else None
    turn = _read_message(message)
    if not turn.texts and {"type": "text"} in parts:
        return None
    return turn


def _read_agent_content(step: Step, attributes: Attributes) -> None:
    step.prompt = _GenAiPrompt(attributes)
    turns = step.prompt.newest_first()
    step.input = next((turn.text for turn in turns if turn.role == "user" and not turn.results), None)
    if (replies := mappings(attributes.get(_OUTPUT))) and (reply := _read_reply(replies[-1])):
        if reply.role != "tool" and not (reply.requests or reply.results):
            step.output = reply.answer
        step.finish_reason = text(replies[-1].get("finish_reason"))


class _GenAiPrompt(Prompt):
    _attributes: Attributes

    def newest_first(self) -> Iterator[ModelMessage]:
        written = self._attributes.get(_INPUT)
        if plain := genai_plain.messages(written):
            return map(genai_plain.PlainMessage.turn, reversed(plain))
        return map(_read_message, reversed(mappings(written) or ()))

    def added_to(self, earlier: Prompt) -> list[ModelMessage] | None:
        if not isinstance(earlier, _GenAiPrompt):
            return None
        added = added_objects(self._attributes, earlier._attributes, _INPUT)
        if added is None:
            return None
        return (
            [] if genai_plain.are_echoes(added) else list(map(_read_message, mappings(added) or ())) or None
        )

    def instructions(self) -> str | None:
        return _read_instructions(self._attributes.get(_INSTRUCTIONS))

    def tools(self) -> list[ToolDeclaration] | None:
        if "llm.request.functions.0.name" in self._attributes:
            return genai_indexed.read_tools(self._attributes)
        return _read_tools(self._attributes.get(TOOL_DEFINITIONS))


@remembering
def _read_instructions(written: Any) -> str | None:
    _, value = json_or_text(written)
    return text(value) or _read_message({"parts": value}).text


@remembering
def _read_tools(written: Any) -> list[ToolDeclaration] | None:
    tools = declarations(mappings(written))
    return None if tools is None else Toolset(tools)


def _read_message(message: dict[str, Any]) -> ModelMessage:
    if "parts" not in message:
        return read_message(message)
    turn = ModelMessage(role_named(message.get("role")))
    for part in mappings(message["parts"]) or ():
        kind = part.get("type")
        if kind == "text":
            if words := text(part.get("content")):
                turn.texts.append(words)
        elif part.get("builtin"):  # The provider ran it.
            if kind == "tool_call_response":
                turn.served.append(part)
        elif kind == "tool_call":
            if name := text(part.get("name")):
                args = mapping(part["arguments"] or {}) if "arguments" in part else None
                turn.requests.append(CallRequest(name, args, text(part.get("id"))))
        elif kind == "tool_call_response" and ("response" in part or "result" in part):
            value = part.get("response", part.get("result"))
            turn.results.append(Result(value, text(part.get("name")), text(part.get("id"))))
        else:
            turn.add_other(kind, part)
    if (message.get("tool_calls") or message.get("tool_call_id")) and not (turn.requests or turn.results):
        # LiteLLM puts only the text in parts, and leaves the rest as OpenAI has it.
        return read_message(message | {"content": turn.texts if len(turn.texts) > 1 else turn.text})
    return turn
