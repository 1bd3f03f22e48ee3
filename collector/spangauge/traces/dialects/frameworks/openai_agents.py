"""What the OpenAI Agents SDK does differently under OpenInference."""

from spangauge.traces.dialects.base import Role
from spangauge.traces.dialects.frameworks.base import Framework
from spangauge.traces.dialects.messages import one_reply, read_turns
from spangauge.traces.dialects.step import Kind, ModelMessage, Step
from spangauge.traces.dialects.values import mapping, mappings
from spangauge.traces.otlp.records import Span


class OpenAIAgents(Framework):
    scopes = ("openinference.instrumentation.openai_agents",)

    def role_of(self, span: Span, kind: Kind) -> Role | None:
        return Role.ENTRY if _is_trace(span, kind) else Role.INNER_AGENT

    def amend(self, step: Step) -> None:
        span = step.span
        if _is_trace(span, step.kind):
            step.agent = None
        elif step.kind == "tool" and "tool.name" not in span.attributes:
            step.is_handoff = span.name.startswith("handoff")
        elif step.kind == "tool":
            step.was_cancelled = span.status_message.startswith("Function span cancelled")
        elif step.kind == "model" and not span.failed:
            if not step.reply:
                _read_missing_reply(step)
            if not step.finish_reason and _used_every_token(step):
                step.finish_reason = "length"

    def may_have_streamed(self, cancelled: Step, own: list[Step]) -> bool:
        """A run streams all of its model calls or none, and a stream records nothing until it ends."""
        return not any(_was_not_streamed(step.span) for step in own)


def _was_not_streamed(span: Span) -> bool:
    return span.name == "generation" and "llm.output_messages.0.message.role" in span.attributes


def _used_every_token(step: Step) -> bool:
    """Over Chat Completions, the SDK drops the reason why the model stopped."""
    settings = mapping(step.span.attributes.get("llm.invocation_parameters")) or {}
    return bool(step.output_tokens) and step.output_tokens == settings.get("max_tokens")


def _read_missing_reply(step: Step) -> None:
    """A stream over Chat Completions has its reply only in the SDK's own response."""
    attributes = step.span.attributes
    if (responses := mappings(attributes.get("output.value"))) and "output" in responses[0]:
        step.reply = one_reply(read_turns(responses[0]["output"])) or ModelMessage("assistant")
    elif "output.value" not in attributes and step.input_tokens is None:
        # A span with too many attributes loses its first ones, which in a `response` are the output's.
        if step.span.name == "generation" and "input.value" in attributes:
            step.was_cancelled = True
        elif not any(key.startswith("llm.input_messages.") for key in attributes):
            step.was_cancelled = None


def _is_trace(span: Span, kind: Kind) -> bool:
    """The span around the whole run is marked as an agent, but its name is no agent's."""
    return kind == "agent" and "agent.name" not in span.attributes and "graph.node.id" not in span.attributes
