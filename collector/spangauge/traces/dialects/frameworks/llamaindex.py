"""What LlamaIndex does differently under OpenInference."""

import re

from spangauge.traces.dialects.frameworks.base import Framework
from spangauge.traces.dialects.messages import read_message
from spangauge.traces.dialects.step import Kind, Result, Step
from spangauge.traces.dialects.values import mapping, text
from spangauge.traces.otlp.records import Span

_AGENT_NAME = re.compile(r"current_agent_name='([^']+)'\)\Z")
_EVENT = re.compile(r"\w*Event\(")
_OUTPUT_PARSER = "~Model\nModel function."
_CONTEXT = "<workflows.context."


class LlamaIndex(Framework):
    scopes = ("openinference.instrumentation.llama_index",)
    has_lone_steps = True

    def kind_of(self, span: Span) -> Kind | None:
        """Building a request is marked as a model call, and parsing structured output as a tool call."""
        is_parser = (text(span.attributes.get("tool.description")) or "").endswith(_OUTPUT_PARSER)
        return "detail" if is_parser or "._prepare_chat" in span.name else None

    def amend(self, step: Step) -> None:
        if step.kind == "tool":
            _open_arguments(step)
            _open_result(step)
        elif step.kind == "model":
            _drop_react_thought(step)
        elif step.kind != "retriever":
            _drop_workflow_events(step)


def _drop_workflow_events(step: Step) -> None:
    """A workflow records its own state and the shortened `repr` of its events. Model calls have the words."""
    inputs = mapping(step.inputs) or {}
    if step.span.name.endswith(".setup_agent") and (name := _AGENT_NAME.search(text(inputs.get("ev")) or "")):
        step.agent = name[1]
    if "start_event" in inputs:
        step.input = step.inputs = None
    if step.output and _EVENT.match(step.output):
        step.ends_turn = step.span.name.endswith(".aggregate_tool_results") and step.output.startswith("Stop")
        step.output = None


def _drop_react_thought(step: Step) -> None:
    if step.reply and (words := step.reply.text) and words.startswith("Thought:"):
        thought, _, answer = words.partition("\nAnswer:")
        if answer and "\nAction:" not in thought:
            step.reply.texts = [answer.strip()]


def _open_arguments(step: Step) -> None:
    if step.args is None or not step.args.keys() <= {"args", "kwargs"}:
        return
    named = None if step.args.get("args") else mapping(step.args.get("kwargs", {}))
    # The framework hands its context to a tool that asks for it. The model did not.
    step.args = named and {k: v for k, v in named.items() if not (text(v) or "").startswith(_CONTEXT)}


def _open_result(step: Step) -> None:
    envelope = step.result and step.result.value
    if type(envelope) is not dict or "raw_output" not in envelope:
        return
    shown = read_message(envelope).text
    # The raw output of a retriever or query engine is the framework's own objects.
    is_function = step.span.name.startswith("FunctionTool.")
    step.result = Result(envelope["raw_output"] if is_function or shown is None else shown)
    if envelope.get("is_error") is True:
        step.error = shown or "The result is marked as an error."
