"""Mozilla's any-agent. Only the first model call of a trace has its input."""

from collections.abc import Collection

from spangauge.traces.dialects.frameworks.base import Framework
from spangauge.traces.dialects.step import CallRequest, Kind, ModelMessage, Step, result_of
from spangauge.traces.dialects.values import mapping, mappings, text
from spangauge.traces.otlp.records import Span


class AnyAgent(Framework):
    scopes = ("any_agent",)

    def kind_of(self, span: Span) -> Kind | None:
        return "model" if span.attributes.get("gen_ai.operation.name") == "call_llm" else None

    def amend(self, step: Step) -> None:
        get = step.span.attributes.get
        output = get("gen_ai.output")
        if step.kind == "tool":
            step.args = step.args or mapping(get("gen_ai.tool.args"))
            step.result = result_of(output) or step.result
            if step.tool == "final_answer" and not step.span.failed:
                step.output, step.ends_turn, step.is_handoff = text(output), True, True
        elif step.kind == "model" and type(output) is str:
            requests = [
                CallRequest(name, mapping(call.get("tool.args")))
                for call in mappings(output) or ()
                if (name := text(call.get("tool.name")))
            ]
            step.reply = ModelMessage("assistant", [output] if output and not requests else [], requests)
            step.has_content = True

    def amend_run(self, steps: Collection[Step], spans: list[Span]) -> None:
        """A lone agent's later prompts only repeat the first and its tools' results, so they leave no gap."""
        if sum(step.kind == "agent" for step in steps) == 1:
            models = [step for step in steps if step.kind == "model"]
            for model in models[1:]:
                if "gen_ai.input.messages" not in model.span.attributes:
                    model.prompt = None
