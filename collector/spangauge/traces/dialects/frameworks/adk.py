"""What Google ADK does differently, in whichever convention it writes."""

import json
import re
from functools import partial
from itertools import dropwhile, pairwise
from typing import Any

import msgspec

from spangauge.base.adk_quotes import quotes_another_agent
from spangauge.traces.dialects import gemini
from spangauge.traces.dialects.base import Role
from spangauge.traces.dialects.frameworks.base import Framework
from spangauge.traces.dialects.step import EditedPrompt, Kind, ModelMessage, Step
from spangauge.traces.dialects.values import mapping, text
from spangauge.traces.otlp.records import Span
from spangauge_scorers.core.run import ToolDeclaration
from spangauge_scorers.core.shared import Toolset, once_if_shared
from spangauge_scorers.schemas.styles import standard

_OWN_SCOPE = "gcp.vertex.agent"
_OPENINFERENCE_SCOPE = "openinference.instrumentation.google_adk"
_KINDS: dict[str, Kind] = {
    "invocation": "chain",
    "execute_tool (merged)": "detail",  # Sums up parallel calls, which also have spans of their own.
    "call_llm": "model",  # Has no attributes if the call raised.
}
_FUNCTION_NODE = "invoke_node"
_LABEL = re.compile(r"\s*[A-Za-z_-]{1,40}\s*")
_PLACEHOLDERS = ("<not specified>", "<not serializable>")
_EVENT_ID = "gcp.vertex.agent.event_id"
_SET_BY_A_REPLY = ("gcp.vertex.agent.llm_response", "openinference.span.kind")
_SHORT_RUNNING_TOOLS = (
    *("FunctionTool", "AuthenticatedFunctionTool", "AgentTool", "McpTool", "MCPTool", "RestApiTool"),
    *("LangchainTool", "CrewaiTool"),
)
_SHORTEST_HANG_NS = 100_000_000
"""A quicker call is more likely of a tool on which the app set `is_long_running` itself."""
_DYNAMIC_INSTRUCTION = "<<<BEGIN_SYSTEM_INSTRUCTION>>>"
_AWAITS_APPROVAL = {"error": "This tool call requires confirmation, please approve or reject."}
_DECLINED = {"error": "This tool call is rejected."}
_CAUGHT_BY_A_PLUGIN = "ERROR_HANDLED_BY_REFLECT_AND_RETRY_PLUGIN"
_ANSWERING_TOOL = "set_model_response"
_ASKING_TOOLS = ("get_user_choice", "adk_request_input")
_TURN_ENDING_TOOLS = (_ANSWERING_TOOL, "exit_loop", "finish_task", *_ASKING_TOOLS)
_SENTENCE_ENDS = tuple(".!?。！？")
_MARKED_REASONING = re.compile(r'"type": ?"reasoning"')
_SUMMARY_TITLE = re.compile(r"\*\*[^*\n]+\*\*\n")


class Adk(Framework):
    scopes = (_OWN_SCOPE, _OPENINFERENCE_SCOPE)
    only_json_scopes = (_OWN_SCOPE,)
    chores = (_FUNCTION_NODE, "compact_events")
    handoff_tool = "transfer_to_agent"

    def kind_of(self, span: Span) -> Kind | None:
        """The spans whose attributes are absent or misleading."""
        return _KINDS.get(span.name) or ("detail" if span.name.startswith(self.chores) else None)

    def hides_answer(self, model: Step, spans: list[Span], *, is_agents_first: bool) -> bool:
        """The agent only said one word, such as a route, which a function node then acted on."""
        if not (is_agents_first and model.reply and _LABEL.fullmatch(model.reply.text or "")):
            return False
        return any(
            span.start_ns >= model.span.end_ns and span.name.startswith(_FUNCTION_NODE) for span in spans
        )

    def amend(self, step: Step) -> None:
        if step.kind == "model":
            if step.prompt is not None:
                step.prompt = EditedPrompt(step.prompt, _amended_turns, _with_standard_schemas)
            if step.reply and len(step.reply.texts) > 1:
                step.reply.texts = _answer_in(step.reply.texts, step)
            if not (step.finish_reason or step.reply or step.served_model or step.input_tokens):
                step.was_cancelled = _awaited_a_reply(step.span)
        elif step.kind == "tool":
            _amend_tool(step)
        elif step.span.scope == _OPENINFERENCE_SCOPE:
            _open_runner_envelopes(step)

    def role_of(self, span: Span, kind: Kind) -> Role | None:
        """The runner wraps every agent in a span of its own."""
        is_inner = kind == "agent" or span.attributes.get("gen_ai.workflow.nested") is True
        return Role.INNER_AGENT if is_inner else Role.ENTRY

    def may_have_streamed(self, cancelled: Step, own: list[Step]) -> bool:
        """Only `call_llm`, which schema 2 lacks, records a stream's chunks."""
        return cancelled.span.name != "call_llm"


