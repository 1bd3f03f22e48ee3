"""What Pydantic AI does differently from the GenAI conventions."""

import json

from spangauge.traces.dialects.failures import was_stopped
from spangauge.traces.dialects.frameworks.base import Framework
from spangauge.traces.dialects.step import Kind, Step, result_of
from spangauge.traces.dialects.values import decoded, json_or_text, mapping, text
from spangauge.traces.otlp.records import Span

_OUTPUT_TOOL = "final_result"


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
