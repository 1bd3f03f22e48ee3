"""What Pydantic AI does differently from the GenAI conventions."""

import json

from spangauge.traces.dialects.failures import was_stopped
from spangauge.traces.dialects.frameworks.base import Framework
from spangauge.traces.dialects.step import Kind, ModelMessage, Step, result_of
from spangauge.traces.dialects.values import decoded, json_or_text, mapping, mappings, text
from spangauge.traces.otlp.records import Span

_OUTPUT_TOOL = "final_result"
_NOT_RUN = "Tool not executed"


class PydanticAI(Framework):
    scopes = ("pydantic-ai",)
    has_lone_steps = True
    content_hint = "Agent.instrument_all(InstrumentationSettings(include_content=True))"

    def kind_of(self, span: Span) -> Kind | None:
        """Instrumentation versions 1 and 2 name no operation."""
        if tool := text(span.attributes.get("gen_ai.tool.name")):
            return "detail" if tool.startswith(_OUTPUT_TOOL) else "tool"
        return "agent" if span.name == "agent run" else None

    def amend(self, step: Step) -> None:
        get = step.span.attributes.get
        if step.kind == "agent":
            step.agent = text(get("agent_name")) or step.agent
            answer = get("final_result")
            if text(answer) and json_or_text(answer)[0]:
                step.output = answer
                step.outputs = None if (value := decoded(answer)) is answer else value
                # The run returns the calls that wait, in place of an answer.
                step.paused = type(value) is dict and value.keys() >= {"calls", "approvals"}
            step.resumes = any(event.name == "pydantic_ai.approval.decision" for event in step.span.events)
        elif step.kind == "tool":
            step.args = mapping(get("tool_arguments")) if step.args is None else step.args
            step.result = result_of(get("tool_response")) or step.result
            step.was_cancelled = was_stopped(step.span)
        elif step.reply:
            # A structured answer is given as the arguments of a tool that never runs.
            for request in [each for each in step.reply.requests if each.name.startswith(_OUTPUT_TOOL)]:
                step.reply.requests.remove(request)
                step.reply.texts = [json.dumps(request.args, ensure_ascii=False)]
        elif step.kind == "model" and step.requested_model and not step.span.failed:
            step.was_cancelled = not (step.has_content or step.served_model or step.input_tokens)

    def skipped_calls(self, agent: Step, reply: ModelMessage) -> set[str] | None:
        """With `end_strategy="early"` they get a note for a result, or in a stream no result."""
        if agent.output is None or agent.paused:
            return None
        asked = {each.id for each in reply.requests if each.id}
        ran: set[str | None] = set()
        for message in reversed(mappings(agent.span.attributes.get("pydantic_ai.all_messages")) or []):
            parts = mappings(message.get("parts")) or []
            results = {text(each.get("id")): each.get("result") for each in parts}
            if message.get("role") == "assistant":
                return asked - ran if asked and asked <= results.keys() else None
            ran |= {key for key, result in results.items() if not (text(result) or "").startswith(_NOT_RUN)}
        return None
