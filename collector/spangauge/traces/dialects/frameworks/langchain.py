"""What LangChain and LangGraph do differently, under OpenInference and under OpenLLMetry."""

from typing import Any

from spangauge.traces.dialects.base import Role
from spangauge.traces.dialects.frameworks.base import Framework
from spangauge.traces.dialects.messages import as_message, drop_serialised_blocks, result_in
from spangauge.traces.dialects.step import Kind, Result, Step
from spangauge.traces.dialects.values import mapping, text
from spangauge.traces.otlp.records import Span

_OPENINFERENCE_SCOPE = "openinference.instrumentation.langchain"
_NODE = "traceloop.association.properties.langgraph_node"


class LangChain(Framework):
    scopes: tuple[str, ...] = (_OPENINFERENCE_SCOPE, "opentelemetry.instrumentation.langchain")
    has_lone_steps = True
    calls_models = False

    def kind_of(self, span: Span) -> Kind | None:
        get = span.attributes.get
        # OpenInference calls anything with "agent" in its name an agent: a tool, or a node that only calls
        # the model. OpenLLMetry's span for a subgraph has no children. Neither holds a conversation.
        if get("openinference.span.kind") == "AGENT" or get("gen_ai.operation.name") == "invoke_agent":
            return "tool" if "tool.name" in span.attributes else "chain"
        return "chain" if get("gen_ai.operation.name") == "execute_task" else None

    def role_of(self, span: Span, kind: Kind) -> Role | None:
        get = span.attributes.get
        if span.scope != _OPENINFERENCE_SCOPE:
            inner = get("traceloop.span.kind") == "task" or (
                get("traceloop.span.kind") == "workflow" and get("gen_ai.provider.name") == "langgraph"
            )
            # A middleware's hook and a subgraph have a second span, with no `traceloop.span.kind`.
            inner = inner or get("gen_ai.operation.name") == "execute_task" or _NODE in span.attributes
            return Role.INNER_AGENT if inner else None
        metadata = text(get("metadata")) or ""
        if '"langgraph_node"' in metadata:
            return Role.INNER_AGENT
        is_graph = '"langgraph"' in metadata or '"langchain_create_agent"' in metadata
        return Role.ENTRY if is_graph else Role.CHAIN

    def amend(self, step: Step) -> None:
        span = step.span
        if step.kind == "chain":
            _note_resumption(step)
        if step.kind == "tool":
            _amend_tool(step)
        elif step.reply:
            drop_serialised_blocks(step.reply)
        elif step.kind == "chain" and span.scope == _OPENINFERENCE_SCOPE:
            metadata = _metadata(span)
            step.agent = text(metadata.get("lc_agent_name")) if "langgraph_node" in metadata else span.name
        elif span.attributes.get("traceloop.span.kind") == "task":
            step.agent = text(span.attributes.get("traceloop.workflow.name"))


def _metadata(span: Span) -> dict[str, Any]:
    return mapping(span.attributes.get("metadata")) or {}


def _note_resumption(step: Step) -> None:
    """A paused graph is invoked again with a command to resume, or with no input."""
    given = step.inputs if type(step.inputs) is dict else {}
    step.resumes = "goto" in given and given.get("resume") is not None
    if step.input == "null":
        step.input, step.resumes = None, True
    elif (text(step.span.attributes.get("gen_ai.task.input")) or "").startswith('{"inputs": null'):
        step.resumes = True


def _amend_tool(step: Step) -> None:
    if step.span.scope == _OPENINFERENCE_SCOPE:
        step.call_id = step.call_id or text(_metadata(step.span).get("lc_tool_call_id"))
        # A single argument is recorded without its name, so the model's request is the better record.
        step.trusts_request = True
    read_tool_message(step)


def read_tool_message(step: Step) -> None:
    """A tool of LangChain returns its result inside a message."""
    value = step.result.value if step.result else None
    if type(value) is dict and value.keys() >= {"graph", "update", "goto"}:
        # A command moves the graph on. What the model is told is the last message of its update.
        messages = (mapping(value["update"]) or {}).get("messages")
        value = messages[-1] if type(messages) is list and messages else None
        step.result = None
    message = as_message(value)
    if message and message["role"] == "tool":
        step.result = Result(result_in(message.get("content")))
        step.call_id = step.call_id or text(message.get("tool_call_id"))
        if message.get("status") == "error":
            step.error = text(message.get("content")) or "The result is marked as an error."
