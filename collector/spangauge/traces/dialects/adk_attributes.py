"""ADK's own `gcp.vertex.agent.*` attributes: ADK 1.x, and telemetry schema 1 of later releases."""

from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from typing import Any

import msgspec

from spangauge.traces.dialects import gemini
from spangauge.traces.dialects.step import Kind, ModelMessage, Prompt, Result, Step, declarations
from spangauge.traces.dialects.tokens import read_token_details
from spangauge.traces.dialects.values import count, mapping, mappings, text
from spangauge.traces.otlp.records import Span
from spangauge_scorers.core.run import ToolDeclaration

_REQUEST = "gcp.vertex.agent.llm_request"
_RESPONSE = "gcp.vertex.agent.llm_response"
_ARGS = "gcp.vertex.agent.tool_call_args"
_RESULT = "gcp.vertex.agent.tool_response"
KEYS = (_REQUEST, _RESPONSE, _ARGS, _RESULT)
_CONTENT_HINT = "ADK_CAPTURE_MESSAGE_CONTENT_IN_SPANS=true"
_WITHHELD = "{}"
_LONG_REQUEST = 8192


class _Contents(msgspec.Struct, gc=False):
    contents: list[msgspec.Raw]


_skim = msgspec.json.Decoder(_Contents).decode


def kind_of(span: Span) -> Kind | None:
    attributes = span.attributes
    if _ARGS in attributes or _RESULT in attributes:
        return "tool"
    return "model" if _REQUEST in attributes or _RESPONSE in attributes else None


def read(step: Step) -> None:
    get = step.span.attributes.get
    step.session_id = step.session_id or text(get("gcp.vertex.agent.session_id"))
    if step.kind == "model":
        _read_model(step)
    # With content off both are `{}`. One alone is a call without arguments, or an empty result.
    elif step.kind == "tool" and (get(_ARGS), get(_RESULT)) != (_WITHHELD, _WITHHELD):
        if step.args is None:
            step.args = mapping(get(_ARGS))
        if step.result is None and (result := mapping(get(_RESULT))) is not None:
            step.result = Result(result)


def _read_model(step: Step) -> None:
    get = step.span.attributes.get
    step.content_hint = _CONTENT_HINT
    if not step.has_content and get(_REQUEST, _WITHHELD) != _WITHHELD:
        step.has_content = True
        step.prompt = _RequestPrompt(get(_REQUEST))
    response = mapping(get(_RESPONSE))
    if not response:
        return
    step.has_content = True
    # Some releases repeat the requested model in gen_ai.response.model, or leave it out.
    step.served_model = text(response.get("model_version")) or step.served_model
    step.finish_reason = step.finish_reason or text(response.get("finish_reason"))
    if usage := mapping(response.get("usage_metadata")):
        if step.input_tokens is None:
            step.input_tokens = count(usage.get("prompt_token_count"))
            step.output_tokens = count(usage.get("candidates_token_count"))
        if "thoughts_token_count" in usage or "cached_content_token_count" in usage:
            read_token_details(step, usage)
    sources = mappings((mapping(response.get("grounding_metadata")) or {}).get("grounding_chunks")) or ()
    step.read_documents([found for each in sources if (found := each.get("retrieved_context"))])
    step.document_details += [
        page for each in sources if (page := mapping(each.get("web") or each.get("maps")))
    ]
    # Each chunk of a stream overwrites the attribute, so a partial one is only the end of the reply.
    if step.reply is None and not response.get("partial"):
        content = mapping(response.get("content"))
        if content is not None or step.finish_reason:
            step.reply = gemini.read_content(content or {}, "assistant")


def _added_contents(now: str, before: str) -> list[dict[str, Any]] | None:
    """ADK writes the contents last, so a request that only adds to them starts with the one before."""
    if not (before.endswith("}]}") and now.endswith("]}") and now.startswith(f"{before[:-2]},")):
        return None
    return mappings(f"[{now[len(before) - 1 : -1]}")


class _RequestPrompt(Prompt, dict=True):
    _raw: Any

    @cached_property
    def _request(self) -> dict[str, Any]:
        return mapping(self._raw) or {}

    @cached_property
    def _settings(self) -> dict[str, Any] | None:
        return mapping(self._request.get("config"))

    def newest_first(self) -> Iterator[ModelMessage]:
        if type(self._raw) is str and len(self._raw) > _LONG_REQUEST and "_request" not in vars(self):
            # Most callers want the last few turns, so the others are only skimmed.
            with suppress(ValueError, RecursionError):
                written = reversed(_skim(self._raw).contents)
                return (gemini.read_content(mapping(bytes(each).decode()) or {}) for each in written)
        return map(gemini.read_content, reversed(mappings(self._request.get("contents")) or ()))

    def added_to(self, earlier: Prompt) -> list[ModelMessage] | None:
        if not isinstance(earlier, _RequestPrompt):
            return None
        if type(self._raw) is str and type(earlier._raw) is str:
            added = _added_contents(self._raw, earlier._raw)
            if added is not None:
                self._settings = earlier._settings
                return list(map(gemini.read_content, added)) or None
        now, before = (mappings(each._request.get("contents")) or [] for each in (self, earlier))
        if now[: len(before)] != before:
            return None
        return list(map(gemini.read_content, now[len(before) :])) or None

    def instructions(self) -> str | None:
        value = (self._settings or {}).get("system_instruction")
        return gemini.read_content(value).text if type(value) is dict else text(value)

    def tools(self) -> list[ToolDeclaration] | None:
        config = self._settings
        if config is None:
            return None
        return declarations(mappings(config.get("tools")) or [])
