"""What Strands Agents does differently from the GenAI conventions."""

import json

from spangauge.traces.dialects.base import Role
from spangauge.traces.dialects.frameworks.base import Framework
from spangauge.traces.dialects.messages import MessagePrompt, read_message, result_in
from spangauge.traces.dialects.step import LIMIT_REACHED, Kind, Result, Step
from spangauge.traces.dialects.values import decoded, mapping, structured, text
from spangauge.traces.otlp.records import Span

_KINDS: dict[str, Kind] = {
    "invoke_swarm": "chain",
    "invoke_graph": "chain",
    "execute_event_loop_cycle": "detail",
}
# Only what an agent is told shows that it has an orchestrator. A graph's first nodes are told nothing.
_IN_A_SWARM = "You have access to swarm coordination tools"
_AFTER_A_NODE = "Inputs from previous nodes:"


class Strands(Framework):
    scopes = ("strands.telemetry.tracer",)
    handoff_tool = "handoff_to_agent"
    content_hint = "OTEL_SEMCONV_STABILITY_OPT_IN without gen_ai_unredacted_attributes"

    def kind_of(self, span: Span) -> Kind | None:
        return _KINDS.get(text(span.attributes.get("gen_ai.operation.name")) or "")

    def role_of(self, span: Span, kind: Kind) -> Role | None:
        return Role.INNER_AGENT if _was_told(span, _IN_A_SWARM) or _was_told(span, _AFTER_A_NODE) else None

    def follows(self, span: Span, earlier: Step) -> bool:
        task = json.dumps(f"Original Task: {earlier.input}", ensure_ascii=False)
        return earlier.kind == "agent" and _was_told(span, task)

    def amend(self, step: Step) -> None:
        get = step.span.attributes.get
        events = {event.name: event.attributes for event in step.span.events}
        if step.kind == "tool":
            # On a tool's span, the tool message holds the arguments and the choice holds the result.
            if step.args is None:
                step.args = mapping(events.get("gen_ai.tool.message", {}).get("content"))
            blocks = structured(events.get("gen_ai.choice", {}).get("message"))
            if blocks := step.result.value if step.result else blocks:
                step.result = Result(result_in(blocks))
            if get("gen_ai.tool.status") == "error":
                step.error = text(step.result and step.result.value) or "The result has the status error."
            elif step.result and step.result.value == f"Successfully validated {step.tool} structured output":
                step.kind, step.outputs = "detail", step.args
        elif step.kind != "model":
            if step.input is None and "gen_ai.user.message" in events:
                content = decoded(events["gen_ai.user.message"].get("content"))
                step.input = read_message({"content": content}).text
            reason = step.finish_reason or text(events.get("gen_ai.choice", {}).get("finish_reason")) or ""
            step.paused = reason == "interrupt"
            if reason.startswith("limit_"):
                step.fail(LIMIT_REACHED, reason)
            step.was_cancelled = reason == "cancelled" or get("strands.cancellation.type") == "CancelledError"
            step.output = None  # It has a newline added. The last model call has it as it was said.
            names = structured(get("gen_ai.agent.tools"))
            if type(names) is list and "gen_ai.tool.definitions" not in step.span.attributes:
                step.prompt = MessagePrompt(None, definitions=[{"name": name} for name in names])


def _was_told(span: Span, words: str) -> bool:
    told = [event.attributes.get("content") for event in span.events if event.name == "gen_ai.user.message"]
    told += [
        each.get("gen_ai.input.messages") for each in (span.attributes, *(e.attributes for e in span.events))
    ]
    return any(words in (text(each) or "") for each in told)
