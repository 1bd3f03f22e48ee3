"""What happened at the model's provider: tools that it ran, turns that it keeps, a reply that it ended early.

The conventions have few words for these, so they are read from the provider's own objects, wherever a span
holds them.
"""

import re
from collections.abc import Iterator
from typing import Any

import msgspec

from spangauge.traces.dialects.failures import error_in
from spangauge.traces.dialects.messages import result_in
from spangauge.traces.dialects.step import Step
from spangauge.traces.dialects.values import first_of, mapping, remembering, structured, text
from spangauge_scorers.core.run import ToolCall

RESPONSE_KEYS = (
    "output.value",
    "mlflow.spanOutputs",
    "gen_ai.completion",
    "langfuse.observation.output",
)
_REQUESTS = ("llm.invocation_parameters", "mlflow.spanInputs", "langfuse.observation.model.parameters")
_DECLARATIONS = ("gen_ai.tool.definitions", "llm.invocation_parameters", "mlflow.chat.tools")
_CONTINUATIONS = ("gen_ai.request.previous_response.id", "gen_ai.request.previous_response_id")
_KEPT_KEYS = ("previous_response_id", "previous_interaction_id", "conversation", "cached_content")
_MESSAGES = ("gen_ai.input.messages", "langfuse.observation.input")
_PROMPT_PARTS = (*_MESSAGES, "gen_ai.system_instructions", "gen_ai.tool.definitions")
# Prose takes about four bytes a token. Both figures err towards believing that the prompt is whole.
_LEAST_BYTES_PER_TOKEN = 2
_FRAMING_TOKENS = 200

# Items of OpenAI's Responses API that run at the provider. Its computer and shell calls run in the app.
_SEARCH_ITEMS = ("web_search_call", "file_search_call")
_SEARCH_TOOLS = ("web_search", "file_search", "google_search", "x_search", "url_context")
_RUN_ITEMS = (*_SEARCH_ITEMS, "code_interpreter_call", "image_generation_call", "tool_search_call")
_APPROVAL = "mcp_approval_request"
_MCP_CALLS = ("mcp_call", "mcp_tool_use", _APPROVAL)
_CALLS = (*_RUN_ITEMS, *_MCP_CALLS, "server_tool_use", "server_tool_call")
_CITATIONS = ("url_citation", "file_citation")
_WORTH_READING = re.compile(
    r'"(?:(?:web_search|file_search|code_interpreter|image_generation|tool_search|mcp)_call|mcp_tool_use'
    r"|mcp_approval_request|server_tool_(?:use|call)|(?:url|file)_citation|incomplete|failed"
    r'|grounding_chunks)"(?!: ?null)'
)
_SEARCH = (
    r"(?:web_?search|web_fetch|google_search|google_maps|enterprise_web_search|file_search|url_context)\w*"
)
_DECLARES_SEARCH = re.compile(
    rf'"type": ?"{_SEARCH}"|\{{"name": ?"{_SEARCH}"\}}'
    rf'|"{_SEARCH}": ?\{{(?!"(?:type|description|title|anyOf)")'  # not a function's parameter
)
_SEARCHING_MODEL = re.compile(r"(?:^|/)sonar|-search-|:online$")


def read_response(step: Step) -> None:
    """Adds what the provider's own response says to the reply that the convention gave."""
    attributes = step.span.attributes
    for key in RESPONSE_KEYS:
        if key in attributes and is_worth_reading(written := attributes[key]):
            read_objects(step, structured(written))
            return


def is_worth_reading(written: Any) -> bool:
    """A cheap test, which spares parsing an ordinary response."""
    return type(written) is str and bool(_WORTH_READING.search(written))


def read_objects(step: Step, response: Any) -> None:
    calls: dict[str | None, ToolCall] = {}
    ran: set[str | None] = set()
    for fields in _objects_in(response):
        kind = text(fields.get("type")) or ""
        call_id = text(first_of(fields, "tool_use_id", "tool_call_id", "id"))
        if "incomplete_details" in fields or fields.get("object") == "response":
            _read_ending(step, fields)
        elif kind in _CALLS or (kind == "tool_call" and fields.get("builtin")):
            ran.add(call_id)
            if call := _mcp_call(kind, fields, call_id):
                calls[call_id] = call
                step.paused = step.paused or kind == _APPROVAL
            elif kind in _SEARCH_ITEMS or fields.get("name") in _SEARCH_TOOLS:
                step.searched = step.searched or not _has_texts(fields.get("results"))
                _serve(step, fields.get("results") or (mapping(fields.get("action")) or {}).get("sources"))
            else:
                _serve(step, fields.get("outputs"))
        elif call_id in calls and kind.endswith(("_result", "_response")):
            _read_outcome(calls[call_id], fields)
        elif call_id in ran and kind.endswith(("_result", "_response")):
            _serve(step, fields)
        elif kind in _CITATIONS or fields.get("grounding_chunks"):
            step.searched = step.searched or not ran
            _serve(step, fields.get("grounding_chunks") or fields)
    step.hosted_calls = list(calls.values())
    if ran and step.reply:
        step.reply.requests = [
            each
            for each in step.reply.requests
            if each.name not in _RUN_ITEMS and each.id not in ran - {None}
        ]
        step.reply.results = []


