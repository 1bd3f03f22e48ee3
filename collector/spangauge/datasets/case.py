"""A Case: one conversation of a data set, whatever the file's format."""

from dataclasses import dataclass, field
from typing import Any, Literal

from spangauge.datasets.gate import CaseGate
from spangauge_scorers import Message, Run, ToolCall


@dataclass(frozen=True, slots=True)
class ToolResponse:
    """What a tool returned when the case was recorded."""

    name: str
    response: Any
    id: str | None = None
    args: dict[str, Any] | None = None
    """The arguments of the call that it answers, if the file has that call."""


@dataclass(frozen=True, slots=True)
class Turn:
    input: str
    """The user's text."""
    inputs: Any
    """A row's `inputs` as written. For an ADK eval set, `{"question": input}`."""
    outputs: Any = None
    """An answer to score, where a row has one. The expected answer is in `expectations`."""
    expectations: dict[str, Any] = field(default_factory=dict)
    tool_responses: list[ToolResponse] = field(default_factory=list)
    retrieved: list[str] | None = None
    """The documents behind `outputs`, where a row has them."""


@dataclass(frozen=True, slots=True)
class Case:
    id: str
    turns: list[Turn]
    """Empty for a case that only describes a simulated user."""
    history: list[Message] = field(default_factory=list)
    """What was said before the first turn. It is context, and not to be scored."""
    state: dict[str, Any] = field(default_factory=dict)
    """The session's state at the start."""
    trace_id: str | None = None
    """The trace that an exported case came from."""
    needs_review: bool = False
    """It was exported with nothing to expect, and nobody has added anything since."""
    gate: CaseGate | None = None
    """What the incident that it was exported for demands of it."""
    continues: bool = False
    """It is a row that holds the next turn of the row before it."""
    agent: str | None = None
    """Who was given the first turn. After a handoff, that is not the root agent."""

    @property
    def is_guard(self) -> bool:
        return self.gate is not None and self.gate.guard


Format = Literal["adk", "mlflow"]


def recorded_responses(run: Run) -> list[ToolResponse]:
    return [
        ToolResponse(call.name, call.result, args=call.args)
        for call in run.all_tool_calls()
        if call.result_captured or call.result is not None
    ]


def written_call(call: ToolCall) -> dict[str, Any]:
    """An expected call in its one spelling. Without `args`, any arguments will do."""
    return {"name": call.name} if call.args is None else {"name": call.name, "args": call.args}
