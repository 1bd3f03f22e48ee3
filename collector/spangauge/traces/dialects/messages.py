"""Chat messages as model APIs and libraries shape them, for conventions that record them unchanged."""

from collections.abc import Iterator
from typing import Any

from spangauge.traces.dialects import gemini
from spangauge.traces.dialects.step import CallRequest, ModelMessage, Prompt, Result, declarations, role_named
from spangauge.traces.dialects.values import decoded, first_of, mapping, mappings, structured, text
from spangauge_scorers.core.run import ToolDeclaration

_TEXTS = (None, "text", "input_text", "output_text", "refusal")
_REQUESTS = ("tool_call", "tool-call", "tool_use", "function_call")
_RESULTS = ("tool_call_response", "tool-result", "tool_result", "function_call_output")
_REASONING = ("reasoning", "thinking", "redacted_thinking")
_CALL_IDS = ("call_id", "tool_call_id", "toolCallId", "tool_use_id", "toolUseId", "id")
_TEXT_KEYS = ("text", "content", "refusal")
_VERCEL_OUTPUTS = ("json", "text", "error-json", "error-text")
_LANGCHAIN_ROLES = ("human", "ai", "system", "tool")


def as_message(value: Any) -> dict[str, Any] | None:
    """The fields of a message, with a `role`. None if the value is not a message."""
    if type(value) is list and len(value) == 2 and value[0] in ("user", "assistant", *_LANGCHAIN_ROLES):
        return {"role": value[0], "content": value[1]}
    if type(value) is not dict:
        return None
    if "role" in value:
        return value
    if value.get("type") in _REQUESTS + _RESULTS:  # Items of OpenAI's Responses API.
        return {"role": "assistant" if value["type"] in _REQUESTS else "tool", "parts": [value]}
    # LangChain has three serialisations: under `kwargs`, under `data`, and bare.
    for fields in (value.get("kwargs"), value.get("data"), value):
        if type(fields) is dict and "content" in fields:
            role = fields.get("type", value.get("type"))
            if role in _LANGCHAIN_ROLES or role == "AIMessageChunk":
                return fields | {"role": role if role in _LANGCHAIN_ROLES else "ai"}
    return None


def read_message(message: dict[str, Any]) -> ModelMessage:
    turn = ModelMessage(role_named(message.get("role")))
    content = first_of(message, "content", "parts", "blocks") or message.get("refusal")
    for part in content if type(content) is list else [content]:
        _read_part(turn, part)
    if turn.role == "tool" and not turn.results and content is not None:
        call_id = text(first_of(message, *_CALL_IDS))
        return ModelMessage("tool", results=[Result(result_in(content), text(message.get("name")), call_id)])
    if not turn.requests:
        for call in mappings(message.get("tool_calls")) or ():
            add_request(turn, call | (mapping(call.get("function")) or {}))
    return turn


def _read_part(turn: ModelMessage, part: Any) -> None:
    if type(part) is not dict:
        part = {"text": part}
    kind = part.get("type", part.get("block_type"))
    if kind in _REQUESTS or "toolUse" in part:
        add_request(turn, mapping(part.get("toolUse")) or part)
    elif kind in _RESULTS or "toolResult" in part:
        fields = mapping(part.get("toolResult")) or part
        value = result_in(first_of(fields, "response", "result", "output", "content"))
        name = text(first_of(fields, "name", "toolName"))
        turn.results.append(Result(value, name, text(first_of(fields, *_CALL_IDS))))
    elif part.get("function_call") or part.get("function_response"):
        other = gemini.read_content({"parts": [part]})
        turn.requests += other.requests
        turn.results += other.results
    elif kind in _TEXTS and not part.get("thought") and (words := text(first_of(part, *_TEXT_KEYS))):
        turn.texts.append(words)
    else:
        turn.add_other(kind, part)


def stated_reason(message: Any) -> str | None:
    """Why the model stopped, as a message of LangChain keeps it."""
    metadata = mapping((as_message(message) or {}).get("response_metadata")) or {}
    return text(first_of(metadata, "finish_reason", "stop_reason"))


def add_request(turn: ModelMessage, call: dict[str, Any]) -> None:
    if name := text(first_of(call, "name", "toolName")):
        args = mapping(first_of(call, "arguments", "args", "input") or {})
        turn.requests.append(CallRequest(name, args, text(first_of(call, *_CALL_IDS))))


def result_in(content: Any) -> Any:
    """What a tool returned, without the content block and the JSON text that it was put in for the model."""
    if type(content) is list and len(content) == 1 and type(block := content[0]) is dict:
        if block.keys() == {"json"}:
            return block["json"]
        if block.keys() == {"text"} or (block.get("type") == "text" and "text" in block):
            return decoded(block["text"])
    elif type(content) is dict and content.keys() == {"type", "value"} and content["type"] in _VERCEL_OUTPUTS:
        return content["value"]
    return decoded(content)


def read_turns(value: Any) -> list[ModelMessage]:
    value = structured(value)
    found = map(as_message, value) if type(value) is list else ()
    return [read_message(message) for message in found if message]


def one_reply(turns: list[ModelMessage]) -> ModelMessage | None:
    """Some APIs give the reasoning, the text and each call of one reply as separate messages."""
    if not turns:
        return None
    texts = next((turn.texts for turn in reversed(turns) if turn.texts), [])
    requests = [request for turn in turns for request in turn.requests]
    served = [result for turn in turns for result in turn.served]
    return ModelMessage(
        "assistant", texts, requests, served=served, has_media=any(turn.has_media for turn in turns)
    )


def drop_serialised_blocks(reply: ModelMessage) -> None:
    """Some instrumentations write a provider's block that they do not know as a text, in JSON."""
    kinds = _REASONING + _REQUESTS if reply.requests else _REASONING
    reply.texts = [
        words
        for words in reply.texts
        if not (words.startswith("{") and (mapping(words) or {}).get("type") in kinds)
    ]


class MessagePrompt(Prompt):
    """Each part may be JSON text or already parsed."""

    messages: Any
    system: Any = None
    definitions: Any = None

    def newest_first(self) -> Iterator[ModelMessage]:
        return reversed(read_turns(self.messages))

    def instructions(self) -> str | None:
        return read_message({"content": self.system}).text

    def tools(self) -> list[ToolDeclaration] | None:
        return declarations(mappings(self.definitions))
