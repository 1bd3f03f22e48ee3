"""Earlier turns as chat messages, or as the events that an ADK session starts with, and back."""

import json
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

from spangauge.base.adk_quotes import quotes_another_agent
from spangauge.datasets.shapes import get_object, get_objects, get_text, require_text
from spangauge_scorers import Message, ToolCall


def paired(history: Sequence[Message]) -> Iterator[Message | ToolCall]:
    """What was said, and each call with an id and the text of its result.

    A call without its result is left out, and so is the reverse, since models refuse either.
    """
    unanswered: list[ToolCall] = []
    for position, message in enumerate(history):
        if message.role != "tool":
            unanswered = [*(unanswered if message.role == "assistant" else ()), *message.tool_calls]
            if message.text:
                yield Message(message.role, message.text)
        elif call := next((each for each in unanswered if each.name == message.tool), None):
            unanswered.remove(call)
            yield ToolCall(
                name=call.name, args=call.args or {}, result=message.text, id=f"earlier-{position}"
            )


def as_events(history: Sequence[Message], agent: str) -> list[dict[str, Any]]:
    events: list[dict[str, Any]] = []

    def add(author: str, role: str, part: dict[str, Any]) -> None:
        content = {"role": role, "parts": [part]}
        events.append({"invocation_id": "earlier", "author": author, "content": content})

    for each in paired(history):
        if isinstance(each, Message):
            author, role = ("user", "user") if each.role == "user" else (agent, "model")
            add(author, "user" if quotes_another_agent(each.text or "") else role, {"text": each.text})
        else:
            named = {"id": f"earlier-{len(events)}", "name": each.name}
            add(agent, "model", {"function_call": {**named, "args": each.args}})
            add(agent, "user", {"function_response": {**named, "response": _response(each.result)}})
    return events


def as_chat(history: Sequence[Message]) -> list[dict[str, Any]]:
    """As messages of OpenAI's Chat Completions."""
    chat: list[dict[str, Any]] = []
    for each in paired(history):
        if isinstance(each, Message):
            chat.append({"role": each.role, "content": each.text})
        else:
            function = {"name": each.name, "arguments": json.dumps(each.args, ensure_ascii=False)}
            call = {"id": each.id, "type": "function", "function": function}
            chat.append({"role": "assistant", "content": None, "tool_calls": [call]})
            chat.append({"role": "tool", "tool_call_id": each.id, "content": each.result or ""})
    return chat


def _response(text: str | None) -> dict[str, Any]:
    value: Any = text
    with suppress(ValueError, RecursionError):
        value = json.loads(text or "null")
    return value if isinstance(value, dict) else {"result": value}


def from_events(events: Sequence[dict[str, Any]]) -> list[Message]:
    history = []
    for event in events:
        parts = [
            part for part in get_objects(get_object(event, "content"), "parts") if not part.get("thought")
        ]
        text = "\n".join(filter(None, (get_text(part, "text") for part in parts)))
        calls = [
            ToolCall(name=require_text(use, "name", "a tool call"), args=get_object(use, "args"))
            for part in parts
            if (use := get_object(part, "function_call"))
        ]
        if text or calls:
            history.append(
                Message("user" if event.get("author") == "user" else "assistant", text or None, calls)
            )
        for result in filter(None, (get_object(part, "function_response") for part in parts)):
            text = json.dumps(result.get("response"), ensure_ascii=False)
            history.append(Message("tool", text, tool=require_text(result, "name", "a tool response")))
    return history
