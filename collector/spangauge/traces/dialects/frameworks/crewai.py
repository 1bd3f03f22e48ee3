"""CrewAI under OpenInference. A crew is a chain, and each task is a span of the agent that did it."""

import re
from collections.abc import Collection, Iterable, Iterator

from spangauge.traces.dialects.frameworks.base import Framework
from spangauge.traces.dialects.step import CallRequest, EditedPrompt, ModelMessage, Result, Step
from spangauge.traces.dialects.values import first_of, mapping, text
from spangauge.traces.otlp.records import Span
from spangauge_scorers.core.finish_reasons import FORCED_ANSWER

# A crew or a flow without a name is given an id that is new each time.
_SUFFIX = re.compile(r"(_[0-9a-f-]{36})?\.kickoff$")
_NAME_FOR_THE_MODEL = re.compile(r"Tool Name: (.+)\n")
_FAILURE = re.compile(
    r"\s*(Error executing (task with agent|tool\. coworker)"
    r"|I encountered an error(: Action| while trying to use the tool))"
)
_OUT_OF_STEPS = "Now it's time you MUST give your absolute best final answer."
_ACTION = re.compile(r"^Action: (.+)\n\s*Action Input:\s*", re.M)
_HOW_TO_WRITE_A_CALL = "Action: the action to take"


class CrewAI(Framework):
    scopes = ("openinference.instrumentation.crewai",)
    calls_models = False  # The model's client has an instrumentation of its own.

    def amend(self, step: Step) -> None:
        if step.kind == "tool":
            _amend_tool(step)
        if step.kind not in ("agent", "chain"):
            return
        get = step.span.attributes.get
        if step.span.name.endswith(".kickoff"):
            step.agent = _SUFFIX.sub("", step.span.name)
        elif step.kind == "agent":
            step.agent = text(get("graph.node.id")) or step.agent
        result = mapping(get("output.value")) or {}
        if type(result.get("raw")) is str:
            step.output, step.outputs = result["raw"], first_of(result, "json_dict", "pydantic")
        elif get("output.value") == "None":  # a flow that keeps its result in its state
            step.output = step.outputs = None

    def amend_run(self, steps: Collection[Step], spans: list[Span]) -> None:
        models = [step for step in steps if step.kind == "model"]
        if any(map(_writes_a_call, models)):
            for model in models:
                model.prompt = model.prompt and EditedPrompt(model.prompt, _with_written_calls)
                model.reply = model.reply and _with_written_call(model.reply)[-1]
        if models and (last := models[-1]).prompt:
            latest = next(last.prompt.newest_first(), None)
            if latest and (latest.text or "").startswith(_OUT_OF_STEPS):
                last.finish_reason = FORCED_ANSWER


def _amend_tool(step: Step) -> None:
    get = step.span.attributes.get
    if named := _NAME_FOR_THE_MODEL.match(text(get("tool.description")) or ""):
        step.tool = named[1]
    step.ends_turn = get("tool.result_as_answer") is True
    if (said := text(step.result and step.result.value)) and _FAILURE.match(said):
        step.error = said.strip()


def _writes_a_call(model: Step) -> bool:
    if not (model.prompt and model.reply and _ACTION.search(model.reply.text or "")):
        return False
    return any(_HOW_TO_WRITE_A_CALL in words for turn in model.prompt.turns() for words in turn.texts)


def _with_written_calls(turns: Iterable[ModelMessage]) -> Iterator[ModelMessage]:
    return (each for turn in turns for each in _with_written_call(turn))


def _with_written_call(turn: ModelMessage) -> list[ModelMessage]:
    """A model without tool calling writes its call as text, and CrewAI adds the result to those words."""
    words = turn.text or ""
    if turn.role != "assistant" or turn.requests:
        return [turn]
    said, has_result, result = words.partition("\nObservation:")
    if "Final Answer:" in said:  # CrewAI then makes no call
        return [ModelMessage("assistant", [words.rpartition("Final Answer:")[2].strip()])]
    if not (action := _ACTION.search(said)):
        return [turn]
    request = CallRequest(action[1].strip(), mapping(said[action.end() :].strip()))
    outcome = Result({"error": result.strip()} if _FAILURE.match(result) else result.strip(), request.name)
    results = [ModelMessage("tool", results=[outcome])] if has_result else []
    return [*results, ModelMessage("assistant", requests=[request])]
