"""The older GenAI conventions, which send one log record or span event for each message."""

from collections.abc import Iterator, Sequence
from typing import Any

from spangauge.traces.dialects import gemini
from spangauge.traces.dialects.messages import read_message
from spangauge.traces.dialects.step import ModelMessage, Prompt, Step
from spangauge.traces.dialects.values import mapping, mappings, text
from spangauge.traces.otlp.records import Event, LogRecord
from spangauge_scorers.core.run import ToolDeclaration

_ELIDED = "<elided>"
_ROLES = {
    "gen_ai.system.message": "system",
    "gen_ai.user.message": "user",
    "gen_ai.assistant.message": "assistant",
    "gen_ai.tool.message": "tool",
}


def read(step: Step, logs: Sequence[LogRecord]) -> None:
    messages: list[tuple[str, dict[str, Any]]] = []
    choice = None
    events = [(event.name, _body_of(event)) for event in step.span.events if event.name.startswith("gen_ai.")]
    records = [
        (each.event_name, mapping(each.body) or {}) for each in sorted(logs, key=lambda each: each.time_ns)
    ]
    for name, body in events or records:
        if role := _ROLES.get(name):
            messages.append((role, body))
        elif name == "gen_ai.choice" and not body.get("index"):
            choice = body
    if not messages and choice is None:
        return
    step.logs_arrived = any(role != "system" for role, _ in messages) and (
        choice is not None or step.span.failed
    )
    if any(_has_content(body) for _, body in messages):
        step.prompt = _EventPrompt(messages, step.prompt or Prompt())
        step.has_content = True
    if choice is not None:
        step.finish_reason = step.finish_reason or text(choice.get("finish_reason"))
        message = mapping(choice.get("message")) or choice
        if "message" in choice and message is choice:
            message = {"content": choice["message"]}
        if _has_content(message) or (step.has_content and choice.get("message", "") is not None):
            step.reply = _read_message("assistant", message)
            step.has_content = True
    step.content_from_logs = step.has_content and not events


def _body_of(event: Event) -> dict[str, Any]:
    """A span event has no body, so structured content comes as JSON text in its attributes."""
    body = mapping(event.attributes.get("gen_ai.event.content")) or event.attributes
    blocks = {key: found for key in ("content", "message") if (found := mappings(body.get(key)))}
    return body | blocks


def _has_content(body: dict[str, Any]) -> bool:
    return body.get("content") not in (None, _ELIDED, "[REDACTED]")


class _EventPrompt(Prompt):
    _messages: list[tuple[str, dict[str, Any]]]
    _on_span: Prompt

    def instructions(self) -> str | None:
        return self._on_span.instructions()

    def tools(self) -> list[ToolDeclaration] | None:
        return self._on_span.tools()

    def newest_first(self) -> Iterator[ModelMessage]:
        return (_read_message(role, body) for role, body in reversed(self._messages))


def _read_message(role: str, body: dict[str, Any]) -> ModelMessage:
    content = body.get("content")
    if type(content) is dict and "parts" in content:
        # Google's emitters send the whole history as user messages, with the true role inside.
        return gemini.read_content(content, None if role == "user" else role)
    return read_message(body | {"role": role})