def _awaited_a_reply(span: Span) -> bool:
    """ADK sets the event's id before it asks a model. A span that may cover a callback's answer says more."""
    attributes = span.attributes
    return _EVENT_ID in attributes and attributes.keys().isdisjoint(_SET_BY_A_REPLY) and not span.failed


def _answer_in(parts: list[str], model: Step) -> list[str]:
    """Unless told to mark it, schema 2 writes the model's reasoning as text parts ahead of the answer."""
    get = model.span.attributes.get
    reasoning_tokens = get("gen_ai.usage.reasoning.output_tokens")
    if (
        model.span.name == "call_llm"
        or get("gen_ai.system")
        or reasoning_tokens == 0
        or _MARKED_REASONING.search(text(get("gen_ai.output.messages")) or "")
    ):
        return _passages(parts)
    if reasoning_tokens and "gemini" in (model.requested_model or ""):
        # Gemini shows its reasoning only on request, as summaries that each open with a title.
        return _passages([*dropwhile(_SUMMARY_TITLE.match, parts[:-1]), parts[-1]])
    if reasoning_tokens:
        return _passages(parts, ends=(*_SENTENCE_ENDS, "\n"))[-1:]
    # With no count to go by, only one passage that runs into the answer without a space is taken for it.
    passages = _passages(parts)
    return passages[1:] if len(passages) == 2 else passages


def _passages(parts: list[str], ends: tuple[str, ...] = _SENTENCE_ENDS) -> list[str]:
    """Joins each part to the one that it continues: the chunks of a streamed answer are parts too."""
    passages = [[parts[0]]]
    for before, part in pairwise(parts):
        if before.endswith(ends) and not part[:1].isspace():
            passages.append([])
        passages[-1].append(part)
    return ["".join(passage) for passage in passages]


def _amend_tool(step: Step) -> None:
    if step.call_id in _PLACEHOLDERS:
        step.call_id = None
        step.was_cancelled = _hung(step.span)
    if step.tool in _TURN_ENDING_TOOLS:
        step.ends_turn, step.paused = True, step.tool in _ASKING_TOOLS
    if step.result is None:
        return
    value = step.result.value
    if step.span.scope == _OPENINFERENCE_SCOPE and type(value) is dict and "response" in value:
        value = value["response"] if "name" in value else value
    step.result.value = value = _unwrapped(value)
    if value in _PLACEHOLDERS:
        step.result = None
    elif value == _AWAITS_APPROVAL:
        step.paused = step.ends_turn = True
    elif value == _DECLINED:
        step.declined = True
    elif type(value) is dict and value.get("response_type") == _CAUGHT_BY_A_PLUGIN:
        step.error = f"{value.get('error_type')}: {value.get('error_details')}"
    elif step.tool == _ANSWERING_TOOL:
        # An agent with both tools and an output schema answers through this tool. ADK's evaluator counts
        # it as a call, so it stays one.
        step.output, step.outputs = json.dumps(value, ensure_ascii=False, default=str), value


def _hung(tool: Span) -> bool:
    """For a call with no response. Only a long-running tool may return without one."""
    return (
        tool.attributes.get("gen_ai.tool.type") in _SHORT_RUNNING_TOOLS
        and not (tool.failed or _EVENT_ID in tool.attributes)
        and tool.end_ns - tool.start_ns > _SHORTEST_HANG_NS
    )


def _unwrapped(value: Any) -> Any:
    """ADK wraps every result that is not an object."""
    if type(value) is dict and len(value) == 1 and type(value.get("result", {})) is not dict:
        return value["result"]
    return value


def _open_runner_envelopes(step: Step) -> None:
    """OpenInference records the runner's arguments as the input, and its last event as the output."""
    message = mapping((mapping(step.inputs) or {}).get("new_message"))
    content = mapping((mapping(step.outputs) or {}).get("content"))
    step.input = gemini.read_content(message).text if message else None
    reply = gemini.read_content(content or {})
    step.output = None if reply.requests else reply.text
    step.inputs = step.outputs = None


def _amended(turn: ModelMessage) -> ModelMessage:
    for result in turn.results:
        result.value = _unwrapped(result.value)
    # ADK gives both of these the role of the user.
    if turn.role == "user" and turn.texts:
        if quotes_another_agent(turn.texts[0]):
            turn.role = "assistant"
        elif _DYNAMIC_INSTRUCTION in turn.texts[0]:
            turn.role = "system"
    return turn


_amended_turns = partial(map, _amended)


@once_if_shared
def _with_standard_schemas(tools: list[ToolDeclaration]) -> list[ToolDeclaration]:
    return Toolset(
        msgspec.structs.replace(tool, parameters=standard(tool.parameters))
        if tool.parameters and gemini.is_gemini_schema(tool.parameters)
        else tool
        for tool in tools
    )
