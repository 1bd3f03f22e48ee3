"""Claude Code and the Claude Agent SDK, whose spans have short keys of their own."""

from spangauge.traces.dialects.frameworks.base import Framework
from spangauge.traces.dialects.step import Kind, ModelMessage, Result, Step
from spangauge.traces.dialects.values import count, first_of, mapping, text
from spangauge.traces.otlp.records import Span
from spangauge_scorers.core.run import ToolDeclaration

_REDACTED = "<REDACTED>"
_KINDS: dict[str, Kind] = {
    "claude_code.interaction": "agent",
    "claude_code.llm_request": "model",
    "claude_code.tool": "tool",
    "claude_code.tool.execution": "detail",
    "claude_code.tool.blocked_on_user": "detail",
}


class ClaudeCode(Framework):
    scopes = ("com.anthropic.claude_code.tracing",)
    content_hint = "OTEL_LOG_USER_PROMPTS=1 OTEL_LOG_TOOL_CONTENT=1"

    def kind_of(self, span: Span) -> Kind | None:
        return _KINDS.get(span.name)

    def amend(self, step: Step) -> None:
        get = step.span.attributes.get
        if step.kind == "agent":
            step.agent = text(get("gen_ai.agent.name")) or text(step.span.resource.get("service.name"))
            if get("user_prompt") != _REDACTED:
                step.input = step.input or text(get("user_prompt"))
        elif step.kind == "model":
            _amend_model(step)
        elif step.kind == "tool":
            step.tool = text(get("tool_name")) or step.tool
            step.call_id = step.call_id or text(get("tool_use_id"))
            step.ends_turn = step.tool == "StructuredOutput"
            # Only a known tool gets a span, and the model's list leaves out those that are loaded on demand.
            step.declaration = ToolDeclaration(step.tool or "")
            # Detailed tracing puts a heading on a line before the JSON.
            step.args = step.args or mapping((text(get("tool_input")) or "").rpartition("]\n")[2])
            for event in step.span.events:
                output = first_of(event.attributes, "output", "content", "diff")
                if event.name == "tool.output" and output is not None:
                    step.result = Result(output)


def _amend_model(step: Step) -> None:
    get = step.span.attributes.get
    step.requested_model = step.requested_model or text(get("model"))
    step.finish_reason = step.finish_reason or text(get("stop_reason"))
    # Anthropic counts the tokens that were read from its cache, or written to it, apart from the rest.
    if (uncached := count(get("input_tokens"))) is not None:
        read, written = count(get("cache_read_tokens")), count(get("cache_creation_tokens"))
        step.cached_tokens, step.cache_write_tokens = read, written
        step.input_tokens = uncached + (read or 0) + (written or 0)
        step.output_tokens = count(get("output_tokens"))
    # The calls that a reply asked for are not recorded, so only one that asked for none is whole.
    asked = step.finish_reason == "tool_use" or get("response.has_tool_call") is True
    if not asked and (words := text(get("response.model_output"))):
        step.reply, step.has_content = ModelMessage("assistant", [words]), True
