"""What smolagents does differently under OpenInference."""

import ast
from collections.abc import Iterable, Iterator
from typing import Any

from spangauge.base.replayable import as_text
from spangauge.traces.dialects.base import Role
from spangauge.traces.dialects.frameworks.base import Framework
from spangauge.traces.dialects.step import EditedPrompt, Kind, ModelMessage, Prompt, Step
from spangauge.traces.dialects.values import mapping, text
from spangauge.traces.otlp.records import Span
from spangauge_scorers.core.finish_reasons import FORCED_ANSWER
from spangauge_scorers.core.run import ToolDeclaration

_ANSWERING_TOOL = "final_answer"
_DELEGATED_TASK = """{"task": "You're a helpful agent named """
_TASK_SCHEMA = {"type": "object", "properties": {"task": {"type": "string"}}, "required": ["task"]}
_LAST_EVENT = "FinalAnswerStep(output="
_OUT_OF_STEPS = "Based on the above, please provide an answer to the following user task:"


class Smolagents(Framework):
    scopes = ("openinference.instrumentation.smolagents",)
    has_lone_steps = True

    def kind_of(self, span: Span) -> Kind | None:
        if span.attributes.get("tool.name") == _ANSWERING_TOOL:
            return "detail"
        return "tool" if _is_managed_agent(span) else None

    def role_of(self, span: Span, kind: Kind) -> Role | None:
        """One round of an agent would otherwise pass for a whole run when the process dies after it."""
        return Role.INNER_AGENT if kind == "chain" and span.name.startswith("Step ") else None

    def amend(self, step: Step) -> None:
        if step.kind == "agent":
            step.agent = step.agent and step.agent.removesuffix(".run")
            arguments = mapping(step.inputs) or {}
            if arguments.get("stream") is True:
                step.output, step.outputs = _answer_among_events(step.output or ""), None
            # Beside the task, only these are the application's. The rest are the framework's settings.
            extra = mapping(arguments.get("additional_args"))
            step.inputs = {"task": step.input} | extra if extra else None
        elif _is_managed_agent(step.span):
            # Its own input is the task inside a template, so only the model's request has the arguments.
            step.tool, step.args = step.span.name.removesuffix(".run"), None
            step.declaration = ToolDeclaration(step.tool, parameters=_TASK_SCHEMA)
        elif step.kind == "tool" and step.args and "sanitize_inputs_outputs" in step.args:
            step.args = _by_name(step.args, mapping(step.span.attributes.get("tool.parameters")) or {})
        elif step.kind == "model":
            step.prompt = step.prompt and EditedPrompt(step.prompt, _as_asked, _real_tools)
            if step.reply:
                _read_answer(step.reply)
            if step.prompt and _is_out_of_steps(step.prompt):
                step.finish_reason = FORCED_ANSWER


def _answer_among_events(events: str) -> str | None:
    """A streamed run's output is the `repr` of each event."""
    _, found, answer = events.removesuffix(")").rpartition(_LAST_EVENT)
    try:
        return as_text(ast.literal_eval(answer)) if found else None
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        return answer


def _is_out_of_steps(prompt: Prompt) -> bool:
    """The framework then asks the model for an answer all the same."""
    latest = next(prompt.newest_first(), None)
    return bool(latest and latest.texts and latest.texts[-1].startswith(_OUT_OF_STEPS))


def _is_managed_agent(span: Span) -> bool:
    """It is called like a tool but has no tool span. Only the wording of its task tells it from a run."""
    return (text(span.attributes.get("input.value")) or "").startswith(_DELEGATED_TASK)


def _by_name(call: dict[str, Any], parameters: dict[str, Any]) -> dict[str, Any] | None:
    """A code agent passes arguments by position, in the order of the tool's parameters."""
    positional, named = call.get("args", []), mapping(call.get("kwargs", {}))
    if type(positional) is not list or named is None or len(positional) > len(parameters):
        return None
    # A tool takes one mapping of its parameters as if they had been named.
    only = positional[0] if len(positional) == 1 and not named else None
    if type(only) is dict and only.keys() <= parameters.keys():
        return only
    return dict(zip(parameters, positional, strict=False)) | named


def _read_answer(reply: ModelMessage) -> None:
    for request in [each for each in reply.requests if each.name == _ANSWERING_TOOL]:
        reply.requests.remove(request)
        if (answer := (request.args or {}).get("answer")) is not None:
            reply.texts = [as_text(answer)]


def _as_asked(turns: Iterable[ModelMessage]) -> Iterator[ModelMessage]:
    for turn in turns:
        if turn.role == "user":
            turn.texts = [words.removeprefix("New task:\n") for words in turn.texts]
        yield turn


def _real_tools(tools: list[ToolDeclaration]) -> list[ToolDeclaration]:
    return [tool for tool in tools if tool.name != _ANSWERING_TOOL]