def _objects_in(response: Any) -> Iterator[dict[str, Any]]:
    """In order, without those that are a tool's own data."""
    pending = [response]
    while pending:
        value = pending.pop()
        if type(value) is list:
            pending += reversed(value)
        elif type(value) is dict:
            yield value
            kind = text(value.get("type")) or ""
            if not kind.endswith(("_call", "_use", "_result", "_response")):
                pending += reversed(value.values())


def _read_ending(step: Step, response: dict[str, Any]) -> None:
    if response.get("status") == "incomplete":
        step.finish_reason = (
            text((mapping(response.get("incomplete_details")) or {}).get("reason")) or "length"
        )
    elif response.get("status") == "failed":
        step.finish_reason = "error"


def _has_texts(results: Any) -> bool:
    return type(results) is list and all(type(each) is dict and each.get("text") for each in results)


def _serve(step: Step, found: Any) -> None:
    if found and step.reply and found not in step.reply.served:
        step.reply.served.append(found)


def _mcp_call(kind: str, fields: dict[str, Any], call_id: str | None) -> ToolCall | None:
    """A call of the application's own MCP server, which the provider made for it or asks leave to make."""
    name = text(fields.get("name")) or ""
    args = mapping(first_of(fields, "arguments", "input", "args"))
    if kind in _MCP_CALLS:
        call = ToolCall(name=name, args=args, id=call_id)
        if kind == _APPROVAL:
            call.failed = None
        elif kind == "mcp_call":
            _read_outcome(call, fields)
    elif name.startswith("mcp_server:") and args:  # Pydantic AI
        call = ToolCall(
            name=text(args.get("tool_name")) or "", args=mapping(args.get("tool_args")), id=call_id
        )
    elif name == "remote_mcp":  # LangChain's standard content blocks
        tool = (mapping(fields.get("extras")) or {}).get("tool_name")
        call = ToolCall(name=text(tool) or name, args=args, id=call_id)
    else:
        return None
    return call if call.name else None


def _read_outcome(call: ToolCall, fields: dict[str, Any]) -> None:
    outcome = fields | (mapping(first_of(fields, "result", "response", "extras")) or {})
    call.result = result_in(first_of(outcome, "output", "content"))
    call.result_captured = call.result is not None
    call.error = error_in(outcome) or error_in(call.result)
    if call.error is None and outcome.get("status") == "failed":
        call.error = "The provider reports that the call failed."
    call.failed = call.error is not None


def may_have_searched(step: Step) -> bool:
    """The model was offered the provider's search, and the span would not show whether it was used."""
    attributes = step.span.attributes
    if _can_search(step.requested_model or step.served_model):
        return True
    # OpenLLMetry leaves the provider's calls out of a response, all but the finish reason.
    if step.span.name == "openai.response" and step.finish_reason == "tool_call" and step.reply:
        return not step.reply.requests
    if "gcp.vertex.agent.llm_response" in attributes and step.documents is not None:
        return False
    if type(response := attributes.get("output.value")) is str and response.startswith("{"):
        return False
    for key in _DECLARATIONS:
        if key in attributes and _declares_search(attributes[key]):
            return True
    number = 0
    while tool := attributes.get(f"llm.tools.{number}.tool.json_schema"):
        if _declares_search(tool):
            return True
        number += 1
    return False


@remembering
def _can_search(model: Any) -> bool:
    return bool(model and _SEARCHING_MODEL.search(model))


@remembering
def _declares_search(tools: Any) -> bool:
    return bool(_DECLARES_SEARCH.search(tools if type(tools) is str else msgspec.json.encode(tools).decode()))


def continues_at_provider(step: Step) -> bool:
    """The request points to earlier turns that the provider keeps, in place of repeating them."""
    attributes = step.span.attributes
    if not attributes.keys().isdisjoint(_CONTINUATIONS):
        return True
    for key in _REQUESTS:
        if key in attributes and any(map((mapping(attributes[key]) or {}).get, _KEPT_KEYS)):
            return True
    return _read_more_than_was_sent(step)


def _read_more_than_was_sent(step: Step) -> bool:
    """Some instrumentations drop the pointer to earlier turns. The tokens still tell."""
    attributes = step.span.attributes
    if not (step.may_keep_turns or str(attributes.get("gen_ai.response.id")).startswith("resp_")):
        return False
    if not step.input_tokens or attributes.keys().isdisjoint(_MESSAGES):
        return False
    sent = sum(len(str(attributes.get(key, "")).encode(errors="replace")) for key in _PROMPT_PARTS)
    return step.input_tokens > _FRAMING_TOKENS + sent // _LEAST_BYTES_PER_TOKEN
