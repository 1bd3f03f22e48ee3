"""The Vercel AI SDK's `ai.*` attributes."""

from spangauge.traces.dialects.application import read_inputs
from spangauge.traces.dialects.messages import MessagePrompt, add_request
from spangauge.traces.dialects.step import Kind, ModelMessage, Step, result_of
from spangauge.traces.dialects.values import (
    count,
    first_of,
    mapping,
    mappings,
    structured,
    text,
)
from spangauge.traces.otlp.records import Span

KEYS = ("ai.operationId",)
_CONTENT_HINT = "experimental_telemetry: {isEnabled: true, recordInputs: true, recordOutputs: true}"
_FUNCTIONS = ("ai.generateText", "ai.streamText", "ai.generateObject", "ai.streamObject")
_KINDS: dict[str, Kind] = {
    "ai.toolCall": "tool",
    **dict.fromkeys(_FUNCTIONS, "agent"),
    **{f"{function}.{call}": "model" for function in _FUNCTIONS for call in ("doGenerate", "doStream")},
}


def kind_of(span: Span) -> Kind | None:
    return _KINDS.get(text(span.attributes.get("ai.operationId")) or "")


def read(step: Step) -> None:
    attributes = step.span.attributes
    get = attributes.get
    step.content_hint = _CONTENT_HINT
    step.agent = step.agent or text(get("ai.telemetry.functionId"))
    session = first_of(attributes, "ai.telemetry.metadata.sessionId", "ai.telemetry.metadata.session_id")
    step.session_id = step.session_id or text(session)
    if step.kind == "model":
        _read_model(step)
    elif step.kind == "tool":
        step.tool, step.call_id = text(get("ai.toolCall.name")), text(get("ai.toolCall.id"))
        step.args = mapping(first_of(attributes, "ai.toolCall.args", "ai.toolCall.input"))
        step.result = result_of(first_of(attributes, "ai.toolCall.result", "ai.toolCall.output"))
    else:
        step.calls_models = True
        read_inputs(step, mapping(get("ai.prompt")))
        step.inputs = None  # The SDK's own parameters, not the application's.
        step.outputs = structured(get("ai.response.object"))


def _read_model(step: Step) -> None:
    attributes = step.span.attributes
    get = attributes.get
    step.requested_model = step.requested_model or text(get("ai.model.id"))
    step.served_model = step.served_model or text(get("ai.response.model"))
    step.finish_reason = step.finish_reason or text(get("ai.response.finishReason"))
    if step.input_tokens is None:
        step.input_tokens = count(first_of(attributes, "ai.usage.inputTokens", "ai.usage.promptTokens"))
        step.output_tokens = count(first_of(attributes, "ai.usage.outputTokens", "ai.usage.completionTokens"))
    if "ai.prompt.messages" in attributes:
        step.has_content = True
        listed = get("ai.prompt.tools")
        tools = [mapping(each) for each in listed] if type(listed) is list else [None]
        step.prompt = MessagePrompt(get("ai.prompt.messages"), definitions=None if None in tools else tools)
    said = [attributes[key] for key in ("ai.response.text", "ai.response.object") if key in attributes]
    calls = mappings(get("ai.response.toolCalls", []))
    if (said or calls) and calls is not None and None not in said:
        step.has_content = True
        step.reply = ModelMessage("assistant", [words for words in said if text(words)])
        for call in calls:
            add_request(step.reply, call)
