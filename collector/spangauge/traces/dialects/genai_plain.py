"""Typed decoders for the usual GenAI messages: JSON text with words, tool calls and results, all well formed.

They decline anything else, which `genai` then reads part by part.
"""

from typing import Any, Literal, final

import msgspec

from spangauge.base.text import MAX_DEPTH
from spangauge.traces.dialects.step import CallRequest, ModelMessage, Result


class _PlainPart(msgspec.Struct, tag_field="type", gc=False):
    pass


@final
class _Text(_PlainPart, tag="text"):
    content: str


class _PlainCall(_PlainPart, tag="tool_call"):
    name: str
    arguments: dict[str, Any]
    id: str | None = None
    builtin: None = None
    """Declines a call that the provider ran."""


@final
class _Response(_PlainPart, tag="tool_call_response"):
    response: Any
    name: str | None = None
    id: str | None = None
    builtin: None = None


class PlainMessage(msgspec.Struct, gc=False):
    role: Literal["system", "user", "assistant", "tool"]
    parts: list[_Text | _PlainCall | _Response]
    finish_reason: str | None = None
    tool_calls: None = None
    tool_call_id: None = None

    def turn(self) -> ModelMessage:
        turn = ModelMessage(self.role)
        for part in self.parts:
            if type(part) is _Text:
                if part.content:
                    turn.texts.append(part.content)
            elif type(part) is _Response:
                turn.results.append(Result(part.response, part.name or None, part.id or None))
            elif part.name:
                turn.requests.append(CallRequest(part.name, part.arguments, part.id or None))
        return turn


class _Said(msgspec.Struct, gc=False):
    type: Literal["text", "reasoning", "tool_call"]


class _Returned(msgspec.Struct, gc=False):
    type: Literal["tool_call_response"]


class _Reply(msgspec.Struct, tag_field="role", tag="assistant", gc=False):
    parts: list[_Said]


class _Results(msgspec.Struct, tag_field="role", tag="tool", gc=False):
    parts: list[_Returned]


class _ResultsAsUser(_Results, tag="user"):
    pass


_decode = msgspec.json.Decoder(list[PlainMessage]).decode
_skim = msgspec.json.Decoder(list[_Reply | _Results | _ResultsAsUser]).decode


def messages(written: Any) -> list[PlainMessage] | None:
    # A NUL must be replaced, and nesting limited, before a value can be stored.
    if type(written) is not str or ("\\" in written and "\\u0000" in written):
        return None
    if len(written) > 2 * MAX_DEPTH and written.count("{") + written.count("[") > MAX_DEPTH:
        return None
    try:
        return _decode(written)
    except (ValueError, RecursionError):
        return None


def are_echoes(written: str) -> bool:
    """Whether messages only repeat a model's replies and its tools' results. Builds none of their content."""
    try:
        return bool(_skim(written))
    except (ValueError, RecursionError):
        return False
