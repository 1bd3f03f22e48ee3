"""Finds the text in inputs and outputs as applications shape them: dicts, chat messages, SDK responses."""

import dataclasses
import json
from collections.abc import Mapping, Sequence
from typing import Any

from spangauge_scorers.core.run import Message

_USER_ROLES = ("user", "human")
_AGENT_ROLES = ("assistant", "model", "ai", "agent")
_ROLES = (*_USER_ROLES, *_AGENT_ROLES, "system", "developer", "tool", "function")
_QUESTION_KEYS = ("question", "query", "user_input", "input", "prompt", "request", "message", "messages")
_ANSWER_KEYS = ("answer", "response", "final_response", "output_text", "output", "message", "messages")
_BODY_KEYS = ("content", "parts", "text")


def plain(value: Any) -> Any:
    """An SDK's pydantic object or a dataclass as a dict. Anything else is returned as it is."""
    if type(value) in (str, dict, list):
        return value
    if hasattr(value, "model_dump"):
        return value.model_dump(exclude_none=True)
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    return value


def question_text(inputs: Any) -> str:
    """What the user said last."""
    return _text(inputs, _QUESTION_KEYS, _USER_ROLES)


def answer_text(outputs: Any) -> str:
    """What the agent said last."""
    return outputs if type(outputs) is str else _text(outputs, _ANSWER_KEYS, _AGENT_ROLES)


def is_chat(value: Any) -> bool:
    """Whether a value is chat messages or a model's response, and so only wraps what was said."""
    value = plain(value)
    if not isinstance(value, Mapping):
        return bool(_messages(value))
    options = value.get("choices") or value.get("candidates")
    has_choices = isinstance(options, list) and _is_choice(options[0])
    return bool(has_choices or _role(value) or _messages(value.get("messages")))


def earlier_messages(inputs: Any) -> list[Message] | None:
    """The conversation before the user's question, or None if the inputs hold no chat messages."""
    inputs = plain(inputs)
    holders = inputs.values() if isinstance(inputs, Mapping) else [inputs]
    messages = next((found for holder in holders if (found := _messages(holder))), None)
    if messages is None:
        return None
    spoken = [
        Message("user" if _role(message) in _USER_ROLES else "assistant", _body(message))
        for message in messages
        if _role(message) in _USER_ROLES + _AGENT_ROLES
    ]
    last = max((at for at, message in enumerate(spoken) if message.role == "user"), default=None)
    # The question is either the last of the user's messages or stands beside them under its own key.
    if last is not None and spoken[last].text == question_text(inputs):
        beside = isinstance(inputs, Mapping) and any(isinstance(inputs.get(k), str) for k in _QUESTION_KEYS)
        if not beside or last == len(spoken) - 1:
            return spoken[:last]
    return spoken


def _text(value: Any, keys: Sequence[str], roles: Sequence[str]) -> str:
    value = plain(value)
    if isinstance(value, str):
        return value
    if messages := _messages(value):
        return next((_body(message) for message in reversed(messages) if _role(message) in roles), "")
    if isinstance(value, Mapping):
        if _role(value):
            return _body(value)
        for key in ("choices", "candidates"):
            if isinstance(options := value.get(key), list) and options and _is_choice(options[0]):
                return _text(options[0], keys, roles)
        for key in keys:
            if value.get(key) is not None:
                return _text(value[key], keys, roles)
        if body := _body(value):
            return body
        if len(value) == 1 and isinstance(only := next(iter(value.values())), str):
            return only
    if isinstance(value, list | tuple) and all(isinstance(item, str) for item in value):
        return "\n".join(value)
    return _as_json(value)


def _as_json(value: Any) -> str:
    try:
        return json.dumps(value, ensure_ascii=False, default=str)
    except (TypeError, ValueError):  # keys that JSON cannot hold, or a cycle
        return str(value)


def _is_choice(value: Any) -> bool:
    return isinstance(value, Mapping) and any(key in value for key in ("message", "content", "text"))


def _role(message: Mapping[str, Any]) -> str | None:
    role = message.get("role") or message.get("type")  # LangChain calls it `type`
    known = isinstance(role, str) and role.lower() in _ROLES
    return str(role).lower() if known and any(key in message for key in (*_BODY_KEYS, "tool_calls")) else None


def _messages(value: Any) -> list[Mapping[str, Any]]:
    if not isinstance(value, list | tuple):
        return []
    return [item for item in map(plain, value) if isinstance(item, Mapping) and _role(item)]


def _body(content: Any) -> str:
    """The text of a message, a part or a list of parts, without the model's thoughts."""
    content = plain(content)
    if isinstance(content, str):
        return content
    if isinstance(content, list | tuple):
        return "\n".join(filter(None, map(_body, content)))
    if not isinstance(content, Mapping):
        return ""
    if content.get("thought") or content.get("type") in ("reasoning", "thinking", "tool_result"):
        return ""
    return next((_body(content[key]) for key in _BODY_KEYS if content.get(key) is not None), "")
