"""The spans that Anthropic's SDK writes by itself, for its model calls and its tool runner."""

from spangauge.traces.dialects.frameworks.base import Framework
from spangauge.traces.dialects.step import Step


class AnthropicSdk(Framework):
    scopes = ("com.anthropic.sdk.python",)
    calls_models = False  # The runner never answers with a tool's result.
    has_lone_steps = True
    content_hint = "ANTHROPIC_OPEN_TELEMETRY_TRACES_CONTENT_MODE=content"

    def amend(self, step: Step) -> None:
        # A request that continues a thread holds only the new messages, and no instructions.
        if step.kind == "model" and not step.has_instructions:
            step.may_keep_turns = "message-threads" in str(step.span.attributes.get("anthropic.beta"))
